//! A text file, one line at a time, with no copy of any line.

use std::ops::Range;
use std::path::Path;

use super::input::Input;
use crate::{Error, Result, cpu, interrupt};

const BLOCK_BYTES: usize = 1 << 18;
/// One line may hold a whole row of a dense matrix.
const LONGEST_LINE: usize = 256 << 20;

pub(super) struct Lines {
    input: Input,
    buffer: Vec<u8>,
    /// The current line, and the part of the buffer after it.
    line: Range<usize>,
    unread: Range<usize>,
    number: u64,
    is_held: bool,
    input_has_ended: bool,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        Self::new(Input::open(path)?)
    }

    pub fn new(input: Input) -> Result<Self> {
        let mut lines = Self {
            input,
            buffer: vec![0; BLOCK_BYTES],
            line: 0..0,
            unread: 0..0,
            number: 0,
            is_held: false,
            input_has_ended: false,
        };
        lines.refill()?;
        let start = &lines.buffer[lines.unread.clone()];
        if start.trim_ascii().contains(&b'\r') && !start.contains(&b'\n') {
            return Err(lines.invalid("lines end in a bare carriage return"));
        }
        Ok(lines)
    }

    /// The same file from its start. `why` explains the need to one who gave a pipe.
    pub fn reopen(&self, why: &str) -> Result<Self> {
        match self.input.stored_size {
            0 => Err(self.input.invalid(None, format!("{why}, so it cannot come from a pipe"))),
            _ => Self::open(self.path()),
        }
    }

    /// Moves to the next line that is not blank, if there is one.
    #[inline]
    pub fn advance(&mut self) -> Result<bool> {
        if std::mem::take(&mut self.is_held) {
            return Ok(true);
        }
        loop {
            let Range { start, end } = self.unread;
            let line_end = match memchr::memchr(b'\n', &self.buffer[start..end]) {
                Some(len) => start + len,
                None if !self.input_has_ended => {
                    self.refill()?;
                    continue;
                }
                None if start < end => end,
                None => return Ok(false),
            };
            (self.line, self.unread.start) = (start..line_end, end.min(line_end + 1));
            self.number += 1;
            if !self.text().is_empty() {
                return Ok(true);
            }
        }
    }

    /// Makes the next [`advance`](Self::advance) stay on this line.
    pub fn step_back(&mut self) {
        self.is_held = true;
    }

    #[cold]
    fn refill(&mut self) -> Result<()> {
        interrupt::check()?;
        let kept = self.unread.len();
        if kept >= LONGEST_LINE {
            return Err(self.input.invalid(Some(self.number + 1), "the line is 256 MiB or longer"));
        }
        self.buffer.copy_within(self.unread.clone(), 0);
        if kept == self.buffer.len() {
            cpu::reserve(&mut self.buffer, kept)?;
            self.buffer.resize(2 * kept, 0);
        }
        self.unread = 0..kept + self.input.fill(&mut self.buffer[kept..])?;
        self.input_has_ended = self.unread.end < self.buffer.len();
        Ok(())
    }

    /// The current line with the blanks at its ends.
    #[inline]
    pub fn untrimmed(&self) -> &[u8] {
        &self.buffer[self.line.clone()]
    }

    #[inline]
    pub fn text(&self) -> &[u8] {
        self.untrimmed().trim_ascii()
    }

    /// Whether the file ends within the current line.
    pub fn ends_abruptly(&self) -> bool {
        self.line.end == self.unread.end
    }

    pub fn into_input(self) -> Input {
        self.input
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    pub fn path(&self) -> &Path {
        self.input.path()
    }

    /// An error on the current line.
    #[cold]
    pub fn invalid(&self, message: impl Into<String>) -> Error {
        self.invalid_on(self.number, message)
    }

    /// An error on an earlier line.
    pub fn invalid_on(&self, line: u64, message: impl Into<String>) -> Error {
        self.input.invalid((line > 0).then_some(line), message)
    }
}
