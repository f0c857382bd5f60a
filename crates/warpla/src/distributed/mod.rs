//! Matrices whose rows are spread over the ranks of a [`Communicator`].
//!
//! Vectors are each rank's own part, and every call is collective. An error on one rank ends the
//! call on all of them, with that cause.

mod halo;
mod matrix;
mod rows;
mod schwarz;

pub use matrix::Matrix;
pub(crate) use schwarz::Schwarz;

pub use crate::group::Communicator;
