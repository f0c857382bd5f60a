//! The `warpla` command.

#[cfg(feature = "mpi")]
use warpla_mpi::start as start_mpi;

#[cfg(not(feature = "mpi"))]
fn start_mpi() -> warpla::Result<warpla::distributed::Ranks> {
    Err(warpla::Error::InvalidInput(
        "this build has no MPI support: build it with `--features mpi`, or use the Python package \
         with mpi4py"
            .into(),
    ))
}

fn main() -> std::process::ExitCode {
    warpla_commands::run(std::env::args_os(), start_mpi).into()
}
