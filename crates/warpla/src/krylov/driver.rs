//! Deciding when a solve is over. Only the true residual can declare convergence.

use super::progress::Stop;
use super::stepper::{Cycle, DIGIT, Stepper};
use crate::error::require;
use crate::named::named;
use crate::primitives::vector;
use crate::{Array, Result, Scalar, View};

/// Cycles in a row without progress, after which a solve has stagnated. A restarted method may
/// cross a plateau, so its ordinary cycles get more patience.
const MOST_STALLS: usize = 3;
const MOST_SLOW_RESTARTS: usize = 20;
/// Progress is a residual below this share of the last one that counted.
const PROGRESS: f64 = 0.999;
/// After the estimate has wrongly claimed success, only this much shows that rounding allows more.
const REAL_PROGRESS: f64 = 0.9;

/// Why a solve ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The true residual meets the tolerance.
    Converged,
    /// The limit on iterations was reached.
    MaxIterations,
    /// The method would have had to divide by zero.
    Breakdown,
    /// The residual stopped falling.
    Stagnation,
    /// The residual grew without bound, or is no longer a number.
    Divergence,
    /// The callback asked to stop.
    Callback,
}

named!(Reason, "reason", {
    Converged => "converged",
    MaxIterations => "maxiter",
    Breakdown => "breakdown",
    Stagnation => "stagnation",
    Divergence => "divergence",
    Callback => "callback",
});

/// Gets the iteration and the relative estimate, and returns true to stop.
pub(crate) type Callback<'a> = dyn FnMut(usize, f64) -> bool + 'a;

type Observer<'a, T> = dyn FnMut(Array<T>) -> Result<()> + 'a;

pub(crate) struct Watchers<'a, T> {
    pub callback: &'a mut Callback<'a>,
    /// Gets the iterate after every step.
    pub observer: Option<&'a mut Observer<'a, T>>,
}

pub(crate) struct Goal<'a, T> {
    pub b: View<'a, T>,
    pub b_norm: f64,
    /// The largest acceptable ‖b − A x‖.
    pub tolerance: f64,
    pub most_iterations: usize,
    /// Gives up once this many steps have not gained a digit.
    pub patience: Option<usize>,
    /// Whether to end with the last finite iterate, and not with the best.
    pub wants_last: bool,
}

pub(crate) struct Ending<T> {
    /// The iterate with the smallest true residual.
    pub x: Array<T>,
    pub residual_norm: f64,
    pub reason: Reason,
    /// Whether the estimate met the tolerance and rounding kept the true residual from following.
    pub limited_by_rounding: bool,
    pub ran_out_of_patience: bool,
}

/// Improves `x0` (or zero) until the goal is met or cannot be.
///
/// `history` holds the relative estimate after each step so far, and may come from an earlier run.
pub(crate) fn iterate<T: Scalar>(
    stepper: &mut Stepper<T>,
    goal: &Goal<T>,
    x0: Option<Array<T>>,
    history: &mut Vec<f64>,
    mut watchers: Watchers<T>,
) -> Result<Ending<T>> {
    let system = stepper.system.clone();
    let whole = system.reduction.as_ref().map_or(&*system.matrix, |reduction| reduction.whole());
    let vector = || Array::unfilled(system.device, goal.b.len());
    let (mut residual, mut spare) = (vector()?, vector()?);
    let measure = |x: &Array<T>, residual: &mut Array<T>| {
        whole.residual(goal.b, x.view(), residual.view_mut())?;
        system.group.norm(residual.view())
    };
    let (mut norm, mut x) = match x0.filter(|_| goal.b_norm > 0.0) {
        Some(x) => (measure(&x, &mut residual)?, x),
        None => {
            residual.view_mut().copy_from(goal.b)?;
            (goal.b_norm, Array::zeros(system.device, goal.b.len())?)
        }
    };
    require!(norm.is_finite(), "the residual of the starting guess x0 is NaN or infinite");
    if history.is_empty() {
        history.push(if norm > 0.0 { norm / goal.b_norm } else { 0.0 });
    }

    let mut watch = Watch { counted: norm, stalls: 0, misled: false };
    // An earlier iterate, for as long as it is better than the current one.
    let mut best: Option<(f64, Array<T>)> = None;
    // The residual norm and the step at which a digit was last gained.
    let mut milestone = (norm, history.len());
    let (mut failure, mut ran_out_of_patience) = (None, false);
    let reason = loop {
        let steps_left = goal.most_iterations.saturating_sub(history.len() - 1);
        match failure {
            _ if norm <= goal.tolerance => break Reason::Converged,
            Some(reason) => break reason,
            None if steps_left == 0 => break Reason::MaxIterations,
            None => {}
        }

        // A residual of about unit length keeps every dot product in range.
        let scale = vector::power_of_two_near(norm);
        let margin = if watch.misled { 0.5 } else { 1.0 };
        let aim = (margin * goal.tolerance / scale).max(T::EPSILON / 4.0);
        let mut called_off = false;
        let report = &mut |estimates: &[f64]| {
            history.extend(estimates.iter().map(|estimate| estimate * scale / goal.b_norm));
            called_off = system
                .group
                .stops((watchers.callback)(history.len() - 1, history[history.len() - 1]));
            called_off
        };
        let mut observe = watchers.observer.as_mut().map(|observer| {
            |d: View<T>| {
                let mut iterate = d.to_device(d.device())?;
                vector::scale_and_add(x.view(), scale, iterate.view_mut())?;
                observer(iterate)
            }
        });
        let observe = observe.as_mut().map(|observe| observe as _);
        let cycle =
            Cycle { goal: aim, most_steps: steps_left, patience: goal.patience, report, observe };
        vector::scale(residual.view(), 1.0 / scale, spare.view_mut())?;
        std::mem::swap(&mut residual, &mut spare);
        let stop = stepper.cycle(residual.view(), cycle, spare.view_mut())?;

        vector::scale_and_add(x.view(), scale, spare.view_mut())?;
        std::mem::swap(&mut x, &mut spare);
        let before = std::mem::replace(&mut norm, measure(&x, &mut residual)?);
        // A residual misses an infinity in a column with no entries.
        if norm.is_nan() || system.group.any(vector::first_non_finite(x.view())?.is_some())? {
            norm = f64::INFINITY;
        }
        match &best {
            Some((least, _)) if norm <= *least => best = None,
            None if norm > before && (norm.is_infinite() || !goal.wants_last) => {
                best = Some((before, std::mem::replace(&mut spare, vector()?)))
            }
            _ => {}
        }

        let out_of_steps = stop == Stop::Running && history.len() > goal.most_iterations;
        if norm < DIGIT * milestone.0 {
            milestone = (norm, history.len());
        }
        ran_out_of_patience = goal
            .patience
            .is_some_and(|steps| stop == Stop::Stalled || history.len() > milestone.1 + steps);
        failure = match watch.judge(stop, before, norm) {
            _ if called_off => Some(Reason::Callback),
            _ if out_of_steps => Some(Reason::MaxIterations),
            verdict => verdict.or(ran_out_of_patience.then_some(Reason::Stagnation)),
        };
    };
    let (residual_norm, x) = best.unwrap_or((norm, x));
    Ok(Ending { x, residual_norm, reason, limited_by_rounding: watch.misled, ran_out_of_patience })
}

/// Judges each cycle by its true residual.
struct Watch {
    /// The residual norm at the last cycle that made progress.
    counted: f64,
    stalls: usize,
    /// Whether the last cycle's estimate reached its aim.
    misled: bool,
}

impl Watch {
    /// The reason to give up, supposing that the tolerance is not met.
    fn judge(&mut self, stop: Stop, before: f64, after: f64) -> Option<Reason> {
        self.misled = stop == Stop::Reached;
        if after < self.counted * if self.misled { REAL_PROGRESS } else { PROGRESS } {
            (self.counted, self.stalls) = (after, 0);
        } else {
            self.stalls += 1;
        }
        let patience = if stop == Stop::Running { MOST_SLOW_RESTARTS } else { MOST_STALLS };
        // From an unchanged residual, the next cycle would only repeat this one.
        let stuck = self.stalls >= patience || (after / before - 1.0).abs() < 1e-12;
        match stop {
            Stop::Breakdown if stuck || after.is_infinite() => Some(Reason::Breakdown),
            Stop::Diverged => Some(Reason::Divergence),
            _ if after.is_infinite() => Some(Reason::Divergence),
            Stop::Stalled => Some(Reason::Stagnation),
            _ => stuck.then_some(Reason::Stagnation),
        }
    }
}
