//! Incomplete LU factorisation: order the rows, factor, and store the triangles for solving.

mod export;
mod factor;
mod factor_cpu;
mod options;

use std::sync::Arc;

pub use export::Factors;
use factor::{Outcome, Pivoting};
pub use options::{IluOptions, IluSummary, Ordering, Precision};

use super::colouring::{Rule, colour};
use super::schedule::Schedule;
use super::triangular::{Ldu, Triangles};
use crate::operator::{FusedOperator, apply_checked};
use crate::sparse::Permutation;
use crate::sparse::assemble::with_full_diagonal;
use crate::sparse::csr::Csr;
use crate::{
    Array, Device, Error, Operator, Properties, Result, Scalar, SparseMatrix, View, ViewMut,
};

/// From this many entries, a solve is limited by memory traffic rather than by latency.
const LARGE: usize = 1_000_000;

/// The relative shifts of the whole diagonal that are tried in turn (Manteuffel's remedy).
const FIRST_SHIFT: f64 = 1e-3;
const SHIFT_GROWTH: f64 = 4.0;
const LAST_SHIFT: f64 = 1e5;
/// A matrix that needs more than this for positive pivots is taken to be indefinite after all.
const LAST_DEFINITE_SHIFT: f64 = 4.0;

/// The ILU(0) preconditioner: z = (L U)⁻¹ r, with L and U on the matrix's own pattern.
///
/// Clones share the storage.
#[derive(Clone)]
pub struct Ilu<T: Scalar> {
    /// The factors' numbering, unless it is the caller's.
    permutation: Option<Arc<Permutation>>,
    triangles: Arc<dyn Triangles<T>>,
    summary: IluSummary,
    hermitian: bool,
}

impl<T: Scalar> Ilu<T> {
    /// Factors a square matrix, on its device.
    pub fn new(a: &SparseMatrix<T>, options: IluOptions) -> Result<Self> {
        let a = a.csr()?;
        Self::of_checked(&a, Properties::of_system(&a)?, options)
    }

    pub(crate) fn of_checked(
        given: &Csr<T>,
        properties: Properties,
        options: IluOptions,
    ) -> Result<Self> {
        let completed =
            (!properties.full_diagonal).then(|| with_full_diagonal(given)).transpose()?;
        let a = completed.as_ref().unwrap_or(given);
        let (on_gpu, large) = (a.device() != Device::CPU, a.nnz() >= LARGE);

        let (ordering, rule) = match options.ordering {
            Ordering::Multicolor => (Ordering::Multicolor, Some(Rule::FirstFit)),
            Ordering::Auto if on_gpu || large => (Ordering::Multicolor, Some(Rule::FirstFit)),
            _ => (Ordering::Natural, on_gpu.then_some(Rule::Levels)),
        };
        let (permutation, schedule) =
            rule.map(|rule| colour(a, properties, rule)).transpose()?.unzip();

        let pivoting = Pivoting::new::<T>(options.safeguards, properties.may_be_definite());
        let (ldu, outcome, pivoting) =
            factor_safely(a, permutation.as_ref(), schedule.as_ref(), pivoting)?;

        let wants_single =
            options.precision == Precision::Single || options.precision == Precision::Auto && large;
        let single = wants_single
            && (outcome.beyond_single == 0 || size_of::<T>() == size_of::<T::Single>());
        let summary = IluSummary {
            ordering,
            precision: if single { Precision::Single } else { Precision::Full },
            nnz: a.nnz(),
            colors: schedule.as_ref().map(Schedule::colours),
            added_diagonals: a.nnz() - given.nnz(),
            shifted_pivots: outcome.shifted_pivots as usize,
            diagonal_shift: pivoting.shift,
        };
        drop(completed);
        let triangles = if single {
            ldu.into_solver::<T::Single>(schedule)
        } else {
            ldu.into_solver::<T>(schedule)
        }?;
        Ok(Self {
            permutation: permutation.map(Arc::new),
            triangles,
            summary,
            hermitian: properties.may_be_definite() && pivoting.definite == pivoting.safeguards,
        })
    }

    /// What was chosen and what was repaired.
    pub fn summary(&self) -> IluSummary {
        self.summary
    }

    /// Whether it came from a Hermitian matrix that still looks definite, and so suits CG.
    pub(crate) fn is_hermitian(&self) -> bool {
        self.hermitian
    }

    /// The factors' numbering and their solve within it, for a solver that stays in that numbering.
    pub(crate) fn renumbered(&self) -> (Option<Arc<Permutation>>, Arc<dyn FusedOperator<T>>) {
        (self.permutation.clone(), self.triangles.clone())
    }
}

/// Factors, with an ever larger diagonal shift for as long as the safeguards ask for one.
fn factor_safely<T: Scalar>(
    a: &Csr<T>,
    permutation: Option<&Permutation>,
    schedule: Option<&Schedule>,
    mut pivoting: Pivoting,
) -> Result<(Ldu<T>, Outcome, Pivoting)> {
    loop {
        let copy = permutation
            .map_or_else(|| a.to_device(a.device()), |order| order.renumber_matrix(a))?;
        let (ldu, outcome) = factor::in_place(copy, schedule, pivoting)?;
        let Some(row) = outcome.failed_row() else { return Ok((ldu, outcome, pivoting)) };
        if pivoting.safeguards == 0 || pivoting.shift > LAST_SHIFT {
            return Err(Error::ZeroPivot {
                preconditioner: "ILU",
                row: permutation.map_or(Ok(row as u32), |order| order.old_of_new.get(row))?
                    as usize,
                advice: match pivoting.safeguards {
                    0 => "turn the safeguards on to have it shifted",
                    _ => "no shift helped, so try scaling the matrix",
                },
            });
        }
        pivoting = match pivoting.definite != 0 && pivoting.shift > LAST_DEFINITE_SHIFT {
            true => Pivoting { definite: 0, shift: 0.0, ..pivoting },
            false => Pivoting { shift: FIRST_SHIFT.max(SHIFT_GROWTH * pivoting.shift), ..pivoting },
        };
    }
}

impl<T: Scalar> Operator<T> for Ilu<T> {
    fn shape(&self) -> (usize, usize) {
        let n = self.triangles.inverse_pivots().len();
        (n, n)
    }

    fn device(&self) -> Device {
        self.triangles.inverse_pivots().device()
    }

    fn apply(&self, r: View<T>, z: ViewMut<T>) -> Result<()> {
        apply_checked(self, 1, r, z, |r, mut z| {
            let Some(permutation) = &self.permutation else { return self.triangles.apply(r, z) };
            let mut solved = Array::unfilled(self.device(), r.len())?;
            permutation.renumber(r, z.view_mut())?;
            self.triangles.apply(z.view(), solved.view_mut())?;
            permutation.restore(solved.view(), z)
        })
    }
}
