//! Parsing lines on all threads, straight into the final arrays.
//!
//! Each thread writes where a count of line feeds says that its piece begins.

use super::line::Lines;
use super::{Header, Symmetry};
use crate::{Element, Result, Scalar, cpu};

const PIECE_BYTES: usize = 1 << 17;

/// The entries read so far. The arrays are longer than `len`, to leave room for the next batch.
pub(super) struct Entries<T> {
    pub rows: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<T>,
    pub len: usize,
    /// The number of further entries that were read, and have been passed on or dropped.
    drained: u64,
}

/// How far the parsing of a piece came.
struct Parsed {
    entries: usize,
    lines: u64,
    error: Option<String>,
}

impl<T: Scalar> Entries<T> {
    pub fn new() -> Self {
        Self { rows: Vec::new(), columns: Vec::new(), values: Vec::new(), len: 0, drained: 0 }
    }

    pub fn seen(&self) -> u64 {
        self.drained + self.len as u64
    }

    pub fn drain(&mut self, take: &mut impl FnMut(u32, u32, T) -> Result<()>) -> Result<()> {
        for ((row, column), &value) in self.places().zip(&self.values) {
            take(row, column, value)?;
        }
        (self.drained, self.len) = (self.seen(), 0);
        Ok(())
    }

    /// Keeps only those of the entries from `first` on for which `keeps(row, column)` holds.
    pub fn retain(&mut self, first: usize, keeps: impl Fn(u32, u32) -> bool) {
        let mut len = first;
        for entry in first..self.len {
            let (row, column) = (self.rows[entry], self.columns[entry]);
            (self.rows[len], self.columns[len], self.values[len]) =
                (row, column, self.values[entry]);
            len += usize::from(keeps(row, column));
        }
        (self.drained, self.len) = (self.seen() - len as u64, len);
    }

    pub fn reserve(&mut self, more: usize) -> Result<()> {
        fn grow<E: Element>(array: &mut Vec<E>, len: usize, room: usize) -> Result<()> {
            let mut longer = cpu::zeros(room)?;
            longer[..len].copy_from_slice(&array[..len]);
            *array = longer;
            Ok(())
        }
        if self.len + more > self.values.len() {
            // The slack is for blank lines at the end, which each get a place too.
            let room = (self.len + more + 1024).max(2 * self.len);
            grow(&mut self.rows, self.len, room)?;
            grow(&mut self.columns, self.len, room)?;
            grow(&mut self.values, self.len, room)?;
        }
        Ok(())
    }

    /// Parses whole lines, and adds their number to `line`. After an error, `line` is the bad
    /// one's.
    pub fn append(
        &mut self,
        mut text: &[u8],
        header: &Header,
        line: &mut u64,
    ) -> Result<Result<(), String>> {
        let pieces: Vec<&[u8]> = std::iter::from_fn(|| {
            let from = PIECE_BYTES.min(text.len().checked_sub(1)?);
            text.split_off(..from + memchr::memchr(b'\n', &text[from..])? + 1)
        })
        .collect();
        let line_counts = cpu::map(&pieces, |piece| memchr::memchr_iter(b'\n', piece).count());
        self.reserve(line_counts.iter().sum())?;

        let mut from = self.len;
        let mut room =
            (&mut self.rows[from..], &mut self.columns[from..], &mut self.values[from..]);
        let tasks = pieces.iter().zip(&line_counts).map(|(piece, &count)| {
            (
                piece,
                cpu::take(&mut room.0, count),
                cpu::take(&mut room.1, count),
                cpu::take(&mut room.2, count),
            )
        });
        let results = cpu::map(tasks, |(piece, rows, columns, values)| {
            parse(piece, header, rows, columns, values)
        });

        for ((mut parsed, piece), count) in results.into_iter().zip(pieces).zip(line_counts) {
            let allowed = (header.entries - self.seen()) as usize;
            if parsed.entries > allowed {
                let mut rows = vec![0; allowed];
                let mut values = vec![T::zero(); allowed];
                parsed = parse(piece, header, &mut rows.clone(), &mut rows, &mut values);
            }
            *line += parsed.lines;
            if let Some(error) = parsed.error {
                return Ok(Err(error));
            }
            if from != self.len {
                self.rows.copy_within(from..from + parsed.entries, self.len);
                self.columns.copy_within(from..from + parsed.entries, self.len);
                self.values.copy_within(from..from + parsed.entries, self.len);
            }
            (self.len, from) = (self.len + parsed.entries, from + count);
        }
        Ok(Ok(()))
    }

    fn places(&self) -> impl Iterator<Item = (u32, u32)> {
        self.rows[..self.len].iter().copied().zip(self.columns.iter().copied())
    }

    pub fn add_mirror_images(&mut self, symmetry: Symmetry) -> Result<()> {
        self.reserve(self.len)?;
        for entry in 0..self.len {
            let (row, column) = (self.rows[entry], self.columns[entry]);
            if row != column {
                (self.rows[self.len], self.columns[self.len]) = (column, row);
                self.values[self.len] = symmetry.mirror(self.values[entry]);
                self.len += 1;
            }
        }
        Ok(())
    }

    pub fn into_arrays(mut self) -> (Vec<u32>, Vec<u32>, Vec<T>) {
        self.rows.truncate(self.len);
        self.columns.truncate(self.len);
        self.values.truncate(self.len);
        (self.rows, self.columns, self.values)
    }
}

/// Parses lines until they end, one is wrong, or an entry finds no room.
fn parse<T: Scalar>(
    text: &[u8],
    header: &Header,
    rows: &mut [u32],
    columns: &mut [u32],
    values: &mut [T],
) -> Parsed {
    let mut text = Lines(text);
    let mut entries = 0;
    let mut lines = 0;
    let error = loop {
        if text.0.is_empty() {
            break None;
        }
        lines += 1;
        match text.entry(header) {
            Ok(None) => {}
            Ok(Some(_)) if entries == values.len() => {
                break Some(format!(
                    "there are more entries than the {} that the file declares",
                    header.entries
                ));
            }
            Ok(Some(entry)) => {
                (rows[entries], columns[entries], values[entries]) = entry;
                entries += 1;
            }
            Err(message) if header.respelled.contains(&(b',', b' ')) => {
                break Some(
                    message + ". Commas separate the cells, so none may be a decimal comma",
                );
            }
            Err(message) => break Some(message),
        }
    };
    Parsed { entries, lines, error }
}
