//! The last level of the hierarchy, which is eliminated on the CPU.

use super::level::Level;
use crate::markov::linear::Direction;
use crate::markov::linear::elimination::{Factors, factor};
use crate::{Array, Device, Result, cpu};

/// Each state gets an exit with this share of its total rate, so that the matrix is regular even where
/// rates have underflowed.
const LEAK: f64 = 1e-100;
/// A floor for π relative to its largest element.
const SMALLEST: f64 = 1e-30;

/// The factors of the level. If `pi` is given, the state with the most flow is *pinned*: it gets an
/// extra exit at its total rate. Its number is returned too.
fn factored(level: &Level, pi: Option<&Array<f64>>) -> Result<(Factors<f64>, usize)> {
    let total_rates = level.total_rates.to_vec()?;
    let mut exit_rates = match &level.restart {
        Some([exit_rates, _]) => exit_rates.to_vec()?,
        None => cpu::zeros(level.len())?,
    };
    for (exit_rate, total_rate) in exit_rates.iter_mut().zip(&total_rates) {
        *exit_rate += (LEAK * total_rate).max(1e-200);
    }
    let mut pinned = 0;
    if let Some(pi) = pi {
        let flows: Vec<_> =
            pi.to_vec()?.iter().zip(&total_rates).map(|(pi, rate)| pi * rate).collect();
        pinned = (0..flows.len()).max_by(|&a, &b| flows[a].total_cmp(&flows[b])).unwrap_or(0);
        exit_rates[pinned] += total_rates[pinned];
    }
    let factors = factor(&level.matrix.on(Device::CPU)?, &exit_rates, None, &|_| ())?;
    Ok((factors.expect("every state has an exit"), pinned))
}

/// A multiple of the stationary vector, given a rough one.
pub(super) fn stationary(level: &Level, rough: &Array<f64>) -> Result<Array<f64>> {
    // In a component, all that leaves by the extra exit returns to the pinned state.
    let (factors, pinned) = factored(level, level.restart.is_none().then_some(rough))?;
    let start = match &level.restart {
        Some([_, start]) => start.to_vec()?,
        None => (0..level.len()).map(|state| f64::from(state == pinned)).collect(),
    };
    let times = factors.solve(Direction::Forward, start.into_iter())?;
    let longest = cpu::largest(times.len(), |state| times[state]);
    let pi = cpu::listed(times.iter().map(|time| (time / longest).max(SMALLEST)))?;
    Array::from(pi).into_device(rough.device())
}

/// The inverse of A or Aᵀ, row by row, with a state pinned if `pi` is given.
pub(super) fn inverse(
    level: &Level,
    direction: Direction,
    pi: Option<&Array<f64>>,
) -> Result<Array<f64>> {
    let (factors, _) = factored(level, pi)?;
    let transposed = match direction {
        Direction::Backward => Direction::Forward,
        Direction::Forward => Direction::Backward,
    };
    let size = level.len();
    let rows = cpu::try_map(0..size, |row| {
        factors.solve(transposed, (0..size).map(|k| f64::from(k == row)))
    })?;
    Array::from(cpu::concat(&rows)?).into_device(level.matrix.device())
}
