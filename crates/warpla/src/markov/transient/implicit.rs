//! Implicit steps in time, for a large stiff chain: Nørsett's restricted Padé approximation (1974).
//!
//! With M = (I + γA)⁻¹, e^(−A ξγ) = Σ cⱼ(ξ) (I − M)ʲ, where cⱼ = Lⱼ − Lⱼ₋₁ for the Laguerre polynomials L.
//! A step takes the terms up to j = 8, with ξ a root of L₈. It then has order 8, is stable for every chain,
//! and wipes out what is much faster than itself. All its solves have the same matrix. The number of steps
//! is doubled until two runs agree, and their difference is the estimate of the error.

use super::Series;
use super::problem::Problem;
use crate::markov::answer::{ROUNDING, SMALLEST};
use crate::markov::linear::{Direction, Resolvent};
use crate::markov::values::Values;
use crate::markov::{Answer, Method};
use crate::{Result, cpu};

const STAGES: usize = 8;
/// The fourth root of L₈, which is the one that makes a step A-stable.
const ROOT: f64 = 4.266_700_170_287_659;
/// The steps of the first run, which puts every time after the first step, and of the last.
const STEPS: (usize, usize) = (4, 128);
/// The sum of the |cⱼ| 2ʲ is at most 636, and so below this. It is the most by which a step magnifies the error of a solve.
const MAGNIFICATION: f64 = 1e3;
/// Until a run has shown the answer, it is taken to be at least this share of what it can be.
const LIKELY_LEAST: f64 = 1e-3;

/// Among the values of all states, those below this have only an absolute error.
pub(super) fn least_resolved(values: &[f64]) -> f64 {
    1e-6 * cpu::largest(values.len(), |place| values[place])
}

/// cⱼ(ξ) for j from 1, by the recurrence j Lⱼ = (2j − 1 − ξ) Lⱼ₋₁ − (j − 1) Lⱼ₋₂.
fn coefficients(xi: f64) -> [f64; STAGES] {
    let mut last = [0.0, 1.0];
    std::array::from_fn(|stage| {
        let j = (stage + 1) as f64;
        last = [last[1], ((2.0 * j - 1.0 - xi) * last[1] - (j - 1.0) * last[0]) / j];
        last[1] - last[0]
    })
}

fn add_multiple(sum: &mut [f64], factor: f64, terms: &[f64]) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

/// What is wanted of the solution at each time, from so many steps. The solves add at most `noise` to it.
/// Also tells whether they were direct, and so added only their rounding.
fn run(
    problem: &Problem,
    times: &[f64],
    steps: usize,
    noise: f64,
) -> Result<(Vec<Vec<f64>>, bool)> {
    let latest = times.iter().copied().fold(0.0, f64::max);
    let length = latest / steps as f64;
    let gamma = length / ROOT;
    let span = if problem.is_integral() { latest } else { 1.0 };
    let error = noise / (span * MAGNIFICATION * steps as f64);
    let matrix = (problem.part, problem.direction);
    Resolvent::lend(problem.query, matrix, (1.0 / gamma, steps * STAGES), |resolvent| {
        let mut x = cpu::copied(&problem.x)?;
        let mut so_far = problem.observed(&x)?;
        if problem.is_integral() {
            so_far.fill(0.0);
        }
        let mut results = cpu::filled(times.len(), Vec::new())?;
        for step in 0..steps {
            (problem.query.progress)(step as f64 / steps as f64);
            // The times within this step get the same terms, with coefficients of their own.
            let mut due = Vec::new();
            for (result, time) in results.iter_mut().zip(times) {
                if ((time / length) as usize).min(steps - 1) == step {
                    *result = cpu::copied(&so_far)?;
                    cpu::push(
                        &mut due,
                        (result, coefficients((time - step as f64 * length) / gamma)),
                    )?;
                }
            }
            let mut term = cpu::copied(&x)?;
            for (stage, coefficient) in coefficients(ROOT).into_iter().enumerate() {
                let solved = resolvent.apply(&term, error)?;
                add_multiple(&mut term, -1.0, &solved);
                add_multiple(&mut x, coefficient, &term);
                // Since I − M = γ A M, the integral gains −γ cⱼ M (I − M)ʲ⁻¹ x.
                let (factor, gain) =
                    if problem.is_integral() { (-gamma, &solved) } else { (1.0, &term) };
                let gain = problem.observed(gain)?;
                add_multiple(&mut so_far, factor * coefficient, &gain);
                due.iter_mut()
                    .for_each(|(result, own)| add_multiple(result, factor * own[stage], &gain));
            }
        }
        Ok((results, resolvent.is_direct()))
    })
}

/// One time's result, judged by that of half as many steps.
struct Judged {
    values: Values,
    /// The least error that the tolerance allows anywhere, and the largest ratio of an error to its own.
    least_allowed: f64,
    excess: f64,
}

fn judge(
    problem: &Problem,
    [coarse, fine]: [&[f64]; 2],
    noise: f64,
    rounding: f64,
) -> Result<Judged> {
    let tolerance = problem.query.tolerance;
    let values = cpu::tabulate(fine.len(), |place| fine[place].max(0.0))?;
    let difference = |place: usize| (fine[place] - coarse[place]).abs() + rounding * values[place];
    if problem.direction == Direction::Forward {
        let absolute = (0..fine.len()).map(difference).sum::<f64>() + noise;
        let least_allowed = tolerance.allows(1.0);
        let excess = if absolute.is_nan() { f64::INFINITY } else { absolute / least_allowed };
        return Ok(Judged {
            values: Values { values, relative: 0.0, absolute },
            least_allowed,
            excess,
        });
    }
    // Half of each tolerance leaves room for their sum.
    let rtol = 0.5 * tolerance.rtol;
    let atol = (0.5 * tolerance.atol).max(rtol * least_resolved(&values)).max(0.1 * SMALLEST);
    let allowed = |place: usize| rtol * values[place] + atol;
    let excess = cpu::largest(values.len(), |place| (difference(place) + noise) / allowed(place));
    let least_allowed = -cpu::largest(values.len(), |place| -allowed(place));
    Ok(Judged {
        values: Values { values, relative: excess * rtol, absolute: excess * atol },
        least_allowed,
        excess,
    })
}

/// No time is before a quarter of the latest.
pub(super) fn solve(problem: &Problem, times: &[f64]) -> Result<Vec<Answer<Values>>> {
    let tolerance = problem.query.tolerance;
    let scale = if problem.series == Series::Cumulative { times[0] } else { 1.0 };
    let mut noise = 0.01 * tolerance.allows(LIKELY_LEAST * scale);
    let mut steps = STEPS.0;
    let (mut coarse, _) = run(problem, times, steps, noise)?;
    let mut solves = steps * STAGES;
    loop {
        steps *= 2;
        solves += steps * STAGES;
        let (fine, is_direct) = run(problem, times, steps, noise)?;
        let rounding = MAGNIFICATION * steps as f64 * ROUNDING;
        let own_noise = if is_direct { 0.0 } else { noise };
        let both = coarse.iter().zip(&fine);
        let judged = cpu::collect(
            both.map(|(coarse, fine)| judge(problem, [coarse, fine], own_noise, rounding)),
        )?;
        let worst =
            judged.iter().max_by(|a, b| a.excess.total_cmp(&b.excess)).expect("there is a time");
        if worst.excess <= 1.0 {
            let answer = |Judged { values, .. }| Answer {
                value: values,
                error: 0.0,
                error_is_bound: false,
                method: Method::Implicit,
                steps: solves,
            };
            return cpu::listed(judged.into_iter().map(answer));
        }
        if steps == STEPS.1 {
            let value = problem.start.as_ref().map_or(1.0, |_| worst.values.values[0]);
            return Err(
                tolerance.missed(value, worst.values.relative * value + worst.values.absolute)
            );
        }
        noise = judged.iter().map(|own| 0.01 * own.least_allowed).fold(noise, f64::min);
        coarse = fine;
    }
}
