//! Rewards in states and on moves.

use warpla::Result;
use warpla::markov::Kind;

use super::{Moves, Program};
use crate::expression::Expr;
use crate::operator::{Operator, Type};
use crate::scope::{Context, Scope, Typed};
use crate::syntax::{self, Accumulated, RewardItem};

#[derive(Clone)]
pub struct Reward {
    /// For a unit of time, or in discrete time for a step.
    pub in_state: Expr,
    /// For each action, what a move by it earns. It is empty if none earns anything.
    pub on_moves: Vec<Expr>,
}

fn sum(mut terms: Vec<Expr>) -> Expr {
    terms.retain(|term| term.constant() != Some(0.0));
    if terms.len() > 1 {
        Expr::apply(Operator::Add, terms)
    } else {
        terms.pop().unwrap_or(Expr::Constant(0.0))
    }
}

impl Reward {
    fn new(in_state: Expr, mut on_moves: Vec<Expr>) -> Self {
        if on_moves.iter().all(|value| value.constant() == Some(0.0)) {
            on_moves.clear();
        }
        Self { in_state, on_moves }
    }

    /// What each of a state's moves earns. They must have been found with their transient variables.
    pub fn of_moves<'a>(&'a self, state: &'a [u64], moves: &'a Moves) -> impl Iterator<Item = f64> {
        moves.details().map(|(action, slots)| {
            self.on_moves.get(action).map_or(0.0, |it| it.value(state, slots))
        })
    }
}

impl Program {
    pub(super) fn reward(&self, scope: &Scope, reward: &syntax::Reward) -> Result<Reward> {
        let items = match reward {
            syntax::Reward::Items(items) => items,
            syntax::Reward::Expression(accumulated) => return self.accumulated(scope, accumulated),
        };
        let mut in_state = Vec::new();
        let mut on_moves = vec![Vec::new(); self.actions.len()];
        for RewardItem { moves, guard, value } in items {
            let context = Context::default();
            let operands = vec![
                scope.typed(guard, Type::Bool, context)?,
                scope.typed(value, Type::Real, context)?,
                Expr::Constant(0.0),
            ];
            let terms = match moves {
                None => &mut in_state,
                Some(name) => match self.actions.iter().position(|action| action.name == *name) {
                    Some(action) => &mut on_moves[action],
                    None => return Err(guard.place.error("no command has this reward's action")),
                },
            };
            terms.push(Expr::apply(Operator::Choose, operands));
        }
        Ok(Reward::new(sum(in_state), on_moves.into_iter().map(sum).collect()))
    }

    /// A truth value counts as 0 or 1.
    pub fn accumulated(&self, scope: &Scope, reward: &Accumulated) -> Result<Reward> {
        let &Accumulated { ref value, on_steps, over_time, on_exit } = reward;
        let Typed { expr: in_state, of_type } = scope.resolve(value, Context::default())?;
        let on_move =
            scope.resolve(value, Context { is_on_move: true, ..Context::default() })?.expr;
        let mut is_assigned = false;
        on_move.for_each_leaf(&mut |leaf| {
            is_assigned |= matches!(leaf, Expr::Slot(slot) if self.is_assigned[*slot])
        });
        let on_steps = on_steps.unwrap_or(is_assigned && of_type != Type::Bool);
        // In discrete time a state is left once for each unit of time.
        let is_discrete = self.kind == Kind::Dtmc;
        let if_so =
            |counts: bool, value: &Expr| if counts { value.clone() } else { Expr::Constant(0.0) };
        let on_moves =
            sum(vec![if_so(on_steps, &on_move), if_so(on_exit && !is_discrete, &in_state)]);
        Ok(Reward::new(
            if_so(over_time || on_exit && is_discrete, &in_state),
            vec![on_moves; self.actions.len()],
        ))
    }
}
