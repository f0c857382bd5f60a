//! Splitting a Hermitian matrix into X + Xᴴ, and joining it.

use crate::cuda::{Source, source};
use crate::scalar::Math;
use crate::sparse::Pattern;
use crate::sparse::csr::Csr;
use crate::sparse::teams::{self, Selection};
use crate::{Array, Result, Scalar};

static KERNELS: Source = source!("hermitian_halves.cu", teams::HEADER);

/// The lower triangle with half of the diagonal, and its values.
pub(super) fn lower_half<W: Scalar>(a: &Csr<W>) -> Result<(Selection, Array<W>)> {
    let mut lower = Selection::within(a)?;
    let mut values = Array::<W>::unfilled(a.device(), a.nnz())?;
    if let Some(gpu) = a.device().gpu() {
        let (lanes, grid) = a.teams();
        gpu.launch(
            &KERNELS,
            "select_lower_half",
            grid,
            (a.spans(), lanes, &mut lower, &mut values),
        )?;
    } else {
        let rows = a.spans().host();
        lower.fill(values.host_mut(), &mut vec![(); a.rows()], |row, writer| {
            let (columns, values) = rows.row(row);
            for (&column, &value) in
                columns.iter().zip(values).take_while(|it| *it.0 as usize <= row)
            {
                writer.push(column, if column as usize == row { value.scaled(0.5) } else { value });
            }
        })?;
    }
    Ok((lower, values))
}

/// X + Xᴴ on a pattern that holds it.
pub(super) fn plus_adjoint<W: Scalar>(x: &Csr<W>, pattern: &Pattern) -> Result<Csr<W>> {
    let mut values = Array::<W>::unfilled(x.device(), pattern.nnz())?;
    let sum = pattern.with_values(Array::<W>::empty(x.device()));
    if let Some(gpu) = x.device().gpu() {
        let (lanes, grid) = sum.teams();
        gpu.launch(&KERNELS, "add_adjoint", grid, (x.spans(), pattern, lanes, &mut values))?;
    } else {
        let x = x.spans().host();
        let pattern = pattern.host();
        sum.fill_rows(values.host_mut(), |row, values| {
            for (value, &column) in values.iter_mut().zip(pattern.row(row)) {
                *value = x.at(row, column as usize) + x.at(column as usize, row).conj();
            }
        })?;
    }
    Ok(Csr { values, ..sum })
}
