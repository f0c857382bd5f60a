//! y = scale (M + shift I) x

use super::{Compact, SLICE, Slice, Unit};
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

/// A product for a kernel to finish, whose overflow part is enqueued already.
pub(in crate::markov) struct Started<'a> {
    matrix: &'a Compact,
    affine: Affine,
    x: View<'a, f64>,
    piece_sums: Array<f64>,
}

impl Compact {
    /// The vectors are on the matrix's device, with an element for each row.
    pub fn multiply(&self, affine: Affine, x: View<f64>, y: ViewMut<f64>) -> Result<()> {
        let Some(gpu) = self.device().gpu() else {
            let vectors = (x.host(), y.host());
            self.host().multiply_then(affine, vectors, std::iter::repeat(Some(())), |_, _, ()| ());
            return Ok(());
        };
        let product = self.start_product(gpu, affine, x)?;
        gpu.launch_for(
            &KERNELS,
            "multiply_compact",
            &self.constants(),
            Grid::Resident(self.rows),
            (&product, y),
        )
    }

    /// The constants of a kernel that finishes a product: see `for_each_row`.
    pub fn constants(&self) -> [usize; 2] {
        [self.usual_record.clamp(32, 128), self.has_local_rates.into()]
    }

    pub fn start_product<'a>(
        &'a self,
        gpu: &'static Gpu,
        affine: Affine,
        x: View<'a, f64>,
    ) -> Result<Started<'a>> {
        let (pieces, none) = (self.pieces.len(), Array::unfilled(gpu.into(), 0)?);
        let started = Started { matrix: self, affine, x, piece_sums: none };
        let mut piece_sums = Array::unfilled(gpu.into(), pieces)?;
        let arguments = (&started, pieces as u32, &self.pieces, &mut piece_sums);
        gpu.launch(&KERNELS, "sum_compact_pieces", Grid::Threads(pieces * SLICE), arguments)?;
        Ok(Started { piece_sums, ..started })
    }
}

#[repr(C)]
pub(in crate::markov) struct RawProduct(
    In<Slice>,
    In<Unit>,
    [In<u32>; 2],
    [In<f64>; 3],
    [f64; 2],
    u64,
);

impl Argument for &Started<'_> {
    type Raw = RawProduct;
    fn raw(self) -> RawProduct {
        let Compact { slices, records, first_overflow, first_piece, table, rows, .. } = self.matrix;
        let doubles = [table.raw(), self.piece_sums.raw(), self.x.raw()];
        let overflow = [first_overflow.raw(), first_piece.raw()];
        let affine = [self.affine.shift, self.affine.scale];
        RawProduct(slices.raw(), records.raw(), overflow, doubles, affine, *rows as u64)
    }
    fn cuda_type() -> String {
        "Product".into()
    }
}
