//! Digit strings, lists and hexadecimal truth tables.

use super::words::{Line, integer, is_whole, number, without_0x, words};
use super::{Content, FunctionFile, FunctionFormat, FunctionOptions, guess};
use crate::io::input::Input;
use crate::spectral::{Table, Value};
use crate::{Array, Result, cpu};

struct Text<'a, L> {
    input: &'a Input,
    lines: L,
    is_batch: bool,
}

impl<'a, L: Iterator<Item = Line<'a>> + Clone> Text<'_, L> {
    /// `take` appends a word's values, unless the word is not `what`. It may be one, or so many
    /// for each character.
    fn values<T>(
        &self,
        (what, per_character): (&str, usize),
        take: impl Fn(&str, &mut Vec<T>) -> Option<()>,
    ) -> Result<(Vec<T>, usize)> {
        let (mut values, mut len) = (Vec::new(), None);
        for (number, line) in self.lines.clone() {
            let start = values.len();
            for word in words(line) {
                cpu::reserve(&mut values, 1 + per_character * word.len())?;
                take(word, &mut values).ok_or_else(|| {
                    let shown: String = word.chars().take(40).collect();
                    self.input.invalid(Some(number), format!("expected {what}, not {shown:?}"))
                })?;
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
        self.values((what, 0), |word, values| parse(word).map(|value| values.push(value)))
    }

    /// `take` gets each digit.
    fn digits(
        &self,
        what: &str,
        radix: u32,
        take: impl Fn(u8, &mut Vec<u8>),
    ) -> Result<(Vec<u8>, usize)> {
        self.values((what, if radix == 16 { 4 } else { 1 }), |word, values| {
            let word = Some(if radix == 16 { without_0x(word) } else { word })
                .filter(|word| !word.is_empty())?;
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
            let separators: &[char] = if line.contains([',', ';']) { &[',', ';'] } else { &['\t'] };
            if line.split(separators).any(|field| field.trim().is_empty()) {
                return Err(self
                    .input
                    .invalid(Some(number), "a value is missing between separators"));
            }
        }
        Ok(())
    }

    /// One hexadecimal word, with as many digits for each output as it needs.
    fn outputs(&self, bits: u32) -> Result<Table> {
        let (digits, len) = self.digits("hexadecimal digits", 16, |digit, all| all.push(digit))?;
        let each = bits.clamp(1, 32).div_ceil(4) as usize;
        if !len.is_multiple_of(each) {
            let message = format!("{len} digits do not make outputs of {each} digits each");
            return Err(self.input.invalid(None, message));
        }
        let output = |digits: &[u8]| digits.iter().fold(0, |high, &low| high << 4 | i64::from(low));
        Ok(table((cpu::collect(digits.chunks(each).map(output).map(Ok))?, len / each)))
    }

    fn list(&self) -> Result<Table> {
        if self.lines.clone().all(|(_, line)| words(line).all(is_whole)) {
            return self.each("an integer within int64", integer).map(table);
        }
        let (values, len) = self.each("a number", number)?;
        Ok(match self.lines.clone().any(|(_, line)| line.contains(['i', 'j', 'I', 'J'])) {
            true => table((values, len)),
            false => table((cpu::tabulate(values.len(), |k| values[k].re)?, len)),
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
    let text = Text { input, lines: lines.clone(), is_batch: options.is_batch };
    text.check_separators()?;
    let format = options.format.map_or_else(|| guess::format(lines, options), Ok);
    let format = format.map_err(|message| input.invalid(None, message))?;
    let table = match format {
        FunctionFormat::Digits => match options.content {
            Content::SBox { output_bits } => text.outputs(output_bits.unwrap_or(1))?,
            _ => table(text.digits("digits", 10, |digit, values| values.push(digit))?),
        },
        FunctionFormat::BinaryList => {
            table(text.each("a binary number", |word| i64::from_str_radix(word, 2).ok())?)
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
            let hex = |word: &str| i64::from_str_radix(without_0x(word), 16).ok();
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
