//! The front door: picks a method and a preconditioner, and combines them.

mod auto;
mod config;
mod diagnosis;
mod fallback;
mod options;
mod problem;
mod referee;
mod report;
mod right_sides;
mod rounding;
mod setup;
mod strategies;
mod strategy;
mod transposed;
mod width;

use std::sync::Arc;
use std::time::Instant;

pub use config::Config;
use options::Source;
pub use options::{Controls, Preconditioner, SolveOptions, Transpose};
use problem::Problem;
use referee::Referee;
pub use report::{Attempt, Report, Solution};
use setup::{Installed, Setup};
use strategy::{Effort, Strategy};

use crate::error::require;
use crate::group::Group;
use crate::sparse::CheckedMatrix;
use crate::{
    Device, Error, Method, Operator, PreconditionerConfig, Result, Scalar, SparseMatrix, Summary,
    View,
};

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
    problem: Problem<T>,
    options: SolveOptions<T>,
    strategies: Vec<Strategy<T>>,
    referee: Referee,
    /// The place of the one that is set up.
    current: usize,
    setup: Setup<T>,
    /// What the current strategy has run as a reduced system, now or for earlier values.
    reducible: Option<PreconditionerConfig>,
    /// Whether the preconditioner was built from earlier values.
    is_stale: bool,
    setup_seconds: f64,
    /// The solver for Aᴴ, once one has been needed.
    adjoint: Option<Box<Self>>,
}

impl<T: Scalar> Solver<T> {
    /// Checks the matrix and builds the preconditioner, on the matrix's device.
    ///
    /// If the matrix is spread over ranks, they all pass the same options. Vectors are then each
    /// rank's own part, and ILU means [`Schwarz`](crate::distributed::Schwarz). An
    /// [`Ilu`](crate::Ilu), a [`Jacobi`](crate::Jacobi) or your own operator acts on the rank's part
    /// alone. A callback stops all ranks, one step later.
    pub fn new(a: &SparseMatrix<T>, options: &SolveOptions<T>) -> Result<Self> {
        let started = Instant::now();
        a.group.together(|| {
            options.require_alike(&a.group)?;
            Self::set_up(Problem::Matrix(CheckedMatrix::new(a.clone())?), options, None, started)
        })
    }

    /// [`new`](Self::new), under a name that shows the call to be collective.
    pub fn distributed(a: &SparseMatrix<T>, options: &SolveOptions<T>) -> Result<Self> {
        Self::new(a, options)
    }

    /// A solver for your own operator, on its device and its [ranks](Operator::ranks). The
    /// automatic method is GMRES. Its rows are unknown, so only the residual's norm is tested.
    pub fn from_operator(a: impl Operator<T> + 'static, options: &SolveOptions<T>) -> Result<Self> {
        let started = Instant::now();
        let (rows, columns) = a.shape();
        let ranks = a.ranks();
        ranks.together(|| {
            require!(rows == columns, "the operator must be square, but it is {rows} x {columns}");
            options.require_alike(&ranks)?;
            let problem = Problem::Operator(Arc::new(a), Group::new(&ranks, rows)?);
            Self::set_up(problem, options, None, started)
        })
    }

    /// Starts with the first strategy, unless it takes up where another solver is, with this
    /// preconditioner.
    fn set_up(
        problem: Problem<T>,
        options: &SolveOptions<T>,
        resumed: Option<(&Self, Source<T>)>,
        started: Instant,
    ) -> Result<Self> {
        require!(options.restart > 0, "restart must be at least 1");
        let mut referee = Referee::new(options.memory_budget);
        let is_stale = resumed.as_ref().is_some_and(|(earlier, _)| earlier.is_stale);
        // The strategies are chosen once, and hold for new values too.
        let (strategies, mut current, mut setup) = match resumed {
            Some((earlier, preconditioner)) => {
                let strategy = Strategy { preconditioner, ..earlier.strategies[earlier.current] };
                (
                    earlier.strategies.clone(),
                    earlier.current,
                    Setup::new(&problem, &strategy, options),
                )
            }
            None => {
                let strategies = Strategy::list(options, &problem, &mut referee)?;
                let setup = Setup::planned(&problem, &strategies[0], options, &mut referee);
                (strategies, 0, setup)
            }
        };
        while setup.as_ref().is_err_and(|error| strategies[current].effort.yields_after(error))
            && options.preconditioner.0.is_auto()
            && current + 1 < strategies.len()
        {
            current += 1;
            setup = Setup::planned(&problem, &strategies[current], options, &mut referee);
        }
        let setup = setup?;
        problem.device().synchronize()?;
        Ok(Self {
            problem,
            options: options.clone(),
            strategies,
            referee,
            is_stale,
            current,
            reducible: setup.preconditioner.reduced_from(),
            setup,
            setup_seconds: started.elapsed().as_secs_f64(),
            adjoint: None,
        })
    }

    /// Takes new values on the same pattern, as in a Newton or time step.
    ///
    /// With `refactor` the preconditioner follows, unless it is your own operator. Without, it
    /// stays as it is. After an error nothing has changed. On ranks, a built [`Ilu`](crate::Ilu)
    /// follows the rank's own rows and columns.
    pub fn update(&mut self, a: &SparseMatrix<T>, refactor: bool) -> Result<()> {
        *self = a.group.together(|| self.updated(a.to_device(self.device())?, refactor))?;
        Ok(())
    }

    /// [`update`](Self::update), under a name that shows the call to be collective.
    pub fn update_distributed(&mut self, a: &SparseMatrix<T>, refactor: bool) -> Result<()> {
        self.update(a, refactor)
    }

    /// A solver for new values, which goes on with the current strategy.
    pub(crate) fn updated(&self, a: SparseMatrix<T>, refactor: bool) -> Result<Self> {
        let started = Instant::now();
        let Some(old) = self.problem.matrix() else {
            return Err(Error::InvalidInput(
                "only a solver for a matrix can be updated: make a new one".into(),
            ));
        };
        require!(
            a.group.is_alone() == old.group.is_alone(),
            "the new matrix and the solver must both be spread over ranks, or neither"
        );
        a.group.require_alike(refactor, "refactor")?;
        let new = CheckedMatrix::new(a.inheriting(old))?;
        new.require_pattern_of(old)?;

        let Strategy { method, effort, .. } = self.strategies[self.current];
        let context = |a: &CheckedMatrix<T>| setup::context(a, method, &self.options);
        let preconditioner =
            match (&self.setup.preconditioner, self.reducible.as_ref().filter(|_| refactor)) {
                (_, Some(config)) => Source::Config(config.clone()),
                // To keep the preconditioner of a reduced system is to build it from the old matrix.
                (Installed::Reduced { unreduced, .. }, None) => {
                    let kept = unreduced.build(old, context(old));
                    old.forget_csr();
                    Source::Built(kept?)
                }
                (Installed::Built(built), None) if refactor => {
                    match built.refactored(&new, context(&new)) {
                        // The new values are not of the kind that multigrid was chosen for.
                        Err(error)
                            if effort == Effort::Multigrid && effort.yields_after(&error) =>
                        {
                            return Self::set_up(
                                Problem::Matrix(new),
                                &self.options,
                                None,
                                started,
                            );
                        }
                        refactored => Source::Built(refactored?),
                    }
                }
                (Installed::Built(built), None) => Source::Built(built.clone()),
            };
        let resumed = Some((self, preconditioner));
        let mut solver = Self::set_up(Problem::Matrix(new), &self.options, resumed, started)?;
        solver.is_stale = !refactor;
        if solver.current == self.current {
            solver.reducible = solver.reducible.or_else(|| self.reducible.clone());
        }
        Ok(solver)
    }

    /// What is set up now. The solver displays as this.
    pub fn summary(&self) -> Summary {
        let group = self.problem.group();
        let is_gmres = self.setup.method == Method::Gmres;
        Summary::new(self.setup.method.name())
            .with("why", self.strategies[self.current].why)
            .with("restart", is_gmres.then_some(self.options.restart))
            .with("rows", self.problem.all_rows())
            .with("nnz", self.problem.matrix().map(|a| a.nnz()))
            .with(
                "block_size",
                self.problem.matrix().map(|a| a.block_size()).filter(|&size| size > 1),
            )
            .with("dtype", T::NAME)
            .with("device", self.device().to_string())
            .with("ranks", group.size())
            .with("setup_seconds", self.setup_seconds)
            .with_part("preconditioner", self.setup.summary.clone())
    }

    /// What runs the current strategy again, with no search.
    fn config(&self, controls: &Controls<T>) -> Config {
        let preconditioner = self.setup.preconditioner.config();
        Config {
            method: self.setup.method,
            preconditioner: preconditioner.unwrap_or_else(|| PreconditionerConfig::named("none")),
            restart: self.options.restart,
            memory_budget: self.options.memory_budget,
            rtol: controls.rtol,
            atol: controls.atol,
            maxiter: controls.maxiter,
            trans: controls.trans,
        }
    }

    /// Where the work runs.
    pub fn device(&self) -> Device {
        self.problem.device()
    }
}

impl<T: Scalar> std::fmt::Display for Solver<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.summary().fmt(formatter)
    }
}
