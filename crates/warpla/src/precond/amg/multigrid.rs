//! Making the choices that were left open, and setting up or renewing a cycle with them.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::coarsener::{Coarsener, gathered};
use super::cycle::{self, Cycle};
use super::diagonal::{Diagonal, Nature};
use super::hierarchy::{Hierarchy, Origin, Settings};
use super::row_units::Units;
use super::tentative::NearNullspace;
use super::{AmgOptions, Coarsening, Sample, moved, row_units};
use crate::group::Ranks;
use crate::operator::{FusedOperator, Operands, one_by_one};
use crate::precond::budget::Budget;
use crate::precond::{
    ApproximateInverse, Built, Context, Placement, PreconditionerConfig, Summary,
};
use crate::primitives::Sum;
use crate::sparse::distributed::Ghosted;
use crate::sparse::{CheckedMatrix, interleaved};
use crate::{Array, Device, Precision, Result, Scalar, View, ViewMut};

/// The rounding errors of the given entries, in units of their ε, that may add up in a pivot.
const ROUNDINGS: f64 = 32.0;

/// From this operator complexity on, a cycle costs about five products with the matrix.
const HEAVY_COMPLEXITY: f64 = 2.5;

const ADVICE: &str = "try coarsening=\"aggregation\", whose levels are smaller, or a higher \
                      threshold, or raise memory_budget";

/// The finest level, as the hierarchy sees it.
struct Finest<W> {
    matrix: Ghosted<W>,
    diagonal: Diagonal<W>,
    units: Option<Units<W>>,
    /// The binary exponents of the rows' norms.
    exponents: RangeInclusive<i32>,
    suits_single: bool,
    nature: Nature,
}

/// How the finest level is brought to one unit.
enum Scaling<'a, W> {
    RowsIfItGains,
    None,
    Rows,
    /// By the factors of the adjoint's rows.
    Columns(&'a Array<W>),
}

impl<W: Scalar> Finest<W> {
    fn new<T: Scalar>(a: &CheckedMatrix<T>, scaling: Scaling<W>) -> Result<Self> {
        let nature = Nature {
            is_hermitian: a.whole.hermitian,
            is_definite: a.whole.suits_cg(),
            noise: ROUNDINGS * T::EPSILON,
        };
        let matrix = a.ghosted()?.cast()?;
        let (diagonal, exponents) = Diagonal::of_finest(&matrix, nature)?;
        let is_scaled = match scaling {
            Scaling::RowsIfItGains => {
                !nature.is_hermitian && row_units::gain_symmetry(&matrix, &diagonal.inverses)?
            }
            Scaling::None => false,
            Scaling::Rows | Scaling::Columns(_) => true,
        };
        if !is_scaled {
            let suits_single = cycle::suit_single(&exponents);
            return Ok(Self { matrix, diagonal, units: None, exponents, suits_single, nature });
        }
        let suits_single = cycle::suit_single_as_units(&exponents);
        let units = match scaling {
            Scaling::Columns(factors) => Units::OfColumns(factors.share()),
            _ => Units::OfRows(diagonal.inverses),
        };
        let matrix = units.applied_to(&matrix)?;
        let nature = Nature { is_hermitian: false, is_definite: false, ..nature };
        let (diagonal, exponents) = Diagonal::of_finest(&matrix, nature)?;
        Ok(Self { matrix, diagonal, units: Some(units), exponents, suits_single, nature })
    }
}

pub(super) fn build<T: Scalar>(
    options: &AmgOptions,
    a: &CheckedMatrix<T>,
    context: Context,
) -> Result<Built<T>> {
    let options = match options.is_decided(a) {
        true => options.clone(),
        false => options.decided(a, &Sample::of(a, a.csr()?)?)?,
    };
    let layout = a.group.in_whole_blocks(options.node_size());
    let is_small = gathered(&layout, Device::CPU).has_same_rows(&layout.on_fewer(1));
    let layout = if is_small { layout.on_fewer(1) } else { layout };
    moved::build_in(&layout, a, |a| {
        build_on(Finest::new(a, Scaling::RowsIfItGains)?, options, a, context)
    })
}

/// New levels, with every option decided.
fn build_on<T: Scalar>(
    finest: Finest<T::Wide>,
    options: AmgOptions,
    a: &CheckedMatrix<T>,
    context: Context,
) -> Result<Built<T>> {
    let modes = (options.coarsening == Coarsening::Aggregation)
        .then(|| NearNullspace::new(a, options.node_size()))
        .transpose()?;
    let bytes = options.memory_budget.or(context.memory_budget);
    let account = Budget::new::<T::Wide>(bytes, usize::MAX, 1, a.device()).open(ADVICE);
    let threshold = options.threshold.expect("it has been decided");
    let facts = Facts {
        fingerprint: a.pattern_hash()?,
        modes: modes.as_ref().map_or(1, NearNullspace::count),
        placement: Placement::of(a),
        ranks: a.ranks().clone(),
        options,
    };
    let coarsener = Coarsener::new(a, modes, (threshold, finest.nature), account);
    if facts.options.precision != Precision::Full && finest.suits_single {
        Multigrid::<T, T::Single>::set_up(finest, Origin::New(coarsener), facts, context)
    } else {
        Multigrid::<T, T::Wide>::set_up(finest, Origin::New(coarsener), facts, context)
    }
}

/// What stays the same when the values change.
#[derive(Clone)]
struct Facts {
    /// With every choice made.
    options: AmgOptions,
    fingerprint: u64,
    /// The vectors in the near-null space.
    modes: usize,
    placement: Placement,
    ranks: Ranks,
}

struct Multigrid<T: Scalar, S> {
    cycle: Cycle<T, S>,
    facts: Facts,
    is_definite: bool,
}

impl<T: Scalar, S: Scalar> Multigrid<T, S> {
    const IS_SINGLE: bool = S::EPSILON > f64::EPSILON;

    fn set_up(
        finest: Finest<T::Wide>,
        origin: Origin<T::Wide, S>,
        facts: Facts,
        context: Context,
    ) -> Result<Built<T>> {
        let Finest { matrix, diagonal, units, exponents, nature, .. } = finest;
        let settings = Settings {
            options: &facts.options,
            nature,
            context: Context {
                needs_definite: context.needs_definite && nature.is_definite,
                ..context
            },
        };
        let hierarchy = Hierarchy::new((matrix, diagonal), origin, settings)?;
        let is_definite =
            nature.is_definite && hierarchy.inner().all(|it| it.is_positive_definite());
        Ok(Arc::new(Self { cycle: Cycle::new(hierarchy, units, exponents), facts, is_definite }))
    }

    fn with_same_coarsening(&self, finest: Finest<T::Wide>, context: Context) -> Result<Built<T>> {
        Self::set_up(finest, Origin::Kept(&self.cycle.hierarchy), self.facts.clone(), context)
    }
}

impl<T: Scalar, S: Scalar> FusedOperator<T> for Multigrid<T, S> {
    fn apply(&self, r: View<T>, z: ViewMut<T>) -> Result<()> {
        self.cycle.apply((1, r), z, r, None)
    }

    fn apply_and_dot(
        &self,
        r: View<T>,
        z: ViewMut<T>,
        weight: View<T>,
        sum: &mut Sum<T::Wide>,
    ) -> Result<()> {
        self.cycle.apply((1, r), z, weight, Some(sum))
    }

    fn apply_each(&self, each: Vec<Operands<T>>) -> Result<()> {
        if !self.shares_pass(each.len()) {
            return one_by_one(self, each);
        }
        interleaved::apply_each(each, None, |count, r| {
            let mut z = Array::unfilled(r.device(), r.len())?;
            self.cycle.apply((count, r.view()), z.view_mut(), r.view(), None).map(|()| z)
        })
    }

    fn shares_pass(&self, count: usize) -> bool {
        self.cycle.hierarchy.shares_pass(count)
    }

    fn is_native(&self) -> bool {
        self.facts.ranks.is_alone() && self.cycle.hierarchy.inner().all(|inner| inner.is_native())
    }
}

impl<T: Scalar, S: Scalar> ApproximateInverse<T> for Multigrid<T, S> {
    fn placement(&self) -> Placement {
        self.facts.placement
    }

    fn config(&self) -> Option<PreconditionerConfig> {
        Some((&self.facts.options).into())
    }

    fn summary(&self) -> Summary {
        let Facts { options, modes, .. } = &self.facts;
        let precision = if Self::IS_SINGLE { Precision::Single } else { Precision::Full };
        let summary = Summary::new("amg")
            .with("coarsening", options.coarsening.name())
            .with("threshold", options.threshold)
            .with("block_size", options.block_size)
            .with("modes", *modes)
            .with("degree", options.degree_at(0))
            .with("coarse_degree", options.degree_at(1))
            .with("precision", precision.name())
            .with("scaled_rows", matches!(self.cycle.units, Some(Units::OfRows(_))));
        self.cycle.hierarchy.describe(summary)
    }

    fn is_positive_definite(&self) -> bool {
        self.is_definite
    }

    fn outweighs_matrix(&self) -> bool {
        self.cycle.hierarchy.operator_complexity() > HEAVY_COMPLEXITY
    }

    fn has_found_null_vector(&self) -> bool {
        self.cycle.hierarchy.is_singular
    }

    fn apply_to_any(&self, each: Vec<Operands<T>>) -> Result<()> {
        crate::precond::apply_at_unit_length((self, &self.facts.ranks), each)
    }

    fn refactored(&self, a: &CheckedMatrix<T>, context: Context) -> Result<Built<T>> {
        a.require_same_pattern(self.facts.placement.shape.0, self.facts.fingerprint)?;
        let scaling = match &self.cycle.units {
            None => Scaling::None,
            Some(Units::OfRows(_)) => Scaling::Rows,
            Some(Units::OfColumns(factors)) => Scaling::Columns(factors),
        };
        let finest = Finest::new(a, scaling)?;
        if Self::IS_SINGLE && !finest.suits_single || self.cycle.hierarchy.is_flat() {
            drop(finest);
            return build(&self.facts.options, a, context);
        }
        self.with_same_coarsening(finest, context)
    }

    /// The restriction is Pᴴ, so the same P gives the levels Pᴴ Aᴴ P, which are the adjoints of A's.
    /// If the rows of Aᴴ have units of their own, new levels suit it better.
    fn adjoint(&self, adjoint: &CheckedMatrix<T>, context: Context) -> Result<Built<T>> {
        let has_other_pattern =
            adjoint.group.any(adjoint.pattern_hash()? != self.facts.fingerprint)?;
        if let Some(Units::OfRows(factors)) = &self.cycle.units {
            let finest = Finest::new(adjoint, Scaling::Columns(factors))?;
            return match has_other_pattern {
                true => build_on(finest, self.facts.options.clone(), adjoint, context),
                false => self.with_same_coarsening(finest, context),
            };
        }
        let starts_anew = has_other_pattern
            || self.cycle.units.is_some()
            || Finest::<T::Wide>::new(adjoint, Scaling::RowsIfItGains)?.units.is_some();
        match starts_anew {
            true => build(&self.facts.options, adjoint, context),
            false => self.refactored(adjoint, context),
        }
    }
}
