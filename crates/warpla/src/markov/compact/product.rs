//! y = scale (M + shift I) x

use std::ops::Range;

use super::ghosts::Pass;
use super::{Compact, Operand, SLICE, Slice, Unit};
use crate::cuda::{Argument, Gpu, Grid, In, Source, source};
use crate::{Array, Result, View, ViewMut};

pub(in crate::markov) static HEADER: Source = source!("compact.cuh");
static KERNELS: Source = source!("product.cu", HEADER);

/// Turns a matrix M into scale (M + shift I).
#[derive(Clone, Copy)]
pub(in crate::markov) struct Affine {
    pub shift: f64,
    pub scale: f64,
}

impl Affine {
    pub const PLAIN: Self = Self { shift: 0.0, scale: 1.0 };
}

/// A pass of a product whose overflow part is enqueued. Another kernel finishes it.
pub(in crate::markov) struct Started<'a> {
    matrix: &'a Compact,
    affine: Affine,
    rows: Range<usize>,
    x: View<'a, f64>,
    piece_sums: Array<f64>,
}

impl<'a> Started<'a> {
    /// For a kernel that only reads the matrix.
    pub(super) fn over_all_rows(matrix: &'a Compact, x: View<'a, f64>) -> Self {
        let piece_sums = Array::empty(x.device());
        Self { matrix, affine: Affine::PLAIN, rows: 0..matrix.rows, x, piece_sums }
    }

    /// The constants of the kernel that finishes it: see `for_each_row`.
    pub fn constants(&self) -> [usize; 2] {
        [self.matrix.usual_record.clamp(32, 128), self.matrix.has_local_rates.into()]
    }

    pub fn grid(&self) -> Grid {
        Grid::Resident(self.rows.len())
    }
}

impl Compact {
    /// The vectors are on the matrix's device, and `y` has at least an element for each row.
    pub fn multiply(&self, affine: Affine, x: Operand, mut y: ViewMut<f64>) -> Result<()> {
        let Some(gpu) = self.device().gpu() else {
            let vectors = (x, y.host());
            let all = std::iter::repeat(Some(()));
            return self.multiply_then(affine, vectors, all, |_, _, _, ()| ()).map(drop);
        };
        self.launch_passes(gpu, affine, x, |product| {
            let constants = product.constants();
            let arguments = (product, y.view_mut());
            gpu.launch_for(&KERNELS, "multiply_compact", &constants, product.grid(), arguments)
        })
    }

    /// Starts each pass of a product, and has `finish` launch the rest of it.
    pub fn launch_passes(
        &self,
        gpu: &'static Gpu,
        affine: Affine,
        x: Operand,
        mut finish: impl FnMut(&Started) -> Result<()>,
    ) -> Result<()> {
        self.in_passes(x, |Pass { rows, may_overflow }, x| {
            let pieces = if may_overflow { self.pieces.len() } else { 0 };
            let none = Array::unfilled(gpu.into(), 0)?;
            let started = Started { matrix: self, affine, rows, x, piece_sums: none };
            let mut piece_sums = Array::unfilled(gpu.into(), pieces)?;
            let arguments = (&started, pieces as u32, &self.pieces, &mut piece_sums);
            gpu.launch(&KERNELS, "sum_compact_pieces", Grid::Threads(pieces * SLICE), arguments)?;
            finish(&Started { piece_sums, ..started })
        })
    }
}

#[repr(C)]
pub(in crate::markov) struct RawProduct(
    In<Slice>,
    In<Unit>,
    [In<u32>; 2],
    [In<f64>; 3],
    [f64; 2],
    [u32; 2],
);

impl Argument for &Started<'_> {
    type Raw = RawProduct;
    fn raw(self) -> RawProduct {
        let Compact { slices, records, first_overflow, first_piece, table, .. } = self.matrix;
        let doubles = [table.raw(), self.piece_sums.raw(), self.x.raw()];
        let overflow = [first_overflow.raw(), first_piece.raw()];
        let affine = [self.affine.shift, self.affine.scale];
        let rows = [(self.rows.start / SLICE) as u32, self.rows.end as u32];
        RawProduct(slices.raw(), records.raw(), overflow, doubles, affine, rows)
    }
    fn cuda_type() -> String {
        "Product".into()
    }
}
