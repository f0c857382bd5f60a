//! The banner, the comments and the size line.

use std::io::{BufRead, Read};

use super::{Field, Layout, Symmetry};
use crate::Result;
use crate::io::input::Input;
use crate::io::limits::check_sizes;
use crate::io::text::quote;

/// The most bytes in a line of the header or of the entries.
pub(super) const LONGEST_LINE: usize = 1 << 20;
const MOST_HEADER_LINES: u64 = 1 << 22;
const SEPARATORS: [char; 4] = [',', ';', '|', '"'];

pub(crate) struct Header {
    pub layout: Layout,
    pub field: Field,
    pub symmetry: Symmetry,
    /// Whether the object is a `vector`, whose entries have no column.
    pub is_vector: bool,
    pub shape: (usize, usize),
    /// The number of entries that must follow.
    pub entries: u64,
    /// The number of lines before the entries.
    pub lines: u64,
    pub extension: Option<Extension>,
    /// Pairs of a byte and its replacement in the entries, if the header uses unusual separators or
    /// line ends.
    pub respelled: Vec<(u8, u8)>,
    /// Whether tabs separate the sizes, as in a spreadsheet's text, which may have decimal commas.
    pub has_tabs: bool,
}

impl Header {
    /// Whether a line near a file's start is meant as a banner.
    pub fn is_near(start: &[u8]) -> bool {
        memchr::memmem::find(&start.to_ascii_lowercase(), b"%matrixmarket").is_some()
            || start.trim_ascii_start().to_ascii_lowercase().starts_with(b"matrixmarket")
    }

    pub fn read(input: &mut Input) -> Result<Self> {
        let start = input.peek(4096)?;
        let first_line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let line_end = if first_line.trim_ascii().contains(&b'\r') { b'\r' } else { b'\n' };
        let has_banner = Self::is_near(&start);
        let mut lines = 0;
        let mut header = None::<Self>;
        loop {
            let Some(written) = next_line(input, &mut lines, line_end)? else {
                return Err(input.invalid(Some(lines), "the file is cut off before its size line"));
            };
            let line = written.replace(SEPARATORS, " ");
            let line = line.trim().trim_start_matches('\u{feff}');
            let refuse = |message| input.invalid(Some(lines), message);
            match &mut header {
                _ if line.is_empty() => {}
                // A title may stand above the banner.
                None if has_banner && !Self::is_near(line.as_bytes()) => {}
                None => header = Some(Self::from_banner(line).map_err(refuse)?),
                Some(header) if line.starts_with('%') => {
                    header.extension = header.extension.or(Extension::of_amgx(line));
                }
                Some(header) => {
                    header.set_sizes(line).map_err(refuse)?;
                    let separators = SEPARATORS.into_iter().filter(|&it| written.contains(it));
                    let mut respelled: Vec<_> = separators.map(|it| (it as u8, b' ')).collect();
                    respelled.extend(written.contains(';').then_some((b',', b'.')));
                    respelled.extend((line_end == b'\r').then_some((b'\r', b'\n')));
                    let has_tabs = written.contains('\t');
                    return Ok(Self { lines, respelled, has_tabs, ..*header });
                }
            }
        }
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
            extension: None,
            respelled: Vec::new(),
            has_tabs: false,
        };
        match (header.layout, header.field) {
            (Layout::Array, Field::Pattern) => Err("an array cannot be a pattern".into()),
            _ => Ok(header),
        }
    }

    fn set_sizes(&mut self, line: &str) -> Result<(), String> {
        let sizes: Option<Vec<u64>> =
            line.split_whitespace().take(6).map(|word| word.parse().ok()).collect();
        let (rows, columns, entries) = match (self.is_vector, self.layout, sizes.as_deref()) {
            (false, Layout::Coordinate, Some(&[rows, columns, entries])) => {
                (rows, columns, Some(entries))
            }
            (false, Layout::Coordinate, Some(&[rows, columns, entries, b @ 0..=1, x @ 0..=1])) => {
                self.extension = Extension::of_lis(b == 1, x == 1);
                (rows, columns, Some(entries))
            }
            // Lis gives only a vector's length, and lists every element.
            (true, Layout::Coordinate, Some(&[rows])) => (rows, 1, Some(rows)),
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

/// Reads a line as lossy UTF-8, because comments may be in any encoding.
fn next_line(input: &mut Input, number: &mut u64, end: u8) -> Result<Option<String>> {
    crate::interrupt::check()?;
    let mut line = Vec::new();
    let read = input.bytes.by_ref().take(LONGEST_LINE as u64).read_until(end, &mut line);
    *number += u64::from(read.map_err(|error| input.failed(error))? > 0);
    if *number > MOST_HEADER_LINES {
        let message = format!("the header is beyond the limit of {MOST_HEADER_LINES} lines");
        return Err(input.invalid(None, message));
    }
    if line.len() == LONGEST_LINE {
        return Err(input.invalid(Some(*number), "the line is longer than 1 MiB"));
    }
    Ok((!line.is_empty()).then(|| String::from_utf8_lossy(&line).into()))
}

/// What Lis or AmgX declares to follow the entries.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extension {
    pub(super) is_from_lis: bool,
    pub(super) has_rhs: bool,
    pub(super) has_solution: bool,
    pub(super) counts_from_zero: bool,
    /// The rows of each diagonal block, if those follow the other entries.
    pub(super) diagonal_block: Option<usize>,
}

impl Extension {
    /// Parses a `%%AMGX` comment. Returns `None` for other comments, and if it declares no
    /// additions.
    fn of_amgx(comment: &str) -> Option<Self> {
        let comment = comment.to_lowercase();
        let mut words = comment.split_whitespace();
        words.next().filter(|first| ["%%amgx", "%%nvamg"].contains(first))?;
        let has = |wanted| words.clone().any(|word| word == wanted);
        let block = words.clone().find_map(|word| word.parse().ok()).unwrap_or(1);
        ["rhs", "solution", "base0", "diagonal"].into_iter().any(has).then(|| Self {
            is_from_lis: false,
            has_rhs: has("rhs"),
            has_solution: has("solution"),
            counts_from_zero: has("base0"),
            diagonal_block: has("diagonal").then_some(block),
        })
    }

    fn of_lis(has_rhs: bool, has_solution: bool) -> Option<Self> {
        let lis = Self { is_from_lis: true, has_rhs, has_solution, ..Self::default() };
        (has_rhs || has_solution).then_some(lis)
    }
}
