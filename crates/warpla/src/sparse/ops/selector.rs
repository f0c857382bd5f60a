//! Matrices that pick some rows or columns of another.

use crate::primitives::vector;
use crate::sparse::csr::Csr;
use crate::{Array, Result, Scalar};

/// The rows of the identity of this size that have these numbers, on their device.
pub(crate) fn selector<T: Scalar>(numbers: Array<u32>, size: usize) -> Result<Csr<T>> {
    let device = numbers.device();
    let mut offsets = Array::unfilled(device, numbers.len() + 1)?;
    vector::count_up(offsets.view_mut())?;
    let values = vector::repeated(T::one(), device, numbers.len())?;
    Ok(Csr { shape: (numbers.len(), size), offsets, columns: numbers, values })
}
