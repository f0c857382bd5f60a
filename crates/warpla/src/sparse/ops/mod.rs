//! Operations that make a CSR matrix, one in each file, and the accumulator that they share.

mod accumulator;
mod adjoint;
mod appended;
mod counting_adjoint;
mod from_rows;
mod galerkin;
mod hermitian_halves;
mod product;
mod selector;
mod stack;

pub(crate) use accumulator::Accumulator;
pub(crate) use adjoint::adjoint_of_sum;
pub(crate) use appended::{Piece, appended};
pub(crate) use counting_adjoint::{adjoint, counting_adjoint};
pub(crate) use from_rows::csr_of_rows;
pub(crate) use galerkin::Galerkin;
pub(crate) use product::{Factor, Order, ProductPlan, product};
pub(crate) use selector::selector;
pub(crate) use stack::{select_rows, stack};
