//! The CUDA layer, and the only importer of `cudarc`.
//!
//! The driver and NVRTC are found at run time. All work for one GPU goes to one stream, unless a
//! caller lends its own, so the order of calls is the order of execution.

pub(crate) mod cache;
mod chain;
mod driver;
mod event;
mod flags;
mod graph;
mod lane;
mod launch;
#[cfg(target_os = "linux")]
mod locale;
mod memory;
mod nvrtc;
mod recording;
mod sources;
mod stream;
mod transfer;
mod unpooled;

use std::collections::HashMap;
use std::ptr::null_mut;
use std::sync::{Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys::{self, CUdevice_attribute::*};

use driver::{Entered, call};
pub(crate) use driver::{Hardware, hardware};
pub(crate) use event::Event;
pub(crate) use flags::StatusFlags;
pub(crate) use graph::{Graph, Scratch};
pub(crate) use lane::Lane;
pub(crate) use launch::{Argument, BLOCK, Grid, In, Out, WARP};
pub(crate) use memory::Allocation;
pub use nvrtc::add_nvrtc_folder;
pub(crate) use sources::{Source, source};
pub(crate) use unpooled::Unpooled;

use crate::{Error, Result, process};

/// Independent thread scheduling, on which the waiting kernels rely, came with Volta.
const OLDEST_CAPABILITY: u32 = 70;

/// An opened GPU. It lives as long as the process.
pub(crate) struct Gpu {
    pub ordinal: usize,
    pub hardware: Hardware,
    process: u32,
    context: sys::CUcontext,
    own_stream: sys::CUstream,
    /// The memory pool, if the device supports one. Virtual GPUs without unified memory do not.
    pool: Option<sys::CUmemoryPool>,
    pub multiprocessors: usize,
    /// The most shared memory that one block can have.
    pub shared_bytes: usize,
    compiler: nvrtc::Nvrtc,
    kernels: Mutex<HashMap<launch::KernelKey, launch::Kernel>>,
    idle_lanes: Mutex<Vec<Lane>>,
    idle_flags: Mutex<Vec<flags::Parts>>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Gpu {}
// SAFETY: as above, and the kernel table is behind a lock.
unsafe impl Sync for Gpu {}

static OPENED: Mutex<Vec<&'static Gpu>> = Mutex::new(Vec::new());

impl Gpu {
    /// The GPUs that this process has opened.
    pub fn in_use() -> Vec<&'static Self> {
        lock(&OPENED).iter().copied().filter(|gpu| gpu.process == process::id()).collect()
    }

    /// Opens a GPU, or returns an error that says what is missing.
    pub fn open(ordinal: usize) -> Result<&'static Self> {
        let mut opened = lock(&OPENED);
        if let Some(gpu) = opened.iter().find(|gpu| gpu.ordinal == ordinal) {
            gpu.enter()?;
            return Ok(gpu);
        }
        let all = hardware()?;
        let Some(hardware) = all.get(ordinal) else {
            return Err(Error::DeviceUnavailable(format!(
                "there is no cuda:{ordinal}: this machine shows {} GPU(s), numbered from 0",
                all.len()
            )));
        };
        let gpu = Box::leak(Box::new(Self::new(ordinal, hardware.clone())?));
        opened.push(gpu);
        Ok(gpu)
    }

    /// Checks everything that [`open`](Self::open) needs, without the cost of a context.
    pub fn check(hardware: &Hardware) -> Result<()> {
        Self::compiler_for(hardware).map(drop)
    }

    fn compiler_for(hardware: &Hardware) -> Result<nvrtc::Nvrtc> {
        let Hardware { name, capability, .. } = hardware;
        if *capability < OLDEST_CAPABILITY {
            return Err(Error::DeviceUnavailable(format!(
                "{name} is too old: it has compute capability {}.{}, and warpla needs 7.0 (Volta, \
                 2017) or later. Use a newer GPU, or the device 'cpu'",
                capability / 10,
                capability % 10
            )));
        }
        nvrtc::Nvrtc::find(hardware)
    }

    fn new(ordinal: usize, hardware: Hardware) -> Result<Self> {
        let compiler = Self::compiler_for(&hardware)?;
        let (mut context, mut stream) = (null_mut(), null_mut());
        // The primary context is the one that PyTorch and CuPy use, so pointers can be shared.
        call!(cuDevicePrimaryCtxRetain(&mut context, hardware.handle))?;
        let _entered = Entered::new(context)?;
        call!(cuStreamCreate(&mut stream, driver::NON_BLOCKING))?;
        Ok(Self {
            ordinal,
            process: process::id(),
            context,
            own_stream: stream,
            pool: memory::create_pool(&hardware)?,
            multiprocessors: hardware.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)? as usize,
            shared_bytes: hardware
                .attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                as usize,
            hardware,
            compiler,
            kernels: Mutex::default(),
            idle_lanes: Mutex::default(),
            idle_flags: Mutex::default(),
        })
    }

    /// Makes this GPU current on this thread until the result is dropped.
    fn enter(&self) -> Result<Entered> {
        if self.process != process::id() {
            return Err(Error::DeviceUnavailable(
                "CUDA cannot be used after fork: start worker processes with 'spawn'".into(),
            ));
        }
        Entered::new(self.context)
    }

    /// Runs `work` with this GPU's context current, for another library that expects that.
    pub fn while_current<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let _entered = self.enter()?;
        work()
    }

    /// Waits for all work that was given to this GPU's stream.
    pub fn synchronize(&self) -> Result<()> {
        let _entered = self.enter()?;
        call!(cuStreamSynchronize(self.stream()))
    }

    /// Waits for all work on this GPU, other libraries' included.
    pub fn synchronize_all_streams(&self) -> Result<()> {
        let _entered = self.enter()?;
        call!(cuCtxSynchronize())
    }

    pub fn stream_handle(&self) -> usize {
        self.stream() as usize
    }

    /// Makes later work on `later` wait for the work already given to `earlier`.
    ///
    /// # Safety
    /// Both must be live streams of this GPU's primary context, or default-stream handles.
    pub unsafe fn order_streams(&self, earlier: usize, later: usize) -> Result<()> {
        let _entered = self.enter()?;
        let mut event = null_mut();
        call!(cuEventCreate(&mut event, sys::CUevent_flags::CU_EVENT_DISABLE_TIMING as u32))?;
        let ordered = call!(cuEventRecord(event, earlier as sys::CUstream))
            .and_then(|()| call!(cuStreamWaitEvent(later as sys::CUstream, event, 0)));
        call!(cuEventDestroy_v2(event)).and(ordered)
    }
}

/// Locks a mutex and ignores poisoning: no lock here guards an invariant that a panic could break.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
