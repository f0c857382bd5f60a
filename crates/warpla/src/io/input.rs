//! An input file's bytes, unpacked and in UTF-8, with errors that name the file.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Take};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::MultiGzDecoder;
use lzma_rust2::XzReader;

use super::limits::Expansion;
use crate::error::require;
use crate::group::Ranks;
use crate::{Error, Result, cpu, interrupt};

/// The name that stands for standard input.
const STANDARD_INPUT: &str = "-";

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";
/// The magic numbers of formats that are recognised but not read, each with its error message.
const FOREIGN: [(&[u8], &str); 5] = [
    (b"BZh91AY", "packed with bzip2: unpack it, or use gzip or xz"),
    (b"\x28\xb5\x2f\xfd", "packed with Zstandard: unpack it, or use gzip or xz"),
    (b"7z\xbc\xaf", "a 7-Zip archive: unpack it"),
    (b"\x89HDF", "in HDF5, which cannot be read"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook or the like: save it as CSV"),
];
/// The memory limit for xz, which is four times what `xz -9` needs. The file's header picks the
/// size, and may be damaged.
const XZ_MEMORY_KIB: u32 = 256 << 10;
const BLOCK_BYTES: usize = 1 << 16;

pub(super) type Bytes = Box<dyn BufRead + Send>;

pub(super) struct Input {
    /// The unread bytes. Within an archive, the limit is the end of the current member.
    pub bytes: Take<Bytes>,
    /// The size on disk, or 0 for a pipe.
    pub stored_size: u64,
    /// The compression ratio of the whole file, including any nested compression.
    pub expansion: Expansion,
    path: PathBuf,
    /// What errors call the file, such as "gzipped file".
    noun: &'static str,
}

/// Fails if several ranks are to read a pipe, of which each would get a part.
pub fn check_shared(ranks: &Ranks, path: &Path) -> Result<()> {
    let is_stream = path == Path::new(STANDARD_INPUT)
        || std::fs::metadata(path).is_ok_and(|found| !found.is_file() && !found.is_dir());
    require!(
        ranks.is_alone() || !is_stream,
        "{}: each rank reads the input itself, so it must be a file and not a pipe",
        path.display()
    );
    Ok(())
}

/// Checks for Ctrl-C once in 2²⁰ turns of a long loop.
#[inline]
pub(super) fn check_interrupt_at(turn: usize) -> Result<()> {
    if turn % (1 << 20) == (1 << 20) - 1 { interrupt::check() } else { Ok(()) }
}

fn buffered(bytes: impl Read + Send + 'static) -> Take<Bytes> {
    Read::take(Box::new(BufReader::with_capacity(BLOCK_BYTES, bytes)), u64::MAX)
}

/// All of a text file, packed or not, that has at most `limit` bytes.
pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    let mut input = Input::open(path)?;
    let limited = input.take_bytes().take(limit as u64 + 1);
    let bytes = input.read_all(limited)?;
    if bytes.len() > limit {
        return Err(
            input.invalid(None, format!("the file has more than the limit of {limit} bytes"))
        );
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The error for a line of a text file.
pub fn invalid_line(path: &Path, line: u64, message: String) -> Error {
    Error::Parse { path: path.into(), line: Some(line), message }
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let mut input = if path == Path::new(STANDARD_INPUT) {
            Self::of(io::stdin(), 0, "standard input".into())
        } else {
            let file =
                File::open(path).map_err(|source| Error::Io { path: path.into(), source })?;
            let stored_size = file.metadata().map_or(0, |metadata| metadata.len());
            Self::of(file, stored_size, path.into())
        };
        input.unpack()?;
        // Without a byte-order mark, the bytes pass as they are.
        let mut decoder = DecodeReaderBytesBuilder::new();
        input.bytes =
            buffered(decoder.utf8_passthru(true).strip_bom(true).build(input.take_bytes()));
        Ok(input)
    }

    /// Wraps a stream without decompressing or decoding it.
    pub fn of(bytes: impl Read + Send + 'static, stored_size: u64, path: PathBuf) -> Self {
        let expansion = Expansion::default();
        Self {
            bytes: buffered(expansion.packed(bytes)),
            stored_size,
            expansion,
            path,
            noun: "file",
        }
    }

    fn unpack(&mut self) -> Result<()> {
        let start = self.peek(8)?;
        if start.starts_with(GZIP_MAGIC) {
            let unpacked = MultiGzDecoder::new(self.take_bytes());
            (self.bytes, self.noun) = (buffered(self.expansion.unpacked(unpacked)), "gzipped file");
        } else if start.starts_with(XZ_MAGIC) {
            let unpacked = XzReader::new_mem_limit(self.take_bytes(), true, XZ_MEMORY_KIB);
            (self.bytes, self.noun) = (buffered(self.expansion.unpacked(unpacked)), "xz file");
        }
        match FOREIGN.iter().find(|(magic, _)| start.starts_with(magic)) {
            Some((_, what)) => Err(self.invalid(None, format!("the file is {what}"))),
            None => Ok(()),
        }
    }

    /// Has `read` take the next `size` bytes as a file of their own, and moves past them.
    pub fn member<R>(
        &mut self,
        (name, size): (&str, u64),
        read: impl FnOnce(&mut Self) -> R,
    ) -> Result<R> {
        let inside = self.path_of(name);
        let outside = std::mem::replace(&mut self.path, inside);
        self.bytes.set_limit(size);
        let result = read(self);
        self.path = outside;
        self.skip_rest()?;
        if self.bytes.limit() > 0 {
            return Err(self.failed(ErrorKind::UnexpectedEof.into()));
        }
        self.bytes.set_limit(u64::MAX);
        // A tar archive pads each member to whole blocks.
        self.fill(&mut [0; 512][..size.wrapping_neg() as usize % 512]).map(|_| result)
    }

    /// Moves the unread bytes into a new input. The caller must assign that back to this one.
    pub fn lend(&mut self) -> Self {
        let bytes = self.take_bytes().take(self.bytes.limit());
        Self { bytes, expansion: self.expansion.clone(), path: self.path.clone(), ..*self }
    }

    /// What errors call a member of this archive.
    pub fn path_of(&self, member: &str) -> PathBuf {
        format!("{}: {}", self.path.display(), member.escape_debug()).into()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The next `len` bytes, or all that are left. They will be read again.
    pub fn peek(&mut self, len: usize) -> Result<Vec<u8>> {
        let mut start = vec![0; len];
        let filled = self.fill(&mut start)?;
        start.truncate(filled);
        let limit = self.bytes.limit() + filled as u64;
        let rest = self.take_bytes();
        self.bytes = Read::take(Box::new(io::Cursor::new(start.clone()).chain(rest)), limit);
        Ok(start)
    }

    /// Takes the stream for a reader that must own it. This input can still format the errors.
    pub fn take_bytes(&mut self) -> Bytes {
        std::mem::replace(self.bytes.get_mut(), Box::new(io::empty()))
    }

    pub fn starts_with(&mut self, magic: &[u8]) -> Result<bool> {
        Ok(self.peek(magic.len())? == magic)
    }

    /// Reads all the remaining bytes.
    pub fn rest(&mut self) -> Result<Vec<u8>> {
        let mut rest = self.lend();
        let all = self.read_all(&mut rest.bytes);
        *self = rest;
        all
    }

    /// Reads all of a stream that lies within this file, whose name the errors then give.
    pub fn read_all(&self, mut bytes: impl Read) -> Result<Vec<u8>> {
        let mut all = Vec::new();
        loop {
            interrupt::check()?;
            cpu::reserve(&mut all, BLOCK_BYTES + 1)?;
            let read = bytes.by_ref().take(BLOCK_BYTES as u64).read_to_end(&mut all);
            if read.map_err(|error| self.failed(error))? == 0 {
                return Ok(all);
            }
        }
    }

    /// Reads to the end, which makes gzip verify its checksum. Returns whether anything was left.
    pub fn skip_rest(&mut self) -> Result<bool> {
        let mut block = vec![0; 1 << 13];
        let mut was_left = false;
        while self.fill(&mut block)? > 0 {
            interrupt::check()?;
            was_left = true;
        }
        Ok(was_left)
    }

    /// Reads until `buffer` is full or the file ends. Returns the bytes read.
    pub fn fill(&mut self, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.bytes.read(&mut buffer[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(self.failed(error)),
            }
        }
        Ok(filled)
    }

    pub fn invalid(&self, line: Option<u64>, message: impl Into<String>) -> Error {
        Error::Parse { path: self.path.clone(), line, message: message.into() }
    }

    /// Turns a message into an error that has no line.
    pub fn refusal(&self) -> impl Fn(String) -> Error {
        |message| self.invalid(None, message)
    }

    pub fn failed(&self, error: io::Error) -> Error {
        match error.kind() {
            _ if error.raw_os_error().is_some() => {
                Error::Io { path: self.path.clone(), source: error }
            }
            ErrorKind::UnexpectedEof => self.invalid(None, "the file is cut off"),
            ErrorKind::FileTooLarge => self.invalid(None, error.to_string()),
            _ => self.invalid(None, format!("the {} is damaged: {error}", self.noun)),
        }
    }
}
