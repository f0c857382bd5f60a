//! Paths with a bound on a reward, on a chain that has one copy of the states for each amount earned.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use warpla::Result;
use warpla::internal::listed;
use warpla::markov::{Builder, Kind};

use super::interval::Interval;
use super::paths::Paths;
use super::{At, Checker};
use crate::syntax::{RewardName, Span};
use crate::text::Place;

impl Checker<'_> {
    /// The last copy stands for all larger amounts.
    pub(super) fn within_reward(
        &self,
        Paths { left, right, .. }: Paths,
        ((name, bounds), place): (&(RewardName, Span), &Place),
        (span, at): ([f64; 2], At),
        is_compared: bool,
    ) -> Result<Vec<Interval>> {
        let space = self.space;
        let kind = self.chain.kind();
        let states = space.len();
        let reward = self.reward(name, place)?;
        if kind == Kind::Ctmc && reward.in_state.constant() != Some(0.0) {
            return Err(
                place.error("in continuous time, a bound can only be on a reward that moves earn")
            );
        }
        let [least, most] = self.ends(bounds, true)?;
        let last = if most.is_finite() { most + 1.0 } else { least };
        if (last + 1.0) * states as f64 > f64::from(i32::MAX) {
            return Err(place.error(format!(
                "this bound takes {} copies of the states, which are too many",
                last + 1.0
            )));
        }
        let last = last as usize;
        let is_target =
            |copy: usize, state: usize| right[state] && (least..=most).contains(&(copy as f64));
        let is_left = |copy: usize, state: usize| left[state] && copy as f64 <= most;

        let first_wrong = AtomicUsize::new(usize::MAX);
        let mut builder = Builder::new(kind, (last + 1) * states)?;
        builder.add_states(|number, moves| {
            let (copy, state) = (number / states, number % states);
            if !is_left(copy, state) || is_target(copy, state) && span[0] == 0.0 {
                return moves.to(number, 1.0);
            }
            let in_state = reward.in_state.value(space.state(state), &[]);
            space.for_each_move(state, Some(&reward), |target, weight, on_move| {
                let earned = in_state + on_move;
                if earned < 0.0 || earned.fract() != 0.0 {
                    first_wrong.fetch_min(state, Relaxed);
                }
                moves.to(copy.saturating_add(earned as usize).min(last) * states + target, weight);
            });
        })?;
        if let Some(state) = Some(first_wrong.into_inner()).filter(|&state| state < states) {
            let message =
                "a bound needs rewards that are whole and not negative, which they are not".into();
            return Err(space.program.error_in(space.state(state), place, message));
        }
        let chain = &builder.build(self.chain.device().to_string().parse()?)?;
        let all = || (0..=last).flat_map(|copy| (0..states).map(move |state| (copy, state)));
        let left = &listed(all().map(|(copy, state)| is_left(copy, state)))?;
        let right = &listed(all().map(|(copy, state)| is_target(copy, state)))?;
        let mut values = self.reach(Paths { chain, left, right }, span, at, is_compared)?;
        values.truncate(states);
        Ok(values)
    }
}
