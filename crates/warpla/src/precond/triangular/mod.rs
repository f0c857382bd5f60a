//! Solving with the factors of L D U, where L and U have unit diagonals.
//!
//! In this form the triangles do not change when the matrix is scaled, so they fit single
//! precision, and rounding them keeps a Hermitian product Hermitian.

mod coloured;
mod sequential;

use std::sync::Arc;

use coloured::Coloured;
use sequential::Sequential;

use super::schedule::Schedule;
use crate::operator::FusedOperator;
use crate::sparse::csr::{Csr, RowSpans};
use crate::{Array, Result, Scalar};

/// L and U in place of the matrix's entries, with each row's diagonal position and D⁻¹.
pub(super) struct Ldu<T> {
    pub matrix: Csr<T>,
    pub diagonals: Array<u64>,
    pub inverse_pivots: Array<T>,
}

impl<T: Scalar> Ldu<T> {
    fn lower(&self) -> RowSpans<'_, T> {
        RowSpans { end: self.diagonals.view(), ..self.matrix.spans() }
    }

    fn upper(&self) -> RowSpans<'_, T> {
        RowSpans { begin: self.diagonals.view(), skip: 1, ..self.matrix.spans() }
    }

    /// Stores the triangles as `S`. Without a schedule they are solved row by row, on the CPU.
    pub fn into_solver<S: Scalar>(
        self,
        schedule: Option<Schedule>,
    ) -> Result<Arc<dyn Triangles<T>>> {
        Ok(match schedule {
            Some(schedule) => Arc::new(Coloured::<T, S>::new(self, schedule)?),
            None => Arc::new(Sequential::<T, S>::new(self)?),
        })
    }
}

/// z = U⁻¹ D⁻¹ L⁻¹ r, in the factors' own numbering.
pub(super) trait Triangles<T: Scalar>: FusedOperator<T> {
    /// The strict lower and upper triangles.
    fn to_csr(&self) -> Result<[Csr<T>; 2]>;

    fn inverse_pivots(&self) -> &Array<T>;
}
