//! Parsing the lines that hold entries.

use super::{Field, Header, Layout, Symmetry};
use crate::Scalar;
use crate::io::symmetry::SKEW_DIAGONAL;
use crate::io::text::{self, quote};

/// What is left of some whole lines. The last ends in a line feed, which bounds every scan.
pub(super) struct Lines<'a>(pub &'a [u8]);

impl<'a> Lines<'a> {
    /// Consumes a line. Gives its row, column and value, or `None` if it is blank or a comment.
    #[inline(always)]
    pub fn entry<T: Scalar>(&mut self, header: &Header) -> Result<Option<(u32, u32, T)>, String> {
        self.skip_blanks();
        if let b'\n' | b'%' = self.0[0] {
            self.0 = &self.0[memchr::memchr(b'\n', self.0).map_or(self.0.len(), |end| end + 1)..];
            return Ok(None);
        }
        let (mut row, mut column) = (0, 0);
        if header.layout == Layout::Coordinate {
            row = self.index("row", header.shape.0)?;
            if !header.is_vector {
                column = self.index("column", header.shape.1)?;
            }
        }
        let value = match header.field {
            Field::Pattern => T::one(),
            Field::Complex => {
                T::from_parts(self.number("value", header)?, self.number("imaginary part", header)?)
            }
            _ => T::from_parts(self.number("value", header)?, 0.0),
        };
        if self.0[0] != b'\n' {
            return Err(format!(
                "unexpected {} after a complete {} entry",
                quote(self.word()),
                header.field
            ));
        }
        self.0 = &self.0[1..];
        let on_diagonal = header.layout == Layout::Coordinate && row == column;
        if header.symmetry == Symmetry::SkewSymmetric && on_diagonal && !value.is_zero() {
            return Err(SKEW_DIAGONAL.into());
        }
        Ok(Some((row, column, value)))
    }

    #[inline(always)]
    fn skip_blanks(&mut self) {
        while let [b' ' | b'\t' | b'\r', rest @ ..] = self.0 {
            self.0 = rest;
        }
    }

    /// Moves past a word of this length and the blanks after it, if the word ends there.
    #[inline(always)]
    fn end_word(&mut self, len: usize) -> bool {
        let ends = matches!(self.0.get(len), Some(b' ' | b'\n' | b'\t' | b'\r'));
        if ends {
            self.0 = &self.0[len..];
            self.skip_blanks();
        }
        ends
    }

    fn word(&self) -> &'a [u8] {
        self.0.split(|byte| b" \n\t\r".contains(byte)).next().unwrap_or_default()
    }

    /// Parses an index from 1 to `limit`, and returns it counted from 0.
    #[inline(always)]
    fn index(&mut self, axis: &str, limit: usize) -> Result<u32, String> {
        let (mut index, mut len) = (0u64, 0);
        // Eighteen digits cannot overflow.
        while len < 18 && self.0[len].is_ascii_digit() {
            index = 10 * index + u64::from(self.0[len] - b'0');
            len += 1;
        }
        if index.wrapping_sub(1) < limit as u64 && self.end_word(len) {
            return Ok(index as u32 - 1);
        }
        self.unusual_index(axis, limit)
    }

    #[cold]
    fn unusual_index(&mut self, axis: &str, limit: usize) -> Result<u32, String> {
        let word = self.word();
        match String::from_utf8_lossy(word).parse::<i128>() {
            Ok(index) if (1..=limit as i128).contains(&index) && self.end_word(word.len()) => {
                Ok(index as u32 - 1)
            }
            Ok(index) => {
                Err(format!("{axis} index {index} is out of range: indices run from 1 to {limit}"))
            }
            Err(_) if word.is_empty() => {
                Err(format!("the {axis} index is missing; is the file cut off?"))
            }
            Err(_) if word.contains(&b',') || word.contains(&b';') => {
                Err(format!("the numbers must be separated by blanks, but found {}", quote(word)))
            }
            Err(_) => Err(format!("expected a {axis} index, but found {}", quote(word))),
        }
    }

    #[inline(always)]
    fn number(&mut self, what: &str, header: &Header) -> Result<f64, String> {
        match fast_float2::parse_partial(self.0) {
            Ok((number, len)) if self.end_word(len) => Ok(number),
            _ => self.unusual_number(what, header),
        }
    }

    #[cold]
    fn unusual_number(&mut self, what: &str, header: &Header) -> Result<f64, String> {
        let word = self.word();
        let may_have_comma = header.has_tabs && !text::may_have_thousands(word);
        let respelled = || text::real(text::respelled(word).filter(|_| may_have_comma)?.as_bytes());
        match text::real(word).or_else(respelled) {
            Some(number) if self.end_word(word.len()) => Ok(number),
            _ if word.is_empty() => Err(format!("the {what} is missing; is the file cut off?")),
            _ => Err(text::not_a_number(word)),
        }
    }
}
