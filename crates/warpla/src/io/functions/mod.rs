//! Truth tables and spectra: digit strings, lists, hexadecimal, NumPy and Espresso PLA files.

mod inputs;
mod pla;
mod spelling;
mod text;
mod words;
mod write;

use std::convert::identity;
use std::path::Path;

pub use write::{check_table_path, write_table};

use super::input::Input;
use super::npy;
use crate::named::named;
use crate::spectral::Table;
use crate::{Complex32, Complex64, Result};

/// How a file holds its functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FunctionFormat {
    /// A character for each value, such as `0312`.
    Digits,
    /// Numbers between commas, semicolons or spaces.
    List,
    /// A list of hexadecimal numbers, as S-boxes are printed.
    HexList,
    /// A list of binary numbers.
    BinaryList,
    /// One hexadecimal number, whose bit i is the value at position i.
    Hex,
    /// Columns of inputs, and then a column for each function.
    Table,
    /// Espresso's PLA format, a list of cubes. Each output is a function.
    Pla,
    /// A NumPy array, with each function along the last axis.
    Npy,
}

named!(FunctionFormat, "format", {
    Digits => "digits", List => "list", HexList => "hex-list", BinaryList => "binary-list",
    Hex => "hex", Table => "table", Pla => "pla", Npy => "npy",
});

/// What a text is meant to hold, which decides whether `1001 1110` is eight values or two.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub enum Content {
    /// Values below ten.
    #[default]
    Digits,
    /// Any numbers.
    Numbers {
        /// The radix of the function's variables.
        radix: usize,
    },
    /// The outputs of an S-box.
    SBox {
        /// The number of bits of each output, if that is known.
        output_bits: Option<u32>,
    },
}

/// Options for a text file whose contents are ambiguous.
#[derive(Clone, Copy, Debug, Default)]
pub struct FunctionOptions {
    format: Option<FunctionFormat>,
    is_batch: bool,
    content: Content,
}

impl FunctionOptions {
    /// The defaults: the file holds one function, and its format is detected from its text.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the format, for a text such as `6996`, which could be digits or hexadecimal.
    pub fn format(self, format: FunctionFormat) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Takes each line of a text as a function.
    pub fn batch(self, is_batch: bool) -> Self {
        Self { is_batch, ..self }
    }

    /// Says what the values are.
    pub fn content(self, content: Content) -> Self {
        Self { content, ..self }
    }
}

/// What [`read_functions`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct FunctionFile {
    /// The values, on the CPU, with a row for each function.
    pub table: Table,
    /// The axes of the values. The last one goes along a function.
    pub shape: Vec<usize>,
    /// The file's format.
    pub format: FunctionFormat,
    /// The names that a PLA file gives its inputs, if any.
    pub input_names: Vec<String>,
    /// The names that a PLA file gives its outputs, if any.
    pub output_names: Vec<String>,
    /// The number of values that a PLA file leaves unspecified, which are read as 0.
    pub dont_cares: usize,
}

impl FunctionFile {
    fn new(table: Table, shape: Vec<usize>, format: FunctionFormat) -> Self {
        Self {
            table,
            shape,
            format,
            input_names: Vec::new(),
            output_names: Vec::new(),
            dont_cares: 0,
        }
    }

    /// A single function has one axis, unless it is a batch.
    fn of_rows(table: Table, is_batch: bool, format: FunctionFormat) -> Self {
        let (count, len) = table.shape();
        Self::new(table, if is_batch || count > 1 { vec![count, len] } else { vec![len] }, format)
    }
}

/// Reads functions or spectra from a file, which may be compressed.
pub fn read_functions(path: impl AsRef<Path>, options: FunctionOptions) -> Result<FunctionFile> {
    let mut input = Input::open(path.as_ref())?;
    let start = input.peek(4096)?;
    match options.format {
        _ if start.starts_with(npy::MAGIC) => read_npy(&mut input),
        format if format == Some(FunctionFormat::Npy) || start.contains(&0) => {
            Err(input.invalid(None, "this is neither a NumPy .npy file nor a text of values"))
        }
        Some(FunctionFormat::Pla) => pla::read(input),
        None if pla::is_one(&input.peek(1 << 20)?) => pla::read(input),
        _ => text::read(input, options),
    }
}

fn read_npy(input: &mut Input) -> Result<FunctionFile> {
    let header = npy::Header::read(input)?;
    let shape: Vec<_> = header.shape().iter().map(|&length| length as usize).collect();
    let Some(&len) = shape.last() else {
        return Err(input.invalid(None, "the array is one number, with no axis to transform"));
    };
    if matches!(shape[..], [(2..), 1]) {
        return Err(input.invalid(
            None,
            "the array is one column, but a function lies along the last axis: save it flat",
        ));
    }
    macro_rules! table {
        ($($stored:ty => $convert:expr),+) => {
            match () {
                $(_ if header.holds::<$stored>() => {
                    Table::new(header.read_all::<$stored, _>(input, $convert)?.into(), len)
                })+
                _ if header.holds::<u64>() => {
                    let values = header.read_all(input, u64::cast_signed)?;
                    if values.iter().any(|&value| value < 0) {
                        return Err(input.invalid(None, "a value is beyond int64"));
                    }
                    Table::new(values.into(), len)
                }
                _ => return Err(header.unsupported(input)),
            }
        };
    }
    let table = table!(
        bool => u8::from, u8 => identity, i8 => identity, i16 => i32::from, u16 => i32::from,
        i32 => identity, u32 => i64::from, i64 => identity, f32 => identity, f64 => identity,
        Complex32 => identity, Complex64 => identity
    );
    Ok(FunctionFile::new(table, shape, FunctionFormat::Npy))
}
