//! The Poisson weights of uniformization.

use std::ops::RangeInclusive;

use crate::primitives::Compensated;
use crate::{Result, cpu};

/// Weights below this fraction of the largest are left out.
const NEGLIGIBLE: f64 = 1e-290;

/// The probabilities of the numbers of steps from `first` on.
pub(super) struct Weights {
    first: usize,
    values: Vec<f64>,
}

impl Weights {
    pub fn exactly(steps: usize) -> Self {
        Self { first: steps, values: vec![1.0] }
    }

    /// Recurs outwards from a weight of one at the mode, which avoids the underflow of e^−mean, and
    /// then normalises (after Fox and Glynn, 1988). A weight has at most two roundings for each
    /// step from the mode.
    pub fn poisson(mean: f64) -> Self {
        let mode = mean as usize;
        let product = |so_far: &mut f64, ratio: f64| {
            *so_far *= ratio;
            (*so_far >= NEGLIGIBLE).then_some(*so_far)
        };
        let down = (1..=mode).rev().map(|k| k as f64 / mean);
        let mut values: Vec<f64> = down.scan(1.0, product).collect();
        values.reverse();
        let first = mode - values.len();
        values.push(1.0);
        values.extend((mode + 1..).map(|k| mean / k as f64).scan(1.0, product));
        let total = Compensated::sum(values.iter().copied());
        values.iter_mut().for_each(|value| *value /= total);
        Self { first, values }
    }

    /// The weights that give the integral up to the time: P(more than k steps) / rate for step k.
    pub fn accumulated(self, rate: f64) -> Result<Self> {
        let mut values = cpu::zeros(self.last().max(1))?;
        let mut later = 0.0;
        for (step, value) in values.iter_mut().enumerate().rev() {
            later += self.of(step + 1);
            *value = later / rate;
        }
        Ok(Self { first: 0, values })
    }

    pub fn first(&self) -> usize {
        self.first
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, f64)> {
        (self.first..).zip(self.values.iter().copied())
    }

    pub fn of(&self, steps: usize) -> f64 {
        steps.checked_sub(self.first).and_then(|k| self.values.get(k)).copied().unwrap_or(0.0)
    }

    /// The left and right truncation points that leave out at most `tail` on each side.
    pub fn truncation_points(&self, tail: f64) -> RangeInclusive<usize> {
        let left_out = |values: &mut dyn Iterator<Item = &f64>| {
            let sums = values.scan(0.0, |sum, value| {
                *sum += value;
                Some(*sum)
            });
            sums.take_while(|&sum| sum <= tail).count()
        };
        let last = self.first + self.values.len() - 1;
        self.first + left_out(&mut self.values.iter())
            ..=last - left_out(&mut self.values.iter().rev())
    }

    /// The weights between the truncation points, and the sum of those left out.
    pub fn trimmed(self, tail: f64) -> (Self, f64) {
        let kept = self.truncation_points(tail);
        let lost = self.iter().filter(|(k, _)| !kept.contains(k)).map(|(_, weight)| weight).sum();
        (Self { first: *kept.start(), values: kept.map(|k| self.of(k)).collect() }, lost)
    }

    pub fn last(&self) -> usize {
        self.first + self.values.len() - 1
    }
}

#[cfg(test)]
mod tests {
    use super::Weights;

    #[test]
    fn weights_match_the_definition_for_any_mean() {
        for mean in [1e-30, 0.3, 1.0, 24.5, 745.2, 1e4, 1e7] {
            for (k, weight) in Weights::poisson(mean).iter() {
                let logarithm = k as f64 * mean.ln() - mean - libm::lgamma(k as f64 + 1.0);
                // The definition itself loses this much, to the size of its terms.
                let slack = 1e-12 + 1e-14 * mean;
                assert!((weight.ln() - logarithm).abs() < slack, "{k} of {mean}");
            }
        }
        assert_eq!(Weights::poisson(0.0).iter().collect::<Vec<_>>(), [(0, 1.0)]);
    }
}
