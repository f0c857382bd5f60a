//! From the solutions of an elimination to answers with their errors.

use super::number::Wide;
use super::{Elimination, Solution};
use crate::markov::answer::{SMALLEST, Tolerance};
use crate::markov::linear::Direction;
use crate::markov::start::Start;
use crate::markov::values::Values;
use crate::markov::{Answer, Method};
use crate::{Result, cpu};

/// The share of the tolerance that underflow may take.
const FOR_UNDERFLOW: f64 = 1e-3;

impl Solution {
    /// The relative error, and whether that is a bound. The worst case is far too pessimistic for a
    /// large elimination, so the estimate is given if the bound exceeds `allowed`.
    fn relative_error(&self, allowed: f64) -> (f64, bool) {
        if self.bound <= allowed || allowed.is_nan() {
            (self.bound, true)
        } else {
            (self.estimate, false)
        }
    }

    /// Whether this error from underflow can stay, for rewards up to `largest`.
    fn tolerates(&self, error: f64, allowed: f64, largest: f64) -> bool {
        self.underflow.is_zero()
            || error <= (FOR_UNDERFLOW * allowed).max(self.negligible * largest)
    }
}

fn answer<V>(value: V, error: f64, error_is_bound: bool) -> Answer<V> {
    Answer { value, error, error_is_bound, method: Method::Elimination, steps: 0 }
}

/// Has `accept` judge the expected time in each state before an exit. In a component, that is a
/// multiple of the stationary distribution.
fn with_times<V>(
    elimination: &Elimination,
    accept: impl Fn(Solution) -> Result<Option<V>>,
) -> Result<V> {
    elimination.solve(Direction::Forward, &elimination.start, |mut solution| {
        elimination.root.into_iter().for_each(|root| solution.values[root] = Wide::of(1.0));
        accept(solution)
    })
}

/// The long-run average of a component's values.
pub(in crate::markov::linear) fn average(
    elimination: &Elimination,
    tolerance: Tolerance,
    values: &[f64],
) -> Result<Answer> {
    let largest = cpu::largest(values.len(), |state| values[state].abs());
    with_times(elimination, |solution| {
        let total = Wide::sum(solution.values.iter().copied());
        let [gains, losses] = [1.0, -1.0].map(|sign: f64| {
            let terms = solution.values.iter().zip(values);
            let terms = terms.map(|(&time, value)| time * Wide::of((sign * value).max(0.0)));
            (Wide::sum(terms) / total).to_f64()
        });
        let allowed = tolerance.allows(gains - losses);
        let (relative, is_bound) =
            solution.relative_error(allowed.max(SMALLEST * largest) / (gains + losses));
        // Underflow changes both sums of the ratio.
        let underflow = 2.0 * (solution.underflow / total * Wide::of(largest)).to_f64();
        let error = relative * (gains + losses) + underflow + f64::MIN_POSITIVE;
        Ok(solution
            .tolerates(underflow, allowed, largest)
            .then(|| answer(gains - losses, error, is_bound)))
    })
}

/// The stationary distribution of a component, or the exit distribution of a transient set.
pub(in crate::markov::linear) fn distribution(
    elimination: &Elimination,
    tolerance: Tolerance,
) -> Result<Answer<Vec<f64>>> {
    let Elimination { root, exit_rates, .. } = elimination;
    let factor = |state: usize| if root.is_some() { 1.0 } else { exit_rates[state] };
    with_times(elimination, |solution| {
        let terms =
            solution.values.iter().enumerate().map(|(state, &time)| time * Wide::of(factor(state)));
        let total = Wide::sum(terms.clone());
        let largest = Wide::of(cpu::largest(solution.values.len(), factor));
        let underflow = 2.0 * (solution.underflow * largest / total).to_f64();
        let probabilities = cpu::listed(terms.map(|term| (term / total).to_f64()))?;
        let least = -cpu::largest(probabilities.len(), |state| match factor(state) > 0.0 {
            true => -probabilities[state],
            false => -1.0,
        });
        let (relative, is_bound) = solution.relative_error(tolerance.allows(1.0));
        let is_good = solution.tolerates(underflow, tolerance.allows(least), 1.0);
        Ok(is_good.then(|| answer(probabilities, relative + underflow, is_bound)))
    })
}

/// The expected reward until an exit, from each state or else from a start.
pub(in crate::markov::linear) fn totals(
    elimination: &Elimination,
    tolerance: Tolerance,
    rewards: &[f64],
    start: Option<&Start>,
) -> Result<Answer<Values>> {
    elimination.solve(Direction::Backward, rewards, |solution| {
        let totals = &solution.values;
        let values = match start {
            Some(start) => {
                vec![
                    Wide::sum(start.iter().map(|(state, mass)| totals[state] * Wide::of(mass)))
                        .to_f64(),
                ]
            }
            None => cpu::tabulate(totals.len(), |state| totals[state].to_f64())?,
        };
        let least = -cpu::largest(values.len(), |place| -values[place]);
        let most = cpu::largest(values.len(), |place| values[place]);
        let (relative, is_bound) =
            solution.relative_error(tolerance.allows(most).max(SMALLEST) / most);
        let underflow = solution.underflow.to_f64();
        let is_good = solution.tolerates(underflow, tolerance.allows(least), 1.0);
        let values = Values { values, relative, absolute: underflow + f64::MIN_POSITIVE };
        Ok(is_good.then(|| answer(values, 0.0, is_bound)))
    })
}
