//! The product with a matrix in plain CSR, which needs no preparation.

use super::blend::{self, Blend};
use super::csr::{Csr, HEADER};
use crate::cuda::{Grid, Source, WARP, source};
use crate::primitives::add_up;
use crate::{Result, Scalar, View, ViewMut, cpu};

static KERNELS: Source = source!("plain.cu", HEADER, blend::HEADER);

const ENTRIES_PER_TASK: usize = 32_768;

/// y = α A x + β y
pub(super) fn multiply<T: Scalar>(
    a: &Csr<T>,
    x: View<T>,
    blend: Blend<T>,
    y: ViewMut<T>,
) -> Result<()> {
    let mean_length = a.nnz() / a.rows().max(1);
    if let Some(gpu) = a.device().gpu() {
        let lanes = (mean_length / 2).next_power_of_two().min(WARP);
        let arguments = (a.spans(), lanes as u32, x, blend, y);
        return gpu.launch(&KERNELS, "multiply_rows", Grid::Threads(a.rows() * lanes), arguments);
    }
    let (a, x) = (a.spans().host(), x.host());
    let rows_per_task = ENTRIES_PER_TASK.div_ceil(mean_length + 1);
    cpu::for_each(y.host().chunks_mut(rows_per_task).enumerate(), |(task, y)| {
        for (row, y) in (task * rows_per_task..).zip(y) {
            let (columns, values) = a.row(row);
            let terms = columns.iter().zip(values).map(|(&column, &a)| a * x[column as usize]);
            blend.store(add_up(terms), y);
        }
    });
    Ok(())
}
