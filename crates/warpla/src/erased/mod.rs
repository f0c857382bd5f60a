//! Matrices, preconditioners and solvers whose scalar type is chosen at run time.
//!
//! The Python package, the C library and the command are built on this layer. It promotes mixed
//! types, and keeps what is derived from a set of values together with those values, so that
//! nothing goes stale.

mod compressed;
mod dtype;
mod matrix;
mod operator;
mod preconditioner;
mod retyping;
mod solver;
mod spilu;
mod vectors;

pub use compressed::{CompressedRows, Indices};
pub use dtype::DType;
pub use matrix::{Facts, Matrix};
pub use operator::Operator;
pub use preconditioner::Preconditioner;
pub use retyping::apply_in_type;
pub use solver::{Given, Solver, System};
pub use vectors::Vectors;
