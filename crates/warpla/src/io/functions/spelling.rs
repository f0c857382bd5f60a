//! Detects a text's format from how its words are spelled. An ambiguous text is an error.

use super::FunctionFormat::{self, BinaryList, Digits, Hex, HexList, List};
use super::words::{Words, has_only, is_whole, number, without_0x};
use super::{Content, FunctionOptions};
use crate::Result;

/// Equally long groups of at least `SHORTEST_GROUP` digits may form one string. Groups longer than
/// `LONGEST_NUMBER` cannot be numbers.
const SHORTEST_GROUP: usize = 4;
const LONGEST_NUMBER: usize = 19;

/// The format, if the text is one string of digits for each function. A string may be wrapped or
/// grouped, with a shorter piece at its end.
pub(super) fn of_string(words: &Words, options: FunctionOptions) -> Result<Option<FunctionFormat>> {
    let table = &words.table;
    let lengths = words.iter().map(|word| without_0x(word).len());
    let first = lengths.clone().next().unwrap_or(0);
    let is_alone = lengths.clone().nth(if options.is_batch { table.rows } else { 1 }).is_none();
    let mut rest = lengths.skip_while(|&length| length == first);
    let is_grouped = first >= SHORTEST_GROUP
        && rest.next().is_none_or(|last| last < first)
        && rest.next().is_none();
    let is_listed = table.width > 1 && b",;".contains(&table.separator);
    let is_string = (is_alone || is_grouped && !is_listed) && words.are(|word| has_only(word, 16));
    let is_digits = is_string && words.are(|word| has_only(word, 10));
    let has_0b = words.are(|word| word.strip_prefix("0b").is_some_and(|bits| has_only(bits, 2)));
    Ok(match options.content {
        _ if has_0b && is_alone => return words.either("read from either end", "0x, or no 0b"),
        _ if has_0b || !is_string => None,
        Content::SBox { .. } => is_alone.then_some(Digits),
        Content::Numbers { radix } if !is_alone && words.are(|word| number(word).is_some()) => {
            if !is_digits {
                return words.either("hexadecimal, or numbers", "the format hex or list");
            } else if first > LONGEST_NUMBER || !words.are(|word| !word.starts_with('0')) {
                return Ok(Some(Digits));
            } else if words.are(|word| has_only(word, radix.clamp(2, 10) as u32)) {
                return words.either("groups of digits, or numbers", "the format digits or list");
            }
            None
        }
        _ if is_digits => Some(Digits),
        _ => (is_alone || words.iter().skip(1).all(|it| without_0x(it) == it)).then_some(Hex),
    })
}

/// The format of a text that has a word for each value.
pub(super) fn of_list(words: &Words, content: Content) -> Result<FunctionFormat> {
    let bits = words.iter().next().map_or(0, str::len);
    let is_binary = words.are(|word| word.len() == bits && has_only(word, 2));
    let is_decimal = |word: &str| is_whole(word) || number(word).is_some();
    match content {
        Content::SBox { output_bits } if is_binary && output_bits == Some(bits as u32) => {
            Ok(BinaryList)
        }
        _ if is_binary && bits > 1 && !words.are(|word| word.starts_with('1')) => {
            words.either("binary numbers, or groups of digits", "the format binary-list or digits")
        }
        _ if words.are(|word| has_only(word, 16)) && !words.are(is_decimal) => Ok(HexList),
        _ => Ok(List),
    }
}
