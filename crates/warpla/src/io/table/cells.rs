//! A line of a table, cut into cells.

use std::io::Cursor;

use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};

use crate::io::lines::Lines;
use crate::io::text;
use crate::{Result, cpu, headroom};

/// The most bytes of a line whose quoted note goes on in the next lines.
const LONGEST_NOTE: usize = 1 << 16;

/// A cell's number, if it has the usual spelling. Parsing one finds the cell's end too, which saves
/// a pass over most of a file.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::io) enum Plain {
    Whole(u32),
    Real(f64),
    Other,
}

impl Plain {
    /// The first cell of a text, and its length.
    #[inline]
    fn of(text: &[u8], ends_cell: impl Fn(&u8) -> bool) -> (Self, usize) {
        let ends_at = |len| text.get(len).is_none_or(&ends_cell);
        // Nine digits cannot overflow.
        let digits = text.iter().take(9).take_while(|byte| byte.is_ascii_digit());
        let (whole, len) =
            digits.fold((0, 0), |(high, len), low| (10 * high + u32::from(low - b'0'), len + 1));
        if len > 0 && ends_at(len) {
            return (Self::Whole(whole), len);
        }
        match fast_float2::parse_partial(text) {
            Ok((real, len)) if ends_at(len) => (Self::Real(real), len),
            _ => (Self::Other, text.iter().position(ends_cell).unwrap_or(text.len())),
        }
    }
}

/// The cells of one line, without the empty ones at its end.
#[derive(Default)]
pub(super) struct Cells {
    /// The separator, where a space stands for any run of blanks.
    pub separator: u8,
    text: Vec<u8>,
    /// Where each cell ends in the text, and what it holds.
    cells: Vec<(usize, Plain)>,
    reader: Option<Reader<Cursor<Vec<u8>>>>,
    /// The line, if it ends within quotes.
    unfinished: Option<Vec<u8>>,
}

impl Cells {
    pub fn of(line: &[u8], separator: u8) -> Result<Self> {
        // Callers copy such a line and its cells, which is not checked for lack of memory.
        headroom::require_room(12 * line.len())?;
        let mut cells = Self { separator, ..Self::default() };
        cells.split(line).map(|()| cells)
    }

    /// Splits the current line. A quoted note may go on in the next lines, unless those could be
    /// data.
    #[inline]
    pub fn read(&mut self, lines: &mut Lines) -> Result<()> {
        let first_line = lines.number();
        self.split(lines.untrimmed())?;
        while let Some(start) = self.unfinished.take() {
            let goes_on = lines.advance()? && start.len() < LONGEST_NOTE;
            if !goes_on || text::real(text::first_cell(lines.text())).is_some() {
                return Err(lines.invalid_on(first_line, "a quote is not closed"));
            }
            self.split(&[&start, lines.text()].join(&b' '))?;
        }
        Ok(())
    }

    fn split(&mut self, line: &[u8]) -> Result<()> {
        self.text.clear();
        self.cells.clear();
        cpu::reserve(&mut self.text, line.len() + 2)?;
        let mut separator = self.separator;
        if memchr::memchr(b'"', line).is_some() {
            separator = b'\n';
            self.unquote(line)?;
        } else {
            self.text.extend_from_slice(line);
        }
        let ends_cell =
            |&byte: &u8| byte == separator || separator == b' ' && byte.is_ascii_whitespace();
        let mut rest = &self.text[..];
        while !rest.is_empty() {
            if separator == b' ' {
                rest = rest.trim_ascii_start();
            }
            let (plain, len) = Plain::of(rest, ends_cell);
            cpu::push(&mut self.cells, (self.text.len() - rest.len() + len, plain))?;
            rest = rest.get(len + 1..).unwrap_or_default();
        }
        while let Some((_, Plain::Other)) = self.cells.last()
            && self.get(self.len() - 1).is_empty()
        {
            self.cells.pop();
        }
        Ok(())
    }

    /// Sets the text to the line's cells, with a line feed after each. The `csv` crate gets a line
    /// at a time, so that an error can name the line and an open quote cannot swallow the next.
    fn unquote(&mut self, line: &[u8]) -> Result<()> {
        // The line is copied twice, and the record has eight bytes for each cell. All grow by
        // doubling.
        headroom::require_room(12 * line.len())?;
        let reader = self.reader.get_or_insert_with(|| {
            let mut builder = ReaderBuilder::new();
            builder.delimiter(self.separator).terminator(Terminator::Any(b'\n'));
            builder.has_headers(false).flexible(true).from_reader(Cursor::default())
        });
        let mut text = Vec::with_capacity(line.len() + 2);
        match self.separator {
            b' ' => text::words(line).for_each(|word| text.extend(word.iter().chain(b" "))),
            _ => text.extend(line),
        }
        text.push(b'\n');
        let mut record = ByteRecord::with_capacity(text.len(), 8);
        *reader.get_mut() = Cursor::new(text);
        reader.read_byte_record(&mut record).expect("memory can be read");
        if record.as_slice().ends_with(b"\n") {
            self.unfinished = Some(line.into());
            // The reader has met the end of its input, and would read no more.
            self.reader = None;
        }
        record.iter().for_each(|cell| self.text.extend(cell.iter().chain(b"\n")));
        Ok(())
    }

    /// A cell's text, without surrounding blanks and quotes.
    #[inline]
    pub fn get(&self, place: usize) -> &[u8] {
        let Some(&(end, _)) = self.cells.get(place) else { return &[] };
        let start = if place == 0 { 0 } else { self.cells[place - 1].0 + 1 };
        match self.text[start..end].trim_ascii() {
            [b'"', bare @ .., b'"'] | [b'\'', bare @ .., b'\''] => bare.trim_ascii(),
            bare => bare,
        }
    }

    #[inline]
    pub fn plain(&self, place: usize) -> Plain {
        self.cells.get(place).map_or(Plain::Other, |cell| cell.1)
    }

    pub fn len(&self) -> usize {
        self.cells.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|place| self.get(place))
    }
}
