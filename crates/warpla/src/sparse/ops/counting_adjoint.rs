//! The conjugate transpose of a matrix with short columns, such as an interpolation.
//!
//! It counts the columns and sorts only within each. On a GPU the work for a column grows with the
//! square of its length, so a matrix of any other kind is transposed by `adjoint_of_sum`.

use super::adjoint_of_sum;
use crate::cuda::{Gpu, Grid, Source, source};
use crate::primitives::{exclusive_scan, first_reported};
use crate::scalar::Math;
use crate::sparse::csr::Csr;
use crate::sparse::teams;
use crate::{Array, Result, Scalar, cpu};

static KERNELS: Source = source!("counting_adjoint.cu", teams::HEADER);

/// Up to this length of a column, counting beats sorting on a GPU.
const SHORT_COLUMN: u64 = 2048;

/// Aᴴ for a matrix of any kind.
pub(crate) fn adjoint<W: Scalar>(a: &Csr<W>) -> Result<Csr<W>> {
    if let Some(gpu) = a.device().gpu() {
        let mut counts = Array::<u64>::zeros(a.device(), a.shape.1)?;
        let arguments = (a.nnz() as u64, &a.columns, &mut counts);
        gpu.launch(&KERNELS, "count_columns", Grid::Threads(a.nnz()), arguments)?;
        let long = first_reported(gpu, |first| {
            let arguments = (counts.len() as u64, &counts, SHORT_COLUMN, first);
            gpu.launch(&KERNELS, "find_long_column", Grid::Threads(counts.len()), arguments)
        })?;
        if long.is_some() {
            return adjoint_of_sum(a.share(), []);
        }
    }
    counting_adjoint(a)
}

/// Aᴴ for a matrix whose columns are known to be short.
pub(crate) fn counting_adjoint<W: Scalar>(a: &Csr<W>) -> Result<Csr<W>> {
    let device = a.device();
    let mut adjoint = Csr {
        shape: (a.shape.1, a.shape.0),
        offsets: Array::zeros(device, a.shape.1 + 1)?,
        columns: Array::unfilled(device, a.nnz())?,
        values: Array::unfilled(device, a.nnz())?,
    };
    match device.gpu() {
        Some(gpu) => on_gpu(gpu, a, &mut adjoint)?,
        None => on_cpu(a, &mut adjoint)?,
    }
    Ok(adjoint)
}

fn on_gpu<W: Scalar>(gpu: &'static Gpu, a: &Csr<W>, adjoint: &mut Csr<W>) -> Result<()> {
    let Csr { offsets, columns: new_columns, values: new_values, .. } = adjoint;
    let nnz = a.nnz() as u64;
    let for_entries = Grid::Threads(a.nnz());
    gpu.launch(&KERNELS, "count_columns", for_entries, (nnz, &a.columns, &mut *offsets))?;
    exclusive_scan(offsets.view_mut())?;

    let mut filled = Array::<u32>::zeros(a.device(), a.shape.1)?;
    let mut rows = Array::<u32>::unfilled(a.device(), a.nnz())?;
    let mut columns = Array::<u32>::unfilled(a.device(), a.nnz())?;
    let (lanes, for_rows) = a.teams();
    let arguments = (a.spans(), lanes, &*offsets, &mut filled, &mut rows, &mut columns);
    gpu.launch(&KERNELS, "file_entries", for_rows, arguments)?;
    let arguments = (a.spans(), nnz, &*offsets, &rows, &columns, new_columns, new_values);
    gpu.launch(&KERNELS, "rank_entries", for_entries, arguments)
}

/// Each thread reads all rows in order, and takes the entries in its own range of columns.
fn on_cpu<W: Scalar>(a: &Csr<W>, adjoint: &mut Csr<W>) -> Result<()> {
    let rows = a.spans().host();
    let counts = adjoint.offsets.host_mut();
    rows.columns.iter().for_each(|&column| counts[column as usize] += 1);
    exclusive_scan(adjoint.offsets.view_mut())?;

    let offsets = adjoint.offsets.host();
    let mut new_columns = adjoint.columns.host_mut();
    let mut new_values = adjoint.values.host_mut();
    let width = a.shape.1.div_ceil(cpu::threads()).max(cpu::TASK / 4);
    let tasks = cpu::ranges(0..a.shape.1, width).map(|own| {
        let len = (offsets[own.end] - offsets[own.start]) as usize;
        (own, cpu::take(&mut new_columns, len), cpu::take(&mut new_values, len))
    });
    cpu::try_for_each(tasks, |(own, new_columns, new_values)| {
        let start = offsets[own.start];
        let mut next = cpu::listed(offsets[own.clone()].iter().map(|at| (at - start) as usize))?;
        for row in 0..rows.rows() {
            let (columns, values) = rows.row(row);
            for (&column, &value) in columns.iter().zip(values) {
                if let Some(place) = next.get_mut((column as usize).wrapping_sub(own.start)) {
                    new_columns[*place] = row as u32;
                    new_values[*place] = value.conj();
                    *place += 1;
                }
            }
        }
        Ok(())
    })
}
