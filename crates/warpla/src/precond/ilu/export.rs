//! The factors as ordinary matrices, for inspection.

use super::{Ilu, Ordering};
use crate::scalar::Math;
use crate::sparse::assemble::{Triplets, expand};
use crate::sparse::csr::Csr;
use crate::{Device, Result, Scalar, SparseMatrix};

/// An incomplete factorisation on the host: `(L U)[i, j]` approximates `A[order[i], order[j]]`.
#[derive(Clone)]
#[non_exhaustive]
pub struct Factors<T> {
    /// L, with its unit diagonal stored.
    pub lower: SparseMatrix<T>,
    /// U, with the pivots on its diagonal.
    pub upper: SparseMatrix<T>,
    /// The rows in their order of elimination.
    pub order: Vec<u32>,
}

impl<T: Scalar> Ilu<T> {
    /// Copies the factors to the host.
    pub fn factors(&self) -> Result<Factors<T>> {
        let pivots: Vec<T> = self.triangles.inverse_pivots().to_vec()?;
        let pivots: Vec<T> = pivots.into_iter().map(|inverse| T::one().over(inverse)).collect();
        let identity: Vec<u32> = (0..pivots.len() as u32).collect();
        let stored_order = match &self.permutation {
            Some(permutation) => permutation.old_of_new.to_vec()?,
            None => identity.clone(),
        };
        // Levels only reschedule the natural factors, so their numbering is undone.
        let (order, place) = match self.summary.ordering {
            Ordering::Natural => (identity, stored_order),
            _ => (stored_order, identity),
        };
        let [lower, upper] = self.triangles.to_csr()?;
        let lower = with_diagonal(&lower, &place, |_| T::one())?;
        Ok(Factors { lower, upper: with_diagonal(&upper, &place, |row| pivots[row])?, order })
    }
}

/// diag(scale) (I + strict), with row and column `i` moved to `place[i]`.
fn with_diagonal<T: Scalar>(
    strict: &Csr<T>,
    place: &[u32],
    scale: impl Fn(usize) -> T,
) -> Result<SparseMatrix<T>> {
    let strict = strict.to_device(Device::CPU)?;
    let rows = expand(&strict.offsets, strict.nnz())?;
    let placed = |indices: &[u32]| {
        indices
            .iter()
            .map(|&index| place[index as usize])
            .chain(place.iter().copied())
            .collect::<Vec<_>>()
    };
    let scaled = rows
        .host()
        .iter()
        .zip(strict.values.host())
        .map(|(&row, &value)| scale(row as usize) * value);
    let triplets = Triplets {
        shape: strict.shape,
        rows: placed(rows.host()).into(),
        columns: placed(strict.columns.host()).into(),
        values: scaled.chain((0..place.len()).map(&scale)).collect::<Vec<_>>().into(),
    };
    triplets.into_csr().and_then(SparseMatrix::plain)
}
