//! Splitting a Hermitian matrix into X + Xᴴ, and joining it, on a GPU.

use crate::cuda::{Gpu, Source, source};
use crate::sparse::Pattern;
use crate::sparse::csr::Csr;
use crate::sparse::teams::{self, Selection};
use crate::{Array, Result, Scalar};

static KERNELS: Source = source!("hermitian_halves.cu", teams::HEADER);

/// The lower triangle with half of the diagonal, and its values.
pub(super) fn lower_half<W: Scalar>(
    gpu: &'static Gpu,
    a: &Csr<W>,
) -> Result<(Selection, Array<W>)> {
    let mut lower = Selection::within(a)?;
    let mut values = Array::<W>::unfilled(a.device(), a.nnz())?;
    let (lanes, grid) = a.teams();
    gpu.launch(&KERNELS, "select_lower_half", grid, (a.spans(), lanes, &mut lower, &mut values))?;
    Ok((lower, values))
}

/// X + Xᴴ on a pattern that holds it.
pub(super) fn plus_adjoint<W: Scalar>(
    gpu: &'static Gpu,
    x: &Csr<W>,
    pattern: &Pattern,
) -> Result<Csr<W>> {
    let mut values = Array::<W>::unfilled(x.device(), pattern.nnz())?;
    let sum = pattern.with_values(Array::<W>::empty(x.device()));
    let (lanes, grid) = sum.teams();
    gpu.launch(&KERNELS, "add_adjoint", grid, (x.spans(), pattern, lanes, &mut values))?;
    Ok(Csr { values, ..sum })
}
