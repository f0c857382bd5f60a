//! Quasi-IMPES decoupling (Lacroix, Vassilevski and Wheeler, 2001): the combination of a cell's
//! equations in which its other unknowns cancel. That is the pressure's row of the inverse of the
//! cell's diagonal block.
//!
//! Such a row also divides by the cell's conductivity, which would leave multigrid a matrix far from
//! symmetric, and take several times the steps. So the weights w get the norm Σ |wₖ| uₖ = 1, where
//! uₖ is the unit of equation k.

use crate::cuda::{Grid, Source, source};
use crate::precond::block_jacobi;
use crate::primitives::vector;
use crate::scalar::Math;
use crate::sparse::csr::Csr;
use crate::{Array, Error, Result, Scalar, View, cpu};

static KERNELS: Source = source!("weights.cu");

/// The weights, as a matrix with a row for each cell, and the number of each cell's pressure.
pub(super) fn decouple<T: Scalar>(
    a: &Csr<T>,
    pressure: usize,
    units: &[f64],
) -> Result<(Csr<T>, Array<u32>)> {
    let (device, size) = (a.device(), units.len());
    let cells = a.rows() / size;
    let inverses = block_jacobi::invert(a, size).map_err(|error| match error {
        Error::ZeroPivot { row, .. } => Error::ZeroPivot {
            preconditioner: "CPR",
            row,
            advice: "the diagonal block that starts there is singular: check block_size",
        },
        other => other,
    })?;
    let mut offsets = Array::<u64>::unfilled(device, cells + 1)?;
    let mut values = Array::<T>::unfilled(device, a.rows())?;
    let mut pressures = Array::<u32>::unfilled(device, cells)?;
    if let Some(gpu) = device.gpu() {
        let units = View::from(units).to_device(device)?;
        let shape = [cells, size, pressure].map(|number| number as u32);
        let arguments = (
            shape[0],
            shape[1],
            shape[2],
            &inverses,
            &units,
            &mut offsets,
            &mut values,
            &mut pressures,
        );
        gpu.launch(&KERNELS, "weigh_equations", Grid::Threads(cells + 1), arguments)?;
    } else {
        let inverses = inverses.host();
        cpu::fill_with(offsets.host_mut(), |cell| (cell * size) as u64);
        cpu::fill_with(pressures.host_mut(), |cell| (cell * size + pressure) as u32);
        cpu::fill_with(values.host_mut(), |equation| {
            let weight = |k: usize| inverses[(equation - equation % size + k) * size + pressure];
            let norm: f64 = (0..size).map(|k| weight(k).magnitude() * units[k]).sum();
            weight(equation % size).scaled(if norm > 0.0 { 1.0 / norm } else { 1.0 })
        });
    }
    let columns = vector::counting(device, a.rows())?;
    Ok((Csr { shape: (cells, a.rows()), offsets, columns, values }, pressures))
}
