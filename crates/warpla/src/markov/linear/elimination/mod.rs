//! The elimination of Grassmann, Taksar and Heyman (1985), in dense fronts.
//!
//! It never subtracts, so every element of a solution has a small relative error, however stiff the
//! chain is. A component becomes a transient set by making one state its *root*: each move into the
//! root is an exit, and the root's own moves are the start.

mod answers;
mod factors;
mod front;
mod multifrontal;
mod number;

pub(super) use answers::{average, distribution, totals};
pub(super) use factors::Factors;
pub(super) use multifrontal::factor;
use number::{FLUSHED, Wide};

use super::{Direction, Part};
use crate::direct::{Analysis, Plan};
use crate::markov::answer::{ROUNDING, SMALLEST};
use crate::sparse::csr::Csr;
use crate::{Device, Result, cpu};

/// A bound on the relative error of a solution, in roundings for each entry of one triangular factor.
///
/// If the probabilities of c states each change by a share e, no element of the solution changes by more
/// than 2 c e of itself (O'Cinneide, 1993). Eliminating a state changes the c later rows of its front by
/// 5 roundings: 3 for p / s, whose sum is compensated, 1 for the product and 1 for its addition. Passing
/// a Schur complement on adds at most 2 more. That makes 14 for each entry. The two sweeps of a solve add
/// 2 each, and use entries that have had up to 5 roundings from each earlier pivot of their panel, which
/// comes to 10. Those last 14 count twice in a ratio of two sums. The rest of 48 covers the embedded
/// chain's 2 roundings in each row, and the terms of higher order.
const ROUNDINGS_PER_ENTRY: f64 = 48.0;
/// In practice the roundings mostly cancel. So many for each state have always covered them.
const TYPICAL_ROUNDINGS_PER_STATE: f64 = 4.0;
/// Up to so many flops, a second elimination in wide numbers takes under a second.
const FEW_FLOPS: f64 = 4e8;
/// The jumps of the walk that looks for a likely root: for each state, and at most.
const JUMPS: (usize, usize) = (16, 1 << 18);

/// A transient set on the CPU, with the order in which it is eliminated.
pub(super) struct Elimination<'a> {
    matrix: Csr<f64>,
    exit_rates: Vec<f64>,
    /// The initial distribution, or the rates of a component's root.
    start: Vec<f64>,
    root: Option<usize>,
    analysis: Option<Analysis>,
    progress: &'a dyn Fn(f64),
}

/// A⁻¹ b or A⁻ᵀ b, for a nonnegative b.
struct Solution {
    values: Vec<Wide>,
    /// A bound on the relative error of any ratio of two sums of the values, and an estimate of it.
    bound: f64,
    estimate: f64,
    /// A bound on what underflow has added to that: in any value, or for A⁻ᵀ b in all together.
    underflow: Wide,
    /// An error from underflow that is below this share of the largest reward does not justify a second
    /// elimination.
    negligible: f64,
}

impl<'a> Elimination<'a> {
    pub fn new(part: &Part, plan: Option<Plan>, progress: &'a dyn Fn(f64)) -> Result<Self> {
        let matrix = part.matrix(Direction::Backward)?.on(Device::CPU)?;
        let analyse = |plan: Plan| Analysis::new(&matrix.pattern(), &plan.improved()?);
        let analysis = plan.map(analyse).transpose()?;
        let [exit_rates, _] = part.exit_rates_on_host()?;
        let start = part.start_on(Device::CPU)?.to_vec()?;
        let own = Self { matrix, exit_rates, start, root: None, analysis, progress };
        if part.exit_rates.is_some() { Ok(own) } else { own.rooted() }
    }

    fn rooted(mut self) -> Result<Self> {
        let root = likely_state(&self.matrix);
        let rows = self.matrix.spans().host();
        let mut values = cpu::copied(rows.values)?;
        self.start.fill(0.0);
        for entry in rows.span(root) {
            self.start[rows.columns[entry] as usize] = -std::mem::take(&mut values[entry]);
        }
        for (state, exit_rate) in self.exit_rates.iter_mut().enumerate() {
            *exit_rate =
                rows.find(state, root).map_or(0.0, |entry| -std::mem::take(&mut values[entry]));
        }
        self.start[root] = 0.0;
        self.exit_rates[root] = rows.at(root, root);
        self.matrix.values = values.into();
        Ok(Self { root: Some(root), ..self })
    }

    /// `None` if a pivot underflows.
    pub fn factors<N: number::Number>(&self) -> Result<Option<Factors<N>>> {
        factor(&self.matrix, &self.exit_rates, self.analysis.as_ref(), self.progress)
    }

    /// Solves in doubles. If `accept` finds that underflow may have spoilt that, solves again in wide
    /// numbers, which it must accept.
    fn solve<V>(
        &self,
        direction: Direction,
        b: &[f64],
        accept: impl Fn(Solution) -> Result<Option<V>>,
    ) -> Result<V> {
        let size = b.len() as f64;
        let is_cheap = self.analysis.as_ref().is_none_or(|it| it.forecast.flops <= FEW_FLOPS);
        let solution = |values, entries: f64, underflow| Solution {
            values,
            bound: (8.0 + ROUNDINGS_PER_ENTRY * entries) * ROUNDING,
            estimate: (8.0 + TYPICAL_ROUNDINGS_PER_STATE * size) * ROUNDING,
            underflow,
            negligible: if is_cheap { 0.0 } else { 0.1 * SMALLEST },
        };
        if let Some(factors) = self.factors()?
            && let Some((values, underflow)) = in_doubles(&factors, direction, b)?
            && let Some(accepted) = accept(solution(values, factors.entries(), underflow))?
        {
            return Ok(accepted);
        }
        let factors = self.factors::<Wide>()?.expect("wide numbers cannot underflow");
        let values = factors.solve(direction, b.iter().copied())?;
        Ok(accept(solution(values, factors.entries(), Wide::ZERO))?
            .expect("nothing has underflowed"))
    }
}

/// The solution, and a bound on its error from underflow. `None` if there is no such bound.
///
/// The factors are those of a chain that loses at most 2 n `FLUSHED` of each jump, and a solve loses as
/// much again, where the largest element of b is 1. Over the N jumps that can be expected before an exit,
/// that changes a solution by a share of 4 n N `FLUSHED`. Twice that covers the rounding of N.
fn in_doubles(
    factors: &Factors<f64>,
    direction: Direction,
    b: &[f64],
) -> Result<Option<(Vec<Wide>, Wide)>> {
    let size = b.len();
    let mut jumps = cpu::filled(size, 1.0)?;
    factors.solve_embedded(Direction::Backward, &mut jumps)?;
    let share = 8.0 * size as f64 * FLUSHED * cpu::largest(size, |state| jumps[state]);
    if share > ROUNDING {
        return Ok(None);
    }
    let rate = |state: usize| Wide::of(factors.total_rates[state]);
    let is_backward = direction == Direction::Backward;
    let given =
        |state: usize| Wide::of(b[state]) / if is_backward { rate(state) } else { Wide::of(1.0) };
    let scale = (0..size).map(given).fold(Wide::ZERO, Wide::max);
    let mut x = cpu::tabulate(size, |state| (given(state) / scale).to_f64())?;
    factors.solve_embedded(direction, &mut x)?;
    let slowest = -cpu::largest(size, |state| -factors.total_rates[state]);
    let magnitude = match is_backward {
        true => Wide::of(cpu::largest(size, |state| x[state])),
        false => Wide::of(x.iter().sum()) / Wide::of(slowest),
    };
    let value = |state: usize| {
        Wide::of(x[state]) * scale / if is_backward { Wide::of(1.0) } else { rate(state) }
    };
    Ok(Some((cpu::listed((0..size).map(value))?, Wide::of(share) * magnitude * scale)))
}

/// Where a random walk ends. Any root gives the same answer, but a rare one takes so many jumps to reach
/// that doubles may not do.
fn likely_state(a: &Csr<f64>) -> usize {
    let rows = a.spans().host();
    let mut state = 0;
    let mut random = 1u64;
    for _ in 0..(JUMPS.0 * a.rows()).min(JUMPS.1) {
        // The linear congruential generator of Knuth's MMIX.
        random =
            random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let mut left = random as f64 / u64::MAX as f64 * rows.at(state, state);
        let (targets, entries) = rows.row(state);
        let mut moves = targets.iter().zip(entries).filter(|(_, entry)| **entry < 0.0);
        let chosen = moves.find(|(_, entry)| {
            left += **entry;
            left <= 0.0
        });
        state = chosen.map_or(state, |(&target, _)| target as usize);
    }
    state
}
