//! Algebraic multigrid: one V-cycle over levels that are found from the matrix alone (Ruge and
//! Stüben, 1987).
//!
//! The set-up runs on the matrix's device, in double precision, so that a coarse matrix keeps what
//! is left when its terms cancel. Each level is then rounded to the cycle's precision.
//!
//! Several ranks find the same levels as one process. Each works on its rows among their ghosts, and a
//! level with few rows is given to fewer ranks.

mod aggregation;
mod classical;
mod classical_cpu;
mod coarsener;
mod cycle;
mod dense;
mod diagonal;
mod given;
mod hierarchy;
mod level_matrix;
mod multigrid;
mod options;
mod rank_matrix;
mod row_units;
mod short_rows;
mod smoother;
mod splitting;
mod tentative;

pub(crate) use given::GivenCycle;
pub(crate) use hierarchy::GivenLevel;
pub use options::{AmgOptions, Coarsening};

use super::{Built, Context, Recipe, Sample, moved};
use crate::sparse::CheckedMatrix;
use crate::{Result, Scalar};

impl Recipe for AmgOptions {
    fn build<T: Scalar>(&self, a: &CheckedMatrix<T>, context: Context) -> Result<Built<T>> {
        self.check()?;
        let shared = Self { memory_budget: None, ..self.clone() };
        a.group.require_alike(format!("{shared:?}"), "options of multigrid")?;
        multigrid::build(self, a, context)
    }
}

super::standalone::standalone! {
    /// An algebraic multigrid preconditioner. `refactor` keeps its coarsening and its interpolation.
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
    Amg(AmgOptions)
}
