//! Sharing a GPU with other CUDA libraries, as the Python package does.
//!
//! warpla uses each GPU's primary context and one stream of its own. Memory comes in through
//! [`Array::from_foreign`](crate::Array::from_foreign) and goes out through
//! [`View::as_ptr`](crate::View::as_ptr).

pub use crate::cuda::add_nvrtc_folder;
use crate::{Device, Result};

/// The `CUstream` on which warpla works, or `None` for the CPU.
pub fn stream(device: Device) -> Option<usize> {
    device.gpu().map(|gpu| gpu.stream_handle())
}

/// Runs `work` with this thread's GPU work on the caller's stream, which saves ordering two.
///
/// # Safety
/// `stream` must be a live `CUstream` of this device's primary context, or a default-stream handle.
/// The matrices that `work` uses must be finished, as after [`Device::synchronize`]. They, and any
/// array that outlives `work`, must not be dropped until the stream has run it.
pub unsafe fn on_stream<R>(device: Device, stream: usize, work: impl FnOnce() -> R) -> R {
    match device.gpu() {
        // SAFETY: the caller's promise.
        Some(gpu) => unsafe { gpu.on_stream(stream, work) },
        None => work(),
    }
}

/// Makes later work on stream `later` wait for the work already given to stream `earlier`.
/// The host does not wait.
///
/// # Safety
/// Both must be live `CUstream`s of this device's primary context, or default-stream handles.
pub unsafe fn order_streams(device: Device, earlier: usize, later: usize) -> Result<()> {
    // SAFETY: the caller's promise.
    device.gpu().map_or(Ok(()), |gpu| unsafe { gpu.order_streams(earlier, later) })
}

/// Waits for all work on the device, other libraries' included.
pub fn synchronize_all_streams(device: Device) -> Result<()> {
    device.gpu().map_or(Ok(()), |gpu| gpu.synchronize_all_streams())
}
