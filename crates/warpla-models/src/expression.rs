//! Expressions over a packed state, with their names resolved and their constants folded.

use crate::operator::Operator;

/// Where a variable is among a state's words. It is stored less its least value.
#[derive(Clone, Copy, PartialEq)]
pub struct Field {
    /// The variable's number.
    pub variable: usize,
    pub word: usize,
    pub shift: u32,
    pub mask: u64,
    pub least: f64,
    pub most: f64,
}

impl Field {
    #[inline(always)]
    pub fn stored(&self, state: &[u64]) -> u64 {
        state[self.word] >> self.shift & self.mask
    }

    #[inline(always)]
    pub fn get(&self, state: &[u64]) -> f64 {
        self.stored(state) as i64 as f64 + self.least
    }

    /// The bits of its word for a value, unless that is out of range or not whole.
    #[inline(always)]
    pub fn bits(&self, value: f64) -> Option<u64> {
        let stored = (value - self.least) as i64;
        let fits = value <= self.most && stored >= 0 && stored as f64 + self.least == value;
        fits.then(|| (stored as u64) << self.shift)
    }

    pub fn store(&self, state: &mut [u64], stored: u64) {
        state[self.word] = state[self.word] & !(self.mask << self.shift) | stored << self.shift;
    }

    /// The number of its values.
    pub fn size(&self) -> u64 {
        (self.most - self.least) as u64 + 1
    }
}

#[derive(Clone)]
pub enum Expr {
    Constant(f64),
    Variable(Field),
    /// A number from outside the state: a transient variable on a move, or the value of an operator.
    Slot(usize),
    Apply(Operator, Vec<Expr>),
}

impl Expr {
    /// Folds what is constant. Conjunctions and disjunctions are flattened, and keep their order.
    pub fn apply(operator: Operator, mut operands: Vec<Self>) -> Self {
        if let Operator::And | Operator::Or = operator {
            let neutral = f64::from(operator == Operator::And);
            let mut kept = Vec::new();
            for operand in operands {
                match operand {
                    Self::Constant(value) if value == neutral => {}
                    Self::Constant(value) if value == 1.0 - neutral => return operand,
                    Self::Apply(inner, more) if inner == operator => kept.extend(more),
                    other => kept.push(other),
                }
            }
            return if kept.len() > 1 {
                Self::Apply(operator, kept)
            } else {
                kept.pop().unwrap_or(Self::Constant(neutral))
            };
        }
        match (operator, operands[0].constant()) {
            (Operator::Choose, Some(condition)) if !condition.is_nan() => {
                operands.swap_remove(2 - condition as usize)
            }
            _ if operands.iter().all(|operand| operand.constant().is_some()) => {
                Self::Constant(Self::Apply(operator, operands).value(&[], &[]))
            }
            _ => Self::Apply(operator, operands),
        }
    }

    pub fn constant(&self) -> Option<f64> {
        if let Self::Constant(value) = self { Some(*value) } else { None }
    }

    #[inline(always)]
    pub fn value(&self, state: &[u64], slots: &[f64]) -> f64 {
        match self {
            Self::Constant(value) => *value,
            Self::Variable(field) => field.get(state),
            Self::Slot(slot) => slots[*slot],
            Self::Apply(operator, operands) => value_of(*operator, operands, state, slots),
        }
    }

    /// The operands, if it is a conjunction, and otherwise itself.
    pub fn conjuncts(self) -> Vec<Self> {
        match self {
            Self::Apply(Operator::And, operands) => operands,
            other => vec![other],
        }
    }

    /// Calls `take` for each constant, variable and slot within it.
    pub fn for_each_leaf(&self, take: &mut impl FnMut(&Self)) {
        match self {
            Self::Apply(_, operands) => {
                operands.iter().for_each(|operand| operand.for_each_leaf(take))
            }
            leaf => take(leaf),
        }
    }

    /// The variables that it reads, in their order.
    pub fn fields(&self) -> Vec<Field> {
        let mut fields = Vec::new();
        self.for_each_leaf(&mut |leaf| {
            if let Self::Variable(field) = leaf {
                fields.push(*field);
            }
        });
        fields.sort_by_key(|field| field.variable);
        fields.dedup();
        fields
    }

    pub fn depth(&self) -> usize {
        match self {
            Self::Apply(_, operands) => 1 + operands.iter().map(Self::depth).max().unwrap_or(0),
            _ => 0,
        }
    }
}

/// Logic stops at the operand that settles it, so that a later one may be undefined there.
fn value_of(operator: Operator, operands: &[Expr], state: &[u64], slots: &[f64]) -> f64 {
    let first = operands[0].value(state, slots);
    let rest = operands[1..].iter();
    match operator {
        Operator::And | Operator::Or => {
            let neutral = f64::from(operator == Operator::And);
            let mut values =
                [first].into_iter().chain(rest.map(|operand| operand.value(state, slots)));
            values.find(|&value| value != neutral).unwrap_or(neutral)
        }
        Operator::Implies if first == 0.0 => 1.0,
        Operator::Choose if first.is_nan() => first,
        Operator::Choose => operands[2 - first as usize].value(state, slots),
        _ if operands.len() == 1 => operator.of_one(first),
        _ => rest.fold(first, |left, right| operator.of_two(left, right.value(state, slots))),
    }
}
