//! A stream with pinned host memory, for one thread's transfers. Both are slow to create, so they
//! are reused.

use std::ptr::null_mut;

use cudarc::driver::sys;

use super::driver::{NON_BLOCKING, call};
use super::{Gpu, Unpooled, lock};
use crate::Result;

pub(crate) struct Lane {
    gpu: &'static Gpu,
    stream: sys::CUstream,
    pinned: Unpooled,
    bytes: usize,
}

// SAFETY: a lane owns its stream and its memory, which any thread may use.
unsafe impl Send for Lane {}

impl Lane {
    /// Runs `work` with this much pinned memory, and with this thread's GPU work on a stream of its
    /// own. `work` may use only the device arrays that it makes, or that no other stream is using.
    pub fn with<R>(
        gpu: &'static Gpu,
        bytes: usize,
        work: impl FnOnce(&mut [u8]) -> Result<R>,
    ) -> Result<R> {
        let idle = lock(&gpu.idle_lanes).pop().filter(|lane| lane.bytes >= bytes);
        let lane = idle.map_or_else(|| Self::new(gpu, bytes), Ok)?;
        // SAFETY: the memory is this lane's alone and was filled, and the stream is waited for.
        let result = unsafe {
            let pinned = std::slice::from_raw_parts_mut(lane.pinned.address as *mut u8, bytes);
            gpu.on_stream(lane.stream as usize, || {
                work(pinned).and_then(|result| gpu.synchronize().map(|()| result))
            })
        };
        lock(&gpu.idle_lanes).push(lane);
        result
    }

    fn new(gpu: &'static Gpu, bytes: usize) -> Result<Self> {
        let pinned = Unpooled::pinned(gpu, bytes)?;
        let _entered = gpu.enter()?;
        let mut stream = null_mut();
        call!(cuStreamCreate(&mut stream, NON_BLOCKING))?;
        Ok(Self { gpu, stream, pinned, bytes })
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if let Ok(_entered) = self.gpu.enter() {
            let _ = call!(cuStreamDestroy_v2(self.stream));
        }
    }
}
