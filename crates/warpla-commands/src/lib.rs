//! The `warpla` command line, as a library so that the Python package can install it too. The
//! command is an interface, but this library is not.

mod arguments;
mod completions;
mod devices;
mod info;
mod invert;
mod launcher;
mod markov;
mod nodes;
mod output;
mod overwriting;
mod plot;
mod preconditioner;
mod progress;
mod ranks;
mod reading;
mod solve;
mod source;
mod spectral;
mod spmv;

use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arguments::{Arguments, Command};
use clap::Parser;
use launcher::Launch;
use output::Output;
use warpla::distributed::Ranks;
use warpla::{Error, Result};

const DONE: u8 = 0;
const NUMERICS_FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
/// The shell's convention for a death by SIGINT.
const INTERRUPTED: u8 = 130;

/// How long Ctrl-C waits for a tidy stop, which a read from a silent pipe would never reach.
const GRACE: Duration = Duration::from_millis(800);

/// Runs a command line, the program's name first, and returns the exit status.
///
/// `start_mpi` is called if the command was started on several ranks.
#[doc(hidden)]
pub fn run(
    arguments: impl IntoIterator<Item = OsString>,
    start_mpi: impl FnOnce() -> Result<Ranks>,
) -> u8 {
    let launch = Launch::from_environment();
    let words: Vec<_> = arguments.into_iter().collect();
    let arguments = match Arguments::try_parse_from(&words) {
        Ok(arguments) => arguments,
        Err(error) => {
            if error.use_stderr() && words.iter().any(|word| word == "--json") {
                let why = error.to_string().trim_start_matches("error: ").trim_end().into();
                finish(Err(Error::InvalidInput(why)), launch.is_first(), true);
            } else if launch.is_first() {
                let _ = error.print();
            }
            launch.let_first_speak();
            return if error.use_stderr() { BAD_INPUT } else { DONE };
        }
    };
    let can_spread = matches!(arguments.command, Command::Solve(_) | Command::Markov(_));
    let ranks = match launch.ranks(can_spread, start_mpi) {
        Ok(ranks) => ranks,
        Err(error) => {
            launch.let_first_speak();
            return finish(Err(error), launch.is_first(), arguments.json);
        }
    };

    static STOP: AtomicBool = AtomicBool::new(false);
    let _ = ctrlc::set_handler(|| {
        STOP.store(true, Ordering::Relaxed);
        std::thread::sleep(GRACE);
        warpla::internal::remove_unfinished_files();
        std::process::exit(INTERRUPTED.into());
    });
    let work = || ranks.together(|| execute(&arguments, &ranks));
    let outcome = warpla::interruptible(|| STOP.load(Ordering::Relaxed), work);
    let status = finish(outcome, ranks.rank() == 0, arguments.json);
    // No rank may end before the first has spoken.
    ranks.together(|| Ok(status)).unwrap_or(BAD_INPUT)
}

/// Gives the exit status.
fn finish(outcome: Result<Output>, prints: bool, as_json: bool) -> u8 {
    let (mut output, status) = match outcome {
        Ok(output) if output.failure.is_some() => (output, NUMERICS_FAILED),
        Ok(output) => (output, DONE),
        Err(error @ Error::Interrupted) => (Output::failed(&error), INTERRUPTED),
        Err(
            error @ (Error::ZeroPivot { .. } | Error::Singular { .. } | Error::NotConverged(_)),
        ) => (Output::failed(&error), NUMERICS_FAILED),
        Err(error) => (Output::failed(&error), BAD_INPUT),
    };
    match if prints { output.print(as_json) } else { Ok(()) } {
        Ok(()) => status,
        Err(error) => {
            eprintln!("error: standard output: {error}");
            BAD_INPUT
        }
    }
}

fn execute(arguments: &Arguments, ranks: &Ranks) -> Result<Output> {
    overwriting::check(&arguments.command)?;
    match &arguments.command {
        Command::Devices => devices::run(arguments.device),
        Command::Info(options) => info::run(options, arguments.device),
        Command::Completions { shell } => completions::run(*shell),
        Command::Solve(options) => solve::run(options, arguments.device, ranks),
        Command::Invert(options) => invert::run(options, arguments.device),
        Command::Markov(flags) => markov::run(flags, arguments.device, ranks),
        Command::Transform(flags) => {
            spectral::transform::run(flags, arguments.device, arguments.json)
        }
        Command::Analyze(flags) => spectral::analyze::run(flags, arguments.device),
        Command::Spmv(options) => spmv::run(options, arguments.device),
    }
}
