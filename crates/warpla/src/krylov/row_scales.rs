//! The diagonal matrix D of each row's largest entry.

use std::sync::Arc;

use crate::cpu::{self, TASK};
use crate::cuda::{Grid, Source, source};
use crate::operator::{RowSizes, StoredMatrix};
use crate::scalar::Math;
use crate::{Array, Result, Scalar, View, ViewMut};

static KERNELS: Source = source!("row_scales.cu");

/// D, for one rank's rows.
#[derive(Clone)]
pub(crate) struct RowScales(pub(super) Arc<Array<f64>>);

impl From<Array<f64>> for RowScales {
    fn from(scales: Array<f64>) -> Self {
        Self(Arc::new(scales))
    }
}

impl RowScales {
    /// `b` only gives the length and the device.
    pub fn of<T: Scalar>(a: &dyn StoredMatrix<T>, b: View<T>) -> Result<Self> {
        sizes_of_rows(a, b).map(|sizes| sizes.largest.into())
    }

    pub fn view(&self) -> View<'_, f64> {
        self.0.view()
    }

    /// y = D x
    pub fn multiply<T: Scalar>(&self, x: View<T>, y: ViewMut<T>) -> Result<()> {
        if let Some(gpu) = x.device().gpu() {
            let arguments = (x.len() as u64, &*self.0, x, y);
            return gpu.launch(&KERNELS, "multiply_rows", Grid::Threads(x.len()), arguments);
        }
        let x = x.host();
        let scales = self.0.host();
        cpu::fill_with(
            y.host(),
            #[inline(always)]
            |row| if scales[row] > 0.0 { x[row].scaled(scales[row]) } else { x[row] },
        );
        Ok(())
    }

    /// y = D⁻¹ y
    pub fn divide<T: Scalar>(&self, y: ViewMut<T>) -> Result<()> {
        if let Some(gpu) = y.device().gpu() {
            let grid = Grid::Threads(y.len());
            return gpu.launch(&KERNELS, "divide_rows", grid, (y.len() as u64, &*self.0, y));
        }
        cpu::for_each(
            y.host().chunks_mut(TASK).zip(self.0.host().chunks(TASK)),
            #[inline(always)]
            |(y, scales)| {
                for (y, &scale) in y.iter_mut().zip(scales) {
                    *y = if scale > 0.0 { y.scaled(1.0 / scale) } else { *y };
                }
            },
        );
        Ok(())
    }
}

/// `vector` is any of the right length.
pub(super) fn sizes_of_rows<T: Scalar>(
    a: &dyn StoredMatrix<T>,
    vector: View<T>,
) -> Result<RowSizes> {
    a.residual(vector, vector, Array::unfilled(vector.device(), vector.len())?.view_mut())
}
