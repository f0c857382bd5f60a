//! A multilevel aggregation preconditioner (after Horton and Leutenegger, 1994).
//!
//! An iteration moves probability by one transition a step. So it converges slowly on long queues,
//! and hardly at all on nearly completely decomposable chains. Aggregating states in pairs along
//! their fastest moves halves the distances, and leaves the slow moves to the coarse levels. The
//! coarse rates are weighted by an approximate stationary vector π, without which stiff chains
//! diverge. On several ranks, each builds a hierarchy for its own states.

mod coarsest;
mod level;

use level::{Aggregation, Level};

use crate::markov::linear::{Direction, Part};
use crate::precond::{GivenCycle, GivenLevel};
use crate::primitives::vector;
use crate::sparse::csr::Csr;
use crate::{Array, Result, interrupt};

/// The least and the most states at which coarsening ends. Between them it is √n / 4, at which inverting
/// the last level costs about as much as a step.
const COARSEST: (usize, usize) = (64, 384);
/// Coarsening also ends if it would keep more than this share of the states.
const SLOWEST_COARSENING: f64 = 0.9;
/// Plain aggregation corrects too little for a V-cycle. So a level is visited twice, as in a W-cycle, if
/// it has less than this share of the entries of the last such level. Since 2 × 0.3 < 1, the work stays
/// in proportion to the finest level. Scaling the corrections up would be cheaper, but makes the cycle
/// diverge on a chain with a strong drift.
const REVISIT: f64 = 0.3;

pub(super) struct Hierarchy {
    levels: Vec<Level>,
    aggregations: Vec<Aggregation>,
    /// The π of the last level, unless that is too large to be inverted.
    pi: Option<Array<f64>>,
}

impl Hierarchy {
    /// Builds a hierarchy from a uniform π, improves π by solving its coarsest level and
    /// disaggregating, and weights the same aggregates again.
    pub fn new(part: &Part) -> Result<Self> {
        let coarsest = (part.len().isqrt() / 4).clamp(COARSEST.0, COARSEST.1);
        let mut levels = vec![Level::of_part(part)?];
        let mut aggregations = Vec::new();
        let mut pi = vector::repeated(1.0, part.device(), part.len())?;
        while let Some(level) = levels.last().filter(|level| level.len() > coarsest) {
            interrupt::check()?;
            let mut aggregation = Aggregation::new(level)?;
            if aggregation.len() < 2
                || aggregation.len() as f64 > SLOWEST_COARSENING * level.len() as f64
            {
                break;
            }
            pi = aggregation.weigh(&level.smoothed(pi)?)?;
            levels.push(level.coarsened(&mut aggregation)?);
            aggregations.push(aggregation);
        }
        let last = &levels[aggregations.len()];
        let can_invert = last.len() <= COARSEST.1;
        if can_invert {
            pi = coarsest::stationary(last, &pi)?;
        }
        for aggregation in aggregations.iter().rev() {
            interrupt::check()?;
            levels.pop();
            pi = levels[levels.len() - 1].smoothed(aggregation.split(&pi)?)?;
        }
        for aggregation in &mut aggregations {
            interrupt::check()?;
            let level = &levels[levels.len() - 1];
            pi = aggregation.weigh(&level.smoothed(pi)?)?;
            levels.push(level.coarsened(aggregation)?);
        }
        // Pinning a rare state would make the inverse huge, so the last level's own π chooses it.
        let pi = can_invert.then(|| coarsest::stationary(&levels[aggregations.len()], &pi));
        Ok(Self { pi: pi.transpose()?, levels, aggregations })
    }

    /// For a bordered system the last level is pinned, which removes its near-null vector.
    pub fn cycle(&self, direction: Direction, is_bordered: bool) -> Result<GivenCycle> {
        let Self { levels, aggregations, pi } = self;
        let last = &levels[aggregations.len()];
        let inverse = |pi| coarsest::inverse(last, direction, is_bordered.then_some(pi));
        let inverse = pi.as_ref().map(inverse).transpose()?;
        let smoothed = levels.len() - usize::from(inverse.is_some());
        let mut last_doubled = levels[0].matrix.nnz();
        let given = levels[..smoothed].iter().enumerate().map(|(depth, level)| {
            let next = levels.get(depth + 1).map_or(0, |next| next.matrix.nnz());
            let visits_next_twice = (next as f64) < REVISIT * last_doubled as f64;
            if visits_next_twice {
                last_doubled = next;
            }
            let matrix =
                if direction == Direction::Backward { &level.matrix } else { &level.transpose };
            let transfer = aggregations.get(depth).map(|it| transfer(it, direction)).transpose()?;
            Ok(GivenLevel {
                matrix: matrix.share(),
                scales: level.scales()?,
                transfer,
                visits_next_twice,
            })
        });
        GivenCycle::new(given, inverse)
    }
}

/// Rewards are restricted by averaging and prolonged by copying. Probabilities are restricted by summing
/// and prolonged by splitting.
fn transfer(aggregation: &Aggregation, direction: Direction) -> Result<[Csr<f64>; 2]> {
    Ok(match direction {
        Direction::Backward => [aggregation.averages.share(), aggregation.copies.share()],
        Direction::Forward => [aggregation.sums.share(), aggregation.splits()?],
    })
}
