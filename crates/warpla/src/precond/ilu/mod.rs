//! The incomplete LU factorisations: ILU(k), block ILU(k) and ILUT, whole or on subdomains (Saad,
//! "Iterative Methods for Sparse Linear Systems", chapter 10).
//!
//! One is built in stages that know nothing of each other's choices: `layout` scales, partitions
//! and orders, `build` finds the pattern and the values, and `triangular` solves by a `schedule`.

mod adjoint;
mod balance;
mod build;
mod distributed;
mod export;
mod fill;
mod layout;
mod numeric;
mod options;
mod pivoting;
mod recipe;
mod summary;
mod threshold;
mod two_colours;

use std::sync::Arc;

pub use distributed::Schwarz;
pub use export::Factors;
use numeric::Symbolic;
pub use options::{IluOptions, Precision};
use pivoting::Pivoting;
pub(super) use recipe::{Auto, IlutOptions};
pub use summary::IluSummary;

use super::places::{Places, Transfer};
use super::triangular::Triangles;
use super::{
    ApproximateInverse, Built, Context, Placement, PreconditionerConfig, Renumbered, Summary,
};
use crate::operator::{FusedOperator, Operands, apply_checked};
use crate::primitives::vector;
use crate::sparse::csr::Csr;
use crate::sparse::{CheckedMatrix, Pattern};
use crate::{Array, Device, Operator, Properties, Result, Scalar, SparseMatrix, View, ViewMut};

/// An incomplete factorisation as a preconditioner: z = (L U)⁻¹ r. Clones share the storage.
///
/// ```
/// use warpla::{Ilu, IluOptions, SolveOptions, Solver, gallery};
///
/// let a = gallery::generate::<f64>("convection2d:30")?;
/// let mut ilu = Ilu::new(&a, IluOptions::new().levels(2))?;
/// let later = gallery::generate::<f64>("convection2d:30:1.5")?;
/// ilu.refactor(&later)?;
/// let mut solver = Solver::new(&later, &SolveOptions::new().preconditioner(ilu))?;
/// assert!(solver.solve(&vec![1.0; 900])?.report.iterations < 10);
/// # Ok::<(), warpla::Error>(())
/// ```
#[derive(Clone)]
pub struct Ilu<T: Scalar> {
    origin: Arc<Origin>,
    triangles: Arc<Triangles<T>>,
    transfer: Transfer<T>,
    summary: IluSummary,
    /// Whether the triangles are those for Aᴴ, which the origin's patterns do not describe. Such
    /// factors stay within the library.
    is_adjoint: bool,
}

/// All that stays when the values change.
struct Origin {
    options: IluOptions,
    size: usize,
    fingerprint: Option<u64>,
    suits_cg: bool,
    places: Places,
    /// Each row's place in the order of elimination, if the schedule has moved it.
    eliminated_as: Option<Array<u32>>,
    symbolic: Option<Symbolic>,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// Saves the memory that would make new values quick.
    OneMatrix,
    Lasting,
}

impl<T: Scalar> Ilu<T> {
    /// Factors a square matrix, for use on its device. One on several ranks takes a [`Schwarz`].
    pub fn new(a: &SparseMatrix<T>, options: IluOptions) -> Result<Self> {
        let a = a.csr()?;
        Self::of_checked(&a, Properties::of_system(&a)?, options, Purpose::Lasting)
    }

    fn of_checked(
        a: &Csr<T>,
        properties: Properties,
        options: IluOptions,
        purpose: Purpose,
    ) -> Result<Self> {
        build::build(a, properties, options, purpose)
    }

    /// Factors new values on the same pattern. Clones and solvers keep the old ones.
    ///
    /// ILU(k) keeps its order, its fill and its other choices, unless a pivot goes wrong with them.
    /// ILUT starts afresh. After an error nothing has changed.
    pub fn refactor(&mut self, a: &SparseMatrix<T>) -> Result<()> {
        let a = a.csr()?.on(self.device())?;
        a.require_pattern(
            self.origin.size,
            self.origin.fingerprint.expect("it was built to last"),
        )?;
        *self = self.with_values(&a)?;
        Ok(())
    }

    /// The factors for new values, if the indices are the very ones that were factored.
    pub(crate) fn with_same_csr(
        &self,
        [offsets, columns]: [Array<i32>; 2],
        values: Array<T>,
    ) -> Result<Option<Self>> {
        let is_here = [offsets.device(), columns.device(), values.device()] == [self.device(); 3];
        if !is_here || (offsets.len(), columns.len()) != (self.origin.size + 1, values.len()) {
            return Ok(None);
        }
        let offsets = vector::convert(offsets.reinterpret::<u32>().view(), u64::from)?;
        let pattern = Pattern { offsets, columns: columns.reinterpret() };
        let is_same = self.origin.fingerprint == Some(pattern.fingerprint()?);
        is_same.then(|| self.with_values(&pattern.with_values(values))).transpose()
    }

    fn afresh(&self, a: &Csr<T>) -> Result<Self> {
        Self::of_checked(a, Properties::of_system(a)?, self.origin.options, Purpose::Lasting)
    }

    /// Inspecting the matrix would take as long as factoring it, so that waits for a sign of trouble.
    fn with_values(&self, a: &Csr<T>) -> Result<Self> {
        let Origin { options, places, symbolic, .. } = &*self.origin;
        let before = self.summary;
        let hides_nan =
            before.subdomains.is_some() && vector::first_non_finite(a.values.view())?.is_some();
        let Some(symbolic) = symbolic.as_ref().filter(|_| !hides_nan) else {
            return self.afresh(a);
        };
        let (ldu, outcome) =
            symbolic.factor(a, places, Pivoting::new::<T>(options, before.symmetric))?;
        let shifted_pivots = outcome.shifted_pivots as usize;
        if outcome.failed_row().is_some() || shifted_pivots > before.shifted_pivots {
            return self.afresh(a);
        }
        let precision = build::precision::<T>(options, a.nnz(), outcome);
        let triangles = Arc::new(self.triangles.refilled(ldu, precision == Precision::Single)?);
        let summary = IluSummary { precision, shifted_pivots, diagonal_shift: 0.0, ..before };
        Ok(Self { triangles, summary, ..self.clone() })
    }

    /// What was chosen and what was repaired.
    pub fn summary(&self) -> IluSummary {
        self.summary
    }
}

impl<T: Scalar> ApproximateInverse<T> for Ilu<T> {
    fn placement(&self) -> Placement {
        Placement::local(self.origin.size, self.device())
    }

    fn config(&self) -> Option<PreconditionerConfig> {
        Some(self.origin.options.into())
    }

    fn summary(&self) -> Summary {
        let summary = Summary::from(self.summary);
        if self.is_adjoint { summary.with("transposed", true) } else { summary }
    }

    fn is_positive_definite(&self) -> bool {
        self.summary.symmetric
    }

    /// On ranks it follows the rank's own rows and columns. It may come from another pattern.
    fn refactored(&self, a: &CheckedMatrix<T>, _: Context) -> Result<Built<T>> {
        let csr = a.csr()?.on(self.device())?;
        let is_alike = !self.is_adjoint
            && self.origin.suits_cg == a.properties.suits_cg()
            && self.origin.fingerprint == Some(csr.pattern().fingerprint()?);
        let renewed = match is_alike {
            true => self.with_values(&csr),
            false => Self::of_checked(&csr, a.properties, self.origin.options, Purpose::Lasting),
        };
        Ok(Arc::new(renewed.map_err(|error| a.across(error))?))
    }

    fn triangles(&self) -> Option<Result<Factors<T>>> {
        Some(self.factors())
    }

    fn own_adjoint(&self) -> Option<Result<Built<T>>> {
        Some(self.adjoint_factors())
    }

    fn renumbered(&self) -> Option<Renumbered<T>> {
        let permutation = match &self.transfer {
            Transfer::Direct => None,
            Transfer::Renumbered(permutation) => Some(permutation.clone()),
            Transfer::Weighted { .. } => return None,
        };
        Some(Renumbered { permutation, operator: self.triangles.clone() })
    }
}

impl<T: Scalar> FusedOperator<T> for Ilu<T> {
    fn apply(&self, r: View<T>, z: ViewMut<T>) -> Result<()> {
        self.apply_each(vec![Operands::new(r, z)])
    }

    fn apply_each(&self, each: Vec<Operands<T>>) -> Result<()> {
        self.triangles.apply_within(&self.transfer, each)
    }

    fn shares_pass(&self, count: usize) -> bool {
        self.triangles.shares_pass(count)
    }
}

impl<T: Scalar> Operator<T> for Ilu<T> {
    fn shape(&self) -> (usize, usize) {
        (self.origin.size, self.origin.size)
    }

    fn device(&self) -> Device {
        self.origin.places.rows.device()
    }

    fn apply(&self, r: View<T>, z: ViewMut<T>) -> Result<()> {
        apply_checked(self, 1, r, z, |r, z| FusedOperator::apply(self, r, z))
    }
}
