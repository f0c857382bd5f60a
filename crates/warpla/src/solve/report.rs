//! What a solve returns.

use crate::{Array, Device, Element, Error, IluSummary, Method, Ordering, Reason, Result};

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

impl<T: Element> std::fmt::Debug for Solution<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Report { reason, iterations, residual, .. } = self.report;
        write!(
            formatter,
            "Solution({reason} after {iterations} iterations, residual {residual:.2e})"
        )
    }
}

/// How a solve went.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// Why it ended.
    pub reason: Reason,
    /// Inner steps taken.
    pub iterations: usize,
    /// ‖b − A x‖ / ‖b‖, recomputed from x.
    pub residual: f64,
    /// The largest `residual` that counts as converged.
    pub tolerance: f64,
    /// The method's estimate of the relative residual after 0, 1, 2, ... steps.
    pub history: Vec<f64>,
    /// The method that took the last step. Never `Auto`.
    pub method: Method,
    /// Its preconditioner: `none`, `jacobi`, `ilu`, `ilut` or `custom`.
    pub preconditioner: &'static str,
    /// The factorisation's choices and repairs, if there is one.
    pub ilu: Option<IluSummary>,
    /// All that was tried, in turn. Only `auto` tries more than one thing.
    pub path: Vec<Attempt>,
    /// Where the work ran.
    pub device: Device,
    /// The solver's set-up, which several solves may share.
    pub setup_seconds: f64,
    /// This solve.
    pub solve_seconds: f64,
    pub(super) is_out_of_budget: bool,
}

/// One method with one preconditioner, as part of a solve. It displays as a line of a report.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// Never `Auto`.
    pub method: Method,
    /// As in [`Report`].
    pub preconditioner: &'static str,
    /// The factorisation's choices and repairs, if there is one.
    pub ilu: Option<IluSummary>,
    /// Its own steps.
    pub iterations: usize,
    /// The true relative residual that it reached.
    pub residual: f64,
    /// Why it ended.
    pub reason: Reason,
    pub(super) limited_by_rounding: bool,
}

impl std::fmt::Display for Attempt {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { method, iterations, residual, reason, .. } = self;
        let preconditioner = self.ilu.map_or(self.preconditioner.into(), |ilu| ilu.to_string());
        write!(
            formatter,
            "{method} with {preconditioner}: {reason} at {residual:.1e} after {iterations} iterations"
        )
    }
}

impl Report {
    /// Whether the true residual meets the tolerance.
    pub fn converged(&self) -> bool {
        self.reason == Reason::Converged
    }

    /// A sentence on what went wrong and what to try, unless the solve converged.
    pub fn failure(&self) -> Option<String> {
        let Self { reason, iterations, residual, tolerance, method, .. } = self;
        let limited_by_rounding = self.path.last().is_some_and(|last| last.limited_by_rounding);
        let is_coloured = self.ilu.is_some_and(|ilu| ilu.ordering == Ordering::Multicolor);
        let stronger = match reason {
            Reason::Callback => "",
            _ if self.is_out_of_budget => {
                ". A stronger preconditioner would take too much memory or time"
            }
            _ if is_coloured && !limited_by_rounding => ". ILU is often stronger in natural order",
            _ => "",
        };
        let earlier = &self.path[..self.path.len().saturating_sub(1)];
        let earlier: String =
            earlier.iter().map(|attempt| format!("\n  before that, {attempt}")).collect();
        let (event, advice) = match reason {
            Reason::Converged => return None,
            Reason::Callback => ("was stopped by the callback", ""),
            Reason::MaxIterations => {
                ("reached maxiter", "; raise maxiter, or change the preconditioner")
            }
            Reason::Stagnation if limited_by_rounding => (
                "ended in stagnation",
                "; rounding allows no better, so loosen the tolerance or use a wider type",
            ),
            Reason::Stagnation if *method == Method::Gmres => {
                ("ended in stagnation", "; try a larger restart, unless the system is singular")
            }
            Reason::Stagnation => {
                ("ended in stagnation", "; try gmres, unless the system is singular")
            }
            Reason::Breakdown => {
                ("ended in breakdown", "; the system may be singular, or need another method")
            }
            Reason::Divergence => ("ended in divergence", "; try another method or preconditioner"),
        };
        Some(format!(
            "{method} {event} after {iterations} iterations, at a relative residual of \
             {residual:.2e} where {tolerance:.2e} was asked for{advice}{stronger}{earlier}"
        ))
    }
}
