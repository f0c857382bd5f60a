//! Orders in which elimination makes little fill, from the crates `feral-amd` and `feral-metis`.
//!
//! Both take a symmetric pattern on the CPU.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use feral_amd::{AmdOptions, CscPattern, Interrupt, OrderingError};
use feral_metis::MetisOptions;

use crate::error::require;
use crate::sparse::Pattern;
use crate::{Error, Result, cpu, headroom, interrupt};

/// A graph with fewer entries is ordered within milliseconds, on the caller's thread.
const FEW_ENTRIES: usize = 200_000;

type Algorithm = fn(&CscPattern, &Interrupt) -> Result<Vec<i32>, OrderingError>;

/// Approximate minimum degree (Amestoy, Davis and Duff, 1996).
pub(crate) fn minimum_degree(pattern: &Pattern) -> Result<Vec<u32>> {
    let words = 3 * pattern.nnz() + 24 * pattern.rows();
    order(pattern, words, |graph, stop| {
        feral_amd::amd_order_interruptible(graph, &AmdOptions::default(), stop)
            .map(|outcome| outcome.0)
    })
}

/// Multilevel nested dissection (Karypis and Kumar, 1998). It takes a pass over the graph for each
/// connected component, so there should be few.
pub(crate) fn nested_dissection(pattern: &Pattern) -> Result<Vec<u32>> {
    let words = 24 * pattern.nnz() + 48 * pattern.rows();
    order(pattern, words, |graph, stop| {
        // Beside the crate's defaults, these save a third of the time and add at most 4% to the work.
        let options =
            MetisOptions { niparts: 4, fm_passes: 2, nd_to_amd_switch: 600, ..Default::default() };
        feral_metis::metis_order_interruptible(graph, &options, stop).map(|outcome| outcome.0)
    })
}

/// The crates abort if memory runs out, so this first checks for room for so many 32-bit words.
fn order(pattern: &Pattern, words: usize, algorithm: Algorithm) -> Result<Vec<u32>> {
    let (rows, nnz) = (pattern.rows(), pattern.nnz());
    require!(
        2 * nnz + rows < i32::MAX as usize,
        "a matrix with {nnz} entries is too large to be ordered for elimination"
    );
    let pattern = pattern.host();
    let offsets = cpu::listed(pattern.offsets.iter().map(|&offset| offset as i32))?;
    let columns = cpu::listed(pattern.columns.iter().map(|&column| column as i32))?;
    headroom::require_room(words * size_of::<i32>() + cpu::THREAD_BYTES)?;
    let run = move |stop: Interrupt| {
        let graph = CscPattern::new(rows, &offsets, &columns).expect("the rows are sorted");
        algorithm(&graph, &stop)
    };
    let order = if nnz < FEW_ENTRIES { run(Interrupt::none()) } else { listening(run)? };
    let order = order.map_err(|error| Error::InvalidInput(format!("ordering failed: {error}")))?;
    Ok(bytemuck::cast_vec(order))
}

/// Runs `work` on another thread, and tells it to stop when this one sees Ctrl-C.
fn listening<R: Send + 'static>(work: impl FnOnce(Interrupt) -> R + Send + 'static) -> Result<R> {
    let is_stopped = Arc::new(AtomicBool::new(false));
    let stop = Interrupt::none().with_flag(is_stopped.clone());
    let (sender, receiver) = mpsc::channel();
    let worker = std::thread::Builder::new()
        .spawn(move || _ = sender.send(work(stop)))
        .map_err(|_| Error::no_room_for::<u8>(cpu::THREAD_BYTES))?;
    loop {
        match receiver.recv_timeout(Duration::from_millis(20)) {
            Ok(outcome) => return Ok(outcome),
            Err(mpsc::RecvTimeoutError::Timeout) => {
                interrupt::check().inspect_err(|_| is_stopped.store(true, Relaxed))?;
            }
            Err(mpsc::RecvTimeoutError::Disconnected) => {
                std::panic::resume_unwind(worker.join().expect_err("it has sent nothing"))
            }
        }
    }
}
