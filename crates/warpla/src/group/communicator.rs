//! What warpla needs of MPI.

use crate::{Device, DeviceChoice, Result, cuda};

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

    /// Fills `all` with each rank's equally long bytes, in rank order.
    fn all_gather(&self, own: &[u8], all: &mut [u8]) -> Result<()>;

    /// Starts to send to and receive from these ranks, calls `meanwhile` once, and waits for the
    /// messages. None is empty, and each has a partner of the same length.
    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()>;

    /// The device for this rank. A machine's ranks take its GPUs in turn, and `Auto` takes the CPU
    /// only if that GPU cannot be used.
    fn device(&self, choice: DeviceChoice) -> Result<Device> {
        let own = || Device::cuda(self.local_rank() % cuda::hardware()?.len().max(1));
        match choice {
            DeviceChoice::Auto => Ok(own().unwrap_or(Device::CPU)),
            DeviceChoice::Cuda(None) => own(),
            named => named.resolve(Device::CPU, 0),
        }
    }
}
