//! An output file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Error, Result};

/// Dropping it without [`finish`](Self::finish) leaves any earlier file as it was.
pub(super) struct Output {
    file: File,
    /// The temporary file and its destination. A pipe or a device is written directly.
    pending: Option<(TempPath, PathBuf)>,
    path: PathBuf,
}

impl Output {
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path).map_err(|source| Error::Io { path: path.into(), source })
    }

    /// Fails if the file could not be created, and changes nothing.
    pub fn check(path: &Path) -> Result<()> {
        let is_stream = fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir());
        if is_stream { Ok(()) } else { Self::create(path).map(drop) }
    }

    fn open(path: &Path) -> io::Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|found| !found.is_file()) {
            return Ok(Self {
                file: File::options().write(true).open(path)?,
                pending: None,
                path: path.into(),
            });
        }
        if existing.as_ref().is_some_and(|found| found.permissions().readonly()) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
        }
        // Replace what a link points to, not the link.
        let destination = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let folder = destination.parent().unwrap_or(Path::new("."));
        fs::metadata(folder)?;
        // Created like any other file, so that it gets the usual permissions.
        let temporary = tempfile::Builder::new()
            .prefix(".warpla-")
            .make_in(folder, |path| File::create_new(path))?;
        let (file, temporary) = temporary.into_parts();
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        Ok(Self { file, pending: Some((temporary, destination)), path: path.into() })
    }

    /// Runs `write` on the file, and names the file in its error.
    pub fn write_with(&mut self, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        write(&mut self.file).map_err(|source| Error::Io { path: self.path.clone(), source })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_with(|file| file.write_all(bytes))
    }

    pub fn finish(mut self) -> Result<()> {
        let Some((temporary, destination)) = self.pending.take() else { return Ok(()) };
        self.write_with(|file| {
            file.sync_all()?;
            Ok(temporary.persist(destination)?)
        })
    }
}

/// Writes a file, whole or not at all.
pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut output = Output::create(path)?;
    output.write(bytes)?;
    output.finish()
}

/// Fails now if no file could be written there.
pub fn check_path(path: &Path) -> Result<()> {
    Output::check(path)
}
