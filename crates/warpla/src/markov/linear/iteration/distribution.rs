//! Distributions, from the global balance equations.
//!
//! For an approximation z, let the residual ρ be each state's inflow less its outflow. In a component,
//! the 1-norm of z's error is at most 2 m Σ |ρ|, where m bounds the mean hitting times of any one fixed
//! state. In a transient set that restarts on each exit, the error of the exit distribution is at most
//! Σ |ρ| divided by the flow that restarts.

use super::average::POISSON;
use super::expansion::{Expansions, Norms};
use super::refinement::{Equations, Iterate, Keeps};
use super::system::{Strategy, Systems};
use super::{Progress, Stalled, verified};
use crate::markov::answer::ROUNDING;
use crate::markov::linear::{Direction, Part};
use crate::primitives::{Compensated, vector};
use crate::{Array, Result, cpu};

const BALANCE: Equations =
    Equations { direction: Direction::Forward, is_bordered: true, keeps: Keeps::Solution };

/// Once Σ |ρ| is this fraction of the total flow, z is good enough to pick the likeliest state.
const ROUGH: f64 = 1e-6;

/// The state with the largest probability, numbered across the ranks.
fn likeliest(part: &Part, z: &[f64]) -> Result<usize> {
    let largest = cpu::largest(z.len(), |member| z[member]);
    let member = cpu::find(z.len(), |member| z[member] == largest).unwrap_or(0);
    let all = part.group.gather(&[[largest, (part.group.own_rows().start + member) as f64]])?;
    Ok(all.into_iter().max_by(|a, b| a[0].total_cmp(&b[0])).map_or(0, |[_, state]| state as usize))
}

/// An upper bound on the mean hitting times of `state`.
///
/// Let r be one in that state and zero elsewhere. If r − A h ≥ g > 0 everywhere, then h grows at a
/// rate of at least g until the state is reached. So no time exceeds 2 max |h| / g.
fn longest_hitting_time(
    systems: &Systems,
    strategy: Strategy,
    state: usize,
) -> Result<Option<f64>> {
    let part = systems.part;
    let place = part.group.place_of(state);
    let rewards = cpu::tabulate(part.len(), |member| f64::from(Some(member) == place))?;
    let equations = Equations { keeps: Keeps::Solution, ..POISSON };
    let mut iterate = Iterate::of_values(part, equations, &rewards)?;
    let mut system = equations.system(systems, strategy)?;
    iterate.improve(systems, &mut system, |it| it.still_wanted(|g| 0.5 * g.max(0.0)))?;
    let (g, radius) = iterate.enclosure();
    let largest = iterate.solution_norms(part)?.largest;
    Ok((radius <= 0.5 * g).then(|| 2.0 * largest / (g - radius)))
}

/// The stationary distribution of a component, or the exit distribution of a transient set.
#[derive(Default)]
pub(in crate::markov::linear) struct Distribution {
    iterate: Option<Iterate>,
    /// The bound m, for a component.
    hitting_time: Option<f64>,
}

impl Distribution {
    pub fn improve(&mut self, systems: &Systems, strategy: Strategy) -> Result<Progress<Vec<f64>>> {
        let Systems { query, part, .. } = *systems;
        let allowed = query.tolerance.allows(1.0);
        let is_transient = part.exit_rates.is_some();
        let iterate = match &mut self.iterate {
            Some(iterate) => iterate,
            none => {
                let zeros = Expansions::of(Array::zeros(part.home(), part.len())?)?;
                let uniform =
                    vector::repeated(1.0 / part.all_len() as f64, part.home(), part.len())?;
                none.insert(Iterate::new(part, BALANCE, zeros)?.corrected(part, uniform)?)
            }
        };
        let mut system = BALANCE.system(systems, strategy)?;
        if !is_transient && self.hitting_time.is_none() {
            // The bound m tends to be least for the likeliest state, which a rough z reveals.
            let total_rates = part.total_rates()?.to_vec()?;
            let roughness = |iterate: &Iterate| -> Result<f64> {
                let z = iterate.leading_solution()?;
                let flow = Compensated::sum(z.iter().zip(&total_rates).map(|(z, rate)| z * rate));
                Ok(if iterate.error() == 0.0 {
                    1.0
                } else {
                    ROUGH * part.group.total(flow)? / iterate.error()
                })
            };
            iterate.improve(systems, &mut system, roughness)?;
            if roughness(iterate)? >= 1.0 {
                let state = likeliest(part, &iterate.leading_solution()?)?;
                self.hitting_time = longest_hitting_time(systems, strategy, state)?;
            }
        }
        // The corrections leave Σ z near one, and the constant is minus the flow that restarts.
        let of_residual = |iterate: &Iterate| match self.hitting_time {
            Some(time) => 2.0 * time * iterate.error(),
            None if is_transient => iterate.error() / (-iterate.constant.leading).max(0.0),
            None => f64::INFINITY,
        };
        if is_transient || self.hitting_time.is_some() {
            iterate.improve(systems, &mut system, |it| Ok(SHARE * allowed / of_residual(it)))?;
        }
        let mut error = of_residual(iterate);
        let steps = systems.steps.get();
        if error <= allowed {
            let (probabilities, own_error) = normalised(part, iterate, error)?;
            error = own_error;
            if error <= allowed {
                return Ok(Ok(verified(probabilities, error, steps)));
            }
        }
        Ok(Err(Stalled { value: None, error, steps }))
    }
}

/// The share of the tolerance that the residual gets. The rest is for dropping the negative elements.
const SHARE: f64 = 0.45;

/// The distribution and its error, given that of the exact z.
///
/// Raising negative elements to zero cannot add to the distance from a nonnegative vector. Scaling the
/// result to a sum of one at most doubles it.
fn normalised(part: &Part, iterate: &Iterate, error: f64) -> Result<(Vec<f64>, f64)> {
    let z = iterate.solution()?;
    let exit_rates = part.exit_rates.as_ref().map(|[high, _]| high.to_vec()).transpose()?;
    let factor = |member: usize| exit_rates.as_ref().map_or(1.0, |rates| rates[member]);
    let mut terms =
        cpu::tabulate(part.len(), |member| factor(member) * z.at(member).leading.max(0.0))?;
    let tails = cpu::tabulate(part.len(), |member| factor(member) * z.at(member).error())?;
    let tails = Norms::of(&part.group, (&tails).into())?.one;
    let total = part.group.total(Compensated::sum(terms.iter().copied()))?;
    terms.iter_mut().for_each(|term| *term /= total);
    let scale = if exit_rates.is_some() { -iterate.constant.leading } else { 1.0 };
    // The start, the exit rate, the product, the sum and the quotient take 8 roundings, and each rank one.
    let rounding = (8 + part.group.size()) as f64 * ROUNDING;
    Ok((terms, 2.0 * (error * scale + tails) / total + rounding))
}
