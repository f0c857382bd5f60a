//! The initial states.

use warpla::Result;
use warpla::internal::{check_interrupt, extend};

use super::{Layout, Program};
use crate::expression::Expr;
use crate::operator::{Operator, Type};
use crate::scope::{Context, Scope};

/// A variable without an initial value is tried with each of its values, of which it may have so many.
const MOST_TRIED: u64 = 1 << 31;

/// What the initial states satisfy.
pub fn condition(scope: &Scope, layout: &Layout) -> Result<Expr> {
    let given = layout.variables.iter().filter_map(|variable| {
        Some(Ok(Expr::apply(
            Operator::Equal,
            vec![Expr::Variable(variable.field), Expr::Constant(variable.initial?)],
        )))
    });
    let conditions = scope.description.initial.iter();
    let conditions =
        conditions.map(|(module, node)| scope.typed(node, Type::Bool, Context::in_module(*module)));
    Ok(Expr::apply(Operator::And, given.chain(conditions).collect::<Result<_>>()?))
}

/// The value that a test demands of a variable, if it is an equation with a constant.
fn demanded(test: &Expr) -> Option<f64> {
    let Expr::Apply(Operator::Equal, operands) = test else { return None };
    match operands[..] {
        [Expr::Variable(_), Expr::Constant(value)] | [Expr::Constant(value), Expr::Variable(_)] => {
            Some(value)
        }
        _ => None,
    }
}

impl Program {
    /// Their words, in rising order. `admit` gets their number now and then, and may call the search off.
    ///
    /// The variables are chosen in turn, and each conjunct is tested once its last variable is.
    pub fn initial_states(&self, admit: impl Fn(usize) -> Result<()>) -> Result<Vec<u64>> {
        let variables = &self.layout.variables;
        let mut tests = vec![Vec::new(); variables.len() + 1];
        for test in self.built_in_labels["init"].clone().conjuncts() {
            tests[test.fields().last().map_or(0, |field| field.variable + 1)].push(test);
        }
        let mut ranges = Vec::new();
        for (variable, tests) in variables.iter().zip(&tests[1..]) {
            let field = variable.field;
            ranges.push(match tests.iter().find_map(demanded).map(|value| field.bits(value)) {
                Some(bits) => {
                    bits.map_or(0..0, |bits| bits >> field.shift..(bits >> field.shift) + 1)
                }
                None if field.size() < MOST_TRIED => 0..field.size(),
                None => {
                    return Err(variable.place.error(format!(
                        "'{}' has no bounds, and so needs one initial value",
                        variable.name
                    )));
                }
            });
        }

        let mut found = Vec::new();
        let mut state = self.layout.least_state();
        // For each variable that has been chosen, the values that are still to be tried.
        let mut untried = Vec::new();
        for turn in 0u64.. {
            if turn % 65_536 == 0 {
                check_interrupt()?;
                admit(found.len() / state.len())?;
            }
            let mut values = tests[untried.len()].iter().map(|test| test.value(&state, &[]));
            match (values.find(|&value| value != 1.0), ranges.get(untried.len())) {
                (None, Some(range)) => untried.push(range.clone()),
                (None, None) => extend(&mut found, state.iter().copied())?,
                (Some(0.0), _) => {}
                (Some(_), _) => {
                    return Err(self.place.error(format!(
                        "whether {} is initial is undefined",
                        self.layout.show(&state)
                    )));
                }
            }
            while untried.last().is_some_and(|range| range.is_empty()) {
                untried.pop();
            }
            let Some(stored) = untried.last_mut().and_then(Iterator::next) else { break };
            variables[untried.len() - 1].field.store(&mut state, stored);
        }
        if found.is_empty() {
            Err(self.place.error("the model has no initial state"))
        } else {
            Ok(found)
        }
    }
}
