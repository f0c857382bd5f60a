//! Long-run averages, from the backward equations.
//!
//! For any h, the rewards r − A h have the same long-run average g as r, so g lies between their
//! least and largest element (Odoni, 1969). The iteration seeks the h that makes them constant,
//! which solves Poisson's equation A h + g 1 = r.

use super::refinement::{Equations, Iterate, Keeps};
use super::system::{Strategy, Systems};
use super::{Progress, Stalled, allowed, still_wanted, verified};
use crate::markov::answer::SMALLEST;
use crate::markov::linear::Direction;
use crate::{Result, cpu};

pub(super) const POISSON: Equations =
    Equations { direction: Direction::Backward, is_bordered: true, keeps: Keeps::Nothing };

impl Iterate {
    /// The constant, and the radius around it that encloses every element of r − A h.
    pub(super) fn enclosure(&self) -> (f64, f64) {
        (self.constant.leading, self.error() + self.constant.error())
    }

    /// The factor by which that radius must still shrink.
    pub(super) fn still_wanted(&self, allowed: impl Fn(f64) -> f64) -> Result<f64> {
        let (value, error) = self.enclosure();
        Ok(still_wanted(value, error, allowed))
    }
}

/// The long-run average of a component's rewards.
pub(in crate::markov::linear) struct Average<'a> {
    values: &'a [f64],
    iterate: Option<Iterate>,
}

impl<'a> Average<'a> {
    pub fn new(values: &'a [f64]) -> Self {
        Self { values, iterate: None }
    }

    pub fn improve(&mut self, systems: &Systems, strategy: Strategy) -> Result<Progress<f64>> {
        let Systems { query, part, .. } = *systems;
        let values = self.values;
        let largest =
            part.group.largest(cpu::largest(values.len(), |member| values[member].abs()))?;
        let allowed = |value| allowed(query.tolerance, value, largest);
        let iterate = match &mut self.iterate {
            Some(iterate) => iterate,
            none => none.insert(Iterate::of_values(part, POISSON, values)?),
        };
        let mut system = POISSON.system(systems, strategy)?;
        iterate.improve(systems, &mut system, |iterate| iterate.still_wanted(allowed))?;
        let (value, error) = iterate.enclosure();
        let steps = systems.steps.get();
        Ok(match error <= allowed(value) {
            // A value below the floor and within its error of zero has no digits to give.
            true if value.abs() <= error && 2.0 * error <= SMALLEST * largest => {
                Ok(verified(0.0, 2.0 * error, steps))
            }
            true => Ok(verified(value, error, steps)),
            false => Err(Stalled { value: Some(value), error, steps }),
        })
    }
}
