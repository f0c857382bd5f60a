//! The types of values, and the operators on them.
//!
//! Every value is held as a double: a truth as 0 or 1, and an integer exactly. NaN marks one that is
//! undefined, and spreads to whatever depends on it.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Bool,
    Int,
    Real,
}

impl Type {
    /// Whether a value of this type can stand where the other is needed.
    pub fn fits(self, needed: Self) -> bool {
        self == needed || (self, needed) == (Self::Int, Self::Real)
    }

    pub fn show(self, value: f64) -> String {
        if self == Self::Bool { (value != 0.0).to_string() } else { value.to_string() }
    }
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Bool => "a truth value",
            Self::Int => "an integer",
            Self::Real => "a real number",
        })
    }
}

/// Those with two operands take more from left to right.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operator {
    Not,
    And,
    Or,
    Implies,
    Equal,
    NotEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    Negate,
    Add,
    Subtract,
    Multiply,
    Divide,
    Modulo,
    Power,
    Log,
    Min,
    Max,
    Floor,
    Ceil,
    Round,
    Truncate,
    Abs,
    Sign,
    /// A condition, and the values for true and for false.
    Choose,
}

use Operator::*;

impl Operator {
    /// The type of the result, or the number of the operand that does not fit and what it should be.
    pub fn result(self, operands: &[Type]) -> Result<Type, (usize, &'static str)> {
        let all = |from: usize, is_truth: bool| {
            let wrong = (from..operands.len()).find(|&k| (operands[k] == Type::Bool) != is_truth);
            wrong.map_or(Ok(()), |k| Err((k, if is_truth { "a truth value" } else { "a number" })))
        };
        let widest = if operands.contains(&Type::Real) { Type::Real } else { Type::Int };
        match self {
            Not | And | Or | Implies => all(0, true).map(|()| Type::Bool),
            Equal | NotEqual => all(0, operands[0] == Type::Bool).map(|()| Type::Bool),
            Less | AtMost | Greater | AtLeast => all(0, false).map(|()| Type::Bool),
            Divide | Log => all(0, false).map(|()| Type::Real),
            Floor | Ceil | Round | Truncate | Sign => all(0, false).map(|()| Type::Int),
            Negate | Add | Subtract | Multiply | Modulo | Power | Min | Max | Abs => {
                all(0, false).map(|()| widest)
            }
            Choose if operands[0] != Type::Bool => Err((0, "a truth value")),
            Choose if operands[1] == Type::Bool => all(1, true).map(|()| Type::Bool),
            Choose => all(1, false).map(|()| widest),
        }
    }

    #[inline(always)]
    pub fn of_one(self, a: f64) -> f64 {
        match self {
            Not => 1.0 - a,
            Negate => -a,
            Floor => a.floor(),
            Ceil => a.ceil(),
            // As in PRISM, a tie goes up.
            Round => (a + 0.5).floor(),
            Truncate => a.trunc(),
            Abs => a.abs(),
            Sign if a != 0.0 => a.signum(),
            _ => a,
        }
    }

    #[inline(always)]
    pub fn of_two(self, a: f64, b: f64) -> f64 {
        let truth =
            |holds: bool| if a.is_nan() || b.is_nan() { f64::NAN } else { f64::from(holds) };
        match self {
            Add => a + b,
            Subtract => a - b,
            Multiply | And => a * b,
            Divide => a / b,
            Equal => truth(a == b),
            NotEqual => truth(a != b),
            Less => truth(a < b),
            AtMost | Implies => truth(a <= b),
            Greater => truth(a > b),
            AtLeast => truth(a >= b),
            _ if a.is_nan() || b.is_nan() => f64::NAN,
            Min => a.min(b),
            Max | Or => a.max(b),
            // The result has the sign of the divisor.
            Modulo => (a % b + b) % b,
            Power => a.powf(b),
            Log if b == 10.0 => a.log10(),
            Log => a.log2() / b.log2(),
            _ => unreachable!("it takes one operand or three"),
        }
    }
}
