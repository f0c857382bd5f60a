//! Building a matrix on all threads of the CPU in one pass, with no count of its rows before it.
//!
//! Each task writes its rows to a buffer that stays in the cache. They are copied to the result once
//! all earlier tasks have been, and no thread waits for that. The result starts with room for the
//! most entries that it may have, but takes only the pages that are written.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::Accumulator;
use crate::primitives::exclusive_scan;
use crate::sparse::csr::Csr;
use crate::{Array, Element, Error, Result, Scalar, cpu};

/// The rows that a task has written.
pub(crate) struct Piece<T> {
    lengths: Vec<u64>,
    /// These two may be longer than `len`.
    columns: Vec<u32>,
    values: Vec<T>,
    len: usize,
}

impl<T: Scalar> Piece<T> {
    fn new() -> Self {
        Self { lengths: Vec::new(), columns: Vec::new(), values: Vec::new(), len: 0 }
    }

    /// The entries so far.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Room for the next entries. They count once their rows have been ended.
    #[inline(always)]
    pub fn room(&mut self, entries: usize) -> Result<(&mut [u32], &mut [T])> {
        let span = self.len..self.len + entries;
        if span.end > self.columns.len() {
            self.grow(2 * span.end)?;
        }
        Ok((&mut self.columns[span.clone()], &mut self.values[span]))
    }

    /// Makes a row of the next entries that have been written.
    #[inline(always)]
    pub fn end_row(&mut self, length: usize) {
        self.lengths.push(length as u64);
        self.len += length;
    }

    #[inline(always)]
    pub fn push_row(&mut self, columns: &[u32], values: &[T]) -> Result<()> {
        let room = self.room(columns.len())?;
        room.0.copy_from_slice(columns);
        room.1.copy_from_slice(values);
        self.end_row(columns.len());
        Ok(())
    }

    /// Drains the first `count` sums into as many sorted rows.
    #[inline(always)]
    pub fn push_sorted<const K: usize>(
        &mut self,
        sums: &mut Accumulator<T, K>,
        count: usize,
    ) -> Result<()> {
        let length = sums.columns().len();
        sums.sort();
        sums.drain_into(count, self.room(count * length)?);
        (0..count).for_each(|_| self.end_row(length));
        Ok(())
    }

    #[cold]
    fn grow(&mut self, len: usize) -> Result<()> {
        let more = len - self.columns.len();
        cpu::extend(&mut self.columns, std::iter::repeat_n(0, more))?;
        cpu::extend(&mut self.values, std::iter::repeat_n(T::zero(), more))
    }
}

/// A part of the result's arrays, with each row's length in the place of its offset.
struct Target<'a, T> {
    lengths: &'a mut [u64],
    columns: &'a mut [u32],
    values: &'a mut [T],
}

impl<T: Scalar> Target<'_, T> {
    /// Takes the start for a piece, if that fits.
    fn split_off(&mut self, piece: &Piece<T>) -> Option<Self> {
        Some(Self {
            lengths: cpu::take(&mut self.lengths, piece.lengths.len()),
            columns: self.columns.split_off_mut(..piece.len)?,
            values: self.values.split_off_mut(..piece.len)?,
        })
    }

    /// Moves a piece's rows here, and leaves it empty.
    fn fill(self, piece: &mut Piece<T>) {
        self.lengths.copy_from_slice(&piece.lengths);
        self.columns.copy_from_slice(&piece.columns[..piece.len]);
        self.values.copy_from_slice(&piece.values[..piece.len]);
        piece.lengths.clear();
        piece.len = 0;
    }
}

/// The pieces that have come before their turn.
struct Queue<'a, T> {
    waiting: BTreeMap<usize, Piece<T>>,
    next_task: usize,
    unwritten: Target<'a, T>,
}

impl<'a, T: Scalar> Queue<'a, T> {
    /// Takes a task's piece. Returns all whose turn has come with their places, unless one has none.
    fn hand_in(&mut self, task: usize, piece: Piece<T>) -> Option<Vec<(Piece<T>, Target<'a, T>)>> {
        self.waiting.insert(task, piece);
        let mut ready = Vec::new();
        while let Some(piece) = self.waiting.remove(&self.next_task) {
            let target = self.unwritten.split_off(&piece)?;
            ready.push((piece, target));
            self.next_task += 1;
        }
        Some(ready)
    }
}

/// The matrix whose rows `write` appends, some at a time, with a workspace for each thread.
///
/// There is none if it would have more than `most_entries`, or if `write` gives up by returning false.
pub(crate) fn appended<T: Scalar, W>(
    shape @ (rows, _): (usize, usize),
    (most_entries, rows_per_task): (usize, usize),
    workspace: impl Fn() -> Result<W> + Sync,
    write: impl Fn(&mut W, Range<usize>, &mut Piece<T>) -> Result<bool> + Sync,
) -> Result<Option<Csr<T>>> {
    let mut offsets = Array::from(cpu::zeros::<u64>(rows + 1)?);
    let mut columns = cpu::zeros(most_entries)?;
    let mut values = cpu::zeros(most_entries)?;
    let unwritten =
        Target { lengths: offsets.host_mut(), columns: &mut columns, values: &mut values };
    let queue = Mutex::new(Queue { waiting: BTreeMap::new(), next_task: 0, unwritten });
    let has_given_up = AtomicBool::new(false);

    let append = |(workspace, piece): &mut (W, Piece<T>), task: usize| {
        let own = task * rows_per_task..rows.min((task + 1) * rows_per_task);
        let is_whole = cpu::with_simd(
            #[inline(always)]
            || write(workspace, own, piece),
        )?;
        let hand_in = || {
            let written = std::mem::replace(piece, Piece::new());
            queue.lock().expect("nothing panics under the lock").hand_in(task, written)
        };
        let Some(ready) = is_whole.then(hand_in).flatten() else { return Ok(false) };
        for (mut written, target) in ready {
            target.fill(&mut written);
            *piece = written;
        }
        Ok::<_, Error>(true)
    };
    cpu::map_in_order(
        rows.div_ceil(rows_per_task),
        || Ok((workspace()?, Piece::new())),
        |own, task| {
            if !has_given_up.load(Relaxed) && !append(own, task)? {
                has_given_up.store(true, Relaxed);
            }
            Ok(())
        },
    )?;
    drop(queue);
    if has_given_up.into_inner() {
        return Ok(None);
    }
    exclusive_scan(offsets.view_mut())?;
    let nnz = offsets.host()[rows] as usize;
    Ok(Some(Csr {
        shape,
        offsets,
        columns: shortened(columns, nnz),
        values: shortened(values, nnz),
    }))
}

fn shortened<E: Element>(mut elements: Vec<E>, len: usize) -> Array<E> {
    elements.truncate(len);
    elements.shrink_to_fit();
    elements.into()
}
