//! An output file that appears whole or not at all.

mod draft;
mod signals;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use draft::Draft;
pub use signals::remove_unfinished_files;

use crate::{Error, Result, interrupt};

/// Linux's own limit on the links in a path.
const MOST_LINKS: usize = 40;
/// Writing checks for Ctrl-C after this many bytes.
const BYTES_PER_CHECK: usize = 1 << 23;
/// Data is synced after this many bytes, because Ctrl-C cannot interrupt a long wait for the disk.
const MOST_UNSYNCED_BYTES: usize = 1 << 26;

/// An output file. Dropping it without [`finish`](Self::finish) leaves any earlier file as it was.
pub(super) struct Output {
    file: File,
    /// The temporary file's state, or `None` for a pipe or a device, which is written directly.
    draft: Option<Draft>,
    unsynced_bytes: usize,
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
                draft: None,
                unsynced_bytes: 0,
                path: path.into(),
            });
        }
        if existing.as_ref().is_some_and(|found| found.permissions().readonly()) {
            return Err(io::Error::new(ErrorKind::PermissionDenied, "the file is read-only"));
        }
        let (file, draft) = Draft::create(destination_of(path)?)?;
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions())?;
        }
        Ok(Self { file, draft: Some(draft), unsynced_bytes: 0, path: path.into() })
    }

    /// Runs `write` on the file, and names the file in its error.
    pub fn write_with(&mut self, write: impl FnOnce(&mut File) -> io::Result<()>) -> Result<()> {
        write(&mut self.file).map_err(|source| Error::Io { path: self.path.clone(), source })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        bytes.chunks(BYTES_PER_CHECK).try_for_each(|piece| {
            interrupt::check()?;
            self.write_with(|file| file.write_all(piece))?;
            self.unsynced_bytes += piece.len();
            if self.draft.is_some() && self.unsynced_bytes >= MOST_UNSYNCED_BYTES {
                self.unsynced_bytes = 0;
                self.write_with(|file| file.sync_data())?;
            }
            Ok(())
        })
    }

    pub fn finish(mut self) -> Result<()> {
        let Some(draft) = self.draft.take() else { return Ok(()) };
        self.write_with(|file| draft.publish(file))
    }
}

/// The path that writing to this one replaces or creates: what a link points to, not the link.
pub fn destination_of(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else { break };
        let folder = fs::canonicalize(folder)?;
        match fs::read_link(&path) {
            Ok(target) => path = folder.join(target),
            Err(_) => return Ok(folder.join(name)),
        }
    }
    // The path has no file name or too many links. Let the operating system report that.
    fs::canonicalize(path)
}

/// Writes a file, whole or not at all.
pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    write_pieces(path, [Ok(bytes)])
}

/// The same for contents that are made piece by piece.
pub fn write_pieces(
    path: &Path,
    pieces: impl IntoIterator<Item = Result<impl AsRef<[u8]>>>,
) -> Result<()> {
    let mut output = Output::create(path)?;
    for piece in pieces {
        output.write(piece?.as_ref())?;
    }
    output.finish()
}

/// Fails now if no file could be written there.
pub fn check_path(path: &Path) -> Result<()> {
    Output::check(path)
}
