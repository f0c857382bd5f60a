//! The `warpla` command line, as a library so that the Python package can install it too.

mod arguments;
mod devices;
mod info;
mod invert;
mod markov;
mod output;
mod plot;
mod preconditioner;
mod progress;
mod solve;
mod source;
mod spectral;
mod spmv;

use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arguments::{Arguments, Command};
use clap::Parser;
use output::Output;
use warpla::{Error, Result};

const DONE: u8 = 0;
const NUMERICS_FAILED: u8 = 1;
const BAD_INPUT: u8 = 2;
/// The shell's convention for a death by SIGINT.
const INTERRUPTED: u8 = 130;

/// How long Ctrl-C waits for a tidy stop, which a read from a silent pipe would never reach.
const GRACE: Duration = Duration::from_secs(2);

/// Runs a command line, the program's name first, and returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { BAD_INPUT } else { DONE };
        }
    };

    static STOP: AtomicBool = AtomicBool::new(false);
    let _ = ctrlc::set_handler(|| {
        STOP.store(true, Ordering::Relaxed);
        std::thread::sleep(GRACE);
        std::process::exit(INTERRUPTED.into());
    });
    let outcome = warpla::interruptible(|| STOP.load(Ordering::Relaxed), || execute(&arguments));

    let (mut output, status) = match outcome {
        Ok(output) if output.failure.is_some() => (output, NUMERICS_FAILED),
        Ok(output) => (output, DONE),
        Err(error @ Error::Interrupted) => (Output::failed(&error), INTERRUPTED),
        Err(error @ (Error::ZeroPivot { .. } | Error::NotConverged(_))) => {
            (Output::failed(&error), NUMERICS_FAILED)
        }
        Err(error) => (Output::failed(&error), BAD_INPUT),
    };
    match output.print(arguments.json) {
        Ok(()) => status,
        Err(error) => {
            eprintln!("error: standard output: {error}");
            BAD_INPUT
        }
    }
}

fn execute(arguments: &Arguments) -> Result<Output> {
    match &arguments.command {
        Command::Devices => devices::run(arguments.device),
        Command::Info { matrix } => info::run(matrix, arguments.device),
        Command::Solve(options) => solve::run(options, arguments.device),
        Command::Invert(options) => invert::run(options, arguments.device),
        Command::Markov(flags) => markov::run(flags, arguments.device),
        Command::Transform(flags) => {
            spectral::transform::run(flags, arguments.device, arguments.json)
        }
        Command::Analyze(flags) => spectral::analyze::run(flags, arguments.device),
        Command::Spmv(options) => spmv::run(options, arguments.device),
    }
}
