//! The factors of Aᴴ from those of A: (L D U)ᴴ = Uᴴ Dᴴ Lᴴ.
//!
//! A schedule keeps the two rows of any entry apart, whichever triangle that entry is in. So it
//! serves the transposed triangles too, and nothing is ordered or eliminated again.

use std::sync::Arc;

use super::{Ilu, numeric};
use crate::precond::Built;
use crate::precond::block_jacobi::adjoint_of_each;
use crate::precond::triangular::{Ldu, Pivots};
use crate::sparse::{Pattern, ops};
use crate::{Array, Operator, Result, Scalar};

impl<T: Scalar> Ilu<T> {
    /// The preconditioner for Aᴴ, from the same factors.
    pub(crate) fn adjoint_factors(&self) -> Result<Built<T>> {
        let device = self.device();
        let pivots = self.triangles.pivots();
        let block = pivots.block;
        // The triangles are found by the places of the diagonal blocks, whose values are unused.
        let empty = Pattern {
            offsets: Array::zeros(device, pivots.rows() / block + 1)?,
            columns: Array::zeros(device, 0)?,
        };
        let blocks = empty.with_full_diagonal()?.in_blocks(block)?;
        let blocks = blocks.with_values(Array::zeros(device, blocks.nnz())?);
        let matrix = ops::adjoint_of_sum(blocks, self.triangles.to_csr()?)?;
        let (diagonals, _) = numeric::diagonals(&matrix.pattern(), block)?;
        let pivots = Pivots { inverses: adjoint_of_each(&pivots.inverses, block)?, block };
        let ldu = Ldu { matrix, diagonals, pivots };
        Ok(Arc::new(Self {
            triangles: Arc::new(self.triangles.for_other_pattern(ldu)?),
            transfer: self.transfer.adjoint()?,
            is_adjoint: !self.is_adjoint,
            ..self.clone()
        }))
    }
}
