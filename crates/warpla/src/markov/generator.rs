//! A = −Q in CSR, with an entry on each row's diagonal.
//!
//! That entry is always summed from the row's others, so that nothing is ever subtracted.

use crate::cuda::{Grid, Source, source};
use crate::sparse::csr::{self, Csr};
use crate::{Array, Result, View, cpu};

static KERNELS: Source = source!("generator.cu", csr::HEADER);

/// For each state, its exit rate plus the rates of its moves.
pub(super) fn total_rates(a: &Csr<f64>, exit_rates: Option<View<f64>>) -> Result<Array<f64>> {
    if let Some(gpu) = a.device().gpu() {
        let mut totals = Array::unfilled(a.device(), a.rows())?;
        let arguments = (a.spans(), exit_rates, &mut totals);
        gpu.launch(&KERNELS, "sum_rates", Grid::Threads(a.rows()), arguments)?;
        return Ok(totals);
    }
    let rows = a.spans().host();
    let exit_rates = exit_rates.map(View::host);
    let total = |state: usize| {
        let (columns, values) = rows.row(state);
        let moves = columns.iter().zip(values).filter(|(column, _)| **column as usize != state);
        moves.fold(exit_rates.map_or(0.0, |rates| rates[state]), |sum, (_, value)| sum - value)
    };
    cpu::tabulate(a.rows(), total).map(Array::from)
}

/// Overwrites the diagonal of A or of its transpose, whose values must not be shared.
pub(super) fn set_diagonal(a: &mut Csr<f64>, totals: &Array<f64>) -> Result<()> {
    let pattern = a.pattern();
    if let Some(gpu) = a.device().gpu() {
        let grid = Grid::Threads(a.rows());
        return gpu.launch(&KERNELS, "set_total_rates", grid, (&pattern, totals, &mut a.values));
    }
    let pattern = pattern.host();
    let totals = totals.host();
    let device = a.device();
    let mut values = std::mem::replace(&mut a.values, Array::empty(device));
    a.fill_rows(values.host_mut(), |row, own| {
        own[pattern.row(row).partition_point(|&column| (column as usize) < row)] = totals[row];
    })?;
    a.values = values;
    Ok(())
}
