//! Digit strings, lists and hexadecimal truth tables.

use super::{FunctionFile, FunctionFormat, FunctionOptions};
use crate::io::input::Input;
use crate::spectral::{Table, Value};
use crate::{Array, Complex64, Result};

/// Equally long groups of so many digits are no list of numbers: where digits are expected, and anywhere.
const SHORTEST_GROUP: [usize; 2] = [4, 20];

type Line<'a> = (u64, &'a str);

fn words(line: &str) -> impl Iterator<Item = &str> + Clone {
    line.split(|c: char| c.is_whitespace() || ",;[](){}\"'".contains(c))
        .filter(|word| !word.is_empty())
}

fn without_0x(word: &str) -> Option<&str> {
    word.strip_prefix("0x").or_else(|| word.strip_prefix("0X"))
}

fn has_only(word: &str, radix: u32) -> bool {
    word.chars().all(|c| c.is_digit(radix) || c == '_')
        && !word.starts_with('_')
        && !word.is_empty()
}

fn integer(word: &str) -> Option<i64> {
    without_0x(word)
        .map_or_else(|| word.parse().ok(), |digits| i64::from_str_radix(digits, 16).ok())
}

/// Also `3-2i`, or `3-2j` as Python writes it.
fn number(word: &str) -> Option<Complex64> {
    let real = |word: &str| word.parse::<f64>().ok().filter(|x| x.is_finite());
    let Some(rest) = word.strip_suffix(['i', 'j']) else { return real(word).map(Complex64::from) };
    let signs = rest.rmatch_indices(['+', '-']).map(|(at, _)| at);
    let (re, im) =
        rest.split_at(signs.into_iter().find(|&at| !rest[..at].ends_with(['e', 'E'])).unwrap_or(0));
    let im = match im {
        "+" => 1.0,
        "-" => -1.0,
        _ => real(im)?,
    };
    Some(Complex64::new(if re.is_empty() { 0.0 } else { real(re)? }, im))
}

fn guess<'a>(
    lines: impl Iterator<Item = Line<'a>> + Clone,
    options: FunctionOptions,
) -> FunctionFormat {
    let all = lines.clone().flat_map(|(_, line)| words(line));
    let first = all.clone().next().unwrap_or("");
    let is_alone = match options.is_batch {
        true => lines.clone().all(|(_, line)| words(line).count() == 1),
        false => all.clone().nth(1).is_none(),
    };
    let has_commas = lines.clone().any(|(_, line)| line.contains([',', ';']));
    // A long string may be wrapped or grouped, with a shorter piece at its end.
    let mut rest = all.clone().skip_while(|word| {
        without_0x(word).unwrap_or(word).len() == without_0x(first).unwrap_or(first).len()
    });
    let is_grouped = !has_commas
        && rest.next().is_none_or(|last| last.len() < first.len())
        && rest.next().is_none();
    let is_digits = all.clone().all(|word| has_only(word, 10));
    let is_short_enough = options.expects_digits
        || is_digits && all.clone().any(|word| word.starts_with('0') && word.len() > 1);
    let is_string =
        is_alone || is_grouped && first.len() >= SHORTEST_GROUP[usize::from(!is_short_enough)];
    let is_hex = all.clone().all(|word| has_only(without_0x(word).unwrap_or(word), 16));
    let is_decimal = |word| integer(word).is_some() || number(word).is_some();
    match () {
        _ if is_string && is_digits => FunctionFormat::Digits,
        _ if is_string
            && is_hex
            && all.clone().skip(1).all(|word| is_alone || without_0x(word).is_none()) =>
        {
            FunctionFormat::Hex
        }
        // A heading such as `f` does not make the rest hexadecimal.
        _ if is_hex && !all.skip(1).all(is_decimal) => FunctionFormat::HexList,
        _ => FunctionFormat::List,
    }
}

struct Text<'a, L> {
    input: &'a Input,
    lines: L,
    is_batch: bool,
}

impl<'a, L: Iterator<Item = Line<'a>> + Clone> Text<'_, L> {
    /// `take` appends a word's values, unless the word is not `what`.
    fn values<T>(
        &self,
        what: &str,
        take: impl Fn(&str, &mut Vec<T>) -> Option<()>,
    ) -> Result<(Vec<T>, usize)> {
        let (mut values, mut len) = (Vec::new(), None);
        for (number, line) in self.lines.clone() {
            let start = values.len();
            if let Some(word) = words(line).find(|word| take(word, &mut values).is_none()) {
                let shown: String = word.chars().take(40).collect();
                return Err(self
                    .input
                    .invalid(Some(number), format!("expected {what}, not {shown:?}")));
            }
            let found = values.len() - start;
            if self.is_batch && found > 0 && *len.get_or_insert(found) != found {
                let message = format!(
                    "this function has {found} values, but the first has {}",
                    len.unwrap_or(0)
                );
                return Err(self.input.invalid(Some(number), message));
            }
        }
        match len.unwrap_or(values.len()) {
            0 => Err(self.input.invalid(None, "the file holds no values")),
            len => Ok((values, len)),
        }
    }

    fn each<T>(&self, what: &str, parse: impl Fn(&str) -> Option<T>) -> Result<(Vec<T>, usize)> {
        self.values(what, |word, values| parse(word).map(|value| values.push(value)))
    }

    /// `take` gets each digit.
    fn digits(
        &self,
        what: &str,
        radix: u32,
        take: impl Fn(u8, &mut Vec<u8>),
    ) -> Result<(Vec<u8>, usize)> {
        self.values(what, |word, values| {
            let word = without_0x(word).filter(|_| radix == 16).unwrap_or(word);
            word.chars()
                .filter(|&c| c != '_')
                .try_for_each(|c| c.to_digit(radix).map(|digit| take(digit as u8, values)))
        })
    }

    fn check_separators(&self) -> Result<()> {
        for (number, line) in self.lines.clone() {
            let line = line.strip_suffix(';').unwrap_or(line);
            if line.contains(',') && line.contains(';') {
                let message = "commas and semicolons are mixed: a decimal point must be '.'";
                return Err(self.input.invalid(Some(number), message));
            }
            let line = line.strip_suffix(',').unwrap_or(line);
            if line.split([',', ';']).any(|field| field.trim().is_empty()) {
                return Err(self
                    .input
                    .invalid(Some(number), "a value is missing between separators"));
            }
        }
        Ok(())
    }

    fn list(&self) -> Result<Table> {
        let is_whole = |word: &str| {
            has_only(word.trim_start_matches(['+', '-']), 10) || without_0x(word).is_some()
        };
        if self.lines.clone().all(|(_, line)| words(line).all(is_whole)) {
            return self.each("an integer within int64", integer).map(table);
        }
        let (values, len) = self.each("a number", number)?;
        Ok(match self.lines.clone().any(|(_, line)| line.contains(['i', 'j'])) {
            true => table((values, len)),
            false => table((values.iter().map(|z| z.re).collect(), len)),
        })
    }
}

fn table<T: Value>((values, len): (Vec<T>, usize)) -> Table {
    Table::new(Array::from(values), len)
}

pub(super) fn read<'a>(
    input: &Input,
    lines: impl Iterator<Item = Line<'a>> + Clone,
    options: FunctionOptions,
) -> Result<FunctionFile> {
    let format = options.format.unwrap_or_else(|| guess(lines.clone(), options));
    let text = Text { input, lines, is_batch: options.is_batch };
    text.check_separators()?;
    let table = match format {
        FunctionFormat::Digits => {
            table(text.digits("digits", 10, |digit, values| values.push(digit))?)
        }
        FunctionFormat::Hex => {
            let bits = |digit: u8, values: &mut Vec<u8>| {
                values.extend([3, 2, 1, 0].map(|bit| digit >> bit & 1))
            };
            let (mut values, len) = text.digits("hexadecimal digits", 16, bits)?;
            values.chunks_mut(len).for_each(<[_]>::reverse);
            table((values, len))
        }
        FunctionFormat::HexList => {
            let hex = |word: &str| i64::from_str_radix(without_0x(word).unwrap_or(word), 16).ok();
            table(text.each("a hexadecimal number", hex)?)
        }
        _ => text.list()?,
    };
    let (count, len) = table.shape();
    Ok(FunctionFile::new(
        table,
        if options.is_batch { vec![count, len] } else { vec![len] },
        format,
    ))
}
