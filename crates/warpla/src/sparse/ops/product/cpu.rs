//! The sparse product on the CPU. Each thread gathers a row in arrays as long as a row can be.
//!
//! The rows of one node have the same pattern. Such *twins* are counted once, and share their pass
//! over the right factor.

use std::ops::Range;
use std::sync::Mutex;

use super::{Factor, Order};
use crate::sparse::csr::{Csr, HostRows};
use crate::sparse::ops::Accumulator;
use crate::{Result, Scalar, cpu, interrupt};

/// The terms in a task, which make about a tenth of a millisecond of work.
pub(super) const TERMS_PER_TASK: f64 = 65_536.0;

/// The most twins in a pass. It suits nodes with three unknowns, and with six rigid-body modes.
pub(super) const TWINS: usize = 3;

fn rows_per_task<T>(a: Factor<T>, b: Factor<T>) -> usize {
    let rows = (TERMS_PER_TASK / (a.mean_row_length * b.mean_row_length + 1.0)).ceil() as usize;
    rows.next_multiple_of(TWINS)
}

/// Whether a row has the same columns as the one before.
#[inline(always)]
fn is_twin<T>(rows: &HostRows<T>, row: usize) -> bool {
    let (own, before) = (rows.row(row).0, rows.row(row - 1).0);
    own.first() == before.first() && own == before
}

/// Runs the tasks with a workspace for each thread.
fn run<I: Send, W>(
    tasks: impl Iterator<Item = I>,
    workspace: impl Fn() -> Result<W> + Sync,
    work: impl Fn(&mut W, I) -> Result<()> + Sync,
) -> Result<()> {
    let tasks = cpu::listed(tasks.map(|task| Mutex::new(Some(task))))?;
    let run_one = |workspace: &mut W, number: usize| {
        let task = tasks[number].lock().expect("no other thread has it").take();
        cpu::with_simd(
            #[inline(always)]
            || work(workspace, task.expect("each task runs once")),
        )
    };
    cpu::map_in_order(tasks.len(), workspace, run_one).map(drop)
}

/// Finds the length of each row of A B, and returns their sum.
pub(super) fn count<T: Scalar>(a: Factor<T>, b: Factor<T>, lengths: &mut [u64]) -> Result<usize> {
    let size = rows_per_task(a, b);
    let left = a.rows.host();
    let right = b.rows.host();
    run(
        lengths.chunks_mut(size).enumerate(),
        || cpu::zeros::<u32>(b.columns),
        #[inline(always)]
        |stamps, (task, lengths)| {
            let stamps = &mut stamps[..];
            let mut found = 0;
            for (row, length) in (task * size..).zip(lengths) {
                if row > task * size && is_twin(&left, row) {
                    *length = found;
                    continue;
                }
                // A column is in this row once it bears this stamp.
                let stamp = row as u32 + 1;
                found = 0;
                for &middle in left.row(row).0 {
                    for &column in right.row(middle as usize).0 {
                        found += u64::from(stamps[column as usize] != stamp);
                        stamps[column as usize] = stamp;
                    }
                }
                *length = found;
                check_after(found as usize)?;
            }
            Ok(())
        },
    )?;
    Ok(lengths.iter().sum::<u64>() as usize)
}

/// Rows that are far longer than the mean make a task long too.
#[inline(always)]
pub(super) fn check_after(row_length: usize) -> Result<()> {
    if row_length > 4096 { interrupt::check() } else { Ok(()) }
}

/// Cuts the rows into runs of twins.
#[inline(always)]
pub(super) fn twins<T>(
    left: HostRows<T>,
    mut rows: Range<usize>,
) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(
        #[inline(always)]
        move || {
            let first = rows.next()?;
            let others = rows.clone().take(TWINS - 1);
            rows.start += others.take_while(|&row| is_twin(&left, row)).count();
            Some(first..rows.start)
        },
    )
}

/// Adds the products of at most `K` twins with the right factor.
#[inline(always)]
pub(super) fn add_rows<T: Scalar, const K: usize>(
    sums: &mut Accumulator<T, K>,
    [left, right]: [HostRows<T>; 2],
    rows: Range<usize>,
) {
    let factors: [&[T]; K] =
        std::array::from_fn(|k| left.row((rows.start + k).min(rows.end - 1)).1);
    for (place, &middle) in left.row(rows.start).0.iter().enumerate() {
        sums.add(std::array::from_fn(|k| factors[k][place]), right.row(middle as usize));
    }
}

/// Writes the rows of the product for some twins, and leaves the rest of the result's arrays.
#[inline(always)]
fn fill_twins<T: Scalar, const K: usize>(
    sums: &mut Accumulator<T, K>,
    factors: [HostRows<T>; 2],
    (rows, order): (Range<usize>, Order),
    (columns, values): &mut (&mut [u32], &mut [T]),
) -> Result<()> {
    add_rows(sums, factors, rows.clone());
    if order == Order::Ascending {
        sums.sort();
    }
    let entries = rows.len() * sums.columns().len();
    sums.drain_into(rows.len(), (cpu::take(columns, entries), cpu::take(values, entries)));
    check_after(entries)
}

/// Fills the columns and values of C = A B, whose offsets are set.
pub(super) fn fill<T: Scalar>(
    a: Factor<T>,
    b: Factor<T>,
    order: Order,
    c: &mut Csr<T>,
) -> Result<()> {
    let left = a.rows.host();
    let right = b.rows.host();
    let offsets = c.offsets.host();
    let mut columns = c.columns.host_mut();
    let mut values = c.values.host_mut();
    let tasks = cpu::ranges(0..left.rows(), rows_per_task(a, b)).map(|rows| {
        let len = (offsets[rows.end] - offsets[rows.start]) as usize;
        (rows, (cpu::take(&mut columns, len), cpu::take(&mut values, len)))
    });
    run(
        tasks,
        || Ok((Accumulator::<T, 1>::new(b.columns)?, None)),
        #[inline(always)]
        |(single, shared), (rows, mut unwritten)| {
            for rows in twins(left, rows) {
                if rows.len() == 1 {
                    fill_twins(single, [left, right], (rows, order), &mut unwritten)?;
                    continue;
                }
                let sums = match &mut *shared {
                    Some(sums) => sums,
                    none => none.insert(Accumulator::<T, TWINS>::new(b.columns)?),
                };
                fill_twins(sums, [left, right], (rows, order), &mut unwritten)?;
            }
            Ok(())
        },
    )
}

/// Fills the values of C = A B, whose pattern is set.
pub(super) fn fill_values<T: Scalar>(a: Factor<T>, b: Factor<T>, c: &mut Csr<T>) -> Result<()> {
    let left = a.rows.host();
    let right = b.rows.host();
    let offsets = c.offsets.host();
    let columns = c.columns.host();
    let mut values = c.values.host_mut();
    let tasks = cpu::ranges(0..left.rows(), rows_per_task(a, b)).map(|rows| {
        let len = (offsets[rows.end] - offsets[rows.start]) as usize;
        (rows, cpu::take(&mut values, len))
    });
    run(
        tasks,
        || cpu::zeros::<T>(b.columns),
        #[inline(always)]
        |sums, (rows, mut values)| {
            let sums = &mut sums[..];
            for row in rows {
                let (middles, factors) = left.row(row);
                for (&middle, &factor) in middles.iter().zip(factors) {
                    let (columns, values) = right.row(middle as usize);
                    for (&column, &value) in columns.iter().zip(values) {
                        sums[column as usize] += factor * value;
                    }
                }
                let own = &columns[offsets[row] as usize..offsets[row + 1] as usize];
                for (value, &column) in cpu::take(&mut values, own.len()).iter_mut().zip(own) {
                    *value = std::mem::replace(&mut sums[column as usize], T::zero());
                }
                check_after(own.len())?;
            }
            Ok(())
        },
    )
}
