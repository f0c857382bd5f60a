//! The product with CSR on the CPU, a task to a tile.

use std::ops::Range;

use super::Plain;
use crate::primitives::add_up;
use crate::scalar::Math;
use crate::sparse::blend::Blend;
use crate::sparse::indices::either_width;
use crate::sparse::interleaved::for_each_group;
use crate::{Result, Scalar, cpu};

/// Shorter rows use one accumulator, not four, because their additions already overlap with those
/// of the next rows.
const LEAST_FOR_FOUR_SUMS: usize = 12;

impl<T: Scalar> Plain<T> {
    /// y = α A x + β y. Row numbers are ignored: y has this matrix's own rows.
    pub(super) fn multiply_on_cpu(
        &self,
        count: usize,
        x: &[T],
        blend: Blend<T>,
        y: &mut [T],
    ) -> Result<()> {
        let values = self.values.host();
        either_width!(&self.columns, columns => {
            let columns = columns.host();
            let entries = move |span: Range<usize>| (&columns[span.clone()], &values[span]);
            if count == 1 && self.tiles.is_scattered {
                self.for_each_run(|| 1, blend, y, #[inline(always)] move |span, blend, y| {
                    blend.store(scattered_product(columns, values, span, x), &mut y[0])
                })
            } else if count == 1 {
                self.for_each_run(|| 1, blend, y, #[inline(always)] move |span, blend, y| {
                    cpu::prefetch_ahead::<16, _>(values, span.start);
                    cpu::prefetch_ahead::<16, _>(columns, span.start);
                    blend.store(run_product(entries(span), x, 0), &mut y[0])
                })
            } else {
                self.for_each_run(|| count, blend, y, #[inline(always)] move |span, blend, y| {
                    for_each_group!(count, first, N => {
                        let totals: [T; N] = run_products(entries(span.clone()), count, first, x);
                        blend.store_all(&totals, &mut y[first..][..N]);
                    })
                })
            }
        })
    }

    /// Calls `multiply` for each row's entries with its part of y, and adds up the rows that are
    /// split between tiles.
    ///
    /// The number of vectors is a function, so that the compiler sees when it is one.
    fn for_each_run(
        &self,
        vectors: impl Fn() -> usize + Sync,
        blend: Blend<T>,
        y: &mut [T],
        multiply: impl Fn(Range<usize>, Blend<T>, &mut [T]) + Sync + Copy,
    ) -> Result<()> {
        let count = vectors();
        let offsets = self.offsets.host();
        let cuts = self.tiles.cuts.host();
        let mut rest = &mut *y;
        let tasks = cuts.windows(2).map(|tile| {
            (tile[0], tile[1], cpu::take(&mut rest, (tile[1].row - tile[0].row) as usize * count))
        });
        let pieces = cpu::try_map(
            tasks,
            #[inline(always)]
            |(from, to, y)| {
                // With local copies, the compiler knows that stores to y cannot change these.
                let count = vectors();
                let (offsets, blend, multiply) = (offsets, blend, multiply);
                let is_split = from.splits_row + to.splits_row > 0;
                let mut pieces = vec![T::zero(); if is_split { 2 * count } else { 0 }];
                let mut rows = (from.row as usize..).zip(y.chunks_exact_mut(count));
                let mut begin = from.entry as usize;
                if let Some((row, _)) = (from.splits_row > 0).then(|| rows.next()).flatten() {
                    multiply(begin..offsets.get(row + 1), Blend::overwriting(), &mut pieces);
                    begin = offsets.get(row + 1);
                }
                for (row, y) in rows {
                    let end = offsets.get(row + 1);
                    multiply(begin..end, blend, y);
                    begin = end;
                }
                if to.splits_row > 0 {
                    multiply(begin..to.entry as usize, Blend::overwriting(), &mut pieces[count..]);
                }
                Ok(pieces)
            },
        )?;

        let mut totals = Vec::new();
        for (tile, pieces) in cuts.windows(2).zip(&pieces).filter(|(_, pieces)| !pieces.is_empty())
        {
            let (head, tail) = pieces.split_at(count);
            if tile[0].splits_row > 0 && tile[1].row > tile[0].row {
                totals.iter_mut().zip(head).for_each(|(total, &piece)| *total += piece);
                blend.store_all(&totals, &mut y[tile[0].row as usize * count..][..count]);
                totals.clear();
            }
            totals.resize(count, T::zero());
            totals.iter_mut().zip(tail).for_each(|(total, &piece)| *total += piece);
        }
        Ok(())
    }
}

/// A run of entries times the part of a vector that starts at column `x_start`.
#[inline(always)]
pub(crate) fn run_product<S: Scalar, T: Scalar, C: Copy + Into<u64>>(
    (columns, values): (&[C], &[S]),
    x: &[T],
    x_start: usize,
) -> T {
    let term = |column: C, value: S| value.cast::<T>() * x[column.into() as usize - x_start];
    let in_turn = |columns: &[C], values: &[S]| {
        add_up(columns.iter().zip(values).map(|(&column, &value)| term(column, value)))
    };
    if columns.len() < LEAST_FOR_FOUR_SUMS {
        return in_turn(columns, values);
    }
    let mut totals = [T::zero(); 4];
    let ((columns, last_columns), (values, last_values)) =
        (columns.as_chunks::<4>(), values.as_chunks::<4>());
    for (columns, values) in columns.iter().zip(values) {
        (0..4).for_each(|k| totals[k] += term(columns[k], values[k]));
    }
    (totals[0] + totals[2]) + (totals[1] + totals[3]) + in_turn(last_columns, last_values)
}

/// Multiplies a run of entries by x, and prefetches the elements of x that later entries need.
/// Without that, each mispredicted end of a row would also cancel the reads in flight.
#[inline(always)]
fn scattered_product<T: Scalar, C: Copy + Into<u64>>(
    columns: &[C],
    values: &[T],
    span: Range<usize>,
    x: &[T],
) -> T {
    const AHEAD: usize = 64;
    let later = columns.get(span.start + AHEAD..span.end + AHEAD).unwrap_or(&columns[span.clone()]);
    let entries = columns[span.clone()].iter().zip(&values[span]);
    add_up(entries.zip(later).map(|((&column, &value), &later)| {
        cpu::prefetch(x, later.into() as usize);
        value * x[column.into() as usize]
    }))
}

/// A run of entries times `N` of `count` interleaved vectors, from vector `first` on.
#[inline(always)]
fn run_products<const N: usize, T: Scalar, C: Copy + Into<u64>>(
    (columns, values): (&[C], &[T]),
    count: usize,
    first: usize,
    x: &[T],
) -> [T; N] {
    let mut totals = [T::zero(); N];
    for (&column, &value) in columns.iter().zip(values) {
        let x = &x[column.into() as usize * count + first..][..N];
        for k in 0..N {
            totals[k] += value * x[k];
        }
    }
    totals
}
