//! The front door: picks a method and a preconditioner, and combines them.

mod options;
mod report;
mod setup;

use std::sync::Arc;
use std::time::Instant;

pub use options::{Controls, Preconditioner, SolveOptions};
pub use report::{Report, Solution};
use setup::Setup;

use crate::error::require;
use crate::krylov::{Callback, Ending, Goal, Stepper, iterate};
use crate::primitives::vector;
use crate::{Array, Device, Error, Method, Operator, Reason, Result, Scalar, SparseMatrix, View};

/// Solves A x = b with the default options, on the matrix's device.
///
/// A solve that misses its tolerance is an error. [`Solver`] offers the options.
pub fn solve<'a, T: Scalar>(a: &SparseMatrix<T>, b: impl Into<View<'a, T>>) -> Result<Solution<T>> {
    Solver::new(a, &SolveOptions::new())?.solve(b)
}

/// A matrix with its preconditioner and workspace, set up once for any number of solves.
///
/// ```
/// use warpla::{Controls, Method, SolveOptions, Solver, gallery};
///
/// let a = gallery::generate::<f64>("convection2d:40")?;
/// let mut solver = Solver::new(&a, &SolveOptions::new().method(Method::BiCgStab))?;
/// let rough = solver.attempt(&vec![1.0; 1600], Controls::new().rtol(1e-3))?.checked()?;
/// let fine = solver.attempt(&vec![1.0; 1600], Controls::new().x0(&rough.x))?;
/// assert!(fine.report.converged() && fine.report.residual <= 1e-8);
/// # Ok::<(), warpla::Error>(())
/// ```
pub struct Solver<T: Scalar> {
    setup: Setup<T>,
    stepper: Stepper<T>,
    method: Method,
    may_change_method: bool,
    restart: usize,
    setup_seconds: f64,
}

impl<T: Scalar> Solver<T> {
    /// Checks the matrix and builds the preconditioner, on the matrix's device.
    pub fn new(a: &SparseMatrix<T>, options: &SolveOptions<T>) -> Result<Self> {
        Self::timed(options, || Setup::of_matrix(a, &options.preconditioner.0))
    }

    /// A solver for your own operator, on its device. The automatic method is GMRES.
    pub fn from_operator(a: impl Operator<T> + 'static, options: &SolveOptions<T>) -> Result<Self> {
        Self::timed(options, || Setup::of_operator(Arc::new(a), &options.preconditioner.0))
    }

    fn timed(options: &SolveOptions<T>, set_up: impl FnOnce() -> Result<Setup<T>>) -> Result<Self> {
        let (started, restart) = (Instant::now(), options.restart);
        require!(restart > 0, "restart must be at least 1");
        let setup = set_up()?;
        let method = match options.method {
            Method::Auto if setup.suits_cg => Method::Cg,
            Method::Auto => Method::Gmres,
            named => named,
        };
        let stepper = Stepper::new(setup.system.clone(), method, restart)?;
        setup.system.device.synchronize()?;
        let may_change_method = options.method == Method::Auto;
        Ok(Self {
            setup,
            stepper,
            method,
            may_change_method,
            restart,
            setup_seconds: started.elapsed().as_secs_f64(),
        })
    }

    /// Where the work runs.
    pub fn device(&self) -> Device {
        self.setup.system.device
    }

    /// Solves from zero to the default tolerance. Missing it is an error.
    pub fn solve<'a>(&mut self, b: impl Into<View<'a, T>>) -> Result<Solution<T>> {
        self.attempt(b, Controls::new())?.checked()
    }

    /// Iterates, and returns the best iterate whether or not it meets the tolerance.
    pub fn attempt<'a>(
        &mut self,
        b: impl Into<View<'a, T>>,
        mut controls: Controls<T>,
    ) -> Result<Solution<T>> {
        let (started, given_b) = (Instant::now(), b.into());
        let (rtol, atol) = controls.tolerances()?;
        let b = self.admit(given_b, "b")?;
        let x0 = controls.x0.map(|x0| self.admit(x0, "x0")).transpose()?;
        let b_norm = vector::norm(b.view())?;
        require!(
            b_norm.is_finite(),
            "b is so large that its norm overflows: scale the system down"
        );

        let (tolerance, most_iterations) =
            (atol.max(rtol * b_norm), controls.most_iterations(b.len()));
        let goal = Goal { b: b.view(), b_norm, tolerance, most_iterations };
        let mut history = Vec::new();
        let (ending, method) = self.iterate(&goal, x0, &mut history, &mut controls.callback)?;
        let x = self.release(ending.x, b)?.into_device(given_b.device())?;
        self.device().synchronize()?;

        let relative = |norm: f64| if b_norm > 0.0 { norm / b_norm } else { norm };
        let report = Report {
            reason: ending.reason,
            iterations: history.len() - 1,
            residual: relative(ending.residual_norm),
            tolerance: if b_norm > 0.0 { rtol.max(atol / b_norm) } else { rtol },
            history,
            method,
            preconditioner: self.setup.preconditioner,
            ilu: self.setup.ilu,
            device: self.device(),
            setup_seconds: self.setup_seconds,
            solve_seconds: started.elapsed().as_secs_f64(),
            limited_by_rounding: ending.limited_by_rounding,
        };
        Ok(Solution { x, report })
    }

    fn iterate(
        &mut self,
        goal: &Goal<T>,
        x0: Option<Array<T>>,
        history: &mut Vec<f64>,
        callback: &mut Callback,
    ) -> Result<(Ending<T>, Method)> {
        let ending = iterate(&mut self.stepper, goal, x0, history, callback)?;

        // A positive diagonal does not prove a matrix definite, so CG was only a guess.
        let failed =
            matches!(ending.reason, Reason::Breakdown | Reason::Divergence | Reason::Stagnation);
        if failed
            && !ending.limited_by_rounding
            && self.may_change_method
            && self.method == Method::Cg
        {
            match Stepper::new(self.setup.system.clone(), Method::Gmres, self.restart) {
                Ok(mut gmres) => {
                    return Ok((
                        iterate(&mut gmres, goal, Some(ending.x), history, callback)?,
                        Method::Gmres,
                    ));
                }
                Err(Error::OutOfMemory { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok((ending, self.method))
    }

    /// Checks a caller's vector, and copies it to the solver's device and numbering.
    fn admit(&self, given: View<T>, what: &'static str) -> Result<Array<T>> {
        let (len, size) = (given.len(), self.setup.system.size);
        require!(len == size, "{what} has {len} elements, but the matrix has {size} rows");
        let copy = given.to_device(self.device())?;
        if let Some(row) = vector::first_non_finite(copy.view())? {
            return Err(Error::NotFinite { what, row, column: None });
        }
        match &self.setup.permutation {
            Some(permutation) => vector::gather(copy.view(), permutation.old_of_new.view()),
            None => Ok(copy),
        }
    }

    /// Returns x to the caller's numbering, in `spare` if need be.
    fn release(&self, x: Array<T>, mut spare: Array<T>) -> Result<Array<T>> {
        let Some(permutation) = &self.setup.permutation else { return Ok(x) };
        permutation.restore(x.view(), spare.view_mut())?;
        Ok(spare)
    }
}
