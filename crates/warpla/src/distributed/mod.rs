//! Matrices whose rows are spread over the processes of MPI.
//!
//! Vectors are each rank's own part, and every call is collective. An error on one rank ends the
//! call on all of them, with that cause. A Markov chain is spread by
//! [`Builder::distributed`](crate::markov::Builder::distributed).

mod border;
mod colours;
mod matrix;
mod overlap;
mod product;
mod rows;
mod schwarz;

pub(crate) use border::{Border, Outside};
pub use matrix::Matrix;
pub use schwarz::Schwarz;

pub use crate::group::{Communicator, Ranks};
