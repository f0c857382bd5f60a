//! A frontal matrix: some states to eliminate, and all their neighbours.

use std::ops::Range;

use super::number::{FLUSHED, Number, add_multiple};
use crate::{Result, cpu, interrupt};

/// The states that are eliminated between two updates of the rest.
const PANEL: usize = 64;
const ROWS_PER_TASK: usize = 192;

/// For each of some states, a row with its probabilities of jumping to each of them, and last with that
/// of leaving the part. They are in the number type's unit, and the diagonal is ignored.
pub(super) struct Front<N> {
    pub states: Vec<u32>,
    pub rows: Vec<N>,
}

impl<N: Number> Front<N> {
    /// `rows` is only room, such as an earlier front's. Fresh memory would cost more in page faults than
    /// a thin front does in arithmetic.
    pub fn zeros(states: Vec<u32>, mut rows: Vec<N>) -> Result<Self> {
        let len = states.len() * (states.len() + 1);
        if rows.capacity() < len {
            drop(rows);
            rows = cpu::zeros(len + len / 4)?;
        }
        rows.clear();
        rows.resize(len, N::zeroed());
        Ok(Self { states, rows })
    }

    pub fn width(&self) -> usize {
        self.states.len() + 1
    }

    /// Eliminates the first `count` states. Removing k adds p(i, k) p(k, j) / s to each p(i, j),
    /// where s is the sum of k's probabilities of jumping to a later state or leaving.
    ///
    /// Afterwards column k holds the p(i, k) of the later states, its diagonal entry holds s, and the
    /// rest of row k holds p(k, j) / s. Returns false if some s has underflowed.
    pub fn eliminate(&mut self, count: usize) -> Result<bool> {
        let width = self.width();
        for panel in cpu::ranges(0..count, PANEL) {
            if width > ROWS_PER_TASK {
                interrupt::check()?;
            }
            let rows = &mut self.rows[panel.start * width..];
            let (pivots, rest) = rows.split_at_mut(panel.len() * width);
            let is_regular = cpu::with_simd(
                #[inline(always)]
                || factor(pivots, width, panel.clone()),
            );
            if !is_regular {
                return Ok(false);
            }
            cpu::try_for_each(
                rest.chunks_mut(ROWS_PER_TASK * width),
                #[inline(always)]
                |rows| {
                    for row in rows.chunks_mut(width) {
                        forward(&mut row[..panel.end], pivots, width, panel.start);
                    }
                    N::update(rows, pivots, width, panel.clone());
                    Ok(())
                },
            )?;
        }
        Ok(true)
    }

    /// What is left after [`eliminate`](Self::eliminate): the rows without the first states.
    pub fn schur_complement(&self, count: usize) -> Result<Vec<N>> {
        let width = self.width();
        let mut rows = cpu::with_capacity((width - count) * (width - count - 1))?;
        self.rows.chunks(width).skip(count).for_each(|row| rows.extend(&row[count..]));
        Ok(rows)
    }
}

/// Eliminates the pivots from one row. They are the consecutive states from `first` on.
#[inline(always)]
fn forward<N: Number>(row: &mut [N], pivots: &[N], width: usize, first: usize) {
    for (column, pivot) in (first..).zip(pivots.chunks(width)) {
        let (before, after) = row.split_at_mut(column + 1);
        before[column] = before[column].flushed(1.0);
        add_multiple(after, before[column], &pivot[column + 1..]);
    }
}

/// Turns the panel's own rows into probabilities of moving to each later state.
#[inline(always)]
fn factor<N: Number>(pivots: &mut [N], width: usize, panel: Range<usize>) -> bool {
    for column in panel.clone() {
        let (earlier, row) = pivots.split_at_mut((column - panel.start) * width);
        let row = &mut row[..width];
        forward(row, earlier, width, panel.start);
        // The GTH step: the pivot is the sum of the row's other entries, so nothing is subtracted.
        let pivot = N::accurate_sum(&row[column + 1..]).flushed(1.0);
        if pivot.is_zero() {
            return false;
        }
        row[column + 1..].iter_mut().for_each(|entry| *entry = (*entry / pivot).flushed(FLUSHED));
        row[column] = pivot;
    }
    true
}
