//! What warpla needs of MPI.

use crate::{Result, View, ViewMut};

/// The processes that share a job. `warpla-mpi` implements it.
///
/// Every rank makes the same calls in the same order, on the thread that called into warpla.
pub trait Communicator: Send + Sync {
    /// This process's number, from 0.
    fn rank(&self) -> usize;

    /// The number of processes.
    fn size(&self) -> usize;

    /// This process's number among those on its machine.
    fn local_rank(&self) -> usize;

    /// The number of processes on its machine.
    fn local_size(&self) -> usize;

    /// Whether [`exchange`](Self::exchange) may be given GPU memory. Otherwise it gets host memory.
    fn is_cuda_aware(&self) -> bool {
        false
    }

    /// Fills `all` with each rank's equally long bytes, in rank order.
    fn all_gather(&self, own: &[u8], all: &mut [u8]) -> Result<()>;

    /// Starts to send to and receive from these ranks, calls `meanwhile` once, and waits for the
    /// messages. None is empty or longer than 1 GiB, and those between two ranks match in order.
    fn exchange(
        &self,
        sends: &[(usize, View<u8>)],
        receives: &mut [(usize, ViewMut<u8>)],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()>;
}

/// For the adapters of MPI: whether `WARPLA_CUDA_AWARE_MPI=1` asks for GPU memory in messages.
///
/// MPI would crash on memory that it does not know, so this fails if the library says that it lacks
/// CUDA support.
pub fn wants_cuda_aware_mpi() -> Result<bool> {
    let is_asked = std::env::var_os("WARPLA_CUDA_AWARE_MPI").is_some_and(|value| value == "1");
    crate::error::require!(
        !is_asked || has_cuda_support() != Some(false),
        "WARPLA_CUDA_AWARE_MPI is set, but this MPI was built without CUDA support"
    );
    Ok(is_asked)
}

#[cfg(unix)]
fn has_cuda_support() -> Option<bool> {
    let process = libloading::os::unix::Library::this();
    // SAFETY: Open MPI and MPICH give the function this signature.
    let query = unsafe { process.get::<extern "C" fn() -> i32>(b"MPIX_Query_cuda_support") };
    query.ok().map(|query| query() != 0)
}

#[cfg(not(unix))]
fn has_cuda_support() -> Option<bool> {
    None
}
