//! Matrices whose rows are spread over the processes of MPI.
//!
//! Vectors are each rank's own part, and every call is collective. An error on one rank ends the
//! call on all of them, with that cause. A Markov chain is spread by
//! [`Builder::distributed`](crate::markov::Builder::distributed).

pub use crate::group::{Communicator, Ranks};
pub use crate::precond::Schwarz;

/// One type serves a process on its own and many ranks. [`Matrix::new`],
/// [`Matrix::with_local_columns`] and [`Matrix::from_local_csr`] spread it.
pub type Matrix<T> = crate::SparseMatrix<T>;
