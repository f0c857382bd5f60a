//! The product with a matrix in plain CSR, which needs no preparation.

use super::csr::{Csr, HEADER};
use crate::cuda::{Grid, Source, WARP, source};
use crate::primitives::add_up;
use crate::{Result, Scalar, View, ViewMut, cpu};

static KERNELS: Source = source!("plain.cu", HEADER);

const ENTRIES_PER_TASK: usize = 32_768;

/// y = A x
pub(super) fn multiply<T: Scalar>(a: &Csr<T>, x: View<T>, y: ViewMut<T>) -> Result<()> {
    let mean_length = a.nnz() / a.rows().max(1);
    if let Some(gpu) = a.device().gpu() {
        let lanes = (mean_length / 2).next_power_of_two().min(WARP);
        let arguments = (a.spans(), lanes as u32, x, y);
        return gpu.launch(&KERNELS, "multiply_rows", Grid::Threads(a.rows() * lanes), arguments);
    }
    let (a, x) = (a.spans().host(), x.host());
    let rows_per_task = ENTRIES_PER_TASK.div_ceil(mean_length + 1);
    cpu::for_each(y.host().chunks_mut(rows_per_task).enumerate(), |(task, y)| {
        for (row, y) in (task * rows_per_task..).zip(y) {
            let (columns, values) = a.row(row);
            *y = add_up(columns.iter().zip(values).map(|(&column, &a)| a * x[column as usize]));
        }
    });
    Ok(())
}
