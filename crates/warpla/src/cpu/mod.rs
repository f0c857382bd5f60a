//! Threads and run-time SIMD dispatch.
//!
//! Work is cut into tasks whose sizes depend on the data alone, and results come back in task
//! order, so that no sum depends on the number of threads.

mod memory;
mod pool;
mod system;
mod waves;
mod workers;

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicUsize, Ordering::Relaxed};

pub use memory::{collect, extend, listed, prefetch, zeros};
pub(crate) use memory::{
    concat, copied, copy_past_caches, filled, prefetch_address, prefetch_ahead, push, reserve,
    sort_stably, with_capacity,
};
pub(crate) use pool::{THREAD_BYTES, join, on_pool, threads};
pub use system::available_memory;
pub(crate) use system::{share_machine, system_fact};
pub(crate) use waves::in_waves;

use crate::interrupt::{self, Relay};
use crate::{Element, Result, headroom};

/// The vector elements in one task, which make some microseconds of work.
pub(crate) const TASK: usize = 16_384;

/// Runs `work` compiled for the widest SIMD unit present. That applies only to code that is inlined
/// into it, so mark the closure and its callees `#[inline(always)]`.
#[inline(always)]
pub(crate) fn with_simd<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

/// Runs the tasks on all threads and returns their results in order.
///
/// `work` runs [`with_simd`].
pub(crate) fn map<I: Send, R: Send>(
    tasks: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> R + Sync,
) -> Vec<R> {
    let run = |task| {
        with_simd(
            #[inline(always)]
            || work(task),
        )
    };
    map_listed(tasks.into_iter().collect(), &run, &|| ())
}

/// [`map`] for long work. Ctrl-C or an error ends it before the next task, and ends the running
/// ones at their next [`interrupt::check`]. Of several errors it gives the earliest in time.
pub fn try_map<I: Send, R: Send>(
    tasks: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let run = |task| {
        with_simd(
            #[inline(always)]
            || work(task),
        )
    };
    try_map_listed(listed(tasks)?, &run)
}

fn try_map_listed<I: Send, R: Send>(
    tasks: Vec<I>,
    run: &(dyn Fn(I) -> Result<R> + Sync),
) -> Result<Vec<R>> {
    if tasks.len() < 2 {
        return tasks.into_iter().map(run).collect();
    }
    headroom::require_room(tasks.len() * size_of::<(Mutex<Option<I>>, [Option<R>; 2])>())?;
    let relay = Relay::default();
    let listen = || _ = relay.run(|| Ok(()));
    let results = map_listed(tasks, &|task| relay.run(|| run(task)), &listen);
    relay.finish()?;
    listed(results.into_iter().map(|result| result.expect("no task has failed")))
}

/// [`try_map`] for tasks that return nothing.
pub(crate) fn try_for_each<I: Send>(
    tasks: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> Result<()> + Sync,
) -> Result<()> {
    try_map(tasks, work).map(drop)
}

/// This takes the work as a trait object, so that each kernel is compiled once, and this function
/// only once for each pair of types.
fn map_listed<I: Send, R: Send>(
    tasks: Vec<I>,
    run: &(dyn Fn(I) -> R + Sync),
    idle: &dyn Fn(),
) -> Vec<R> {
    let mut results = Vec::with_capacity(tasks.len());
    if tasks.len() < 2 {
        for task in tasks {
            results.push(run(task));
        }
        return results;
    }
    // Each slot holds a task, and later its result. Only one thread ever takes a given lock.
    let mut slots = Vec::with_capacity(tasks.len());
    for task in tasks {
        slots.push(Mutex::new((Some(task), None)));
    }
    let run_at = |index: usize| {
        let (task, result) = &mut *slots[index].lock().expect("no other thread has it");
        *result = task.take().map(run);
    };
    pool::share_out(slots.len(), &run_at, idle);
    for slot in &mut slots {
        results.push(slot.get_mut().ok().and_then(|slot| slot.1.take()).expect("each task ran"));
    }
    results
}

/// [`map`] for tasks that return nothing.
pub(crate) fn for_each<I: Send>(tasks: impl IntoIterator<Item = I>, work: impl Fn(I) + Sync) {
    map(tasks, work);
}

/// Runs tasks that the threads take in ascending order, each thread with its own workspace. A task
/// may wait for an earlier one, which is always running or done. It must stop waiting when
/// [`interrupt::check`] fails.
pub(crate) fn map_in_order<W, R: Send>(
    count: usize,
    workspace: impl Fn() -> Result<W> + Sync,
    work: impl Fn(&mut W, usize) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next = AtomicUsize::new(0);
    let of_threads = try_map(0..threads().min(count), |_| {
        let mut kept = None;
        let tasks = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        collect(tasks.take_while(|&task| task < count).map(|task| {
            interrupt::check()?;
            let own = match &mut kept {
                Some(own) => own,
                none => none.insert(workspace()?),
            };
            Ok((task, work(own, task)?))
        }))
    })?;
    let mut results = listed(of_threads.into_iter().flatten())?;
    results.sort_unstable_by_key(|&(task, _)| task);
    listed(results.into_iter().map(|(_, result)| result))
}

/// Sets `target[i] = value(i)` on all threads.
pub(crate) fn fill_with<T: Send>(target: &mut [T], value: impl Fn(usize) -> T + Sync) {
    for_each(
        target.chunks_mut(TASK).enumerate(),
        #[inline(always)]
        |(task, chunk)| {
            for (offset, element) in chunk.iter_mut().enumerate() {
                *element = value(task * TASK + offset);
            }
        },
    );
}

/// The vector of `value(i)` for `i` below `len`, computed on all threads.
pub(crate) fn tabulate<T: Element>(
    len: usize,
    value: impl Fn(usize) -> T + Sync,
) -> Result<Vec<T>> {
    let mut vector = zeros(len)?;
    try_for_each(
        vector.chunks_mut(TASK).enumerate(),
        #[inline(always)]
        |(task, chunk)| {
            for (offset, element) in chunk.iter_mut().enumerate() {
                *element = value(task * TASK + offset);
            }
            Ok(())
        },
    )?;
    Ok(vector)
}

/// The first `i` below `len` that passes the test.
pub(crate) fn find(len: usize, test: impl Fn(usize) -> bool + Sync) -> Option<usize> {
    map(ranges(0..len, TASK), |mut range| range.find(|&i| test(i))).into_iter().flatten().next()
}

/// The largest `value(i)` for `i` below `len`, or minus infinity. NaN counts as infinity.
pub(crate) fn largest(len: usize, value: impl Fn(usize) -> f64 + Sync) -> f64 {
    let larger = |a: f64, b: f64| if b.is_nan() { f64::INFINITY } else { a.max(b) };
    let of_tasks =
        map(ranges(0..len, TASK), |range| range.map(&value).fold(-f64::INFINITY, larger));
    of_tasks.into_iter().fold(-f64::INFINITY, larger)
}

/// Cuts a range at the multiples of `size`.
pub(crate) fn ranges(
    whole: Range<usize>,
    size: usize,
) -> impl Iterator<Item = Range<usize>> + Clone {
    (whole.start / size..whole.end.div_ceil(size))
        .map(move |piece| (piece * size).max(whole.start)..((piece + 1) * size).min(whole.end))
        .filter(|range| !range.is_empty())
}

/// Splits the first `len` elements off `rest`, so that each task can own its part of an output.
pub(crate) fn take<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    rest.split_off_mut(..len).expect("the parts add up to the whole")
}

/// Lets all threads read and write the elements at once.
pub(crate) fn atomic_words(words: &mut [u32]) -> &[AtomicU32] {
    const { assert!(align_of::<AtomicU32>() == align_of::<u32>()) };
    // SAFETY: the types have one layout, and the elements are borrowed exclusively.
    unsafe { std::slice::from_raw_parts(words.as_mut_ptr().cast(), words.len()) }
}

/// Like [`atomic_words`].
pub(crate) fn atomic_bytes(bytes: &mut [u8]) -> &[AtomicU8] {
    // SAFETY: the types have one layout, and the elements are borrowed exclusively.
    unsafe { std::slice::from_raw_parts(bytes.as_mut_ptr().cast(), bytes.len()) }
}

/// In a loop whose body is SIMD already, stops the compiler from vectorising across iterations.
#[inline(always)]
pub(crate) fn keep_iterations_apart() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("", options(nostack, preserves_flags))
    };
}
