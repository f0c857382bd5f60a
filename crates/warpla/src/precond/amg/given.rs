//! The cycle over levels that were built elsewhere, such as those of a Markov chain.

use super::cycle::Cycle;
use super::hierarchy::{GivenLevel, Hierarchy};
use crate::operator::FusedOperator;
use crate::primitives::Sum;
use crate::{Array, Result, View, ViewMut};

pub(crate) struct GivenCycle(Cycle<f64, f64>);

impl GivenCycle {
    /// `inverse` is that of the level after the last, row by row. It is needed unless the last level has
    /// no transfer.
    pub fn new(
        levels: impl Iterator<Item = Result<GivenLevel>>,
        inverse: Option<Array<f64>>,
    ) -> Result<Self> {
        Ok(Self(Cycle::new(Hierarchy::of_levels(levels, inverse)?, None, 0..=0)))
    }
}

impl FusedOperator<f64> for GivenCycle {
    fn apply(&self, r: View<f64>, z: ViewMut<f64>) -> Result<()> {
        self.0.apply((1, r), z, r, None)
    }

    fn apply_and_dot(
        &self,
        r: View<f64>,
        z: ViewMut<f64>,
        weight: View<f64>,
        sum: &mut Sum<f64>,
    ) -> Result<()> {
        self.0.apply((1, r), z, weight, Some(sum))
    }
}
