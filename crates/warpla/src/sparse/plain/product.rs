//! Choosing and launching the product with CSR.

use std::sync::Arc;

use super::pieces::Pieces;
use super::{PAIR_HEADER, Plain, TILE_HEADER, popular};
use crate::cuda::{Gpu, Grid, Source, WARP, source};
use crate::operator::{FusedOperator, Operands, StoredMatrix};
use crate::sparse::blend::Blend;
use crate::sparse::indices::either_width;
use crate::sparse::interleaved;
use crate::{Result, Scalar, View, ViewMut};

static KERNELS: Source = source!("product.cu", TILE_HEADER, PAIR_HEADER);

/// The lanes that take a row's `count` vectors side by side, two to a lane.
pub(in crate::sparse) fn team_for(count: usize) -> usize {
    count.div_ceil(2).next_power_of_two().min(WARP)
}

impl<T: Scalar> Plain<T> {
    /// y = α A x + β y, for `count` interleaved vectors.
    pub(in crate::sparse) fn multiply(
        &self,
        count: usize,
        x: View<T>,
        blend: Blend<T>,
        y: ViewMut<T>,
    ) -> Result<()> {
        let Some(gpu) = self.device().gpu() else {
            return self.multiply_on_cpu(count, x.host(), blend, y.host());
        };
        match self.tiles.team.filter(|_| count == 1) {
            None => self.by_tiles(gpu, count, x, blend, y),
            Some(lanes) => either_width!(&self.columns, columns => {
                let grid = Grid::Threads(self.shape.0 * lanes);
                let a = self.typed(columns);
                gpu.launch_early_for(&KERNELS, "multiply_by_teams", &[lanes], grid, (a, x, blend, y))
            }),
        }
    }

    fn by_tiles(
        &self,
        gpu: &'static Gpu,
        count: usize,
        x: View<T>,
        blend: Blend<T>,
        y: ViewMut<T>,
    ) -> Result<()> {
        let pieces = self.pieces(gpu, count)?;
        let pieces = pieces.as_deref();
        let grid = Grid::Threads(self.tile_count() * WARP);
        either_width!(&self.columns, columns => {
            let a = self.typed(columns);
            if count > 1 {
                let arguments = (a, count as u32, team_for(count) as u32, x, blend, y, pieces);
                gpu.launch(&KERNELS, "multiply_many", grid, arguments)
            } else if self.popular.is_empty() {
                gpu.launch_early(&KERNELS, "multiply_by_tiles", grid, (a, x, blend, y, pieces))
            } else {
                let grid = popular::grid::<T>(gpu, self.popular.len());
                gpu.launch_early(&KERNELS, "multiply_with_popular", grid, (a, x, blend, y, pieces))
            }
        })
    }

    pub(in crate::sparse) fn tile_count(&self) -> usize {
        self.tiles.len()
    }

    /// What one launch over the tiles needs to join the split rows.
    pub(in crate::sparse) fn pieces(
        &self,
        gpu: &'static Gpu,
        count: usize,
    ) -> Result<Option<Arc<Pieces<T>>>> {
        self.tiles.may_split.then(|| self.pieces.get(gpu, self.tile_count(), count)).transpose()
    }
}

impl<T: Scalar> FusedOperator<T> for Plain<T> {
    fn apply(&self, x: View<T>, y: ViewMut<T>) -> Result<()> {
        self.multiply(1, x, Blend::overwriting(), y)
    }

    fn apply_each(&self, each: Vec<Operands<T>>) -> Result<()> {
        interleaved::multiply_each(self, each, Self::multiply)
    }

    fn shares_pass(&self, count: usize) -> bool {
        interleaved::pays::<T>(self.device(), self.bytes(), self.shape.0, count)
    }

    fn stored(&self) -> Option<&dyn StoredMatrix<T>> {
        Some(self)
    }
}
