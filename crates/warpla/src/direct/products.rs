//! Dense matrix products, for eliminations outside this module.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

/// `rows[:, rest] += rows[:, panel] · pivots[:, rest]` on one thread, where `rest` is the columns
/// after the panel. Both matrices are stored row by row, and have this width.
pub(crate) fn update_trailing(
    rows: &mut [f64],
    pivots: &[f64],
    width: usize,
    panel: std::ops::Range<usize>,
) {
    let height = rows.len() / width;
    let (left, rest) =
        MatMut::from_row_major_slice_mut(rows, height, width).split_at_col_mut(panel.end);
    let left = left.subcols_mut(panel.start, panel.len());
    let right = MatRef::from_row_major_slice(pivots, panel.len(), width).get(.., panel.end..);
    matmul(
        rest.transpose_mut(),
        Accum::Add,
        right.transpose(),
        left.as_ref().transpose(),
        1.0,
        Par::Seq,
    );
}

/// `target = rows · square` on one thread, for matrices of this width that are stored row by row.
pub(crate) fn multiply_dense(target: &mut [f64], rows: &[f64], square: &[f64], width: usize) {
    let height = rows.len() / width;
    let target = MatMut::from_column_major_slice_mut(target, width, height);
    let rows = MatRef::from_column_major_slice(rows, width, height);
    let square = MatRef::from_column_major_slice(square, width, width);
    matmul(target, Accum::Replace, square, rows, 1.0, Par::Seq);
}
