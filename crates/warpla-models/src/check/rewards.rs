//! Expected rewards.

use warpla::Result;
use warpla::internal::listed;
use warpla::markov::{Kind, Measure};

use super::interval::Interval;
use super::{At, Checker, Question, complement};
use crate::expression::Expr;
use crate::operator::Type;
use crate::program::Reward;
use crate::scope::Context;
use crate::syntax::{Horizon, RewardName};
use crate::text::Place;

impl Checker<'_> {
    pub(super) fn reward(&self, name: &RewardName, place: &Place) -> Result<Reward> {
        let program = &self.space.program;
        let found = match name {
            RewardName::Time => {
                return Ok(Reward { in_state: Expr::Constant(1.0), on_moves: Vec::new() });
            }
            RewardName::Expression(accumulated) => {
                return program.accumulated(&self.scope, accumulated);
            }
            RewardName::Named(name) => program.rewards.iter().find(|(own, _)| own == name),
            RewardName::Numbered(number) => {
                let number = self.scope.constant(number, Type::Int, Context::default())?;
                (number as usize).checked_sub(1).and_then(|place| program.rewards.get(place))
            }
        };
        let names: Vec<_> = program.rewards.iter().map(|(name, _)| name.as_str()).collect();
        let choices = if names.is_empty() {
            "the model has none".into()
        } else {
            format!("choose from {}", names.join(", "))
        };
        found
            .map(|(_, reward)| reward.clone())
            .ok_or_else(|| place.error(format!("there is no such reward: {choices}")))
    }

    pub(super) fn expectation(
        &self,
        (name, horizon): (&RewardName, &Horizon),
        place: &Place,
        at: At,
    ) -> Result<Vec<Interval>> {
        let space = self.space;
        let reward = self.reward(name, place)?;
        let horizon = match horizon {
            Horizon::InSteps(_) if self.chain.kind() == Kind::Ctmc => {
                return Err(place.error("in continuous time, a reward at a step is not supported"));
            }
            Horizon::InSteps(inner) => inner,
            other => other,
        };
        // As in PRISM, what moves earn does not count at an instant.
        let has_moves = !matches!(horizon, Horizon::At(_));
        let values = &space.tabulate(|state| {
            let by_moves = if has_moves { space.earned_by_moves(state, &reward) } else { 0.0 };
            reward.in_state.value(space.state(state), &[]) + by_moves
        })?[..];
        if let Some(state) = values.iter().position(|value| !value.is_finite()) {
            return Err(space.program.error_in(
                space.state(state),
                place,
                format!("the reward is {}", values[state]),
            ));
        }
        let is_nonnegative = values.iter().all(|&value| value >= 0.0);
        let mut scale =
            if is_nonnegative { values.iter().copied().fold(0.0, f64::max) } else { f64::INFINITY };
        let target;
        let question = match horizon {
            Horizon::LongRun => Question::Steady(Measure::reward(values)),
            Horizon::At(time) => Question::At(self.number(time)?, values),
            Horizon::UpTo(time) => {
                scale *= self.number(time)?.max(1.0);
                Question::UpTo(self.number(time)?, values)
            }
            Horizon::Until(set) => {
                target = self.set(set)?;
                Question::Until(&target, values)
            }
            Horizon::Total if !is_nonnegative => {
                return Err(place.error("a total reward must not be negative"));
            }
            // The total ends where nothing more can be earned, and is infinite if that may never come.
            Horizon::Total => {
                let earning = listed(values.iter().map(|&value| value > 0.0))?;
                target = complement(&self.chain.query().can_reach(&earning[..], None)?)?;
                Question::Until(&target, values)
            }
            Horizon::InSteps(_) => unreachable!("it holds one of the others"),
        };
        let mut found = self.ask(self.chain, at, question, scale)?;
        if is_nonnegative {
            found.iter_mut().for_each(|own| *own = own.within(0.0, f64::INFINITY));
        }
        Ok(found)
    }
}
