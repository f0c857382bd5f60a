//! The words of a text, and the numbers that they spell.

use crate::Complex64;
use crate::io::text;

/// With its number, and without its comment.
pub(super) type Line<'a> = (u64, &'a str);

/// The lines that hold something.
pub(super) fn lines(text: &str) -> impl Iterator<Item = Line<'_>> + Clone {
    let all = text.split('\n').flat_map(|line| line.trim_end().split('\r'));
    let bare = all.map(|line| {
        let is_comment = |&at: &usize| !text::starts_with_cell_error(&line.as_bytes()[at..]);
        line[..line.find('#').filter(is_comment).unwrap_or(line.len())].trim()
    });
    (1..).zip(bare).filter(|(_, line)| !line.is_empty())
}

/// A word is empty where quotes hold nothing.
pub(super) fn words(line: &str) -> impl Iterator<Item = &str> + Clone {
    let pieces = line.split(|c: char| c.is_whitespace() || ",;[](){}".contains(c));
    pieces.filter(|word| !word.is_empty()).map(|word| word.trim_matches(['"', '\'']))
}

pub(super) fn without_0x(word: &str) -> &str {
    word.strip_prefix("0x").or_else(|| word.strip_prefix("0X")).unwrap_or(word)
}

pub(super) fn has_0x(word: &str) -> bool {
    without_0x(word).len() < word.len()
}

pub(super) fn has_only(word: &str, radix: u32) -> bool {
    word.starts_with(|c: char| c.is_digit(radix))
        && word.chars().all(|c| c.is_digit(radix) || c == '_')
}

/// Whether it is written as an integer, however large.
pub(super) fn is_whole(word: &str) -> bool {
    has_only(word.trim_start_matches(['+', '-']), 10) || has_0x(word) || word.starts_with("0b")
}

pub(super) fn integer(word: &str) -> Option<i64> {
    match word.strip_prefix("0b") {
        Some(bits) => i64::from_str_radix(bits, 2).ok(),
        None => i64::from_str_radix(without_0x(word), if has_0x(word) { 16 } else { 10 }).ok(),
    }
}

/// A finite one, real or complex.
pub(super) fn number(word: &str) -> Option<Complex64> {
    let real = text::real(word.as_bytes()).map(Complex64::from);
    real.or_else(|| text::complex(word.as_bytes())).filter(|number| number.is_finite())
}
