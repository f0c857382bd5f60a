//! What can be chosen about a solver's set-up, and about each solve.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::error::require;
use crate::group::Ranks;
use crate::krylov::{Callback, Tolerance};
use crate::named::named;
use crate::precond::{Built, Custom, Schwarz};
use crate::{
    Amg, AmgOptions, Cpr, Direct, Element, Error, FieldSplit, Ilu, IluOptions, Jacobi, Method,
    Operator, PreconditionerConfig, Result, Scalar, View,
};

pub(super) const DEFAULT_RESTART: usize = 30;

/// A preconditioner, to be built by the solver or already built.
///
/// It parses as a [`PreconditionerConfig`] does: from a name such as `ilut`, or from JSON.
#[derive(Clone)]
pub struct Preconditioner<T: Scalar>(pub(super) Source<T>);

#[derive(Clone)]
pub(super) enum Source<T: Scalar> {
    Config(PreconditionerConfig),
    Built(Built<T>),
}

impl<T: Scalar> Source<T> {
    pub fn is_auto(&self) -> bool {
        matches!(self, Self::Config(config) if config.name() == "auto")
    }

    pub fn is_custom(&self) -> bool {
        matches!(self, Self::Built(built) if built.config().is_none())
    }

    /// What decides the messages that it sends.
    fn collective_part(&self) -> Value {
        match self {
            Self::Config(config) => config.collective_part(),
            Self::Built(_) if self.is_custom() => "custom".into(),
            Self::Built(built) if built.placement().is_collective => {
                let overlap = built.summary().ilu().map(|ilu| (ilu.overlap, ilu.symmetric));
                json!(["built", overlap])
            }
            Self::Built(_) => Value::Null,
        }
    }
}

impl<T: Scalar> Preconditioner<T> {
    /// Whichever is predicted to be the quickest, and stronger ones if that is slow, up to the direct
    /// solver. None for an [`Operator`].
    pub fn auto() -> Self {
        PreconditionerConfig::named("auto").into()
    }

    /// No preconditioner.
    pub fn none() -> Self {
        PreconditionerConfig::named("none").into()
    }

    /// The inverse of the diagonal.
    pub fn jacobi() -> Self {
        PreconditionerConfig::named("jacobi").into()
    }

    /// Any of the ILU family.
    pub fn ilu(options: IluOptions) -> Self {
        PreconditionerConfig::from(options).into()
    }

    /// Algebraic multigrid.
    pub fn amg(options: AmgOptions) -> Self {
        PreconditionerConfig::from(options).into()
    }

    /// Your own approximation of A⁻¹.
    pub fn custom(inverse: impl Operator<T> + 'static) -> Self {
        Self::of_built(Arc::new(Custom(Arc::new(inverse))))
    }

    pub(crate) fn of_built(built: Built<T>) -> Self {
        Self(Source::Built(built))
    }
}

impl<T: Scalar> From<PreconditionerConfig> for Preconditioner<T> {
    fn from(config: PreconditionerConfig) -> Self {
        Self(Source::Config(config))
    }
}

impl<T: Scalar> From<Jacobi<T>> for Preconditioner<T> {
    fn from(jacobi: Jacobi<T>) -> Self {
        Self::of_built(Arc::new(jacobi))
    }
}

impl<T: Scalar> From<Ilu<T>> for Preconditioner<T> {
    fn from(ilu: Ilu<T>) -> Self {
        Self::of_built(Arc::new(ilu))
    }
}

macro_rules! from_standalone {
    ($($name:ident),+) => {$(
        impl<T: Scalar> From<$name<T>> for Preconditioner<T> {
            fn from(preconditioner: $name<T>) -> Self {
                Self::of_built(preconditioner.built)
            }
        }
    )+};
}
from_standalone!(Amg, Cpr, Direct, FieldSplit);

impl<T: Scalar> From<Schwarz<T>> for Preconditioner<T> {
    fn from(schwarz: Schwarz<T>) -> Self {
        Self::of_built(schwarz.into_built())
    }
}

impl<T: Scalar> std::str::FromStr for Preconditioner<T> {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        text.parse::<PreconditionerConfig>().map(Self::from)
    }
}

/// The options of a [`Solver`](crate::Solver)'s set-up.
#[derive(Clone)]
pub struct SolveOptions<T: Scalar> {
    pub(super) method: Method,
    pub(super) preconditioner: Preconditioner<T>,
    pub(super) restart: usize,
    pub(super) memory_budget: Option<usize>,
}

impl<T: Scalar> Default for SolveOptions<T> {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            preconditioner: Preconditioner::auto(),
            restart: DEFAULT_RESTART,
            memory_budget: None,
        }
    }
}

impl<T: Scalar> SolveOptions<T> {
    /// Automatic method and preconditioner, and a restart of 30.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the method. One that is named is never swapped for another.
    pub fn method(self, method: Method) -> Self {
        Self { method, ..self }
    }

    /// Sets the preconditioner.
    pub fn preconditioner(self, preconditioner: impl Into<Preconditioner<T>>) -> Self {
        Self { preconditioner: preconditioner.into(), ..self }
    }

    /// Sets the steps in a GMRES cycle. Each costs two vectors of memory.
    pub fn restart(self, restart: usize) -> Self {
        Self { restart, ..self }
    }

    /// Limits the bytes of the preconditioner that the solver builds. `None` is
    /// half of the available memory.
    pub fn memory_budget(self, bytes: impl Into<Option<usize>>) -> Self {
        Self { memory_budget: bytes.into(), ..self }
    }

    pub(super) fn require_alike(&self, ranks: &Ranks) -> Result<()> {
        let choices =
            (self.method as u8, self.restart, self.preconditioner.0.collective_part().to_string());
        ranks.require_alike(choices, "method, restart and kind of preconditioner")
    }
}

/// Which of A, Aᵀ and Aᴴ to solve with. It parses from `N`, `T` and `H`, as in SciPy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Transpose {
    /// A
    #[default]
    None,
    /// Aᵀ
    Plain,
    /// Aᴴ
    Conjugate,
}

named!(Transpose, "trans", { None => "N", Plain => "T", Conjugate => "H" });

/// Where one solve starts and when it stops.
///
/// It has converged when ‖b − A x‖ ≤ max(rtol ‖b‖, atol), and the residual is small in each row's
/// own unit too: see [`Report::backward_error`](crate::Report::backward_error).
pub struct Controls<'a, T> {
    pub(super) rtol: Option<f64>,
    default_rtol: Option<f64>,
    pub(super) atol: f64,
    pub(super) maxiter: Option<usize>,
    pub(super) trans: Transpose,
    pub(super) x0: Option<View<'a, T>>,
    pub(super) callback: Box<Callback<'a>>,
    pub(super) observer: Option<Box<Observer<'a, T>>>,
    pub(super) wants_last: bool,
}

type Observer<'a, T> = dyn FnMut(View<T>) -> Result<()> + 'a;

impl<T: Element> Default for Controls<'_, T> {
    fn default() -> Self {
        Self {
            rtol: None,
            default_rtol: None,
            atol: 0.0,
            maxiter: None,
            trans: Transpose::None,
            x0: None,
            callback: Box::new(|_, _| false),
            observer: None,
            wants_last: false,
        }
    }
}

impl<'a, T: Element> Controls<'a, T> {
    /// From zero, to a relative residual of 1e-8 in double precision or 1e-4 in single.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the tolerance relative to ‖b‖. `None` is the default, which unlike a given one yields
    /// to a solution that rounding alone keeps from meeting it.
    pub fn rtol(self, rtol: impl Into<Option<f64>>) -> Self {
        Self { rtol: rtol.into(), ..self }
    }

    /// Sets what `None` means for `rtol`.
    #[doc(hidden)]
    pub fn default_rtol(self, default_rtol: f64) -> Self {
        Self { default_rtol: Some(default_rtol), ..self }
    }

    /// Sets the absolute tolerance.
    pub fn atol(self, atol: f64) -> Self {
        Self { atol, ..self }
    }

    /// Limits the inner steps. `None` allows each method that is tried ten times the rows, but
    /// from 1,000 to 100,000.
    pub fn maxiter(self, maxiter: impl Into<Option<usize>>) -> Self {
        Self { maxiter: maxiter.into(), ..self }
    }

    /// Solves with Aᵀ or Aᴴ. The first such solve transposes the matrix and the preconditioner, and
    /// the solver keeps both until its next update.
    pub fn trans(self, trans: Transpose) -> Self {
        Self { trans, ..self }
    }

    /// Sets the starting guess.
    pub fn x0(self, x0: impl Into<View<'a, T>>) -> Self {
        Self { x0: Some(x0.into()), ..self }
    }

    /// Sets a function that gets the iteration and the relative estimate, and returns true to stop.
    /// It may skip steps. Of several right-hand sides, it gets the highest among those in progress.
    pub fn callback(self, mut callback: impl FnMut(usize, f64) -> bool + 'a) -> Self {
        // A stop also ends the right-hand sides that have not begun.
        let mut has_stopped = false;
        let until_stopped = move |iteration, estimate| {
            has_stopped = has_stopped || callback(iteration, estimate);
            has_stopped
        };
        Self { callback: Box::new(until_stopped), ..self }
    }

    /// Sets a function that gets the iterate after every step, on the solver's device. That slows
    /// the solve, and an error from it ends the solve.
    #[doc(hidden)]
    pub fn observer(self, observer: impl FnMut(View<T>) -> Result<()> + 'a) -> Self {
        Self { observer: Some(Box::new(observer)), ..self }
    }

    /// Sets whether a method that fails gives its last iterate instead of the one with the least
    /// residual, as truncated Newton methods and smoothers need.
    #[doc(hidden)]
    pub fn last_iterate(self, wants_last: bool) -> Self {
        Self { wants_last, ..self }
    }

    /// The same controls, for vectors whose bytes are read as another type.
    pub(crate) fn cast<U: Element>(self) -> Controls<'a, U> {
        let Self { rtol, default_rtol, atol, maxiter, trans, x0, callback, observer, wants_last } =
            self;
        let x0 = x0.map(View::cast);
        let observer = observer.map(|mut observer| -> Box<Observer<U>> {
            Box::new(move |x: View<U>| observer(x.cast()))
        });
        Controls { rtol, default_rtol, atol, maxiter, trans, x0, callback, observer, wants_last }
    }
}

impl<T: Scalar> Controls<'_, T> {
    /// The relative and the absolute tolerance.
    pub(super) fn tolerances(&self) -> Result<(f64, f64)> {
        let for_type = if T::EPSILON > f64::EPSILON { 1e-4 } else { 1e-8 };
        let rtol = self.rtol.or(self.default_rtol).unwrap_or(for_type);
        for (name, value) in [("rtol", rtol), ("atol", self.atol)] {
            require!(
                value >= 0.0 && value.is_finite(),
                "{name} must be a finite number of at least 0, not {value}"
            );
        }
        Ok((rtol, self.atol))
    }

    pub(super) fn require_alike(&self, ranks: &Ranks) -> Result<()> {
        let (rtol, atol) = self.tolerances()?;
        let tolerances = [rtol, atol].map(|tolerance| tolerance.abs().to_bits());
        let flags = [self.rtol.is_some(), self.x0.is_some(), self.wants_last];
        ranks.require_alike(
            (tolerances, self.most_iterations(0, 0), self.trans as u8, flags),
            "rtol, atol and maxiter, the same trans, and all or none an x0",
        )
    }

    /// The tests for a right-hand side of this norm.
    pub(super) fn tolerance_for(&self, b_norm: f64) -> Result<Tolerance> {
        require!(
            b_norm.is_finite(),
            "b is so large that its norm overflows: scale the system down"
        );
        let (rtol, atol) = self.tolerances()?;
        let is_strict = self.rtol.is_some() || atol > rtol * b_norm;
        Ok(Tolerance { is_strict, ..Tolerance::strict::<T>(b_norm, atol.max(rtol * b_norm)) })
    }

    /// The limit on all steps, for a method that starts after `done` of them.
    pub(super) fn most_iterations(&self, rows: usize, done: usize) -> usize {
        self.maxiter.unwrap_or(done + (10 * rows).clamp(1_000, 100_000))
    }
}
