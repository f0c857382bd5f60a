//! Many solves with A + σ I, as implicit steps in time need them.

use super::elimination::{Elimination, Factors};
use super::iteration::{Shifted, Systems};
use super::referee::Referee;
use super::solve::try_in_turn;
use super::{Direction, Part};
use crate::markov::Query;
use crate::{Error, Result};

/// Multiplies by σ (A + σ I)⁻¹ or its transpose, which is nonnegative and has no row sum above one.
pub(in crate::markov) struct Resolvent<'a> {
    systems: Systems<'a>,
    direction: Direction,
    shift: f64,
    iteration: Shifted,
    /// The number of the strategy that has served so far.
    strategy: usize,
    factors: Option<Factors<f64>>,
}

impl Resolvent<'_> {
    /// Lends one to `work`, which will call it about `solves` times.
    pub fn lend<R>(
        query: Query,
        (part, direction): (&Part, Direction),
        (shift, solves): (f64, usize),
        work: impl FnOnce(&mut Resolvent) -> Result<R>,
    ) -> Result<R> {
        let part = &part.with_exit(shift)?;
        // A solve with the factors costs a fraction of a round too.
        let referee = Referee::new(part, 0.0, 0.8 * solves as f64);
        let systems = Systems::new(Query { progress: &|_| (), ..query }, part, referee);
        let iteration = Shifted::default();
        work(&mut Resolvent { systems, direction, shift, iteration, strategy: 0, factors: None })
    }

    /// Whether the products so far are off by no more than rounding.
    pub fn is_direct(&self) -> bool {
        self.factors.is_some() && self.systems.steps.get() == 0
    }

    /// The product with x. Beside rounding it is off by at most `error`: in any element, or for the
    /// transpose in all together.
    pub fn apply(&mut self, x: &[f64], error: f64) -> Result<Vec<f64>> {
        let Self { systems, direction, iteration, .. } = self;
        let mut solution = None;
        if self.factors.is_none() {
            let mut iterate = None;
            let improve = |strategy| {
                iteration.improve(systems, (strategy, *direction), (x, error), &mut iterate)
            };
            if let Some((answer, strategy)) = try_in_turn(systems, self.strategy, improve)? {
                self.strategy = strategy;
                solution = Some(answer.value);
            } else {
                *iteration = Shifted::default();
                let elimination =
                    Elimination::new(systems.part, systems.referee.take_plan(), &|_| ())?;
                self.factors = elimination.factors()?;
            }
        }
        let mut solution = match (solution, &self.factors) {
            (Some(solution), _) => solution,
            (None, Some(factors)) => factors.solve(*direction, x.iter().copied())?,
            (None, None) => {
                return Err(Error::NotConverged("the time is too long for the rates".into()));
            }
        };
        solution.iter_mut().for_each(|element| *element *= self.shift);
        Ok(solution)
    }
}
