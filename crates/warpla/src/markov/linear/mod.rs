//! The linear systems of a chain, solved with bounds on their errors.
//!
//! Each has the matrix A = −Q, restricted to a [`Part`] of the states. It is solved by elimination or
//! by verified iteration, whichever is predicted to cost less.

mod direction;
mod elimination;
mod extraction;
mod iteration;
mod part;
mod referee;
mod resolvent;
mod solve;

pub(super) use direction::Direction;
pub(super) use extraction::Extractor;
pub(super) use part::Part;
pub(super) use resolvent::Resolvent;
pub(super) use solve::{average, distribution, total_from_start, totals};
