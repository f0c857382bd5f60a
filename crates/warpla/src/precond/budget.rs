//! Keeping fill within memory, across threads, so that too much of it is an error and not a crash.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::{Device, Error, Result, cpu, interrupt};

/// For a system that does not tell.
const ASSUMED_MEMORY: usize = 8 << 30;
/// While factors are built, each entry exists about this many times over.
const COPIES: usize = 3;

/// What a factorisation may use.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    bytes: usize,
    entry_bytes: usize,
    /// Multiplications.
    most_work: usize,
}

impl Budget {
    /// By default, half of the host's available memory and of the GPU's. Each entry of the pattern
    /// stands for `scalars` values of type `T`.
    pub fn new<T>(bytes: Option<usize>, most_work: usize, scalars: usize, device: Device) -> Self {
        let bytes = bytes.unwrap_or_else(|| {
            let on_gpu = device.gpu().map_or(usize::MAX, |gpu| gpu.hardware.memory as usize);
            cpu::available_memory().unwrap_or(ASSUMED_MEMORY).min(on_gpu) / 2
        });
        Self {
            bytes,
            entry_bytes: COPIES * scalars * (size_of::<T>() + size_of::<u32>()),
            most_work,
        }
    }

    /// `advice` says how to need less.
    pub fn open(self, advice: &'static str) -> Account {
        Account {
            budget: self,
            advice,
            entries: 0.into(),
            work: 0.into(),
            interrupted: false.into(),
        }
    }
}

/// What the threads of one job have used so far.
pub(super) struct Account {
    budget: Budget,
    advice: &'static str,
    entries: AtomicUsize,
    work: AtomicUsize,
    interrupted: AtomicBool,
}

impl Account {
    /// Returns whether the job may go on.
    pub fn spend(&self, entries: usize, work: usize) -> bool {
        self.entries.fetch_add(entries, Relaxed);
        self.work.fetch_add(work, Relaxed);
        self.listen();
        self.check().is_ok()
    }

    /// Only the caller's thread hears Ctrl-C, and this passes it on to the others.
    pub fn listen(&self) {
        if interrupt::check().is_err() {
            self.interrupted.store(true, Relaxed);
        }
    }

    /// For a job that starts again: its memory is free, but its time is gone.
    pub fn release_entries(&self) {
        self.entries.store(0, Relaxed);
    }

    pub fn check(&self) -> Result<()> {
        let Budget { bytes, entry_bytes, most_work } = self.budget;
        if self.interrupted.load(Relaxed) {
            return Err(Error::Interrupted);
        }
        match self.entries.load(Relaxed) > bytes / entry_bytes
            || self.work.load(Relaxed) > most_work
        {
            true => Err(Error::TooMuchFill { budget: bytes, advice: self.advice }),
            false => Ok(()),
        }
    }
}
