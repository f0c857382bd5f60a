//! Plain text and CSV: the one reader of the tables that hold matrices, vectors and functions.
//! Its rules are in docs/formats.md.
//!
//! The lines down to the first one of data settle the separator and the columns. The cells of those
//! columns then pass to the caller one by one, and only it keeps them.

mod body;
mod cells;
mod head;
pub(super) mod matrix;
mod names;
mod numbers;
pub(super) mod vector;

use std::path::PathBuf;

use cells::Cells;
pub(super) use cells::Plain;

use super::lines::Lines;
use super::{Format, ReadOptions, text};
use crate::{Error, Result};

/// What the caller looks for.
pub(super) struct Rules<'a> {
    /// The names that the wanted columns may have. There are none for a list of values.
    pub wanted: &'a [names::Names],
    pub options: &'a ReadOptions,
    pub is_value: &'a dyn Fn(&[u8]) -> bool,
}

impl Rules<'_> {
    fn is_data(&self, cell: &[u8]) -> bool {
        (self.is_value)(cell) || text::is_missing(cell)
    }

    fn count_data(&self, cells: &Cells) -> usize {
        cells.iter().filter(|cell| self.is_data(cell)).count()
    }

    /// The places of the wanted columns, if these names are a header that has them.
    fn find(&self, names: &[String]) -> Option<Vec<usize>> {
        let place_of = |name: &String| names.iter().position(|it| it.eq_ignore_ascii_case(name));
        match &self.options.columns[..] {
            [] if self.wanted.is_empty() || self.options.format == Some(Format::Dense) => None,
            [] => names::find(names, self.wanted),
            given => given.iter().map(place_of).collect(),
        }
    }
}

/// Whether a line is a comment or an empty row, which a spreadsheet writes as bare separators. `""`
/// is a missing value, and is not skipped.
fn is_skipped(line: &[u8]) -> bool {
    let is_blank = |byte: &u8| matches!(byte, b',' | b';' | b'|' | b'"' | b' ' | b'\t');
    line.iter().all(is_blank) && line != b"\"\"" || line.starts_with(b"%") || text::is_comment(line)
}

/// Whether a line is only a run of `#`. That is a horizontal rule, or in a table of one column
/// perhaps a value that was too wide for its cell.
fn is_rule(line: &[u8]) -> bool {
    line.len() > 1 && line.iter().all(|&byte| byte == b'#')
}

/// Moves to the next line of data, if there is one. In a single column, a run of `#` is a damaged
/// value and is not skipped.
#[inline]
fn next_data(lines: &mut Lines, is_column: bool) -> Result<bool> {
    while lines.advance()? {
        let text = lines.text();
        if text[0].is_ascii_digit() || if is_rule(text) { is_column } else { !is_skipped(text) } {
            return Ok(true);
        }
    }
    Ok(false)
}

/// What is known of a table, apart from its values.
#[derive(Default)]
pub(super) struct Table {
    path: PathBuf,
    /// The lines nearest above the data, with their numbers, from the bottom up.
    titles: Vec<(u64, String)>,
    /// The header's line, or 0 if there is none.
    header_line: u64,
    names: Vec<String>,
    /// The columns that hold the values.
    used: Vec<usize>,
    /// Whether the header or the options name those as the wanted ones.
    is_named: bool,
    /// Whether there are no columns, so that lines may have any number of values.
    is_list: bool,
    pub separator: u8,
    pub first_line: u64,
    /// Each row that does not directly follow the one before, with its line.
    jumps: Vec<(usize, u64)>,
    pub rows: usize,
    /// The number of values on the first line.
    pub width: usize,
    /// The empty cells before them, if no header or option says which columns to read.
    pub margin: usize,
    /// Whether the first line of data is `0,1,2` and so on, as pandas heads its columns.
    pub is_numbered: bool,
    /// Whether the first column of values counts the lines, from 0 or 1.
    pub is_counted: bool,
    /// The first line that has a decimal comma.
    pub decimal_comma: Option<u64>,
}

impl Table {
    /// Passes each cell to `take`, with its place among the line's values. That returns whether the
    /// cell is a value, which only a list does not require.
    pub fn read(
        mut lines: Lines,
        rules: &Rules,
        take: impl FnMut(usize, &[u8], Plain) -> Result<bool>,
    ) -> Result<Self> {
        let mut table = Self { path: lines.path().into(), ..Self::default() };
        let first = table.read_head(&mut lines, rules)?;
        table.read_body(&mut lines, first, rules, take)?;
        table.check_line_above(rules).map(|()| table)
    }

    /// The header's names for the values, unless they only count the columns.
    pub fn value_names(&self) -> &[String] {
        let names = &self.names[names::leading_indices(&self.names)..];
        if names::only_count(names) { &[] } else { names }
    }

    /// The file's line that holds a row.
    pub fn line_of(&self, row: usize) -> u64 {
        let jump = self.jumps.iter().copied().rfind(|&(first_row, _)| first_row <= row);
        let (first_row, line) = jump.unwrap_or((0, self.first_line));
        line + (row - first_row) as u64
    }

    /// An error on a line, or with 0 in the whole table.
    pub fn invalid(&self, line: u64, message: impl Into<String>) -> Error {
        let line = (line > 0).then_some(line);
        Error::Parse { path: self.path.clone(), line, message: message.into() }
    }

    /// The error for a line that has two readings.
    pub fn either(&self, line: u64, readings: &str, what: &str) -> Error {
        self.invalid(line, format!("this may be {readings}: decide with {what}"))
    }
}
