//! Rows in units of their own.
//!
//! Restricting with Pᴴ adds up rows, which is only meaningful if they have one unit. Dividing each by
//! its norm gives them one, but spoils a symmetry that spans materials of very different stiffness.
//! So the form that is nearer to being Hermitian is taken.
//!
//! The adjoint of such a matrix has its columns in those units, which its own rows cannot show. It
//! takes the factors U that were found for A, since (U A)ᴴ = Aᴴ Uᴴ.

use crate::cuda::{Grid, Source, source};
use crate::primitives::Sum;
use crate::scalar::Math;
use crate::sparse::csr::{Csr, ROWS_PER_TASK, TEAM};
use crate::sparse::distributed::Ghosted;
use crate::sparse::teams;
use crate::{Array, Result, Scalar, cpu};

static KERNELS: Source = source!("row_units.cu", teams::HEADER);

/// Scaling must leave at most this share of the asymmetry. Convection alone leaves all of it.
const CLEAR_GAIN: f64 = 0.8;

/// The diagonal U that has been multiplied into a matrix.
pub(super) enum Units<W> {
    /// A cycle solves with U A, and gets U r.
    OfRows(Array<W>),
    /// A cycle solves with A Uᴴ, and its result is multiplied by Uᴴ.
    OfColumns(Array<W>),
}

impl<W: Scalar> Units<W> {
    pub fn of_rows(&self) -> Option<&Array<W>> {
        if let Self::OfRows(factors) = self { Some(factors) } else { None }
    }

    pub fn of_columns(&self) -> Option<&Array<W>> {
        if let Self::OfColumns(factors) = self { Some(factors) } else { None }
    }

    pub fn applied_to(&self, a: &Ghosted<W>) -> Result<Ghosted<W>> {
        Ok(a.with_local(match self {
            Self::OfRows(factors) => scaled(&a.local, factors)?,
            Self::OfColumns(factors) => {
                with_scaled_columns(&a.local, &a.columns.widened(factors)?)?
            }
        }))
    }
}

/// From 0 for a conjugate pair to 1.
fn asymmetry<W: Scalar>(value: W, mirror: W) -> f64 {
    (value - mirror.conj()).magnitude() / (value.magnitude() + mirror.magnitude())
}

/// Whether the matrix is clearly nearer to being Hermitian once its rows have these factors.
/// Each rank looks at its own rows and columns.
pub(super) fn gain_symmetry<W: Scalar>(level: &Ghosted<W>, factors: &Array<W>) -> Result<bool> {
    let own = gain(&level.square()?, &level.columns.widened(factors)?)?;
    Ok(level.rows.total(own)? > 0.0)
}

fn gain<W: Scalar>(a: &Csr<W>, factors: &Array<W>) -> Result<f64> {
    if let Some(gpu) = a.device().gpu() {
        let mut given = Sum::<f64>::new(a.device())?;
        let mut scaled = Sum::<f64>::new(a.device())?;
        let arguments = (a.spans(), factors, &mut given, &mut scaled);
        gpu.launch(&KERNELS, "sum_asymmetries", Grid::Resident(a.rows() * TEAM), arguments)?;
        return Ok(CLEAR_GAIN * given.read()? - scaled.read()?);
    }
    let rows = a.spans().host();
    let factors = factors.host();
    let of_tasks = cpu::try_map(cpu::ranges(0..a.rows(), ROWS_PER_TASK), |own| {
        let mut gain = 0.0;
        for row in own {
            let (columns, values) = rows.row(row);
            for (&column, &value) in columns.iter().zip(values) {
                let column = column as usize;
                let mirror = if column > row { rows.at(column, row) } else { W::zero() };
                if !value.is_zero() && !mirror.is_zero() {
                    gain += CLEAR_GAIN * asymmetry(value, mirror)
                        - asymmetry(value * factors[row], mirror * factors[column]);
                }
            }
        }
        Ok(gain)
    })?;
    Ok(of_tasks.iter().sum())
}

/// diag(factors) A
fn scaled<W: Scalar>(a: &Csr<W>, factors: &Array<W>) -> Result<Csr<W>> {
    let mut values = Array::unfilled(a.device(), a.nnz())?;
    if let Some(gpu) = a.device().gpu() {
        let (lanes, grid) = a.teams();
        gpu.launch(&KERNELS, "scale_rows", grid, (a.spans(), lanes, factors, &mut values))?;
    } else {
        let rows = a.spans().host();
        a.fill_rows(values.host_mut(), |row, values| {
            let factor = factors.host()[row];
            values.iter_mut().zip(rows.row(row).1).for_each(|(new, &old)| *new = factor * old);
        })?;
    }
    Ok(Csr { values, ..a.share() })
}

/// A diag(factors)ᴴ
fn with_scaled_columns<W: Scalar>(a: &Csr<W>, factors: &Array<W>) -> Result<Csr<W>> {
    let mut values = Array::unfilled(a.device(), a.nnz())?;
    if let Some(gpu) = a.device().gpu() {
        let arguments = (a.nnz() as u64, &a.columns, &a.values, factors, &mut values);
        gpu.launch(&KERNELS, "scale_columns", Grid::Resident(a.nnz()), arguments)?;
    } else {
        let (columns, old, factors) = (a.columns.host(), a.values.host(), factors.host());
        cpu::fill_with(values.host_mut(), |at| old[at] * factors[columns[at] as usize].conj());
    }
    Ok(Csr { values, ..a.share() })
}
