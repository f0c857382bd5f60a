//! Refusing a command whose output would take the place of an input, or of another output.

use std::fs;
use std::path::{Path, PathBuf};

use warpla::{Error, Result, internal};

use crate::arguments::Command;

/// Files, each under the name that the command's help has for it.
pub type Named<'a> = Vec<(&'static str, Option<&'a PathBuf>)>;

/// What a command reads, and what it writes.
fn files_of(command: &Command) -> (Named<'_>, Named<'_>) {
    match command {
        Command::Devices | Command::Completions { .. } => Default::default(),
        Command::Info(info) => {
            (vec![("the matrix", Some(&info.matrix))], vec![("--spy", info.spy.as_ref())])
        }
        Command::Solve(solve) => (
            vec![
                ("the matrix", Some(&solve.matrix)),
                ("--rhs", solve.rhs.as_ref()),
                ("--x0", solve.x0.as_ref()),
                ("--coordinates", solve.nodes.coordinates.as_ref()),
                ("--near-nullspace", solve.nodes.near_nullspace.as_ref()),
                ("--fields", solve.nodes.fields.as_ref()),
                ("--config", solve.config.as_ref()),
            ],
            vec![("--output", solve.output.as_ref()), ("--plot", solve.plot.as_ref())],
        ),
        Command::Spmv(spmv) => (
            vec![("the matrix", Some(&spmv.matrix)), ("the vector", Some(&spmv.vector))],
            vec![("--output", Some(&spmv.output))],
        ),
        Command::Invert(invert) => {
            (vec![("the batch", Some(&invert.batch))], vec![("--output", Some(&invert.output))])
        }
        Command::Markov(markov) => (
            vec![("the model", Some(&markov.model)), ("--props", markov.props.as_ref())],
            vec![("--output", markov.output.as_ref()), ("--plot", markov.plot.as_ref())],
        ),
        Command::Transform(transform) => transform.files(),
        Command::Analyze(analyze) => analyze.files(),
    }
}

/// What all the names of one file have in common.
#[derive(PartialEq)]
enum Identity {
    /// Its device and inode, which hard links share.
    #[cfg(unix)]
    Inode(u64, u64),
    Path(PathBuf),
}

impl Identity {
    /// `None` for a pipe or a device, where nothing is replaced.
    fn of(path: &Path) -> Option<Self> {
        let path = if path == Path::new("-") { Path::new("/dev/stdin") } else { path };
        match fs::metadata(path) {
            Ok(found) if !found.is_file() => None,
            #[cfg(unix)]
            Ok(found) => {
                use std::os::unix::fs::MetadataExt;
                Some(Self::Inode(found.dev(), found.ino()))
            }
            _ => internal::destination_of(path).ok().map(Self::Path),
        }
    }
}

pub fn check(command: &Command) -> Result<()> {
    let (mut inputs, outputs) = files_of(command);
    // If a folder cannot be listed, reading the input says so.
    let side_files = inputs.iter().filter_map(|(_, path)| match command {
        Command::Markov(_) => internal::model_side_files((*path)?).ok(),
        _ => internal::further_files((*path)?).ok(),
    });
    let side_files: Vec<_> = side_files.flatten().collect();
    inputs.extend(side_files.iter().map(|path| ("the input's side file", Some(path))));
    // A missing input is reported when it is read.
    inputs.retain(|(_, path)| path.is_some_and(|path| path.exists() || path == Path::new("-")));

    let mut taken = Vec::new();
    let first_output = inputs.len();
    for (number, (name, path)) in inputs.into_iter().chain(outputs).enumerate() {
        let Some((path, identity)) = path.and_then(|path| Some((path, Identity::of(path)?))) else {
            continue;
        };
        let earlier = taken.iter().find(|(_, _, known)| *known == identity);
        if let Some(&(other_name, other, _)) = earlier.filter(|_| number >= first_output) {
            return Err(Error::InvalidInput(format!(
                "{name} {} is the same file as {other_name} {}, which would be lost: choose another name",
                path.display(),
                Path::display(other)
            )));
        }
        taken.push((name, path.as_path(), identity));
    }
    Ok(())
}
