//! A model whose states have been found.

use std::sync::Arc;

use warpla::distributed::Ranks;
use warpla::markov::{Builder, Kind};
use warpla::{Error, Result};

use crate::explore::Space;
use crate::operator::Type;
use crate::scope::{Constants, Scope};
use crate::syntax::Description;

/// A model with its reachable states, from [`Source::explore`](crate::Source::explore).
///
/// The states are numbered in the order of their variables' values, of which the first counts most.
#[derive(Clone)]
pub struct Model {
    pub(crate) description: Arc<Description>,
    pub(crate) constants: Constants,
    pub(crate) space: Arc<Space>,
}

impl Model {
    /// Whether its time is continuous or discrete.
    pub fn kind(&self) -> Kind {
        self.description.kind
    }

    /// The number of states.
    pub fn states(&self) -> usize {
        self.space.len()
    }

    /// The numbers of its initial states, in rising order.
    pub fn initial_states(&self) -> &[usize] {
        &self.space.initial
    }

    /// The names of its properties. One that has none is named by its text.
    pub fn properties(&self) -> Vec<&str> {
        self.description.property_names()
    }

    /// The names of its variables.
    pub fn variables(&self) -> Vec<&str> {
        self.space.program.layout.variables.iter().map(|variable| variable.name.as_str()).collect()
    }

    /// A variable's value in each state, and whether those are truth values.
    pub fn valuations(&self, name: &str) -> Result<(Vec<i32>, bool)> {
        let space = &*self.space;
        let Some(variable) =
            space.program.layout.variables.iter().find(|variable| variable.name == name)
        else {
            let names = self.variables().join(", ");
            return Err(Error::InvalidInput(format!(
                "unknown variable '{name}': choose from {names}"
            )));
        };
        let values = space.tabulate(|number| variable.field.get(space.state(number)) as i32)?;
        Ok((values, variable.of_type == Type::Bool))
    }

    /// What its author may not have meant: deadlocks, and commands that overlap in discrete time.
    pub fn warnings(&self) -> Vec<String> {
        let oddities = &self.space.oddities;
        let kinds = [
            (&oddities.deadlocks, "no move, and the chain stays there"),
            (
                &oddities.overlaps,
                "several enabled commands, of which each is taken as equally likely",
            ),
        ];
        let found = kinds.into_iter().filter(|(examples, _)| examples.count > 0);
        let sentences = found.map(|(examples, what)| {
            let state = self.space.program.layout.show(&examples.first);
            match examples.count {
                1 => format!("the state {state} has {what}"),
                count => format!("{count} states, such as {state}, have {what}"),
            }
        });
        sentences.collect()
    }

    /// The same states for other constants, if those differ only where the properties alone use them. The
    /// chain is then the same too.
    pub fn with_constants(&self, constants: &Constants) -> Option<Self> {
        let is_same = self
            .space
            .program
            .constants
            .iter()
            .all(|(name, value)| constants.get(name) == Some(value));
        is_same.then(|| Self { constants: constants.clone(), ..self.clone() })
    }

    /// Its chain, which only has to be built. Labels and rewards are computed when a query uses them.
    pub fn builder(&self) -> Result<Builder> {
        self.distributed_builder(&Ranks::default())
    }

    /// The same with an even share of the states for each rank, all of which have explored the whole model.
    pub fn distributed_builder(&self, ranks: &Ranks) -> Result<Builder> {
        let space = &*self.space;
        let mut builder =
            Builder::distributed(ranks, self.kind(), space.len(), ranks.share(space.len()))?;
        builder.add_states(|number, moves| {
            space.for_each_move(number, None, |target, weight, _| moves.to(target, weight))
        })?;
        match space.initial[..] {
            [state] => builder.initial_state(state)?,
            _ => builder.leave_start_open()?,
        };
        for (name, label) in space.program.labels.clone() {
            let space = self.space.clone();
            builder.label(&name, move |number| label.value(space.state(number), &[]) == 1.0);
        }
        for (name, reward) in space.program.rewards.clone() {
            let (space, in_state) = (self.space.clone(), reward.in_state.clone());
            builder.reward(&name, move |number| in_state.value(space.state(number), &[]));
            if !reward.on_moves.is_empty() {
                let space = self.space.clone();
                builder
                    .transition_reward(&name, move |number| space.earned_by_moves(number, &reward));
            }
        }
        Ok(builder)
    }

    pub(crate) fn scope(&self) -> Result<Scope<'_>> {
        self.space.program.scope(&self.description, &self.constants)
    }
}
