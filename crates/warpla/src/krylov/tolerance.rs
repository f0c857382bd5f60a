//! The four tests that an iterate must pass.

use super::accuracy::{Accuracy, Standing};
use crate::Scalar;

/// The backward error may be this many times the tolerance. It is a maximum over the rows while the
/// tolerance is for a norm, and with this slack ordinary systems need no extra steps.
const BACKWARD_SLACK: f64 = 100.0;
/// The scaled residual may be this many times the tolerance, because it differs from the plain one
/// even for rows of similar scale. For uneven rows it is the main test, and gets no slack.
const SCALED_SLACK: f64 = 10.0;
/// The free residual may be this many times the tolerance, because its load only approximates the
/// right-hand side of the rows without a penalty.
const FREE_SLACK: f64 = 10.0;
/// An iterate at the rounding floor is accepted only up to this scaled residual. Above it, a
/// rounded solution cannot be told from an iterate that has blown up.
const MOST_ROUNDED_RESIDUAL: f64 = 0.25;
/// The limit on the backward error is at least this many ε. Rounding the solution leaves ε / 2, and
/// iterative refinement a few times that.
const BACKWARD_ROUNDINGS: f64 = 4.0;

/// A method aims at this share of a limit that it has missed, so as not to miss it again.
pub(super) const MARGIN: f64 = 0.5;
/// The four tests that an iterate must pass. [`accuracy`](super::accuracy) defines their measures.
#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    pub b_norm: f64,
    /// The largest acceptable ‖b − A x‖.
    pub norm: f64,
    /// Whether `norm` must be met even if it is below the rounding floor.
    pub is_strict: bool,
    /// The scalar type's ε.
    pub epsilon: f64,
}

/// One convergence test: the measured value and its limit.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub found: f64,
    limit: f64,
}

impl Test {
    pub fn passes(self) -> bool {
        self.found <= self.limit
    }

    /// The factor by which its measure should still fall.
    pub fn reduction(self) -> f64 {
        if self.passes() { 1.0 } else { MARGIN * self.limit / self.found }
    }
}

/// A test that has failed, for a report.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Shortfall {
    pub measure: &'static str,
    pub found: f64,
    pub limit: f64,
}

/// The index of each test in the array of all four.
pub(super) const PLAIN: usize = 0;
pub(super) const SCALED: usize = 1;
pub(super) const BACKWARD: usize = 2;
pub(super) const FREE: usize = 3;

impl Tolerance {
    pub fn strict<T: Scalar>(b_norm: f64, norm: f64) -> Self {
        Self { b_norm, norm, is_strict: true, epsilon: T::EPSILON }
    }

    /// The largest acceptable ‖b − A x‖ / ‖b‖.
    pub fn relative(&self) -> f64 {
        self.share_of_b(self.norm)
    }

    /// A residual's norm relative to ‖b‖.
    pub fn share_of_b(&self, norm: f64) -> f64 {
        if self.b_norm > 0.0 { norm / self.b_norm } else { norm }
    }

    pub fn scaled_limit(&self, is_uneven: bool) -> f64 {
        self.relative() * if is_uneven { 1.0 } else { SCALED_SLACK }
    }

    pub fn backward_limit(&self) -> f64 {
        (BACKWARD_SLACK * self.relative()).max(BACKWARD_ROUNDINGS * self.epsilon)
    }

    pub(super) fn tests(&self, accuracy: &Accuracy) -> [Test; 4] {
        let rows = accuracy.rows.unwrap_or_default();
        [
            Test { found: accuracy.norm, limit: self.norm },
            Test { found: rows.scaled_residual(), limit: self.scaled_limit(rows.is_uneven) },
            Test { found: rows.backward_error, limit: self.backward_limit() },
            Test { found: rows.free_residual(), limit: FREE_SLACK * self.relative() },
        ]
    }

    pub fn is_met(&self, accuracy: &Accuracy) -> bool {
        self.tests(accuracy).into_iter().all(Test::passes)
    }

    /// The first row-wise test that fails, provided that the test of ‖r‖ passes.
    pub fn shortfall(&self, accuracy: &Accuracy) -> Option<Shortfall> {
        let [plain, scaled, backward, free] = self.tests(accuracy);
        [("backward error", backward), ("row-scaled residual", scaled), ("free residual", free)]
            .into_iter()
            .find(|(_, test)| plain.passes() && !test.passes())
            .map(|(measure, Test { found, limit })| Shortfall { measure, found, limit })
    }

    /// Whether each test either passes, or fails by no more than rounding x could explain. The
    /// backward error must pass.
    pub(super) fn is_met_but_for_rounding(&self, accuracy: &Accuracy) -> bool {
        let [plain, scaled, backward, free] = self.tests(accuracy);
        (plain.passes() || !self.is_strict && is_rounding_noise(accuracy))
            && (scaled.passes() || scaled.found <= MOST_ROUNDED_RESIDUAL)
            && (free.passes() || is_free_noise(accuracy))
            && backward.passes()
    }

    pub(super) fn standing(&self, accuracy: &Accuracy) -> Standing {
        match self.is_met_but_for_rounding(accuracy) {
            false => Standing::Fails,
            true if accuracy.norm > self.norm => Standing::PassesButForRounding,
            true => Standing::Passes,
        }
    }

    /// Whether the limit on ‖r‖ is below the rounding floor ε ‖ |A| |x| + |b| ‖, so that no
    /// preconditioner could reach it.
    pub fn is_below_rounding(&self, accuracy: &Accuracy) -> bool {
        let [plain, scaled, ..] = self.tests(accuracy);
        !plain.passes() && is_rounding_noise(accuracy) && scaled.found <= self.epsilon.powf(0.25)
    }

    /// A score for comparing iterates, where lower is better: the relative residual, or the scaled
    /// residual divided by its slack if that is larger.
    pub fn distance(&self, accuracy: &Accuracy) -> f64 {
        let [plain, scaled, ..] = self.tests(accuracy);
        self.share_of_b(plain.found).max(scaled.found / SCALED_SLACK)
    }
}

pub(super) fn is_rounding_noise(accuracy: &Accuracy) -> bool {
    accuracy.rows.is_some_and(|rows| accuracy.norm <= rows.rounding)
}

pub(super) fn is_free_noise(accuracy: &Accuracy) -> bool {
    accuracy.rows.is_some_and(|rows| rows.free_norm <= rows.free_rounding)
}
