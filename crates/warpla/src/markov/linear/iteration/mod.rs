//! Iterative refinement with verified error bounds.
//!
//! A Krylov method only proposes corrections. The residual is then computed exactly from the chain's
//! own rates, and gives an error bound that does not depend on the method. So false convergence cannot
//! produce a wrong answer.

mod average;
mod bordered;
mod distribution;
mod expansion;
mod multilevel;
mod refinement;
mod shifted;
mod system;
mod totals;

use std::fmt;

pub(super) use average::Average;
pub(super) use distribution::Distribution;
pub(super) use expansion::Expansions;
pub(super) use shifted::Shifted;
pub(super) use system::{Strategy, Systems};
pub(super) use totals::Totals;

use crate::markov::answer::{SMALLEST, Tolerance};
use crate::markov::{Answer, Method};

/// An answer, or how far a strategy came.
pub(super) type Progress<V> = Result<Answer<V>, Stalled>;

pub(super) struct Stalled {
    /// `None` for a vector.
    value: Option<f64>,
    error: f64,
    steps: usize,
}

impl fmt::Display for Stalled {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "after {} iterations ", self.steps)?;
        match self.value {
            _ if !self.error.is_finite() => write!(formatter, "there is no bound on the error"),
            Some(value) => write!(formatter, "it is {value:.6e} ± {:.1e}", self.error),
            None => write!(formatter, "the error may be {:.1e}", self.error),
        }
    }
}

fn verified<V>(value: V, error: f64, steps: usize) -> Answer<V> {
    Answer { value, error, error_is_bound: true, method: Method::Iteration, steps }
}

/// The error that a value may have, for rewards up to `largest`. Of the floor, it leaves most to the
/// other stages of a query.
fn allowed(tolerance: Tolerance, value: f64, largest: f64) -> f64 {
    tolerance.allows(value).max(0.01 * SMALLEST * largest)
}

/// The factor by which a value's error must still shrink. While the error dwarfs the value, the
/// tolerance is known only as far as it is absolute.
fn still_wanted(value: f64, error: f64, allowed: impl Fn(f64) -> f64) -> f64 {
    let is_resolved = error <= 100.0 * value.abs();
    if error == 0.0 { 1.0 } else { allowed(if is_resolved { value } else { 0.0 }) / error }
}
