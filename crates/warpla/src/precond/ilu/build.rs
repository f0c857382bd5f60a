//! From a layout to factors: their pattern, their values and their schedule.

use std::sync::Arc;

use super::layout::{Layout, budget};
use super::numeric::{self, Symbolic};
use super::options::{IluOptions, Precision, Threshold};
use super::pivoting::{FIRST_SHIFT, Outcome, Pivoting};
use super::summary::IluSummary;
use super::threshold::{self, Factored, Rule};
use super::{Ilu, Origin, Purpose, fill};
use crate::graph::{Graph, Structure};
use crate::precond::places::Places;
use crate::precond::places::rows_of;
use crate::precond::schedule::Schedule;
use crate::precond::triangular::{Ldu, Pivots, Triangles};
use crate::primitives::vector;
use crate::sparse::Permutation;
use crate::sparse::csr::Csr;
use crate::{Array, Device, Error, Properties, Result, Scalar};

pub(super) fn build<T: Scalar>(
    a: &Csr<T>,
    properties: Properties,
    options: IluOptions,
    purpose: Purpose,
) -> Result<Ilu<T>> {
    options.check(a.rows(), properties)?;
    // With blocks, try without a matching first: it would break the blocks up, and pivoting within
    // them usually makes up for a weak diagonal.
    if options.block_size > 1 && options.safeguards && properties.weak_diagonal {
        match build(
            a,
            Properties { weak_diagonal: false, positive_diagonal: false, ..properties },
            options,
            purpose,
        ) {
            Ok(Ilu { summary, .. })
                if summary.shifted_pivots > 0 || summary.diagonal_shift > 0.0 => {}
            Err(Error::ZeroPivot { .. }) => {}
            result => return result,
        }
    }
    let mut summary =
        IluSummary::new(&options, options.ordering_for(a.nnz(), a.device()), a.rows(), a.nnz());
    summary.symmetric = properties.suits_cg() && options.symmetric != Some(false);
    let (layout, graph, structure) = Layout::new(a, properties, &options, &mut summary)?;
    let mut builder = Builder { a, options, summary, layout, eliminated_as: None };

    let Factors { ldu, outcome, schedule, places, symbolic } = match options.threshold {
        Some(_) => builder.by_threshold(graph, structure)?,
        None => builder.by_levels(graph, structure)?,
    };
    let Builder { mut summary, layout, eliminated_as, .. } = builder;
    let is_lasting = purpose == Purpose::Lasting;
    let symbolic = symbolic.filter(|_| is_lasting);
    (summary.nnz, summary.stages) = (ldu.matrix.nnz(), schedule.depth());
    summary.precision = precision::<T>(&options, a.nnz(), outcome);
    let triangles =
        Arc::new(Triangles::new(ldu, &schedule, summary.precision == Precision::Single)?);
    let transfer = layout.transfer(&places, summary.symmetric)?;
    let fingerprint = is_lasting.then(|| a.pattern().fingerprint()).transpose()?;
    let origin = Origin {
        options,
        size: a.rows(),
        fingerprint,
        suits_cg: properties.suits_cg(),
        places,
        eliminated_as,
        symbolic,
    };
    Ok(Ilu { origin: Arc::new(origin), triangles, transfer, summary, is_adjoint: false })
}

pub(super) fn precision<T: Scalar>(
    options: &IluOptions,
    nnz: usize,
    outcome: Outcome,
) -> Precision {
    let fits = outcome.beyond_single == 0 || size_of::<T>() == size_of::<T::Single>();
    if options.wants_single(nnz) && fits { Precision::Single } else { Precision::Full }
}

/// The finished factors, in the numbering of their schedule.
struct Factors<T> {
    ldu: Ldu<T>,
    outcome: Outcome,
    schedule: Schedule,
    places: Places,
    symbolic: Option<Symbolic>,
}

struct Builder<'a, T> {
    a: &'a Csr<T>,
    options: IluOptions,
    summary: IluSummary,
    layout: Layout,
    eliminated_as: Option<Array<u32>>,
}

impl<T: Scalar> Builder<'_, T> {
    fn by_levels(&mut self, mut graph: Graph, mut structure: Structure) -> Result<Factors<T>> {
        let (a, IluOptions { levels, block_size: block, .. }) = (self.a, self.options);
        if levels > 0 {
            graph.pattern =
                fill::up_to_level(&graph.pattern, levels, budget::<T>(&self.options, a.device()))?;
            structure = structure.with_fill();
        }
        if block > 1 {
            let account = budget::<T>(&self.options, a.device())
                .open("lower block_size, or raise memory_budget");
            account.spend(graph.pattern.nnz(), 0)?;
        }
        let (order, schedule) = self.schedule(&graph, &structure)?;
        if let Some(order) = order {
            graph = graph.renumbered(&order)?;
        }
        let pattern = if block > 1 { graph.pattern.in_blocks(block)? } else { graph.pattern };
        let symbolic = Symbolic::new(pattern, block, schedule.clone())?;
        let places = self.layout.places()?;
        let (ldu, outcome) = self.with_safeguards(&places, FIRST_SHIFT, |pivoting| {
            symbolic.factor(a, &places, pivoting).map(|(ldu, outcome)| (Some(ldu), outcome))
        })?;
        Ok(Factors { ldu, outcome, schedule, places, symbolic: Some(symbolic) })
    }

    fn by_threshold(&mut self, graph: Graph, structure: Structure) -> Result<Factors<T>> {
        let device = self.a.device();
        let IluSummary { fill, symmetric, .. } = self.summary;
        let (fill, Threshold { drop_tol, enhanced, compensation, .. }) =
            fill.zip(self.options.threshold).expect("it is ILUT");
        let a = self.a.on(Device::CPU)?;
        let pattern = graph.pattern.on(Device::CPU)?;
        let places = self.layout.places()?.on(Device::CPU)?;
        let account = budget::<T>(&self.options, device)
            .open("lower fill, raise drop_tol, or raise memory_budget");
        let safeguards = self.options.safeguards;
        // Breakdown comes from the dropped entries, so a shift of the size of `drop_tol` may be
        // enough.
        let first_shift = drop_tol.clamp(1e-10, FIRST_SHIFT);
        let (factored, outcome) = self.with_safeguards(&places, first_shift, |pivoting| {
            let symmetric = symmetric && (pivoting.is_definite() || !safeguards);
            let rule = Rule {
                fill,
                drop_tol,
                compensation: if enhanced { compensation } else { 0.0 },
                swaps_columns: enhanced && !symmetric,
                symmetric,
            };
            threshold::factor(
                (pattern.host(), &structure),
                places.host(&a),
                rule,
                pivoting,
                &account,
            )
        })?;
        let Factored { matrix, inverse_pivots, pivot_columns } = factored;
        if let Some(columns) = pivot_columns {
            self.summary.swapped_columns =
                columns.iter().zip(0..).filter(|&(&column, row)| column != row).count();
            self.layout.swap_columns(columns)?;
        }

        let mut matrix = matrix.on(device)?;
        let mut inverses = inverse_pivots.into_device(device)?;
        let graph = Graph { pattern: matrix.pattern(), symmetric: self.summary.symmetric };
        let (order, schedule) = self.schedule(&graph, &structure.with_fill())?;
        if let Some(order) = order {
            matrix = order.renumber_matrix(&matrix)?;
            inverses = vector::gather(inverses.view(), order.old_of_new.view())?;
        }
        let (diagonals, _) = numeric::diagonals(&matrix.pattern(), 1)?;
        let ldu = Ldu { matrix, diagonals, pivots: Pivots { inverses, block: 1 } };
        Ok(Factors { ldu, outcome, schedule, places: self.layout.places()?, symbolic: None })
    }

    /// Finds the schedule, and renumbers the layout for it. The caller must apply the returned
    /// permutation to the factors.
    fn schedule(
        &mut self,
        graph: &Graph,
        structure: &Structure,
    ) -> Result<(Option<Permutation>, Schedule)> {
        let (order, schedule) = Schedule::new::<T>(graph, structure, self.options.block_size)?;
        if let Some(order) = &order {
            self.layout.renumber(order)?;
            self.eliminated_as = Some(rows_of(&order.old_of_new, self.options.block_size)?);
        }
        Ok((order, schedule))
    }

    /// Runs `factor`, and after each failure repeats it with a larger diagonal shift, as far as the
    /// safeguards allow.
    fn with_safeguards<R>(
        &mut self,
        places: &Places,
        first_shift: f64,
        factor: impl Fn(Pivoting) -> Result<(Option<R>, Outcome)>,
    ) -> Result<(R, Outcome)> {
        let IluOptions { safeguards, symmetric, .. } = self.options;
        let mut pivoting = Pivoting::new::<T>(&self.options, self.summary.symmetric);
        loop {
            let (factors, outcome) = factor(pivoting)?;
            let Some(row) = outcome.failed_row() else {
                self.summary.symmetric &= pivoting.is_definite() || !safeguards;
                self.summary.shifted_pivots = outcome.shifted_pivots as usize;
                self.summary.diagonal_shift = pivoting.shift;
                return Ok((factors.expect("no row failed"), outcome));
            };
            let Some(next) = pivoting.after_failure(first_shift, symmetric == Some(true)) else {
                let advice = match safeguards {
                    true => "no shift helped, so try scaling the matrix",
                    false => "turn the safeguards on to have it repaired",
                };
                return Err(Error::ZeroPivot {
                    preconditioner: "ILU",
                    row: places.rows.get(row)? as usize,
                    advice,
                });
            };
            pivoting = next;
        }
    }
}
