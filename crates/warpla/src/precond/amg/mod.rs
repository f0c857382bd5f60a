//! Algebraic multigrid: one V-cycle over levels that are found from the matrix alone (Ruge and
//! Stüben, 1987).
//!
//! The set-up runs on the matrix's device, in double precision, so that a coarse matrix keeps what
//! is left when its terms cancel. Each level is then rounded to the cycle's precision.

mod aggregation;
mod classical;
mod coarsener;
mod cycle;
mod dense;
mod diagonal;
mod hierarchy;
mod level_matrix;
mod multigrid;
mod options;
mod row_units;
mod sample;
mod smoother;
mod tentative;

pub use options::{AmgOptions, Coarsening};
pub(crate) use sample::Sample;

use super::{Built, Context, Recipe, Summary};
use crate::group::Ranks;
use crate::operator::{Operands, apply_checked};
use crate::sparse::CheckedMatrix;
use crate::{Device, Operator, Result, Scalar, SparseMatrix, View, ViewMut};

impl Recipe for AmgOptions {
    fn build<T: Scalar>(&self, a: &CheckedMatrix<T>, context: Context) -> Result<Built<T>> {
        self.check()?;
        multigrid::build(self, a, context)
    }
}

/// An algebraic multigrid preconditioner. Clones share the storage.
///
/// On several ranks, each cycles over its own rows and columns.
///
/// ```
/// use warpla::{Amg, AmgOptions, SolveOptions, Solver, gallery};
///
/// let a = gallery::generate::<f64>("diffusion2d:100")?;
/// let amg = Amg::new(&a, &AmgOptions::new())?;
/// let mut solver = Solver::new(&a, &SolveOptions::new().preconditioner(amg))?;
/// assert!(solver.solve(&vec![1.0; 10_000])?.report.iterations < 30);
/// # Ok::<(), warpla::Error>(())
/// ```
#[derive(Clone)]
pub struct Amg<T> {
    pub(crate) built: Built<T>,
    ranks: Ranks,
}

impl<T: Scalar> Amg<T> {
    /// Builds the hierarchy, on the matrix's device.
    pub fn new(a: &SparseMatrix<T>, options: &AmgOptions) -> Result<Self> {
        let built = super::build_alone(a, |a, context| options.build(a, context))?;
        Ok(Self { built, ranks: a.ranks().clone() })
    }

    /// Takes new values on the same pattern, and keeps the coarsening and the interpolation. After
    /// an error nothing has changed.
    pub fn refactor(&mut self, a: &SparseMatrix<T>) -> Result<()> {
        let a = a.to_device(self.device())?;
        self.built = super::build_alone(&a, |a, context| self.built.refactored(a, context))?;
        Ok(())
    }

    /// Its levels and parts.
    pub fn summary(&self) -> Summary {
        self.built.summary()
    }
}

impl<T: Scalar> Operator<T> for Amg<T> {
    fn shape(&self) -> (usize, usize) {
        self.built.placement().shape
    }

    fn device(&self) -> Device {
        self.built.placement().device
    }

    fn apply(&self, r: View<T>, z: ViewMut<T>) -> Result<()> {
        apply_checked(self, 1, r, z, |r, z| self.built.apply_to_any(vec![Operands::new(r, z)]))
    }

    fn ranks(&self) -> Ranks {
        self.ranks.clone()
    }
}
