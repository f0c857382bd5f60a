//! Products with a sliced matrix: first the chunks of its long rows, then its slices.

use super::{HEADER, SLICE, Sliced};
use crate::cuda::{Grid, Source, WARP, source};
use crate::operator::FusedOperator;
use crate::primitives::{Sum, dot_of_slices};
use crate::sparse::blend::{self, Blend};
use crate::{Array, Result, Scalar, View, ViewMut, cpu};

static KERNELS: Source = source!("product.cu", HEADER, blend::HEADER);

const ENTRIES_PER_TASK: usize = 32_768;

impl<S: Scalar> Sliced<S> {
    /// Rows per CPU task, for a task of about the same length whatever the rows' lengths.
    pub fn rows_per_task(&self) -> usize {
        let mean_length = self.nnz() / self.shape.0.max(1);
        (ENTRIES_PER_TASK / (mean_length + 1)).max(1).next_multiple_of(SLICE)
    }
}

impl<T: Scalar> Sliced<T> {
    fn chunk_sums(&self, x: View<T>) -> Result<Array<T>> {
        let count = self.chunks.len();
        let mut sums = Array::unfilled(self.device(), count)?;
        if let Some(gpu) = self.device().gpu() {
            let arguments = (self, count as u32, &self.chunks, x, &mut sums);
            gpu.launch(&KERNELS, "sum_chunks", Grid::Threads(count * WARP), arguments)?;
            return Ok(sums);
        }
        let (a, x) = (self.host(), x.host());
        let per_task = (ENTRIES_PER_TASK * count / self.long_values.len().max(1)).max(1);
        let tasks = sums.host_mut().chunks_mut(per_task).zip(self.chunks.host().chunks(per_task));
        cpu::for_each(tasks, |(sums, chunks)| {
            sums.iter_mut().zip(chunks).for_each(|(sum, &chunk)| *sum = a.run_product(chunk, x, 0));
        });
        Ok(sums)
    }

    /// y = α A x + β y
    pub(in crate::sparse) fn multiply(
        &self,
        x: View<T>,
        blend: Blend<T>,
        y: ViewMut<T>,
    ) -> Result<()> {
        let Some(gpu) = self.device().gpu() else {
            return self.multiply_on_cpu(x, blend, y, |_, _| ()).map(drop);
        };
        let arguments = (self, &self.chunk_sums(x)?, x, blend, y);
        // Where slices differ widely in their work, the hardware shares them out better than a loop.
        let is_skewed = self.long_values.len() > self.nnz() / 8;
        let grid = if is_skewed { Grid::Threads(self.slices.len() * SLICE) } else { self.grid() };
        gpu.launch_early(&KERNELS, "multiply", grid, arguments)
    }

    /// The same on the CPU. Each task then gives `after` its first row and its part of y.
    fn multiply_on_cpu<R: Send>(
        &self,
        x: View<T>,
        blend: Blend<T>,
        y: ViewMut<T>,
        after: impl Fn(usize, &[T]) -> R + Sync,
    ) -> Result<Vec<R>> {
        let chunk_sums = self.chunk_sums(x)?;
        let (a, x, chunk_sums, size) =
            (self.host(), x.host(), chunk_sums.host(), self.rows_per_task());
        Ok(cpu::map(
            y.host().chunks_mut(size).enumerate(),
            #[inline(always)]
            |(task, y)| {
                for (index, y) in (task * size / SLICE..).zip(y.chunks_mut(SLICE)) {
                    blend.store_all(&a.product_from_chunks(index, x, chunk_sums), y);
                }
                after(task * size, y)
            },
        ))
    }

    fn grid(&self) -> Grid {
        Grid::Resident(self.slices.len() * SLICE)
    }
}

impl<T: Scalar> FusedOperator<T> for Sliced<T> {
    fn apply(&self, x: View<T>, y: ViewMut<T>) -> Result<()> {
        self.multiply(x, Blend::overwriting(), y)
    }

    fn apply_and_dot(
        &self,
        x: View<T>,
        y: ViewMut<T>,
        weight: View<T>,
        sum: &mut Sum<T::Wide>,
    ) -> Result<()> {
        if let Some(gpu) = self.device().gpu() {
            let arguments = (self, &self.chunk_sums(x)?, x, y, weight, sum);
            return gpu.launch_early(&KERNELS, "multiply_and_dot", self.grid(), arguments);
        }
        let weight = weight.host();
        sum.add(&self.multiply_on_cpu(
            x,
            Blend::overwriting(),
            y,
            #[inline(always)]
            |first, y| dot_of_slices(&weight[first..][..y.len()], y),
        )?);
        Ok(())
    }

    fn residual(&self, b: View<T>, x: View<T>, r: ViewMut<T>) -> Result<()> {
        super::residual::residual(self, b, x, r)
    }
}
