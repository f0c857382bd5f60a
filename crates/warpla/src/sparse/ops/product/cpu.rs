//! The sparse product on the CPU. Each thread gathers a row in arrays as long as a row can be.

use std::sync::Mutex;

use super::{Factor, Order};
use crate::sparse::csr::Csr;
use crate::{Result, Scalar, cpu, interrupt};

/// The terms in a task, which make about a tenth of a millisecond of work.
const TERMS_PER_TASK: f64 = 65_536.0;

fn rows_per_task<T>(a: Factor<T>, b: Factor<T>) -> usize {
    (TERMS_PER_TASK / (a.mean_row_length * b.mean_row_length + 1.0)).ceil() as usize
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
            for (row, length) in (task * size..).zip(lengths) {
                // A column is in this row once it bears this stamp.
                let stamp = row as u32 + 1;
                let mut found = 0;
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
fn check_after(row_length: usize) -> Result<()> {
    if row_length > 4096 { interrupt::check() } else { Ok(()) }
}

/// The sum that a column has gathered, if it bears the current row's stamp.
#[derive(Clone, Copy)]
struct Slot<T> {
    stamp: u32,
    sum: T,
}

// SAFETY: both fields may be all zeros.
unsafe impl<T: Scalar> bytemuck::Zeroable for Slot<T> {}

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
        (rows, cpu::take(&mut columns, len), cpu::take(&mut values, len))
    });
    run(
        tasks,
        || Ok((cpu::zeros::<Slot<T>>(b.columns)?, cpu::zeros::<u32>(b.columns + 1)?)),
        #[inline(always)]
        |(slots, found), (rows, mut columns, mut values)| {
            let slots = &mut slots[..];
            let found = &mut found[..];
            for row in rows {
                let stamp = row as u32 + 1;
                let mut length = 0;
                let (middles, factors) = left.row(row);
                for (&middle, &factor) in middles.iter().zip(factors) {
                    let (columns, values) = right.row(middle as usize);
                    for (&column, &value) in columns.iter().zip(values) {
                        // Whether a column is new cannot be predicted, so nothing branches on it.
                        let slot = &mut slots[column as usize];
                        found[length] = column;
                        length += usize::from(slot.stamp != stamp);
                        *slot = Slot { stamp, sum: slot.sum + factor * value };
                    }
                }
                if order == Order::Ascending {
                    found[..length].sort_unstable();
                }
                cpu::take(&mut columns, length).copy_from_slice(&found[..length]);
                for (value, &column) in cpu::take(&mut values, length).iter_mut().zip(&*found) {
                    *value = std::mem::replace(&mut slots[column as usize].sum, T::zero());
                }
                check_after(length)?;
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
