//! warpla's [`Communicator`] over MPI. Building it needs an MPI library and libclang.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mpi::environment::{Threading, Universe};
use mpi::request::{WaitGuard, scope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator as _, CommunicatorCollectives, Destination, Source};
use warpla::distributed::Communicator;
use warpla::{Error, Result};

/// MPI counts in 32 bits.
const LONGEST_MESSAGE: usize = 1 << 30;

/// All processes that `mpirun` started. MPI ends when the last user of this is dropped.
pub struct World {
    ranks: Mutex<SimpleCommunicator>,
    rank: usize,
    size: usize,
    local_rank: usize,
    // Declared last, because it must outlive the communicator.
    _universe: Universe,
}

// SAFETY: MPI was started for calls from any thread, one at a time, and the lock sees to that.
unsafe impl Send for World {}
// SAFETY: as above.
unsafe impl Sync for World {}

impl World {
    /// Starts MPI, which a process can do once.
    pub fn start() -> Result<Arc<Self>> {
        let refuse = |why: &str| Error::InvalidInput(format!("cannot start MPI: {why}"));
        let (universe, threading) = mpi::initialize_with_threading(Threading::Serialized)
            .ok_or_else(|| refuse("it has been started before"))?;
        if threading < Threading::Serialized {
            return Err(refuse("it lacks MPI_THREAD_SERIALIZED"));
        }
        // A copy keeps warpla's messages apart from the program's own.
        let ranks = universe.world().duplicate();
        let (rank, size) = (ranks.rank() as usize, ranks.size() as usize);
        let local_rank = ranks.split_shared(ranks.rank()).rank() as usize;
        Ok(Arc::new(Self { ranks: Mutex::new(ranks), rank, size, local_rank, _universe: universe }))
    }

    fn ranks(&self) -> MutexGuard<'_, SimpleCommunicator> {
        self.ranks.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Communicator for World {
    fn rank(&self) -> usize {
        self.rank
    }

    fn size(&self) -> usize {
        self.size
    }

    fn local_rank(&self) -> usize {
        self.local_rank
    }

    fn all_gather(&self, own: &[u8], all: &mut [u8]) -> Result<()> {
        self.ranks().all_gather_into(own, all);
        Ok(())
    }

    fn exchange(
        &self,
        sends: &[(usize, &[u8])],
        receives: &mut [(usize, &mut [u8])],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<()> {
        let ranks = self.ranks();
        scope(|scope| {
            let (mut incoming, mut outgoing) = (Vec::new(), Vec::new());
            for (rank, bytes) in receives {
                let source = ranks.process_at_rank(*rank as i32);
                let pieces = bytes.chunks_mut(LONGEST_MESSAGE);
                incoming.extend(
                    pieces
                        .map(|piece| WaitGuard::from(source.immediate_receive_into(scope, piece))),
                );
            }
            for &(rank, bytes) in sends {
                let target = ranks.process_at_rank(rank as i32);
                let pieces = bytes.chunks(LONGEST_MESSAGE);
                outgoing.extend(
                    pieces.map(|piece| WaitGuard::from(target.immediate_send(scope, piece))),
                );
            }
            meanwhile();
        });
        Ok(())
    }
}
