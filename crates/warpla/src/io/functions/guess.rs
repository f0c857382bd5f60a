//! Telling a text's format. Where it could mean two things, that is an error.

use super::words::{Line, has_0x, has_only, is_whole, number, without_0x, words};
use super::{Content, FunctionFormat, FunctionOptions};

/// Equally long groups of so many digits may be one string, and of so many are no numbers.
const SHORTEST_GROUP: usize = 4;
const LONGEST_NUMBER: usize = 19;

/// Whether the lines are a table: of at most two columns, or with a row or columns that count.
fn has_inputs<'a>(lines: impl Iterator<Item = Line<'a>> + Clone) -> bool {
    let mut widths = lines.clone().map(|(_, line)| words(line).count()).filter(|&width| width > 0);
    let (width, rows) = (widths.clone().max().unwrap_or(0), widths.clone().count());
    if rows < 2 || width < 2 {
        return false;
    }
    // A spreadsheet gives a decimal comma only to the numbers that need one.
    if width == 2 {
        return true;
    }
    if widths.any(|other| other != width) {
        return false;
    }
    let heading_counts = |base| {
        let heading = lines.clone().flat_map(|(_, line)| words(line)).take(width);
        (0..).zip(heading).all(|(x, word)| u64::from_str_radix(without_0x(word), base) == Ok(x))
    };
    let counts = |radix: usize, columns: u32| {
        lines.clone().enumerate().all(|(row, (_, line))| {
            let digits = (0..columns).rev().map(|place| (row / radix.pow(place) % radix) as f64);
            digits.zip(words(line)).all(|(digit, word)| word.parse() == Ok(digit))
        })
    };
    let mut shapes = (2..=8).chain([rows]).map(|radix| (radix, rows.ilog(radix)));
    rows == 2 && [2, 10, 16].into_iter().any(heading_counts)
        || rows >= 4
            && shapes.any(|(radix, columns)| {
                radix.pow(columns) == rows && (columns as usize) < width && counts(radix, columns)
            })
}

/// The format of a text that is one long word, or else of each line that is.
fn of_string<'a>(
    mut all: impl Iterator<Item = &'a str> + Clone,
    content: Content,
    is_alone: bool,
) -> Result<Option<FunctionFormat>, &'static str> {
    let are_digits = |radix| all.clone().all(|word| has_only(word, radix));
    let is_below =
        matches!(content, Content::Numbers { radix } if are_digits(radix.clamp(2, 10) as u32));
    let (is_digits, is_hex) =
        (are_digits(10), all.clone().all(|word| has_only(without_0x(word), 16)));
    let is_plain = !all.clone().skip(1).any(has_0x);
    Ok(match content {
        Content::SBox { .. } => (is_alone && is_hex).then_some(FunctionFormat::Digits),
        Content::Numbers { .. }
            if !is_alone && !is_digits && is_hex && all.clone().all(|w| number(w).is_some()) =>
        {
            return Err("these could be hexadecimal, or numbers: name the format, hex or list");
        }
        _ if is_hex && !is_digits => (is_alone || is_plain).then_some(FunctionFormat::Hex),
        _ if !is_digits => None,
        Content::Numbers { .. }
            if !is_alone
                && !all.any(|word| word.starts_with('0') || word.len() > LONGEST_NUMBER) =>
        {
            if is_below {
                return Err(
                    "these could be groups of digits, or numbers: name the format, digits or list",
                );
            }
            None
        }
        _ => Some(FunctionFormat::Digits),
    })
}

pub(super) fn format<'a>(
    lines: impl Iterator<Item = Line<'a>> + Clone,
    options: FunctionOptions,
) -> Result<FunctionFormat, &'static str> {
    let all = lines.clone().flat_map(|(_, line)| words(line));
    let length = |word| without_0x(word).len();
    let first = all.clone().next().map_or(0, length);
    let is_alone = match options.is_batch {
        true => lines.clone().all(|(_, line)| words(line).count() == 1),
        false => all.clone().nth(1).is_none(),
    };
    let has_0b =
        all.clone().all(|word| word.strip_prefix("0b").is_some_and(|bits| has_only(bits, 2)));
    if has_0b && is_alone {
        return Err(
            "a binary number does not say which end comes first: write the digits without 0b, \
             or hexadecimal with 0x",
        );
    }
    // A long string may be wrapped or grouped, with a shorter piece at its end.
    let mut rest = all.clone().skip_while(|word| length(word) == first);
    let is_grouped = first >= SHORTEST_GROUP
        && !lines.clone().any(|(_, line)| line.contains([',', ';']))
        && rest.next().is_none_or(|last| length(last) < first)
        && rest.next().is_none();
    if (is_alone || is_grouped)
        && !has_0b
        && let Some(format) = of_string(all.clone(), options.content, is_alone)?
    {
        return Ok(format);
    }

    if !options.is_batch && has_inputs(lines.clone()) {
        return Err(
            "this looks like a table with inputs, or like decimal commas: keep only the values, \
             or else name the format, list",
        );
    }
    if !options.is_batch && lines.clone().any(|(_, line)| line.starts_with("[[")) {
        return Err(
            "this is a list of lists: give each a line and read it as a batch, or else name the format, list",
        );
    }
    let is_decimal = |word| is_whole(word) && !word.starts_with("0b") || number(word).is_some();
    let mut of_lines = lines.map(|(_, line)| words(line));
    let has_heading = of_lines.next().is_some_and(|mut first| !first.any(is_decimal))
        && of_lines.clone().count() > 0
        && of_lines.flatten().all(is_decimal);
    let is_hex =
        all.clone().all(|word| has_only(without_0x(word), 16)) && !all.clone().all(is_decimal);
    let is_binary = all.clone().all(|word| word.len() == first && has_only(word, 2));
    Ok(match options.content {
        Content::SBox { output_bits: Some(bits) } if is_binary && first == bits as usize => {
            FunctionFormat::BinaryList
        }
        _ if is_binary && first > 1 && all.clone().any(|word| word.starts_with('0')) => {
            return Err(
                "these could be binary numbers, or groups of digits: name the format, binary-list or digits",
            );
        }
        _ if is_hex && !has_heading && !has_0b => FunctionFormat::HexList,
        _ => FunctionFormat::List,
    })
}
