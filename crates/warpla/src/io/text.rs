//! Numbers as people and their programs write them, and words fit for a message.

use crate::Complex64;

/// What a spreadsheet leaves in a cell is no comment or title, in any of its languages.
pub(super) fn starts_with_cell_error(text: &[u8]) -> bool {
    let Some(rest) = text.strip_prefix(b"#") else { return text.starts_with(b"Err:") };
    let is_in_name = |byte: &&u8| matches!(byte, b'A'..=b'Z' | b'/' | b'0' | 0x80..);
    match rest.split_at(rest.iter().take_while(is_in_name).count()) {
        (b"N/A" | b"N/D" | b"NV", _) => true,
        (name, after) => !name.is_empty() && matches!(after, [b'!' | b'?', ..]),
    }
}

/// A piece of a file, safe to print.
pub(super) fn quote(text: &[u8]) -> String {
    const MOST: usize = 60;
    let shown = String::from_utf8_lossy(&text[..text.len().min(MOST)]);
    format!("'{}{}'", shown.escape_debug(), if text.len() > MOST { "..." } else { "" })
}

pub(super) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

#[inline]
pub(super) fn whole(word: &[u8]) -> Option<u64> {
    str::from_utf8(word).ok()?.parse().ok()
}

#[inline]
pub(super) fn real(word: &[u8]) -> Option<f64> {
    fast_float2::parse(word).ok().or_else(|| fortran(word))
}

/// Fortran writes `1.5D+02`, or long ago `1.5E 02`, and drops the letter before a long exponent:
/// `1.5-300`.
fn fortran(word: &[u8]) -> Option<f64> {
    let mut text = str::from_utf8(word).ok()?.replace(['d', 'D', 'E'], "e").replace("e ", "e+");
    if let Some(sign) = text.rfind(['+', '-'])
        && text[..sign].contains('.')
        && text.len() - sign == 4
        && !text.contains('e')
    {
        text.insert(sign, 'e');
    }
    text.parse().ok()
}

/// `3-2i`, or `(3-2j)` as Python writes it.
pub(super) fn complex(word: &[u8]) -> Option<Complex64> {
    let bare = word.strip_prefix(b"(").and_then(|rest| rest.strip_suffix(b")")).unwrap_or(word);
    let [rest @ .., b'i' | b'j' | b'I' | b'J'] = bare else { return None };
    let is_sign = |&at: &usize| b"+-".contains(&rest[at]) && !b"eEdD".contains(&rest[at - 1]);
    let (re, im) = rest.split_at((1..rest.len()).rfind(is_sign).unwrap_or(0));
    let im = match im {
        b"+" => 1.0,
        b"-" => -1.0,
        _ => real(im)?,
    };
    Some(Complex64::new(if re.is_empty() { 0.0 } else { real(re)? }, im))
}

pub(super) fn has_decimal_comma(word: &[u8]) -> bool {
    let without: Vec<u8> = word.iter().copied().filter(|&byte| byte != b',').collect();
    without.len() < word.len() && real(&without).is_some()
}

/// Why a word could not be read.
#[cold]
pub(super) fn not_a_number(word: &[u8]) -> String {
    match has_decimal_comma(word) {
        true => {
            format!(
                "{} has a decimal comma: write a point, and no thousands separator",
                quote(word)
            )
        }
        false => format!("expected a number, but found {}", quote(word)),
    }
}
