//! The words of a text that holds functions, and their spellings.

use super::{Content, FunctionFormat, FunctionOptions};
use crate::io::input::{Input, check_interrupt_at};
use crate::io::lines::Lines;
use crate::io::table::{Plain, Rules, Table};
use crate::io::{ReadOptions, text};
use crate::{Complex64, Result, cpu};

/// A table's values as text, because their meaning depends on how all of them are spelled.
pub(super) struct Words {
    pub table: Table,
    /// Each row after a line feed, with a space after each word.
    text: String,
}

impl Words {
    pub fn read(mut file: Input, options: FunctionOptions) -> Result<Self> {
        let mut bytes = file.rest()?;
        let has_semicolons = bytes.contains(&b';');
        let mut lines_with_letters = 0;
        for (number, line) in bytes.split_mut(|byte| b"\r\n".contains(byte)).enumerate() {
            check_interrupt_at(number)?;
            let comment = memchr::memchr(b'#', line).filter(|&at| text::is_comment(&line[at..]));
            let (line, comment) = line.split_at_mut(comment.unwrap_or(line.len()));
            if line.trim_ascii().starts_with(b"[[") && !options.is_batch && options.format.is_none()
            {
                let advice =
                    "give each a line and read it as a batch, or else name the format, list";
                return Err(file.invalid(None, format!("this is a list of lists: {advice}")));
            }
            comment.fill(b' ');
            line.iter_mut().filter(|byte| b"[](){}".contains(byte)).for_each(|byte| *byte = b' ');
            lines_with_letters += hexadecimal_weight(line);
        }
        // A single letter is a name, as in the header `a,b,f`, unless it may be hexadecimal.
        let has_letters = lines_with_letters > 1
            || bytes.trim_ascii().len() == 1
            || matches!(options.content, Content::SBox { .. })
            || options.format.map_or(options.is_batch, |format| format != FunctionFormat::Table);
        let is_word =
            |word: &str| is_whole(word) || has_only(word, 16) && (has_letters || word.len() > 1);
        let is_value =
            |cell: &[u8]| str::from_utf8(cell).is_ok_and(is_word) || text::number(cell).is_some();
        let rules = Rules { wanted: &[], options: &ReadOptions::default(), is_value: &is_value };
        let mut text = Vec::new();
        let take = |k, cell: &[u8], plain| {
            push(&mut text, k == 0, cell, plain != Plain::Other || is_value(cell))
        };
        let table = Table::read(Lines::of_text(file, bytes)?, &rules, take)?;
        if let Some(line) = table.decimal_comma.filter(|_| !has_semicolons) {
            let readings = "a decimal comma, or two values";
            return Err(table.either(line, readings, "a point, or a blank after it"));
        }
        Ok(Self { table, text: String::from_utf8(text).expect("all is ASCII") })
    }

    pub fn rows(&self) -> impl Iterator<Item = impl Iterator<Item = &str> + Clone> + Clone {
        self.text.lines().skip(1).map(str::split_ascii_whitespace)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> + Clone {
        self.text.split_ascii_whitespace()
    }

    pub fn are(&self, test: impl Fn(&str) -> bool) -> bool {
        self.iter().all(test)
    }

    /// The error for a text that has two readings.
    pub fn either<T>(&self, readings: &str, what: &str) -> Result<T> {
        Err(self.table.either(self.table.first_line, readings, what))
    }
}

/// Appends a cell to the text. A value becomes one word in the plain spelling, and any other cell
/// is taken as a list with another separator.
fn push(text: &mut Vec<u8>, starts_row: bool, cell: &[u8], is_value: bool) -> Result<bool> {
    let is_plain = cell.is_ascii() && !cell.contains(&b',') && !cell.starts_with(b"np.");
    let respelled = (is_value && !is_plain).then(|| text::respelled(cell)).flatten();
    let word = respelled.as_ref().map_or(cell, String::as_bytes);
    let bytes = word.iter().filter_map(|&byte| match byte {
        b' ' if is_value => None,
        b',' | b';' => Some(b' '),
        _ => Some(if byte.is_ascii() { byte } else { b'?' }),
    });
    cpu::reserve(text, word.len() + 2)?;
    text.extend(starts_row.then_some(b'\n').into_iter().chain(bytes).chain([b' ']));
    Ok(is_value)
}

/// 1 for a line of hexadecimal letters, which may be a header, and 2 if it has digits among them.
fn hexadecimal_weight(line: &[u8]) -> usize {
    let words = str::from_utf8(line).unwrap_or_default().split([' ', '\t', ',', ';', '|', '"']);
    let mut words = words.filter(|word| !word.is_empty());
    match words.clone().all(|word| has_only(word, 16)) && !words.clone().all(is_whole) {
        true => 1 + usize::from(words.any(is_whole)),
        false => 0,
    }
}

pub(super) fn without_0x(word: &str) -> &str {
    word.strip_prefix("0x").or_else(|| word.strip_prefix("0X")).unwrap_or(word)
}

pub(super) fn has_only(word: &str, radix: u32) -> bool {
    let word = if radix == 16 { without_0x(word) } else { word };
    word.starts_with(|c: char| c.is_digit(radix))
        && word.chars().all(|c| c.is_digit(radix) || c == '_')
}

/// Whether a word is written as an integer, however large.
pub(super) fn is_whole(word: &str) -> bool {
    has_only(word.trim_start_matches(['+', '-']), 10) || integer(word).is_some()
}

pub(super) fn integer(word: &str) -> Option<i64> {
    match (word, word.strip_prefix("0b"), without_0x(word)) {
        ("True" | "TRUE" | "true" | "WAHR", ..) => Some(1),
        ("False" | "FALSE" | "false" | "FALSCH", ..) => Some(0),
        (_, Some(bits), _) => i64::from_str_radix(bits, 2).ok(),
        (.., digits) => i64::from_str_radix(digits, if digits == word { 10 } else { 16 }).ok(),
    }
}

/// Parses a finite number, real or complex, or an integer in any spelling.
pub(super) fn number(word: &str) -> Option<Complex64> {
    let number = text::number(word.as_bytes()).map(|it| it.0);
    number.or_else(|| Some((integer(word)? as f64).into())).filter(|number| number.is_finite())
}
