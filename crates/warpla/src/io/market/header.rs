//! The banner, the comments and the size line.

use std::io::{BufRead, Read};

use super::{Field, Layout, Symmetry};
use crate::Result;
use crate::io::input::Input;
use crate::io::limits::check_sizes;
use crate::io::text::quote;

/// Also the limit for the lines of entries.
pub(super) const LONGEST_LINE: usize = 1 << 20;
const MOST_HEADER_LINES: u64 = 1 << 22;

pub(crate) struct Header {
    pub layout: Layout,
    pub field: Field,
    pub symmetry: Symmetry,
    /// A `vector` object, whose entries have no column.
    pub is_vector: bool,
    pub shape: (usize, usize),
    /// The entries that must follow.
    pub entries: u64,
    /// The lines before them.
    pub lines: u64,
}

impl Header {
    /// Whether a line near a file's start is meant as a banner.
    pub fn is_near(start: &[u8]) -> bool {
        memchr::memmem::find(&start.to_ascii_lowercase(), b"%matrixmarket").is_some()
            || start.trim_ascii_start().to_ascii_lowercase().starts_with(b"matrixmarket")
    }

    pub fn read(input: &mut Input) -> Result<Self> {
        let mut lines = 0;
        let banner = next_line(input, &mut lines, |_| true)?
            .ok_or_else(|| input.invalid(None, "the file is empty"))?;
        let mut header =
            Self::from_banner(&banner).map_err(|message| input.invalid(Some(lines), message))?;
        let sizes =
            next_line(input, &mut lines, |line| !line.starts_with('%'))?.ok_or_else(|| {
                input.invalid(Some(lines), "the file is cut off before its size line")
            })?;
        header.set_sizes(&sizes).map_err(|message| input.invalid(Some(lines), message))?;
        Ok(Self { lines, ..header })
    }

    fn from_banner(banner: &str) -> Result<Self, String> {
        let lower = banner.to_lowercase();
        let words: Vec<_> = lower.trim_start_matches('%').split_whitespace().collect();
        let ["matrixmarket", object, layout, field, symmetry] = words[..] else {
            return Err(format!(
                "expected a Matrix Market banner such as \
                 '%%MatrixMarket matrix coordinate real general', but found {}",
                quote(banner.as_bytes())
            ));
        };
        if !["matrix", "vector"].contains(&object) {
            return Err(format!(
                "unknown object {}: expected matrix or vector",
                quote(object.as_bytes())
            ));
        }
        // Two spellings that SciPy and others also write.
        let field = match field {
            "double" => "real",
            "unsigned-integer" => "integer",
            field => field,
        };
        let explain = |error: crate::Error| error.to_string();
        let header = Self {
            layout: layout.parse().map_err(explain)?,
            field: field.parse().map_err(explain)?,
            symmetry: symmetry.parse().map_err(explain)?,
            is_vector: object == "vector",
            shape: (0, 0),
            entries: 0,
            lines: 0,
        };
        match (header.layout, header.field) {
            (Layout::Array, Field::Pattern) => Err("an array cannot be a pattern".into()),
            _ => Ok(header),
        }
    }

    fn set_sizes(&mut self, line: &str) -> Result<(), String> {
        let sizes: Option<Vec<u64>> =
            line.split_whitespace().map(|word| word.parse().ok()).collect();
        let (rows, columns, entries) = match (self.is_vector, self.layout, sizes.as_deref()) {
            (false, Layout::Coordinate, Some(&[rows, columns, entries])) => {
                (rows, columns, Some(entries))
            }
            (false, Layout::Array, Some(&[rows, columns])) => (rows, columns, None),
            (true, Layout::Coordinate, Some(&[rows, entries])) => (rows, 1, Some(entries)),
            (true, Layout::Array, Some(&[rows])) => (rows, 1, None),
            _ => {
                let shape = if self.is_vector { "length" } else { "rows columns" };
                let entries = if self.layout == Layout::Coordinate { " entries" } else { "" };
                return Err(format!(
                    "expected the sizes '{shape}{entries}', but found {}",
                    quote(line.as_bytes())
                ));
            }
        };
        self.shape = check_sizes((rows, columns), 0)?;
        self.symmetry.check_shape(self.shape)?;
        self.entries = entries.unwrap_or(match self.symmetry {
            Symmetry::General => rows * columns,
            Symmetry::SkewSymmetric => rows * rows.saturating_sub(1) / 2,
            _ => rows * (rows + 1) / 2,
        });
        check_sizes((rows, columns), self.entries).map(drop)
    }
}

/// The next line that is not blank and is wanted, trimmed. Comments may be in any encoding.
fn next_line(
    input: &mut Input,
    number: &mut u64,
    wanted: fn(&str) -> bool,
) -> Result<Option<String>> {
    loop {
        crate::interrupt::check()?;
        let mut line = Vec::new();
        let read = input.bytes.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut line);
        if read.map_err(|error| input.failed(error))? == 0 {
            return Ok(None);
        }
        *number += 1;
        if *number > MOST_HEADER_LINES {
            let message = format!("the header is beyond the limit of {MOST_HEADER_LINES} lines");
            return Err(input.invalid(None, message));
        }
        if line.trim_ascii().contains(&b'\r') {
            return Err(input.invalid(
                Some(*number),
                "lines end in a bare carriage return, or this is not a text file",
            ));
        }
        if line.len() == LONGEST_LINE {
            return Err(input.invalid(Some(*number), "the line is longer than 1 MiB"));
        }
        let line = String::from_utf8_lossy(&line);
        let line = line.trim();
        if !line.is_empty() && wanted(line) {
            return Ok(Some(line.into()));
        }
    }
}
