//! CUDA graphs: a sequence of launches recorded once and replayed at a fraction of the cost.

use std::cell::RefCell;
use std::ptr::null_mut;

use cudarc::driver::sys::{self, CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED};

use super::driver::{NON_BLOCKING, call};
use super::{Allocation, Gpu};
use crate::Result;

/// Recording has a stream of its own, so that other threads' work stays out of the graph.
struct Recording {
    ordinal: usize,
    stream: sys::CUstream,
    scratch: Vec<Allocation>,
}

thread_local! {
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

pub(super) fn recording_stream(gpu: &Gpu) -> Option<sys::CUstream> {
    let stream = |slot: &RefCell<Option<Recording>>| {
        slot.borrow().as_ref().filter(|now| now.ordinal == gpu.ordinal).map(|now| now.stream)
    };
    RECORDING.try_with(stream).ok().flatten()
}

pub(super) fn is_recording(gpu: &Gpu) -> bool {
    recording_stream(gpu).is_some()
}

/// Takes over an allocation that the graph being recorded has used.
pub(super) fn keep(allocation: Allocation) {
    RECORDING.with_borrow_mut(|slot| slot.as_mut().expect("recording").scratch.push(allocation));
}

/// Memory of this size that the recording, or an earlier one with its [`Scratch`], is done with.
pub(super) fn reuse(bytes: usize) -> Option<Allocation> {
    RECORDING.with_borrow_mut(|slot| {
        let scratch = &mut slot.as_mut()?.scratch;
        Some(scratch.remove(scratch.iter().position(|spare| spare.bytes == bytes)?))
    })
}

/// The temporary arrays of graphs that never run at the same time.
#[derive(Default)]
pub(crate) struct Scratch(Vec<Allocation>);

/// Recorded work. The arrays that it used, and its scratch, must outlive its last launch.
pub(crate) struct Graph {
    gpu: &'static Gpu,
    executable: sys::CUgraphExec,
}

// SAFETY: a graph may be launched and destroyed on any thread, one at a time.
unsafe impl Send for Graph {}

impl Graph {
    /// Records what `work` enqueues, without running it. `work` must read nothing back, and
    /// keep no array that it makes.
    pub fn record(
        gpu: &'static Gpu,
        scratch: &mut Scratch,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        let _entered = gpu.enter()?;
        let (mut stream, mut graph, mut executable) = (null_mut(), null_mut(), null_mut());
        call!(cuStreamCreate(&mut stream, NON_BLOCKING))?;
        RECORDING.set(Some(Recording {
            ordinal: gpu.ordinal,
            stream,
            scratch: std::mem::take(&mut scratch.0),
        }));
        let recorded = call!(cuStreamBeginCapture_v2(stream, CU_STREAM_CAPTURE_MODE_RELAXED))
            .and_then(|()| work().and(call!(cuStreamEndCapture(stream, &mut graph))))
            .and_then(|()| call!(cuGraphInstantiateWithFlags(&mut executable, graph, 0)));
        scratch.0 = RECORDING.take().expect("set above").scratch;
        if !graph.is_null() {
            let _ = call!(cuGraphDestroy(graph));
        }
        let _ = call!(cuStreamDestroy_v2(stream));
        recorded.map(|()| Self { gpu, executable })
    }

    pub fn launch(&mut self) -> Result<()> {
        let _entered = self.gpu.enter()?;
        call!(cuGraphLaunch(self.executable, self.gpu.stream()))
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if let Ok(_entered) = self.gpu.enter() {
            let _ = call!(cuGraphExecDestroy(self.executable));
        }
    }
}
