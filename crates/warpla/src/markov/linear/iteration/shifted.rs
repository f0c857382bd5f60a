//! Solves with a matrix whose exit rates are all at least σ.
//!
//! The rows of σ A⁻¹ then sum to at most one, so the residual's norm bounds the error of σ x.

use super::refinement::{Equations, Iterate, Keeps};
use super::system::{Strategy, System, Systems};
use super::{Progress, Stalled, verified};
use crate::Result;
use crate::markov::linear::Direction;

/// The Krylov method, which is kept from one right-hand side to the next.
#[derive(Default)]
pub(in crate::markov::linear) struct Shifted(Option<System>);

impl Shifted {
    /// Solves for b until the residual's norm is at most `allowed`. `iterate` is where the previous
    /// strategy has left off.
    pub fn improve(
        &mut self,
        systems: &Systems,
        (strategy, direction): (Strategy, Direction),
        (b, allowed): (&[f64], f64),
        iterate: &mut Option<Iterate>,
    ) -> Result<Progress<Vec<f64>>> {
        let equations = Equations { direction, is_bordered: false, keeps: Keeps::Solution };
        self.0.take_if(|system| system.strategy != strategy);
        let system = match &mut self.0 {
            Some(system) => system,
            none => none.insert(equations.system(systems, strategy)?),
        };
        let iterate = match iterate {
            Some(iterate) => iterate,
            none => none.insert(Iterate::of_values(systems.part, equations, b)?),
        };
        iterate.improve(systems, system, |iterate| Ok(allowed / iterate.error()))?;
        let error = iterate.error();
        let steps = systems.steps.get();
        Ok(match error <= allowed {
            true => Ok(verified(iterate.leading_solution()?, error, steps)),
            false => Err(Stalled { value: None, error, steps }),
        })
    }
}
