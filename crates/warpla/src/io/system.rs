//! What the reader of one format is asked for, and what it gives.

use super::listed::Listed;
use crate::Result;

/// What the caller looks for, which decides how a table is read and which variable is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Matrix,
    Vector,
}

/// A first number that was read as a vector's value, but may be a header, an index or a length.
pub(super) struct FirstLine {
    pub line: u64,
    /// What else the number may be.
    pub cause: &'static str,
    /// Whether that is so likely that reading fails, unless the vector's length is known.
    pub is_doubtful: bool,
}

/// The contents of a file whose format must be read whole.
pub(super) struct System {
    pub matrix: Listed,
    /// Any right-hand sides, as columns. An error in them is reported only if they are asked for.
    pub rhs: Option<Result<Listed>>,
    pub format: String,
    pub first_line: Option<FirstLine>,
}

impl System {
    pub fn alone(matrix: Listed, format: impl Into<String>) -> Self {
        Self { matrix, rhs: None, format: format.into(), first_line: None }
    }
}
