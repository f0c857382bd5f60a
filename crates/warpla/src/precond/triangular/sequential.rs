//! Triangular solves row by row, on one CPU core.

use super::{Ldu, Triangles};
use crate::operator::FusedOperator;
use crate::primitives::exclusive_scan;
use crate::scalar::Math;
use crate::sparse::csr::{Csr, RowSpans};
use crate::{Array, Device, Result, Scalar, View, ViewMut, cpu};

pub(super) struct Sequential<T, S> {
    lower: Csr<S>,
    upper: Csr<S>,
    inverse_pivots: Array<T>,
}

impl<T: Scalar, S: Scalar> Sequential<T, S> {
    pub fn new(ldu: Ldu<T>) -> Result<Self> {
        let (lower, upper) = (extract(ldu.lower())?, extract(ldu.upper())?);
        Ok(Self { lower, upper, inverse_pivots: ldu.inverse_pivots })
    }
}

/// A compact copy of the rows, with values of another type.
fn extract<T: Scalar, S: Scalar>(rows: RowSpans<T>) -> Result<Csr<S>> {
    let (rows, n) = (rows.host(), rows.rows());
    let mut offsets = Array::<u64>::zeros(Device::CPU, n + 1)?;
    cpu::fill_with(&mut offsets.host_mut()[..n], |row| rows.span(row).len() as u64);
    exclusive_scan(offsets.view_mut())?;
    let nnz = offsets.host()[n] as usize;
    let (mut columns, mut values) = (cpu::zeros::<u32>(nnz)?, cpu::zeros::<S>(nnz)?);
    for (target, source) in (0..n).flat_map(|row| rows.span(row)).enumerate() {
        (columns[target], values[target]) = (rows.columns[source], rows.values[source].cast());
    }
    Ok(Csr { shape: (n, n), offsets, columns: columns.into(), values: values.into() })
}

impl<T: Scalar, S: Scalar> FusedOperator<T> for Sequential<T, S> {
    fn apply(&self, r: View<T>, z: ViewMut<T>) -> Result<()> {
        let (lower, upper) = (self.lower.spans().host(), self.upper.spans().host());
        let (r, z, inverse_pivots) = (r.host(), z.host(), self.inverse_pivots.host());
        // Each sum ends with the nearest column, whose element was computed last.
        for row in 0..r.len() {
            let (columns, values) = lower.row(row);
            let entries = columns.iter().zip(values);
            z[row] =
                entries.fold(r[row], |sum, (&column, l)| sum - l.cast::<T>() * z[column as usize]);
        }
        for row in (0..r.len()).rev() {
            let (columns, values) = upper.row(row);
            let (entries, start) = (columns.iter().zip(values), z[row] * inverse_pivots[row]);
            z[row] =
                entries.rfold(start, |sum, (&column, u)| sum - u.cast::<T>() * z[column as usize]);
        }
        Ok(())
    }
}

impl<T: Scalar, S: Scalar> Triangles<T> for Sequential<T, S> {
    fn to_csr(&self) -> Result<[Csr<T>; 2]> {
        Ok([extract(self.lower.spans())?, extract(self.upper.spans())?])
    }

    fn inverse_pivots(&self) -> &Array<T> {
        &self.inverse_pivots
    }
}
