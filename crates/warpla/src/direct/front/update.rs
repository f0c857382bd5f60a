//! Applying a run of pivots to later columns, by matrix products.
//!
//! The tiles depend on the front alone, so the sums do not depend on the number of threads.

use std::ops::Range;

use faer::linalg::matmul::triangular::BlockStructure::{Rectangular, TriangularLower};
use faer::linalg::matmul::{matmul, triangular};
use faer::linalg::triangular_solve::solve_unit_lower_triangular_in_place;
use faer::reborrow::IntoConst;
use faer::{Accum, MatMut, MatRef, Par};

use super::{Front, Symmetry};
use crate::scalar::Math;
use crate::{Complex64, Result, Scalar, cpu};

/// The rows and the columns of one task.
const TILE: (usize, usize) = (768, 384);

/// Evaluates `$work` with `$field` naming the type `W`, which must be one that `faer` knows.
macro_rules! in_field {
    ($field:ident => $work:expr) => {
        if W::IS_COMPLEX {
            type $field = Complex64;
            $work
        } else {
            type $field = f64;
            $work
        }
    };
}

impl<W: Scalar> Front<'_, W> {
    /// Applies the pivots from `first` on to these columns.
    pub(super) fn update(&mut self, first: usize, columns: Range<usize>) -> Result<()> {
        let (done, size) = (self.done(), self.size);
        if first == done || columns.is_empty() {
            return Ok(());
        }
        let weighted = match self.symmetry {
            Symmetry::General => None,
            _ => Some(self.weighted_rows(first, columns.clone())?),
        };
        let (factored, rest) = self.values.split_at_mut(columns.start * size);
        let (factored, rest) =
            (&factored[first * size..done * size], &mut rest[..columns.len() * size]);
        in_field!(F => {
            let lower = MatRef::<F>::from_column_major_slice(bytemuck::cast_slice(factored), size, done - first);
            let target = MatMut::<F>::from_column_major_slice_mut(bytemuck::cast_slice_mut(rest), size, columns.len());
            match &weighted {
                None => update_general(lower.get(first.., ..), target.get_mut(first.., ..)),
                Some(weighted) => update_hermitian(
                    lower.get(columns.start.., ..),
                    MatRef::from_column_major_slice(bytemuck::cast_slice(weighted), columns.len(), done - first),
                    target.get_mut(columns.start.., ..),
                ),
            }
        })
    }

    /// These rows of the conjugate of L D, from the pivot `first` on, in column-major order.
    fn weighted_rows(&self, first: usize, rows: Range<usize>) -> Result<Vec<W>> {
        let mut weighted = cpu::zeros::<W>(rows.len() * (self.done() - first))?;
        let per_task = cpu::TASK.div_ceil(rows.len()).max(2 * TILE.1 / 16);
        let tasks = weighted.chunks_mut(per_task * rows.len()).zip((first..).step_by(per_task));
        cpu::for_each(
            tasks,
            #[inline(always)]
            |(part, start)| {
                for (target, own) in part.chunks_mut(rows.len()).zip(start..) {
                    let mut add = |column: usize, weight: W| {
                        for (sum, &value) in
                            target.iter_mut().zip(self.column(column, rows.clone()))
                        {
                            *sum += (value * weight).conj();
                        }
                    };
                    add(own, self.pivots[own].diagonal);
                    if !self.pivots[own].below.is_zero() {
                        add(own + 1, self.pivots[own].below);
                    } else if own > first && !self.pivots[own - 1].below.is_zero() {
                        add(own - 1, self.pivots[own - 1].below.conj());
                    }
                }
            },
        );
        Ok(weighted)
    }
}

trait Field: faer::traits::ComplexField<Canonical = Self> + Scalar {}
impl Field for f64 {}
impl Field for Complex64 {}

/// target −= left · right, or only its lower triangle.
struct Tile<'a, F> {
    target: MatMut<'a, F>,
    left: MatRef<'a, F>,
    right: MatRef<'a, F>,
    is_triangle: bool,
}

impl<'a, F: Field> Tile<'a, F> {
    /// Cuts a rectangle into tiles of limited height.
    fn cut(
        mut target: MatMut<'a, F>,
        mut left: MatRef<'a, F>,
        right: MatRef<'a, F>,
        tiles: &mut Vec<Self>,
    ) {
        while target.nrows() > 0 {
            let height = target.nrows().div_ceil(target.nrows().div_ceil(TILE.0));
            let (own, own_left);
            (own, target) = target.split_at_row_mut(height);
            (own_left, left) = left.split_at_row(height);
            tiles.push(Self { target: own, left: own_left, right, is_triangle: false });
        }
    }

    fn subtract(self) -> Result<()> {
        let Self { target, left, right, is_triangle } = self;
        let factor = F::from_parts(-1.0, 0.0);
        match is_triangle {
            true => triangular::matmul(
                target,
                TriangularLower,
                Accum::Add,
                left,
                Rectangular,
                right,
                Rectangular,
                factor,
                Par::Seq,
            ),
            false => matmul(target, Accum::Add, left, right, factor, Par::Seq),
        }
        Ok(())
    }
}

/// Cuts a matrix into strips of limited width, and gives the first column of each.
fn strips<F>(mut rest: MatMut<F>) -> Vec<(usize, MatMut<F>)> {
    let width = rest.ncols().div_ceil(rest.ncols().div_ceil(TILE.1));
    let mut strips = Vec::new();
    while rest.ncols() > 0 {
        let (own, columns) = (strips.len() * width, width.min(rest.ncols()));
        let strip;
        (strip, rest) = rest.split_at_col_mut(columns);
        strips.push((own, strip));
    }
    strips
}

/// target −= lower · weightedᵀ, on and below the diagonal.
fn update_hermitian<F: Field>(
    lower: MatRef<F>,
    weighted: MatRef<F>,
    target: MatMut<F>,
) -> Result<()> {
    let mut tiles = Vec::new();
    for (start, strip) in strips(target) {
        let width = strip.ncols();
        let right = weighted.subrows(start, width).transpose();
        let (target, below) = strip.get_mut(start.., ..).split_at_row_mut(width);
        tiles.push(Tile { target, left: lower.subrows(start, width), right, is_triangle: true });
        Tile::cut(below, lower.get(start + width.., ..), right, &mut tiles);
    }
    cpu::try_for_each(tiles, Tile::subtract)
}

/// Solves for the pivots' rows of the target, and subtracts their multiples from the other rows.
fn update_general<F: Field>(lower: MatRef<F>, target: MatMut<F>) -> Result<()> {
    let pivots = lower.ncols();
    let (triangle, left) = lower.split_at_row(pivots);
    let solved = cpu::try_map(strips(target), |(_, strip)| {
        let (mut upper, below) = strip.split_at_row_mut(pivots);
        solve_unit_lower_triangular_in_place(triangle, upper.as_mut(), Par::Seq);
        Ok((upper, below))
    })?;
    let mut tiles = Vec::new();
    for (upper, below) in solved {
        Tile::cut(below, left, upper.into_const(), &mut tiles);
    }
    cpu::try_for_each(tiles, Tile::subtract)
}
