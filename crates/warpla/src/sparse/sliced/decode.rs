//! From slices back to CSR, so that a prepared matrix need not keep a second copy.

use super::{HEADER, HostSliced, SLICE, Sliced};
use crate::cuda::{Grid, Source, source};
use crate::primitives::exclusive_scan;
use crate::scalar::Math;
use crate::sparse::csr::{Csr, ROWS_PER_TASK};
use crate::{Array, Result, Scalar, cpu};

static KERNELS: Source = source!("decode.cu", HEADER);

impl<S: Scalar> Sliced<S> {
    pub fn to_csr<T: Scalar>(&self) -> Result<Csr<T>> {
        let (device, rows) = (self.device(), self.shape.0);
        let mut offsets = Array::<u64>::zeros(device, rows + 1)?;
        let mut columns = Array::unfilled(device, self.nnz())?;
        let mut values = Array::unfilled(device, self.nnz())?;
        if let Some(gpu) = device.gpu() {
            let grid = Grid::Threads(rows.next_multiple_of(SLICE));
            gpu.launch(&KERNELS, "measure_rows", grid, (self, &mut offsets))?;
            exclusive_scan(offsets.view_mut())?;
            gpu.launch(&KERNELS, "unpack_rows", grid, (self, &offsets, &mut columns, &mut values))?;
        } else {
            self.host().measure_rows(&mut offsets.host_mut()[..rows]);
            exclusive_scan(offsets.view_mut())?;
            self.host().unpack_rows(offsets.host(), columns.host_mut(), values.host_mut());
        }
        Ok(Csr { shape: self.shape, offsets, columns, values })
    }
}

impl<S: Scalar> HostSliced<'_, S> {
    fn measure_rows(&self, lengths: &mut [u64]) {
        cpu::for_each(lengths.chunks_mut(ROWS_PER_TASK).enumerate(), |(task, lengths)| {
            for (index, lengths) in (task * ROWS_PER_TASK / SLICE..).zip(lengths.chunks_mut(SLICE))
            {
                self.for_each_entry(index, |lane, _, _| lengths[lane] += 1);
            }
        });
    }

    fn unpack_rows<T: Scalar>(
        &self,
        offsets: &[u64],
        mut columns: &mut [u32],
        mut values: &mut [T],
    ) {
        let tasks = cpu::ranges(0..offsets.len() - 1, ROWS_PER_TASK).map(|rows| {
            let len = (offsets[rows.end] - offsets[rows.start]) as usize;
            (rows, cpu::take(&mut columns, len), cpu::take(&mut values, len))
        });
        cpu::for_each(tasks, |(rows, columns, values)| {
            let first = offsets[rows.start];
            for rows in cpu::ranges(rows, SLICE) {
                let mut next = [0; SLICE];
                next[..rows.len()].copy_from_slice(&offsets[rows.clone()]);
                self.for_each_entry(rows.start / SLICE, |lane, column, value| {
                    let at = (next[lane] - first) as usize;
                    (columns[at], values[at]) = (column, value.cast());
                    next[lane] += 1;
                });
            }
        });
    }
}
