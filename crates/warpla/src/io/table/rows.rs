//! A table's lines, cut into fields.

use super::columns::{self, Header};
use crate::io::formats::Wanted;
use crate::io::lines::Lines;
use crate::io::text;
use crate::{Complex64, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Separator(Option<u8>);

impl Separator {
    /// The one that a line shows. A comma comes last, because it may be a decimal one.
    pub fn of(line: &[u8]) -> Self {
        let line = line.trim_ascii();
        let after_number = |pair: &[u8]| pair[0].is_ascii_digit() && pair[1].is_ascii_whitespace();
        let is_between_numbers = |field: &[u8]| field.trim_ascii().windows(2).any(after_number);
        match b";|,".iter().find(|separator| line.contains(separator)) {
            Some(b',') if line.split(|&byte| byte == b',').any(is_between_numbers) => Self(None),
            found => Self(found.copied()),
        }
    }

    /// The fields without their quotes and blanks, and without any empty ones at the end.
    pub fn fields(self, line: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
        let separates =
            move |byte: &u8| self.0.map_or(byte.is_ascii_whitespace(), |it| it == *byte);
        let end = line.iter().rposition(|byte| !separates(byte) && !byte.is_ascii_whitespace());
        let pieces = line[..end.map_or(0, |last| last + 1)].split(separates);
        pieces.filter(move |piece| self.0.is_some() || !piece.is_empty()).map(|piece| {
            match piece.trim_ascii() {
                [b'"', bare @ .., b'"'] | [b'\'', bare @ .., b'\''] => bare.trim_ascii(),
                bare => bare,
            }
        })
    }
}

/// A line as a header. Between tabs, its names may be empty or hold blanks.
fn header_in(line: &[u8], wanted: Wanted) -> Header {
    let separator = match Separator::of(line) {
        Separator(None) if line.contains(&b'\t') => Separator(Some(b'\t')),
        separator => separator,
    };
    let names = separator.fields(line).take(columns::MOST);
    let names: Vec<_> = names.map(|name| String::from_utf8_lossy(name).to_lowercase()).collect();
    Header::new(&names, wanted)
}

/// A spreadsheet writes an empty row as its separators.
fn is_empty(line: &[u8]) -> bool {
    line.iter().all(|byte| b",;| \t".contains(byte))
}

fn is_comment(line: &[u8]) -> bool {
    matches!(line, [b'#' | b'%', ..]) && !text::starts_with_cell_error(line)
}

/// Whether a line is meant as data, even if it is wrong. Only others may be skipped as titles.
fn is_data(untrimmed: &[u8]) -> bool {
    let mut fields = Separator::of(untrimmed).fields(untrimmed);
    let first = fields.next().unwrap_or_default();
    let missing = [&b"na"[..], b"<na>", b"n/a", b"null", b"none", b"-", b"?"];
    let is_missing = missing.contains(&&*first.to_ascii_lowercase());
    // Whatever signs precede it, and in whatever script.
    let starts_as_number = String::from_utf8_lossy(first)
        .chars()
        .find(|symbol| symbol.is_alphanumeric())
        .is_some_and(char::is_numeric);
    let is_odd = is_missing || text::starts_with_cell_error(first);
    let has_numbers = fields.clone().count() > 1 && fields.all(|field| number(field).is_ok());
    // pandas and R leave the name of their index empty.
    let is_index_header = first.is_empty() && untrimmed.trim_ascii() != b"\"\"";
    !is_index_header
        && (first.is_empty() || starts_as_number || is_odd || has_numbers || number(first).is_ok())
}

/// Moves to the first line of data, and gives what the lines before it say of the columns.
pub(super) fn skip_titles(lines: &mut Lines, wanted: Wanted) -> Result<Header> {
    let (mut header, mut doubtful) = (None::<Header>, None);
    while lines.advance()? {
        let line = lines.text();
        if is_comment(line) {
            header = Some(
                header.unwrap_or_default().or_later(header_in(line[1..].trim_ascii(), wanted)),
            );
        } else if is_empty(line) {
        } else if is_data(line) {
            return doubtful.map_or(Ok(header.unwrap_or_default()), Err);
        } else {
            header =
                Some(header.unwrap_or_default().or_later(header_in(lines.untrimmed(), wanted)));
            let last_word = line.rsplit(u8::is_ascii_whitespace).next().unwrap_or_default();
            // Fortran prints stars for a number that is too wide.
            let may_be_value = number(last_word).is_ok() || line.iter().all(|&byte| byte == b'*');
            doubtful = (wanted == Wanted::Vector && may_be_value).then(|| {
                let line = text::quote(line);
                lines.invalid(format!("{line} may be a value. If it is a title, start it with #"))
            });
        }
    }
    Err(match header.is_none() {
        true => lines.invalid_on(0, "the file is empty"),
        false => {
            lines.invalid("no line holds numbers, and the file is in no format that can be read")
        }
    })
}

/// Moves to the next line of data, if there is one.
pub(super) fn advance(lines: &mut Lines) -> Result<bool> {
    while lines.advance()? {
        if !is_empty(lines.text()) && !is_comment(lines.text()) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// A field's value, and whether it is written as a complex number.
#[inline]
pub(super) fn number(field: &[u8]) -> Result<(Complex64, bool), String> {
    let real = text::real(field).map(|real| (real.into(), false));
    real.or_else(|| text::complex(field).map(|complex| (complex, true))).ok_or_else(
        || match field {
            [] => "a value is missing".into(),
            _ => text::not_a_number(field),
        },
    )
}
