//! A table as a vector: one column, or one row.

use std::path::Path;

use super::numbers::{Numbers, as_index};
use super::{Table, names};
use crate::io::ReadOptions;
use crate::io::limits::check_sizes;
use crate::io::lines::Lines;
use crate::io::listed::Listed;
use crate::io::output::Output;
use crate::io::system::{FirstLine, System};
use crate::{Result, Scalar};

pub(in crate::io) fn read(file: Lines, options: &ReadOptions) -> Result<System> {
    let (table, mut numbers) = Numbers::read(file, &names::VECTOR, options)?;
    let Table { rows, width, first_line, .. } = table;
    // With a comma on every line, the whole parts may be a column of their own.
    let counts_from = |base| (0..rows).all(|row| numbers.at(row, 0).re as usize == base + row);
    let is_open = width == 1 && table.names.len() < 2 && options.format.is_none();
    let has_commas = table.decimal_comma.is_some() && numbers.integers == 0;
    if is_open && has_commas && (table.titles.is_empty() || (0..2).any(counts_from)) {
        let what = "the format decimal-comma, or the option columns";
        return Err(table.either(first_line, "a decimal comma, or two columns", what));
    }
    // Above one line of numbers, a title such as "the real load" would pass for a header.
    let may_be_title = rows == 1
        && table.names.len() > width
        && table.separator == b' '
        && options.columns.is_empty();
    let doubt = doubt_about_first_number(&table, &numbers);
    let top = usize::from(doubt.is_some() && options.shape == Some((rows * width - 1, 1)));
    let shape = |len| check_sizes((len as u64, 1), 0).map_err(|why| table.invalid(0, why));
    let vector = match table.is_named {
        true if width <= 2 && !may_be_title => {
            Listed::dense(shape(rows)?, &numbers.values_from(0, &table)?)?
        }
        false if width == 1 || rows == 1 => {
            let value = |k, _| numbers.at((top + k) / width, (top + k) % width);
            Listed::tabulate(shape(rows * width - top)?, numbers.is_complex(), value)?
        }
        false if width == 2 && rows > 2 && table.is_counted => {
            Listed::dense(shape(rows)?, &numbers.values_from(1, &table)?)?
        }
        _ => {
            let readings = "a matrix, or a vector with more than one value a line";
            return Err(table.either(first_line, readings, "the option columns"));
        }
    };
    let first_line = doubt.filter(|_| options.shape.is_none());
    Ok(System { first_line, ..System::alone(vector, "text") })
}

fn doubt_about_first_number(table: &Table, numbers: &Numbers) -> Option<FirstLine> {
    let is_bare = table.names.is_empty() && !table.is_named;
    let first = as_index(numbers.at(0, 0)).filter(|_| is_bare && numbers.integers > 0)?;
    let is_of_pandas = first == 0 && table.titles.is_empty();
    let are_floats = numbers.integers == 1;
    let (cause, is_doubtful) = match (table.rows, table.width) {
        (rows @ 2.., 1) if rows - 1 == first as usize => ("the vector's length", rows > 2),
        (2.., 1) if is_of_pandas => ("the header that pandas writes", are_floats),
        (1, 3..) if first < 2 => ("the index that pandas and R write", is_of_pandas && are_floats),
        _ => return None,
    };
    Some(FirstLine { line: table.first_line, cause, is_doubtful })
}

/// Writes one value on each line, from the pieces that `fill` passes on. NumPy and pandas can read
/// the result.
pub(in crate::io) fn write_column<T: Scalar>(
    path: &Path,
    fill: impl FnOnce(&mut dyn FnMut(&[T]) -> Result<()>) -> Result<()>,
) -> Result<()> {
    let mut output = Output::create(path)?;
    let mut digits = zmij::Buffer::new();
    fill(&mut |piece| {
        piece.chunks(1 << 12).try_for_each(|values| {
            let mut text = String::new();
            for value in values {
                text += digits.format(value.re());
                if T::IS_COMPLEX {
                    text.push(if value.im().is_sign_negative() { '-' } else { '+' });
                    text += digits.format(value.im().abs());
                    text.push('j');
                }
                text.push('\n');
            }
            output.write(text.as_bytes())
        })
    })?;
    output.finish()
}
