//! What a solve returns.

use serde::Serialize;
use serde_json::{Value, json};

use super::Config;
use super::diagnosis::Cause;
use crate::krylov::Shortfall;
use crate::{Array, Device, Element, Error, IluSummary, Method, Ordering, Reason, Result, Summary};

/// An iterate and how it came about.
#[must_use = "the solve may not have converged"]
#[non_exhaustive]
pub struct Solution<T> {
    /// The solution, or failing that the best finite iterate, on the device that held `b`.
    pub x: Array<T>,
    /// How the solve went.
    pub report: Report,
}

impl<T> Solution<T> {
    /// The solution if it meets the tolerance, and otherwise [`Error::NotConverged`].
    pub fn checked(self) -> Result<Self> {
        self.report.failure().map_or(Ok(self), |failure| Err(Error::NotConverged(failure)))
    }
}

fn counted(iterations: usize) -> String {
    format!("{iterations} iteration{}", if iterations == 1 { "" } else { "s" })
}

impl<T: Element> std::fmt::Debug for Solution<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Report { reason, iterations, residual, .. } = self.report;
        let steps = counted(iterations);
        write!(formatter, "Solution({reason} after {steps}, residual {residual:.2e})")
    }
}

/// How a solve went.
///
/// Of several right-hand sides, it describes the first that failed, or else the one with the most
/// steps. But `iterations`, `residual` and `backward_error` are the largest of all.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Why it ended.
    pub reason: Reason,
    /// Inner steps taken.
    pub iterations: usize,
    /// ‖b − A x‖ / ‖b‖, recomputed from x.
    pub residual: f64,
    /// The largest `residual` that counts as converged, unless it is `limited_by_rounding`.
    pub tolerance: f64,
    /// The largest |rᵢ| / ((|A| |x| + |b|)ᵢ + 10⁻⁸ maxⱼ |aᵢⱼ| ‖x‖∞), where r = b − A x. No row's unit
    /// changes it, and converging needs it within 100 times the tolerance.
    ///
    /// It is `None` for your own operator, whose entries are unknown.
    pub backward_error: Option<f64>,
    /// Whether rounding kept the residual above the tolerance. If the solve has converged all the
    /// same, x is the solution as nearly as the scalar type can hold it.
    pub limited_by_rounding: bool,
    /// The method's estimate of the relative residual after 0, 1, 2, ... steps. Where it iterates
    /// on equilibrated rows, it is their residual.
    pub history: Vec<f64>,
    /// The method that took the last step. Never `Auto`.
    pub method: Method,
    /// Its preconditioner's type, such as `none` or `ilu`, or else `custom`.
    pub preconditioner: &'static str,
    /// The factorisation's choices and repairs, if there is one.
    pub ilu: Option<IluSummary>,
    /// All that was tried, in turn. Only `auto` tries more than one thing.
    pub path: Vec<Attempt>,
    /// If there are several right-hand sides, the report on each. These have no times of their own.
    pub right_hand_sides: Vec<Report>,
    /// Where the work ran.
    pub device: Device,
    /// The solver's set-up, which several solves may share.
    pub setup_seconds: f64,
    /// This solve.
    pub solve_seconds: f64,
    /// What runs the last attempt again, with no search. It lacks a preconditioner that is your own
    /// operator.
    pub config: Config,
    /// What was built for the last attempt.
    pub summary: Summary,
    pub(super) shortfall: Option<Shortfall>,
    pub(super) cause: Option<Cause>,
    pub(super) is_out_of_budget: bool,
    pub(super) is_stale: bool,
}

/// One method with one preconditioner, as part of a solve. It displays as a line of a report.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Attempt {
    /// Never `Auto`.
    pub method: Method,
    /// As in [`Report`].
    pub preconditioner: &'static str,
    /// The factorisation's choices and repairs, if there is one.
    pub ilu: Option<IluSummary>,
    /// The reason for trying it.
    pub why: &'static str,
    /// Its own steps.
    pub iterations: usize,
    /// The true relative residual that it reached.
    pub residual: f64,
    /// Why it ended.
    pub reason: Reason,
    #[serde(skip)]
    pub(super) limited_by_rounding: bool,
}

impl std::fmt::Display for Attempt {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { method, iterations, residual, reason, .. } = self;
        let steps = counted(*iterations);
        let preconditioner = self.ilu.map_or(self.preconditioner.into(), |ilu| ilu.to_string());
        let choice = match method {
            Method::Direct => method.to_string(),
            _ => format!("{method} with {preconditioner}"),
        };
        write!(formatter, "{choice}: {reason} at {residual:.1e} after {steps}")
    }
}

impl Report {
    /// The report on one or more right-hand sides, from that on each.
    pub(super) fn of_worst(mut each: Vec<Self>) -> Self {
        if each.len() == 1 {
            return each.remove(0);
        }
        let slowest = each.iter().max_by_key(|own| own.iterations).expect("there are several");
        let worst = each.iter().find(|own| !own.converged()).unwrap_or(slowest).clone();
        Self {
            iterations: slowest.iterations,
            residual: each.iter().map(|own| own.residual).fold(0.0, f64::max),
            backward_error: each.iter().filter_map(|own| own.backward_error).reduce(f64::max),
            limited_by_rounding: each.iter().any(|own| own.limited_by_rounding),
            right_hand_sides: each,
            ..worst
        }
    }

    /// Whether the true residual meets the tolerance, in norm and row by row.
    pub fn converged(&self) -> bool {
        self.reason == Reason::Converged
    }

    /// All but the history, as the command's `--json` and Python's result show it.
    pub fn to_json(&self) -> Value {
        let each = self.right_hand_sides.iter().map(|own| {
            json!({
                "converged": own.converged(),
                "reason": own.reason,
                "iterations": own.iterations,
                "residual": own.residual,
                "backward_error": own.backward_error,
            })
        });
        json!({
            "converged": self.converged(),
            "reason": self.reason,
            "iterations": self.iterations,
            "residual": self.residual,
            "tolerance": self.tolerance,
            "backward_error": self.backward_error,
            "limited_by_rounding": self.limited_by_rounding,
            "method": self.method,
            "preconditioner": self.preconditioner,
            "ilu": self.ilu,
            "path": self.path,
            "right_hand_sides": each.collect::<Value>(),
            "config": self.config.to_json(),
            "summary": self.summary,
            "device": self.device.to_string(),
            "setup_seconds": self.setup_seconds,
            "solve_seconds": self.solve_seconds,
        })
    }

    /// A sentence on what went wrong and what to try, unless the solve converged.
    pub fn failure(&self) -> Option<String> {
        let each = &self.right_hand_sides;
        if let Some(first) = each.iter().position(|own| !own.converged()) {
            let failed = each.iter().filter(|own| !own.converged()).count();
            return Some(format!(
                "{failed} of {} right-hand sides failed. In column {first} (counting from 0), {}",
                each.len(),
                each[first].failure()?
            ));
        }
        let Self { iterations, residual, tolerance, method, .. } = self;
        let steps = counted(*iterations);
        let event = match self.reason {
            Reason::Converged => return None,
            Reason::Callback => "was stopped by the callback".into(),
            Reason::MaxIterations => "reached maxiter".into(),
            reason => format!("ended in {reason}"),
        };
        let state = match self.shortfall {
            Some(Shortfall { measure, found, limit }) => format!(
                "with some equations unsolved: the relative residual is {residual:.2e}, but the \
                 {measure} is {found:.2e} where {limit:.2e} is allowed"
            ),
            None => format!(
                "at a relative residual of {residual:.2e} where {tolerance:.2e} was asked for"
            ),
        };
        let advice = match (self.reason, self.cause) {
            (Reason::Callback, _) => String::new(),
            (_, Some(cause)) => format!("; {cause}"),
            _ => format!("; {}{}", self.remedy(), self.on_the_order()),
        };
        let earlier = &self.path[..self.path.len().saturating_sub(1)];
        let earlier: String =
            earlier.iter().map(|attempt| format!("\n  before that, {attempt}")).collect();
        Some(format!("{method} {event} after {steps}, {state}{advice}{earlier}"))
    }

    /// What to try, when the system itself is not known to be at fault.
    fn remedy(&self) -> &'static str {
        let is_direct = self.path.iter().any(|attempt| attempt.preconditioner == "direct");
        let null_pivots = self.summary.to_json()["preconditioner"]["null_pivots"].as_u64();
        match self.reason {
            _ if self.is_stale
                && !self.limited_by_rounding
                && self.reason != Reason::MaxIterations =>
            {
                "the preconditioner is that of earlier values, so update with refactor"
            }
            _ if null_pivots.is_some_and(|count| count > 0) => {
                "A is singular to working precision, and b seems inconsistent with it"
            }
            Reason::MaxIterations => "raise maxiter, or change the preconditioner",
            _ if self.limited_by_rounding && self.residual >= 1.0 => {
                "no step has gained anything, so x may be beyond the range of its type: change \
                 the units, or use a wider type"
            }
            _ if self.limited_by_rounding => {
                "rounding allows no better, so loosen the tolerance or use a wider type"
            }
            _ if self.is_out_of_budget => {
                "a stronger preconditioner would take too much memory or time, so auto has built \
                 none: raise memory_budget for the direct solver, or name an ilut with more fill"
            }
            _ if is_direct => "even complete factors fail, so A is singular or nearly so",
            Reason::Stagnation if self.method == Method::Gmres => {
                "try a larger restart, or a stronger preconditioner"
            }
            Reason::Breakdown if self.method == Method::Cg => {
                "cg needs a definite matrix and preconditioner, so try gmres"
            }
            _ if self.method == Method::Minres => {
                "minres needs a Hermitian matrix and a positive definite preconditioner, so check \
                 both, or try gmres"
            }
            _ => "try gmres, or a stronger preconditioner",
        }
    }

    fn on_the_order(&self) -> &'static str {
        let is_coloured = self.ilu.is_some_and(|ilu| ilu.ordering == Ordering::Multicolor);
        match is_coloured && !self.limited_by_rounding {
            true => ". ILU is often stronger in natural order",
            false => "",
        }
    }
}
