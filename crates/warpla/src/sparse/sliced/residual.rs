//! The residual of a sliced matrix, with compensated sums.

use super::{HEADER, SLICE, Sliced};
use crate::cuda::{Grid, Source, source};
use crate::sparse::compensated::{self, RowTotal};
use crate::{Result, Scalar, View, ViewMut, cpu};

static KERNELS: Source = source!("residual.cu", HEADER, compensated::HEADER);

impl<T: Scalar> Sliced<T> {
    /// r = b − A x
    pub(super) fn exact_residual(&self, b: View<T>, x: View<T>, mut r: ViewMut<T>) -> Result<()> {
        if let Some(gpu) = self.device().gpu() {
            self.long_rows.exact_residual(b, x, r.view_mut())?;
            let grid = Grid::Threads(self.shape.0);
            return gpu.launch(&KERNELS, "slices_residual", grid, (self, b, x, r));
        }
        let (size, a, b, x) = (self.rows_per_task(), self.host(), b.host(), x.host());
        cpu::for_each(
            r.host().chunks_mut(size).zip(b.chunks(size)).enumerate(),
            #[inline(always)]
            |(task, (r, b))| {
                for (index, (r, b)) in
                    (task * size / SLICE..).zip(r.chunks_mut(SLICE).zip(b.chunks(SLICE)))
                {
                    let mut totals = [RowTotal::default(); SLICE];
                    a.for_each_short_entry(
                        index,
                        #[inline(always)]
                        |lane, column, place| {
                            totals[lane].add_product(a.values[place], x[column as usize])
                        },
                    );
                    for (lane, row) in a.long_lanes(a.slices[index]) {
                        let (columns, values) = a.long_rows.row(row);
                        for (&column, &value) in columns.iter().zip(values) {
                            totals[lane].add_product(value, x[column as usize]);
                        }
                    }
                    for ((r, &b), total) in r.iter_mut().zip(b).zip(totals) {
                        *r = total.subtracted_from(b);
                    }
                }
            },
        );
        Ok(())
    }
}
