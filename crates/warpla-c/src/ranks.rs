//! Ranks, through functions of the caller's, so that the library depends on no MPI's ABI.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use warpla::internal::wants_cuda_aware_mpi;
use warpla::{Result, View, ViewMut, distributed};

use crate::arguments::{hand_over, require, required, take_back};
use crate::status::{Status, callback_result};

/// The processes that share some matrices.
pub struct Ranks(pub(crate) distributed::Ranks);

/// A message to or from another rank. It may be empty, and is at most 1 GiB long.
#[repr(C)]
pub struct Message {
    /// Its bytes, which are on the host unless `WARPLA_CUDA_AWARE_MPI=1` is in the environment.
    pub data: *mut c_void,
    /// Their number.
    pub bytes: i32,
    /// The other rank.
    pub rank: i32,
}

/// What warpla needs of MPI. `warpla_mpi.h` fills this in from an `MPI_Comm`.
///
/// The functions are called on the thread that has called warpla, and return 0 for success.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Communicator {
    /// What each function gets.
    pub context: *mut c_void,
    /// This process's number, from 0.
    pub rank: i32,
    /// The number of processes.
    pub size: i32,
    /// This process's number among those on its machine.
    pub local_rank: i32,
    /// The number of processes on its machine.
    pub local_size: i32,
    /// Replaces each term by its sum over the ranks, with the same bits on all. While a rank that
    /// `has_failed` waits for that, it takes each message that arrives and sends an empty one back.
    pub add_up: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            terms: *mut f64,
            count: i32,
            has_failed: bool,
        ) -> i32,
    >,
    /// Gathers so many bytes from every rank, as `MPI_Allgather` does.
    pub all_gather: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            own: *const c_void,
            all: *mut c_void,
            bytes: i32,
        ) -> i32,
    >,
    /// Sends so many bytes to every rank, as `MPI_Alltoall` does.
    pub all_to_all: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            own: *const c_void,
            all: *mut c_void,
            bytes: i32,
        ) -> i32,
    >,
    /// Starts some sends and receives. Those between two ranks match in order.
    pub start_exchange: Option<
        unsafe extern "C" fn(
            context: *mut c_void,
            sends: *const Message,
            send_count: i32,
            receives: *const Message,
            receive_count: i32,
        ) -> i32,
    >,
    /// Waits for them all, and stores the number of bytes that have come.
    pub finish_exchange:
        Option<unsafe extern "C" fn(context: *mut c_void, received: *mut i64) -> i32>,
    /// Frees the context. It may be null.
    pub destroy: Option<unsafe extern "C" fn(context: *mut c_void)>,
}

/// Owns a communicator's context.
struct Adapter {
    mpi: Communicator,
    is_cuda_aware: bool,
}

// SAFETY: the library calls a communicator only on the thread that has called into it, and the
// caller answers for which threads those are.
unsafe impl Send for Adapter {}
// SAFETY: as above.
unsafe impl Sync for Adapter {}

/// Calls one of the communicator's functions with its context, and checks its code.
macro_rules! call {
    ($adapter:expr, $function:ident($($argument:expr),*)) => {{
        let name = concat!("the communicator's ", stringify!($function));
        let function = required($adapter.mpi.$function, name)?;
        // SAFETY: the caller of `warpla_ranks_create` vouches for the function, and the arguments
        // are as its comment describes them.
        callback_result(name, unsafe { function($adapter.mpi.context, $($argument),*) })
    }};
}

/// A length as MPI takes it.
fn count(len: usize) -> Result<i32> {
    require!(len <= i32::MAX as usize, "{len} is too large a count for MPI");
    Ok(len as i32)
}

fn message(rank: usize, bytes: View<u8>) -> Result<Message> {
    let data = bytes.as_ptr().cast_mut().cast();
    Ok(Message { data, bytes: count(bytes.len())?, rank: rank as i32 })
}

impl Adapter {
    fn check(&self) -> Result<()> {
        let Communicator { rank, size, local_rank, local_size, .. } = self.mpi;
        require!((0..size).contains(&rank), "there is no rank {rank} among {size}");
        require!(
            (0..local_size).contains(&local_rank) && local_size <= size,
            "there is no local rank {local_rank} among {local_size} of {size} ranks"
        );
        required(self.mpi.add_up, "add_up")?;
        required(self.mpi.all_gather, "all_gather")?;
        required(self.mpi.all_to_all, "all_to_all")?;
        required(self.mpi.start_exchange, "start_exchange")?;
        required(self.mpi.finish_exchange, "finish_exchange").map(drop)
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        if let Some(destroy) = self.mpi.destroy {
            // SAFETY: the context has been handed over, and is not used again.
            unsafe { destroy(self.mpi.context) };
        }
    }
}

impl distributed::Communicator for Adapter {
    fn rank(&self) -> usize {
        self.mpi.rank as usize
    }

    fn size(&self) -> usize {
        self.mpi.size as usize
    }

    fn local_rank(&self) -> usize {
        self.mpi.local_rank as usize
    }

    fn local_size(&self) -> usize {
        self.mpi.local_size as usize
    }

    fn is_cuda_aware(&self) -> bool {
        self.is_cuda_aware
    }

    fn add_up(&self, terms: &mut [f64], has_failed: bool) -> Result<()> {
        let len = count(terms.len())?;
        call!(self, add_up(terms.as_mut_ptr(), len, has_failed))
    }

    fn all_gather(&self, own: &[u8], all: &mut [u8]) -> Result<()> {
        let bytes = count(own.len())?;
        call!(self, all_gather(own.as_ptr().cast(), all.as_mut_ptr().cast(), bytes))
    }

    fn all_to_all(&self, own: &[u8], all: &mut [u8]) -> Result<()> {
        let bytes = count(own.len() / self.size())?;
        call!(self, all_to_all(own.as_ptr().cast(), all.as_mut_ptr().cast(), bytes))
    }

    fn exchange(
        &self,
        sends: &[(usize, View<u8>)],
        receives: &mut [(usize, ViewMut<u8>)],
        meanwhile: &mut dyn FnMut(),
    ) -> Result<bool> {
        let outgoing = sends.iter().map(|(rank, bytes)| message(*rank, *bytes));
        let outgoing = outgoing.collect::<Result<Vec<_>>>()?;
        let incoming = receives.iter().map(|(rank, bytes)| message(*rank, bytes.view()));
        let incoming = incoming.collect::<Result<Vec<_>>>()?;
        let send_count = count(outgoing.len())?;
        let receive_count = count(incoming.len())?;
        call!(
            self,
            start_exchange(outgoing.as_ptr(), send_count, incoming.as_ptr(), receive_count)
        )?;
        // A panic must not free the buffers while the messages are in flight.
        let panic = catch_unwind(AssertUnwindSafe(meanwhile)).err();
        let mut received = 0;
        let finished = call!(self, finish_exchange(&raw mut received));
        if let Some(panic) = panic {
            resume_unwind(panic);
        }
        let expected: i64 = incoming.iter().map(|message| i64::from(message.bytes)).sum();
        finished.map(|()| received == expected)
    }
}

/// Makes ranks of a communicator. Its `destroy` is called once they, their matrices and their solvers
/// are all freed, or at once if this fails.
///
/// From now on, this process uses only its share of the machine's memory. It also uses only its
/// share of the cores, unless warpla's threads have already started.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn warpla_ranks_create(
    communicator: Option<&Communicator>,
    ranks: Option<&mut *mut Ranks>,
) -> Status {
    hand_over(ranks, "ranks", |has_place| {
        let wanted = wants_cuda_aware_mpi();
        let mpi = *required(communicator, "communicator")?;
        let adapter = Adapter { mpi, is_cuda_aware: matches!(wanted, Ok(true)) };
        adapter.check()?;
        let ranks = distributed::Ranks::new(adapter);
        ranks.together(|| has_place.and(wanted))?;
        Ok(Ranks(ranks))
    })
}

/// Frees ranks. Their matrices and solvers stay valid.
#[unsafe(no_mangle)]
pub extern "C" fn warpla_ranks_destroy(ranks: Option<Box<Ranks>>) {
    take_back(ranks);
}
