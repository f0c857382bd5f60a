//! Limits on a factorisation's memory and work, shared by its threads, so that too much fill is an
//! error and not a crash.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::{Device, Error, Result, cpu, interrupt};

/// The available memory that is assumed if the operating system does not report it.
const ASSUMED_MEMORY: usize = 8 << 30;
/// While factors are built, each entry exists about this many times over.
const COPIES: usize = 3;

/// Half of the smaller of the host's available memory and the GPU's total.
pub(crate) fn default_budget(device: Device) -> usize {
    let on_gpu = device.gpu().map_or(usize::MAX, |gpu| gpu.hardware.memory as usize);
    cpu::available_memory().unwrap_or(ASSUMED_MEMORY).min(on_gpu) / 2
}

/// What a factorisation may use.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    bytes: usize,
    entry_bytes: usize,
    /// The most multiplications.
    most_work: usize,
}

impl Budget {
    /// Each entry of the pattern stands for `scalars` values of type `T`.
    pub fn new<T>(bytes: Option<usize>, most_work: usize, scalars: usize, device: Device) -> Self {
        let bytes = bytes.unwrap_or_else(|| default_budget(device));
        Self {
            bytes,
            entry_bytes: COPIES * scalars * (size_of::<T>() + size_of::<u32>()),
            most_work,
        }
    }

    /// Starts counting against the budget. `advice` goes into the error, and says how to need less.
    pub fn open(self, advice: &'static str) -> Account {
        Account { budget: self, advice, entries: 0.into(), work: 0.into() }
    }
}

/// What the threads of one job have used so far.
pub(super) struct Account {
    budget: Budget,
    advice: &'static str,
    entries: AtomicUsize,
    work: AtomicUsize,
}

impl Account {
    /// Records new entries and multiplications. Fails if they exceed the budget, or after Ctrl-C.
    pub fn spend(&self, entries: usize, work: usize) -> Result<()> {
        let Budget { bytes, entry_bytes, most_work } = self.budget;
        let all_entries = self.entries.fetch_add(entries, Relaxed) + entries;
        let all_work = self.work.fetch_add(work, Relaxed) + work;
        if all_entries > bytes / entry_bytes || all_work > most_work {
            return Err(Error::TooMuchFill { budget: bytes, advice: self.advice });
        }
        interrupt::check()
    }

    /// Fails unless so many entries fit for a while, in a single copy.
    pub fn require_room_for(&self, entries: usize) -> Result<()> {
        let share = entries.div_ceil(COPIES);
        let fits = self.spend(share, 0);
        self.entries.fetch_sub(share, Relaxed);
        fits
    }

    /// Resets the count of entries when a factorisation restarts. The work done so far still
    /// counts.
    pub fn release_entries(&self) {
        self.entries.store(0, Relaxed);
    }
}
