//! Parsing numbers in the spellings that people and programs use, and quoting text in messages.

use crate::Complex64;

/// A longer word is not copied to try other spellings.
const LONGEST_NUMBER: usize = 4096;

/// Whether a cell marks a missing value or an error, as spreadsheets in any language and other
/// programs write them.
pub(super) fn is_missing(cell: &[u8]) -> bool {
    let marks = ["na", "<na>", "n/a", "null", "none", "#n/a", "#n/b", "#n/d", "#nv"];
    match cell {
        [b'#', name @ .., b'!' | b'?'] => !name.iter().any(u8::is_ascii_lowercase),
        // A spreadsheet shows a run of `#` for a number that is too wide for its column.
        [b'#', b'#', rest @ ..] => rest.iter().all(|&byte| byte == b'#'),
        [b'E', b'r', b'r', b':', ..] => true,
        _ => marks.iter().any(|mark| cell.eq_ignore_ascii_case(mark.as_bytes())),
    }
}

pub(super) fn first_cell(line: &[u8]) -> &[u8] {
    line.split(|byte| b",;| \t".contains(byte)).next().unwrap_or_default()
}

/// Whether a line is a `#` comment, rather than data that starts with a cell such as `#N/A`. A run
/// of `#` followed by words is a heading, and so a comment.
pub(super) fn is_comment(text: &[u8]) -> bool {
    let is_data = |word: &[u8]| number(word).is_some();
    let is_heading = text.starts_with(b"##")
        && first_cell(text) == words(text).next().unwrap_or_default()
        && !words(text).skip(1).all(is_data);
    text.starts_with(b"#") && (!is_missing(first_cell(text)) || is_heading)
}

pub(super) fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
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

fn short(word: &[u8]) -> Option<&str> {
    str::from_utf8(word).ok().filter(|word| word.len() <= LONGEST_NUMBER)
}

/// Fortran writes `1.5D+02`, or long ago `1.5E 02`, and drops the letter before a long exponent:
/// `1.5-300`.
#[cold]
fn fortran(word: &[u8]) -> Option<f64> {
    let mut text = short(word)?.replace(['d', 'D', 'E'], "e").replace("e ", "e+");
    if let Some(sign) = text.rfind(['+', '-'])
        && text[..sign].contains('.')
        && text.len() - sign == 4
        && !text.contains('e')
    {
        text.insert(sign, 'e');
    }
    text.parse().ok()
}

/// Parses `3-2i`, or `(3-2j)` as Python writes it.
fn complex(word: &[u8]) -> Option<Complex64> {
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

/// A table's cell as a number, and whether it is written as a complex one.
#[inline]
pub(super) fn number(cell: &[u8]) -> Option<(Complex64, bool)> {
    let plain = |text: &[u8]| {
        real(text).map(|real| (real.into(), false)).or_else(|| Some((complex(text)?, true)))
    };
    plain(cell).or_else(|| plain(respelled(cell)?.as_bytes()))
}

/// Rewrites spellings such as `np.float64(1.5)`, `−1,5`, `1,234.5` or `1.234,5` as plain numbers.
pub(super) fn respelled(cell: &[u8]) -> Option<String> {
    const GROUP_MARKS: [char; 4] = [',', '.', '\u{a0}', '\u{202f}'];
    let cell = short(cell).filter(|cell| cell.trim_matches(',') == *cell)?;
    let inner = || Some(cell.strip_prefix("np.")?.strip_suffix(')')?.split_once('(')?.1);
    let text = inner().unwrap_or(cell).replace('\u{2212}', "-");
    let (whole, fraction) = text.split_at(text.rfind([',', '.']).unwrap_or(text.len()));
    let is_grouped = whole
        .split(GROUP_MARKS)
        .skip(1)
        .all(|group| group.len() == 3 && self::whole(group.as_bytes()).is_some());
    let repeats_mark = fraction.get(..1).is_some_and(|mark| whole.contains(mark));
    let whole = if is_grouped && !repeats_mark { &whole.replace(GROUP_MARKS, "") } else { whole };
    Some(format!("{whole}{fraction}").replace(',', "."))
}

pub(super) fn has_decimal_comma(word: &[u8]) -> bool {
    word.contains(&b',')
        && short(word).is_some_and(|it| real(it.replace(',', "").as_bytes()).is_some())
}

/// Whether a number's comma may as well separate thousands, as in `1,234`.
pub(super) fn may_have_thousands(word: &[u8]) -> bool {
    let word = word.strip_prefix(b"-").unwrap_or(word);
    word.len() < 8 && matches!(word, [b'1'..=b'9', .., b',', _, _, _])
}

/// Why a word could not be read.
#[cold]
pub(super) fn not_a_number(word: &[u8]) -> String {
    match quote(word) {
        _ if word.is_empty() => "a value is missing".into(),
        shown if has_decimal_comma(word) => format!("{shown} has a decimal comma: write a point"),
        shown => format!("expected a number, but found {shown}"),
    }
}
