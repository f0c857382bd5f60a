//! Being one of several processes that `mpirun` or the like has started.

use std::time::Duration;

use warpla::distributed::Ranks;
use warpla::{Error, Result};

/// The variables that hold the number of processes and this one's rank: Open MPI's, those of MPICH
/// and its kin, and Slurm's.
const VARIABLES: [[&str; 2]; 4] = [
    ["OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"],
    ["PMI_SIZE", "PMI_RANK"],
    ["MV2_COMM_WORLD_SIZE", "MV2_COMM_WORLD_RANK"],
    ["SLURM_STEP_NUM_TASKS", "SLURM_PROCID"],
];

/// A launcher ends all processes once one has failed, so the first needs time to say why.
const HEAD_START: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Launch {
    size: usize,
    rank: usize,
}

impl Launch {
    pub fn from_environment() -> Self {
        let number = |name: &str| std::env::var(name).ok()?.parse::<usize>().ok();
        let found = VARIABLES.iter().find_map(|[size, rank]| number(size).zip(number(rank)));
        let (size, rank) = found.filter(|_| number("WARPLA_MPI") != Some(0)).unwrap_or((1, 0));
        Self { size, rank }
    }

    /// Whether this process speaks for all.
    pub fn is_first(self) -> bool {
        self.rank == 0
    }

    /// For a failure without MPI, by which all could end together.
    pub fn let_first_speak(self) {
        if !self.is_first() {
            std::thread::sleep(HEAD_START);
        }
    }

    /// The processes, for a command that can be spread over them or not.
    pub fn ranks(
        self,
        can_spread: bool,
        start_mpi: impl FnOnce() -> Result<Ranks>,
    ) -> Result<Ranks> {
        if self.size <= 1 {
            return Ok(Ranks::default());
        }
        let cause = match can_spread.then(start_mpi) {
            Some(Ok(ranks)) if ranks.size() == self.size => return Ok(ranks),
            Some(Ok(_)) => "the launcher belongs to another MPI than the library in use".into(),
            Some(Err(error)) => error.to_string(),
            None => "only solve and markov run on several".into(),
        };
        Err(Error::InvalidInput(format!(
            "warpla was started on {} ranks, but {cause}. To run separate copies, set WARPLA_MPI=0",
            self.size
        )))
    }
}
