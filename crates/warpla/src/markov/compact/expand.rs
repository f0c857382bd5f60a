//! From the compact format to CSR.

use super::Compact;
use super::product::{HEADER, Started};
use crate::cuda::{Grid, Source, source};
use crate::primitives::exclusive_scan;
use crate::sparse::csr::Csr;
use crate::sparse::ops::csr_of_rows;
use crate::{Array, Result};

static KERNELS: Source = source!("expand.cu", HEADER);

impl Compact {
    /// Minus the entries off the diagonal, with a stored zero on it, on the matrix's device. Ghosts are
    /// left out, and there must be none on a GPU.
    pub fn negated_csr(&self) -> Result<Csr<f64>> {
        let shape = (self.rows, self.rows);
        let Some(gpu) = self.device().gpu() else {
            let host = self.host();
            return csr_of_rows(shape, |row, entries| {
                entries.push((row as u32, 0.0));
                host.for_each_in_row(row, |column, rate| {
                    entries.extend((column < self.rows).then_some((column as u32, -rate)));
                });
            });
        };
        let device = self.device();
        let none = Array::empty(device);
        let matrix = Started::over_all_rows(self, none.view());
        let grid = Grid::Threads(self.rows);
        let mut offsets = Array::<u64>::zeros(device, self.rows + 1)?;
        gpu.launch(&KERNELS, "count_moves", grid, (&matrix, &self.pieces, &mut offsets))?;
        exclusive_scan(offsets.view_mut())?;
        let mut columns = Array::unfilled(device, self.entries + self.rows)?;
        let mut values = Array::unfilled(device, columns.len())?;
        let arguments = (&matrix, &self.pieces, &offsets, &mut columns, &mut values);
        gpu.launch(&KERNELS, "list_moves", grid, arguments)?;
        Ok(Csr { shape, offsets, columns, values })
    }
}
