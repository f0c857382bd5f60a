//! Launching the products and the residual of a matrix in the symmetric format.

use super::{GROUP, HEADER, Symmetric};
use crate::cuda::{BLOCK, Grid, Source, source};
use crate::operator::{FusedOperator, Operands, RowSizes, StoredMatrix};
use crate::primitives::Sum;
use crate::sparse::blend::{self, Blend};
use crate::sparse::plain::team_for;
use crate::sparse::{compensated, interleaved};
use crate::{Result, Scalar, View, ViewMut};

static KERNELS: Source = source!("product.cu", HEADER, blend::HEADER, compensated::HEADER);

/// Fewer vectors are quicker one by one. The kernel for several reads the blocks out of order, which
/// costs as much as four products.
const LEAST_TOGETHER: usize = 5;

impl<T: Scalar> Symmetric<T> {
    /// y = α A x + β y, for `count` interleaved vectors.
    pub(in crate::sparse) fn multiply(
        &self,
        count: usize,
        x: View<T>,
        blend: Blend<T>,
        mut y: ViewMut<T>,
    ) -> Result<()> {
        if count < LEAST_TOGETHER {
            let constants = [self.side, count];
            return (0..count).try_for_each(|vector| {
                let own = vector..x.len();
                let arguments = (self, x.part(own.clone()), blend, y.view_mut().part(own));
                self.gpu.launch_early_for(
                    &KERNELS,
                    "multiply_groups",
                    &constants,
                    self.grid(),
                    arguments,
                )
            });
        }
        let constants = self.kernel_constants();
        let team = team_for(count);
        let grid = Grid::Threads(self.nodes() * team);
        let arguments = (self, count as u32, team as u32, x, blend, y);
        self.gpu.launch_for(&KERNELS, "multiply_many_nodes", &constants, grid, arguments)
    }

    /// The grid for `for_each_product`, with a block for each group.
    pub fn grid(&self) -> Grid {
        self.grid_within(usize::MAX)
    }

    fn grid_within(&self, most_blocks: usize) -> Grid {
        Grid::Blocks {
            count: self.nodes().div_ceil(GROUP).min(most_blocks),
            threads: BLOCK,
            shared_bytes: self.most_mirrors * self.side * size_of::<T>(),
        }
    }
}

impl<T: Scalar> FusedOperator<T> for Symmetric<T> {
    fn apply(&self, x: View<T>, y: ViewMut<T>) -> Result<()> {
        self.multiply(1, x, Blend::overwriting(), y)
    }

    fn apply_and_dot(
        &self,
        x: View<T>,
        y: ViewMut<T>,
        weight: View<T>,
        sum: &mut Sum<T::Wide>,
    ) -> Result<()> {
        // A sum has a part for each of so many blocks.
        let grid = self.grid_within(self.gpu.max_resident_blocks());
        let constants = self.kernel_constants();
        let arguments = (self, x, y, weight, sum);
        self.gpu.launch_early_for(&KERNELS, "multiply_groups_and_dot", &constants, grid, arguments)
    }

    fn apply_each(&self, each: Vec<Operands<T>>) -> Result<()> {
        interleaved::multiply_each(self, each, Self::multiply)
    }

    fn shares_pass(&self, count: usize) -> bool {
        count >= LEAST_TOGETHER
            && interleaved::pays::<T>(self.device(), self.bytes(), self.shape.0, count)
    }

    fn stored(&self) -> Option<&dyn StoredMatrix<T>> {
        Some(self)
    }
}

impl<T: Scalar> StoredMatrix<T> for Symmetric<T> {
    fn residual(&self, b: View<T>, x: View<T>, r: ViewMut<T>) -> Result<RowSizes> {
        let mut sizes = RowSizes::unfilled(self.device(), r.len())?;
        let grid = Grid::Threads(self.shape.0);
        let arguments = (self, b, x, r, &mut sizes.terms, &mut sizes.largest);
        self.gpu.launch_for(
            &KERNELS,
            "nodes_residual",
            &self.kernel_constants(),
            grid,
            arguments,
        )?;
        Ok(sizes)
    }
}
