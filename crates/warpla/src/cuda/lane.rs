//! A stream with pinned host memory, for one thread's transfers. Both are slow to make, and kept.

use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUresult};

use super::driver::{NON_BLOCKING, call, check};
use super::{Gpu, lock};
use crate::{Error, Result};

pub(crate) struct Lane {
    gpu: &'static Gpu,
    stream: sys::CUstream,
    pinned: *mut u8,
    bytes: usize,
}

// SAFETY: a lane owns its stream and its memory, which any thread may use.
unsafe impl Send for Lane {}

impl Lane {
    /// Runs `work` with this much pinned memory, and with this thread's GPU work on a stream of its
    /// own. `work` may use only the device arrays that it makes.
    pub fn with<R>(
        gpu: &'static Gpu,
        bytes: usize,
        work: impl FnOnce(&mut [u8]) -> Result<R>,
    ) -> Result<R> {
        let idle = lock(&gpu.idle_lanes).pop().filter(|lane| lane.bytes >= bytes);
        let lane = idle.map_or_else(|| Self::new(gpu, bytes), Ok)?;
        // SAFETY: the memory is this lane's alone and was filled, and the stream is waited for.
        let result = unsafe {
            let pinned = std::slice::from_raw_parts_mut(lane.pinned, bytes);
            gpu.on_stream(lane.stream as usize, || {
                work(pinned).and_then(|result| gpu.synchronize().map(|()| result))
            })
        };
        lock(&gpu.idle_lanes).push(lane);
        result
    }

    fn new(gpu: &'static Gpu, bytes: usize) -> Result<Self> {
        let _entered = gpu.enter()?;
        let (mut pinned, mut stream) = (null_mut(), null_mut());
        // SAFETY: the driver stores an address.
        let status = unsafe { sys::cuMemHostAlloc(&mut pinned, bytes, 0) };
        if status as u32 == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32 {
            return Err(Error::OutOfMemory { device: "cpu".into(), bytes });
        }
        check(status, "cuMemHostAlloc")?;
        // SAFETY: that many bytes were just allocated.
        unsafe { pinned.cast::<u8>().write_bytes(0, bytes) };
        let created = call!(cuStreamCreate(&mut stream, NON_BLOCKING));
        let lane = Self { gpu, stream, pinned: pinned.cast(), bytes };
        created.map(|()| lane)
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        if let Ok(_entered) = self.gpu.enter() {
            let _ = call!(cuMemFreeHost(self.pinned.cast()));
            if !self.stream.is_null() {
                let _ = call!(cuStreamDestroy_v2(self.stream));
            }
        }
    }
}
