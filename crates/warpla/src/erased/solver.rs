//! A solver that follows the scalar type and the device of its vectors.

use std::any::Any;
use std::sync::Arc;

use super::dtype::{DType, with_scalar};
use super::operator::OnDevice;
use super::preconditioner::Version;
use super::{Matrix, Operator, Preconditioner, Vectors};
use crate::error::require;
use crate::group::Ranks;
use crate::{Config, Controls, Device, DeviceChoice, Error, Report, Result, Scalar, Summary};

/// The A of A x = b.
#[derive(Clone)]
pub enum System {
    /// Solves run on its device.
    Matrix(Matrix),
    /// Solves run on the chosen device, which by default is that of b.
    Operator(Arc<dyn Operator>, DeviceChoice),
}

/// A preconditioner that takes the place of the one in a [`Config`].
#[derive(Clone)]
pub enum Given {
    /// The solver takes it as it is at the set-up, and again at each update.
    Built(Preconditioner),
    /// A caller's own code.
    Operator(Arc<dyn Operator>),
}

/// A [`Solver`](crate::Solver) for each type and device that the vectors have called for.
pub struct Solver {
    recipe: Recipe,
    /// The latest is last.
    set_ups: Vec<SetUp>,
}

/// All that is needed to set up in any type.
#[derive(Clone)]
struct Recipe {
    system: System,
    config: Config,
    given: Option<Given>,
    /// A built preconditioner, as of the set-up or the latest update.
    taken: Option<Arc<Version>>,
    /// The narrowest type that a solve can run in.
    dtype: DType,
}

struct SetUp {
    dtype: DType,
    device: Device,
    solver: Box<dyn Any + Send>,
}

impl SetUp {
    fn new<T: Scalar>(solver: crate::Solver<T>) -> Self {
        Self { dtype: DType::of::<T>(), device: solver.device(), solver: Box::new(solver) }
    }

    fn typed<T: Scalar>(&mut self) -> &mut crate::Solver<T> {
        self.solver.downcast_mut().expect("its dtype says so")
    }
}

impl Recipe {
    fn ranks(&self) -> Ranks {
        if let System::Matrix(a) = &self.system { a.ranks() } else { Ranks::default() }
    }

    fn latest_preconditioner(&self) -> Option<Arc<Version>> {
        if let Some(Given::Built(built)) = &self.given { Some(built.latest()) } else { None }
    }

    fn set_up<T: Scalar>(&self, device: Device) -> Result<crate::Solver<T>> {
        let options = self.config.options();
        let options = match (&self.taken, &self.given) {
            (Some(version), _) => options.preconditioner(version.for_solver()),
            (_, Some(Given::Operator(own))) => {
                options.preconditioner(crate::Preconditioner::custom(OnDevice(own.clone(), device)))
            }
            _ => options,
        };
        match &self.system {
            System::Matrix(a) => {
                crate::Solver::new(a.promoted(DType::of::<T>())?.typed()?, &options)
            }
            System::Operator(a, _) => {
                crate::Solver::from_operator(OnDevice(a.clone(), device), &options)
            }
        }
    }
}

impl Solver {
    /// Builds nothing yet: the first solve does that, or [`set_up`](Self::set_up).
    pub fn new(system: System, config: Config, given: Option<Given>) -> Result<Self> {
        let ((rows, columns), dtype) = match &system {
            System::Matrix(a) => (a.facts().shape, a.facts().dtype),
            System::Operator(a, _) => (a.shape(), a.dtype()),
        };
        let is_operator = matches!(system, System::Operator(..));
        require!(
            rows == columns || is_operator,
            "the matrix must be square, but it is {rows} x {columns}"
        );
        let mut recipe = Recipe { system, config, given, taken: None, dtype };
        recipe.taken = recipe.latest_preconditioner();
        let of_preconditioner = match &recipe.given {
            Some(Given::Operator(own)) => Some(own.dtype()),
            _ => recipe.taken.as_ref().map(|version| version.dtype()),
        };
        let ranks = recipe.ranks();
        recipe.dtype = ranks.together(|| dtype.of_kind(of_preconditioner).widest_among(&ranks))?;
        Ok(Self { recipe, set_ups: Vec::new() })
    }

    /// Sets up now. An operator waits for its first vector, which decides the device.
    pub fn set_up(&mut self) -> Result<()> {
        let System::Matrix(a) = &self.recipe.system else { return Ok(()) };
        self.set_up_for(self.recipe.dtype, a.facts().device).map(drop)
    }

    /// Lets go of a caller's arrays, which may change before a solve, and then sets up.
    pub fn prepare(&mut self) -> Result<()> {
        if let System::Matrix(a) = &mut self.recipe.system {
            *a = a.ranks().together(|| a.prepared())?;
        }
        self.set_up()
    }

    /// The narrowest type that a solve can run in.
    pub fn dtype(&self) -> DType {
        self.recipe.dtype
    }

    /// The type that a solve runs in for vectors of these types. It takes its precision from A and
    /// b, and is complex if anything is.
    pub fn dtype_for(&self, b: DType, x0: Option<DType>) -> Result<DType> {
        let ranks = self.recipe.ranks();
        ranks.together(|| self.recipe.dtype.promoted(b).of_kind(x0).widest_among(&ranks))
    }

    /// What was built for the latest type and device, if anything has been.
    pub fn summary(&mut self) -> Option<Summary> {
        let latest = self.set_ups.last_mut()?;
        Some(with_scalar!(latest.dtype, T => latest.typed::<T>().summary()))
    }

    /// See [`Solver::attempt_many`](crate::Solver::attempt_many). All vectors have the type that
    /// [`dtype_for`](Self::dtype_for) gives, and an observer among the `controls` gets their bytes.
    pub fn attempt(
        &mut self,
        b: &Vectors,
        x0: Option<&Vectors>,
        controls: Controls<u8>,
    ) -> Result<(Vectors, Report)> {
        self.attempt_for(b.dtype(), b, x0, controls)
    }

    /// The same for a caller who will hold x in the type `held`. If that has less precision than b
    /// on any rank, x is rounded to it, and the report describes the rounded x.
    pub fn attempt_for(
        &mut self,
        held: DType,
        b: &Vectors,
        x0: Option<&Vectors>,
        controls: Controls<u8>,
    ) -> Result<(Vectors, Report)> {
        let ranks = self.recipe.ranks();
        let is_rounded =
            ranks.together(|| ranks.any(b.dtype().is_double() && !held.is_double()))?;
        let device = match &self.recipe.system {
            System::Matrix(a) => a.facts().device,
            System::Operator(_, choice) => choice.resolve(b.device(), 0)?,
        };
        b.require_type(self.recipe.dtype.promoted(b.dtype()))?;
        let set_up = self.set_up_for(b.dtype(), device)?;
        with_scalar!(b.dtype(), T => {
            let mut controls = controls.cast::<T>();
            if let Some(x0) = x0 {
                controls = controls.x0(x0.view::<T>()?);
            }
            let solver = set_up.typed::<T>();
            let solution = match is_rounded {
                true => solver.attempt_rounded(b.count(), b.view::<T>()?, controls)?,
                false => solver.attempt_many(b.count(), b.view::<T>()?, controls)?,
            };
            Ok((Vectors::new(solution.x, b.count()), solution.report))
        })
    }

    /// See [`Solver::update`](crate::Solver::update). It also takes a built preconditioner anew, if
    /// the caller has refactored that. After an error nothing has changed.
    pub fn update(&mut self, a: &Matrix, refactor: bool) -> Result<()> {
        if let System::Operator(..) = self.recipe.system {
            return Err(Error::InvalidInput(
                "a Solver for an operator has no values to update".into(),
            ));
        }
        let ranks = self.recipe.ranks();
        let (recipe, set_up) = ranks.together(|| self.updated(a, refactor))?;
        self.recipe = recipe;
        self.set_ups = vec![set_up];
        Ok(())
    }

    fn updated(&mut self, a: &Matrix, refactor: bool) -> Result<(Recipe, SetUp)> {
        let a = match &self.recipe.system {
            System::Matrix(old) => a.prepared()?.inheriting(old)?,
            System::Operator(..) => a.prepared()?,
        };
        let taken = self.recipe.latest_preconditioner();
        let is_outdated =
            taken.as_ref().map(Arc::as_ptr) != self.recipe.taken.as_ref().map(Arc::as_ptr);
        let recipe = Recipe { system: System::Matrix(a.clone()), taken, ..self.recipe.clone() };
        let device = a.facts().device;
        let old = self.set_up_for(recipe.dtype, device)?;
        let promoted = a.promoted(recipe.dtype)?;
        let set_up = with_scalar!(recipe.dtype, T => {
            let typed = promoted.typed::<T>()?;
            // Even an outdated solver checks that the pattern is the same.
            let mut solver = old.typed::<T>().updated(typed.clone(), refactor && !is_outdated)?;
            if is_outdated {
                solver = recipe.set_up::<T>(device)?.updated(typed.clone(), refactor)?;
            }
            SetUp::new(solver)
        });
        Ok((recipe, set_up))
    }

    fn set_up_for(&mut self, dtype: DType, device: Device) -> Result<&mut SetUp> {
        let found = self.set_ups.iter().position(|it| (it.dtype, it.device) == (dtype, device));
        if found.is_none() {
            let ranks = self.recipe.ranks();
            let new = ranks.together(
                || with_scalar!(dtype, T => self.recipe.set_up::<T>(device).map(SetUp::new)),
            )?;
            self.set_ups.push(new);
        }
        let place = found.unwrap_or(self.set_ups.len() - 1);
        Ok(&mut self.set_ups[place])
    }
}
