//! The residual of a matrix in CSR with narrow columns, with compensated sums.

use super::{HEADER, Plain};
use crate::cuda::{Grid, Source, WARP, source};
use crate::sparse::compensated::{self, RowTotal};
use crate::{Result, Scalar, View, ViewMut, cpu};

static KERNELS: Source = source!("residual.cu", HEADER, compensated::HEADER);

impl<T: Scalar> Plain<T> {
    /// r = b − A x
    pub(in crate::sparse) fn exact_residual(
        &self,
        b: View<T>,
        x: View<T>,
        r: ViewMut<T>,
    ) -> Result<()> {
        if let Some(gpu) = self.device().gpu() {
            let team = self.tiles.team.unwrap_or(WARP);
            let grid = Grid::Threads(self.shape.0 * team);
            return gpu.launch(
                &KERNELS,
                "rows_residual",
                grid,
                (self.as_built(), team as u32, b, x, r),
            );
        }
        let (a, b, x) = (self.host(), b.host(), x.host());
        cpu::fill_with(
            r.host(),
            #[inline(always)]
            |row| {
                let ((columns, values), mut total) = (a.row(row), RowTotal::default());
                for (&column, &value) in columns.iter().zip(values) {
                    total.add_product(value, x[column as usize]);
                }
                total.subtracted_from(b[row])
            },
        );
        Ok(())
    }
}
