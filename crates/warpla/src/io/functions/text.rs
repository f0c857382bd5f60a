//! Reading functions from the words of a text.

use super::inputs::{self, Outputs};
use super::words::{self, Words, is_whole, without_0x};
use super::{Content, FunctionFile, FunctionFormat, FunctionOptions, spelling};
use crate::io::input::{Input, check_interrupt_at};
use crate::spectral::{Table, Value};
use crate::{Array, Result, cpu};

pub(super) fn read(input: Input, options: FunctionOptions) -> Result<FunctionFile> {
    let words = &Words::read(input, options)?;
    let parser = Parser { words, is_batch: options.is_batch };
    let format = options.format.map_or_else(|| format_of(words, options), Ok)?;
    let whole = |what, radix| {
        let parse = |word: &str| {
            i64::from_str_radix(if radix == 16 { without_0x(word) } else { word }, radix).ok()
        };
        parser.each(what, parse, None)
    };
    let table = match (format, options.content) {
        (FunctionFormat::Table, _) => return with_inputs(words),
        (FunctionFormat::Digits, Content::SBox { output_bits }) => {
            parser.sbox(output_bits.unwrap_or(1))?
        }
        (FunctionFormat::Digits, _) => table(parser.digits(10, false)?),
        (FunctionFormat::Hex, _) => {
            let (mut values, len) = parser.digits(16, true)?;
            values.chunks_mut(len).for_each(<[_]>::reverse);
            table((values, len))
        }
        (FunctionFormat::BinaryList, _) => whole("a binary number", 2)?,
        (FunctionFormat::HexList, _) => whole("a hexadecimal number", 16)?,
        _ => parser.list(None)?,
    };
    Ok(FunctionFile::of_rows(table, options.is_batch, format))
}

fn format_of(words: &Words, options: FunctionOptions) -> Result<FunctionFormat> {
    let has_rows = !options.is_batch && words.table.rows > 1;
    match spelling::of_string(words, options)? {
        Some(format) => Ok(format),
        None if has_rows && inputs::are_listed(words)? => Ok(FunctionFormat::Table),
        None => spelling::of_list(words, options.content),
    }
}

fn with_inputs(words: &Words) -> Result<FunctionFile> {
    let missing = || words.table.invalid(0, "no columns list each input once");
    let outputs = inputs::outputs(words)?.ok_or_else(missing)?;
    let table = Parser { words, is_batch: false }.list(Some(&outputs))?;
    let file = FunctionFile::of_rows(table, false, FunctionFormat::Table);
    let names = words.table.value_names();
    let (input_names, output_names) = names.split_at_checked(outputs.inputs).unwrap_or_default();
    Ok(FunctionFile { input_names: input_names.into(), output_names: output_names.into(), ..file })
}

fn table<T: Value>((values, len): (Vec<T>, usize)) -> Table {
    Table::new(Array::from(values), len)
}

struct Parser<'a> {
    words: &'a Words,
    is_batch: bool,
}

impl Parser<'_> {
    /// Parses all words, and returns the values and the length of a function. `take` appends a
    /// word's values, at most `each` for each character, or returns `None` if it is not `what`.
    fn values<T>(
        &self,
        what: &str,
        each: usize,
        take: impl Fn(&str, &mut Vec<T>) -> Option<()>,
    ) -> Result<(Vec<T>, usize)> {
        let table = &self.words.table;
        let mut values = Vec::new();
        let mut len = None;
        for (number, row) in self.words.rows().enumerate() {
            let refuse = |message| table.invalid(table.line_of(number), message);
            let start = values.len();
            for word in row {
                check_interrupt_at(values.len())?;
                cpu::reserve(&mut values, 1 + each * word.len())?;
                let shown = &word[..word.len().min(40)];
                take(word, &mut values)
                    .ok_or_else(|| refuse(format!("expected {what}, not {shown:?}")))?;
            }
            let found = values.len() - start;
            if let Some(len) = len.replace(found).filter(|&len| self.is_batch && len != found) {
                return Err(refuse(format!(
                    "this function has {found} values, but the first has {len}"
                )));
            }
        }
        match len.filter(|_| self.is_batch).unwrap_or(values.len()) {
            0 => Err(table.invalid(0, "the file holds no values")),
            len => Ok((values, len)),
        }
    }

    /// Reads a value from each word, and keeps all of them or only the outputs.
    fn each<T: Value>(
        &self,
        what: &str,
        parse: impl Fn(&str) -> Option<T>,
        outputs: Option<&Outputs>,
    ) -> Result<Table> {
        let (values, len) = self.values(what, 0, |word, all| parse(word).map(|it| all.push(it)))?;
        let Some(Outputs { inputs, places }) = outputs else { return Ok(table((values, len))) };
        let kept = cpu::listed(places.iter().map(|&place| values[place]))?;
        Ok(table((kept, places.len() / (self.words.table.width - inputs))))
    }

    fn list(&self, outputs: Option<&Outputs>) -> Result<Table> {
        if self.words.are(is_whole) {
            self.each("an integer within int64", words::integer, outputs)
        } else if self.words.are(|word| !word.contains(['i', 'j', 'I', 'J'])) {
            self.each("a number", |word| Some(words::number(word)?.re), outputs)
        } else {
            self.each("a number", words::number, outputs)
        }
    }

    /// Reads digits in a radix. With `bits`, each digit is expanded to its four bits.
    fn digits(&self, radix: u32, bits: bool) -> Result<(Vec<u8>, usize)> {
        let what = if radix == 16 { "hexadecimal digits" } else { "digits" };
        self.values(what, if bits { 4 } else { 1 }, |word, values| {
            let word = if radix == 16 { without_0x(word) } else { word };
            for symbol in word.chars().filter(|&symbol| symbol != '_') {
                match symbol.to_digit(radix)? as u8 {
                    digit if bits => values.extend([3, 2, 1, 0].map(|bit| digit >> bit & 1)),
                    digit => values.push(digit),
                }
            }
            (!word.is_empty()).then_some(())
        })
    }

    /// Reads an S-box that is written as one hexadecimal word, with ⌈bits / 4⌉ digits for each
    /// output.
    fn sbox(&self, bits: u32) -> Result<Table> {
        let (digits, len) = self.digits(16, false)?;
        let each = bits.clamp(1, 32).div_ceil(4) as usize;
        if !len.is_multiple_of(each) {
            let message = format!("{len} digits do not make outputs of {each} digits each");
            return Err(self.words.table.invalid(0, message));
        }
        let output = |digits: &[u8]| digits.iter().fold(0, |high, &low| high << 4 | i64::from(low));
        Ok(table((cpu::listed(digits.chunks(each).map(output))?, len / each)))
    }
}
