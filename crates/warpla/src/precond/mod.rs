//! Preconditioners: Jacobi and ILU(0), with the orderings and triangular solves that ILU needs.

mod block_jacobi;
mod colouring;
mod ilu;
mod jacobi;
mod schedule;
mod triangular;

pub use ilu::{Factors, Ilu, IluOptions, IluSummary, Ordering, Precision};
pub use jacobi::Jacobi;
