//! The factors as ordinary matrices, for inspection.

use super::Ilu;
use crate::batched::Batch;
use crate::error::require;
use crate::scalar::Math;
use crate::sparse::assemble::Triplets;
use crate::{Array, Device, DeviceChoice, Result, Scalar, SparseMatrix};

/// An incomplete factorisation on the host.
///
/// With `r = row_order[i]` and `c = column_order[j]`, `(L U)[i, j]` approximates
/// `row_scale[r] A[r, c] column_scale[c]`.
#[derive(Clone)]
#[non_exhaustive]
pub struct Factors<T> {
    /// L, with its unit diagonal stored.
    pub lower: SparseMatrix<T>,
    /// U, with the pivots on its diagonal. Those of a block ILU are whole blocks.
    pub upper: SparseMatrix<T>,
    /// The matrix's rows in their order of elimination.
    pub row_order: Vec<u32>,
    /// The column that each of those pivots on.
    pub column_order: Vec<u32>,
    /// For each of the matrix's rows.
    pub row_scale: Vec<f64>,
    /// For each of its columns.
    pub column_scale: Vec<f64>,
}

impl<T: Scalar> Ilu<T> {
    /// Copies the factors to the host. Overlapping subdomains have none of the whole matrix.
    pub fn factors(&self) -> Result<Factors<T>> {
        require!(
            self.summary.overlap == 0,
            "overlapping subdomains have no L and U of the whole matrix"
        );
        let (n, size, places) =
            (self.origin.size, self.summary.block_size, self.origin.places.on(Device::CPU)?);
        let place = self
            .origin
            .eliminated_as
            .as_ref()
            .map_or_else(|| Ok((0..n as u32).collect()), Array::to_vec)?;
        let mut pivots = self.triangles.pivots().inverses.to_vec()?;
        match size {
            1 => pivots.iter_mut().for_each(|pivot| *pivot = T::one().over(*pivot)),
            _ => Batch::new(n / size, size)
                .device(DeviceChoice::Cpu)
                .invert_in_place(&mut pivots, &mut vec![0; n / size])?,
        }

        let [lower, upper] = self.triangles.to_csr()?;
        let (lower, upper) = (lower.on(Device::CPU)?, upper.on(Device::CPU)?);
        let with_diagonal = |(columns, values): (&[u32], &[T]), row: usize| -> Vec<(usize, T)> {
            columns
                .iter()
                .map(|&column| column as usize)
                .zip(values.iter().copied())
                .chain([(row, T::one())])
                .collect()
        };
        let of_lower = |row| with_diagonal(lower.spans().host().row(row), row);
        // A row of D times the unit triangle, whose terms are summed as duplicates.
        let of_upper = |row: usize| {
            let terms = pivots[row * size..][..size].iter().zip(row - row % size..).flat_map(
                |(&pivot, line)| {
                    with_diagonal(upper.spans().host().row(line), line)
                        .into_iter()
                        .map(move |(column, value)| (column, pivot * value))
                },
            );
            terms.collect()
        };
        let in_order = |sources: &Array<u32>| {
            let mut order = vec![0; n];
            place
                .iter()
                .zip(sources.host())
                .for_each(|(&place, &source)| order[place as usize] = source);
            order
        };
        let [row_scale, column_scale] = [0, 1].map(|side| {
            places.scales.as_ref().map_or(vec![1.0; n], |both| both[side].host().to_vec())
        });
        Ok(Factors {
            lower: assemble(&place, of_lower)?,
            upper: assemble(&place, of_upper)?,
            row_order: in_order(&places.rows),
            column_order: in_order(&places.columns),
            row_scale,
            column_scale,
        })
    }
}

/// The matrix of these rows, with row and column `i` moved to `place[i]`.
fn assemble<T: Scalar>(
    place: &[u32],
    entries: impl Fn(usize) -> Vec<(usize, T)>,
) -> Result<SparseMatrix<T>> {
    let of_row = |row: usize| {
        entries(row).into_iter().map(move |(column, value)| (place[row], place[column], value))
    };
    let (rows, columns, values): (Vec<_>, Vec<_>, Vec<_>) =
        (0..place.len()).flat_map(of_row).collect();
    let triplets = Triplets {
        shape: (place.len(), place.len()),
        rows: rows.into(),
        columns: columns.into(),
        values: values.into(),
    };
    triplets.into_csr().and_then(SparseMatrix::plain)
}
