//! The recent rate of an iteration, which predicts its end better than its rate from the start.

/// Follows the least estimate so far, and keeps its values at the last two powers of two.
#[derive(Default)]
pub(super) struct Trend {
    steps: usize,
    least: f64,
    /// Steps and their least estimates, the earlier first.
    marks: [(usize, f64); 2],
}

impl Trend {
    pub fn add(&mut self, estimate: f64) {
        self.steps += 1;
        self.least = if self.steps == 1 { estimate } else { self.least.min(estimate) };
        if self.steps.is_power_of_two() {
            self.marks = [self.marks[1], (self.steps, self.least)];
        }
    }

    /// The further steps to an estimate. They are huge if there has been no gain, and none until a
    /// rate is known.
    pub fn steps_to(&self, aim: f64) -> f64 {
        let (since, then) = self.marks[0];
        if since == 0 || self.least <= aim {
            return 0.0;
        }
        let gained = (then / self.least).ln().max(f64::EPSILON);
        (self.steps - since) as f64 * (self.least / aim).ln() / gained
    }
}
