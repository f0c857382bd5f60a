//! Plain text and CSV: triplets of row, column and value, or the values of a vector.

mod columns;
mod rows;

use std::path::Path;

use columns::{Columns, Role};
use rows::Separator;

use super::formats::{System, Wanted};
use super::input::Input;
use super::limits::check_sizes;
use super::lines::Lines;
use super::listed::{Listed, Values};
use super::output::Output;
use super::text::quote;
use crate::{Complex64, Result, Scalar};

pub(super) fn read(input: Input, wanted: Wanted) -> Result<System> {
    let mut lines = Lines::new(input)?;
    let header = rows::skip_titles(&mut lines, wanted)?;
    let (separator, first_line) = (Separator::of(lines.text()), lines.number());
    let count = separator.fields(lines.text()).count();
    let may_be_one_row = wanted == Wanted::Vector && !header.has_counter();
    let columns = match Columns::new(header, count, wanted) {
        Err(why) if may_be_one_row => return read_one_row(lines, separator, why),
        columns => columns.map_err(|why| lines.invalid(why))?,
    };
    let mut listed = read_entries(&mut lines, separator, &columns)?;
    let refuse = |why| lines.invalid_on(first_line, why);
    if wanted == Wanted::Vector {
        let shape = check_sizes((listed.values.len() as u64, 1), 0).map_err(refuse)?;
        return Ok(System::alone(Listed::dense(shape, &listed.values)?, "text"));
    }
    if !columns.are_named {
        check_unambiguous(&listed).map_err(refuse)?;
    }
    let base = u32::from(!listed.rows.contains(&0) && !listed.columns.contains(&0));
    listed.rows.iter_mut().chain(&mut listed.columns).for_each(|index| *index -= base);
    let count = |indices: &[u32]| indices.iter().max().map_or(0, |&last| u64::from(last) + 1);
    listed.shape = check_sizes((count(&listed.rows), count(&listed.columns)), 0).map_err(refuse)?;
    Ok(System::alone(listed, format!("triplets that count from {base}")))
}

/// From the current line on. The indices are as they are written.
fn read_entries(lines: &mut Lines, separator: Separator, columns: &Columns) -> Result<Listed> {
    let mut listed = Listed::new((0, 0), columns.roles.contains(&Role::Imaginary));
    let mut counter = None;
    loop {
        let (mut row, mut column, mut value) = (0, 0, Complex64::ZERO);
        let mut fields = separator.fields(lines.text());
        for role in &columns.roles {
            let field = fields.next().unwrap_or_default();
            let (number, is_complex) = rows::number(field).map_err(|why| lines.invalid(why))?;
            let index = || match (number.re as u32, is_complex) {
                (index, false) if f64::from(index) == number.re => Ok(index),
                _ => Err(lines.invalid(format!("expected an index, but found {}", quote(field)))),
            };
            match role {
                Role::Row => row = index()?,
                Role::Column => column = index()?,
                Role::Value => value = Complex64::new(number.re, value.im + number.im),
                Role::Imaginary if is_complex => {
                    return Err(lines.invalid("an imaginary part must be real"));
                }
                Role::Imaginary => value.im += number.re,
                // Only a vector's lines have their place by their order.
                Role::Counter if columns.roles.contains(&Role::Row) => {}
                Role::Counter => {
                    match (counter.replace(u64::from(index()?)), u64::from(index()?)) {
                        (None, 0 | 1) => {}
                        (Some(last), next) if next == last + 1 => {}
                        _ => {
                            return Err(
                                lines.invalid("the index must count the lines, from 0 or 1")
                            );
                        }
                    }
                }
            }
            if is_complex {
                listed.values.make_complex()?;
            }
        }
        if let Some(extra) = fields.next() {
            let count = columns.roles.len();
            let message = format!(
                "the first line has {count} fields, but here {} follows them",
                quote(extra)
            );
            return Err(lines.invalid(message));
        }
        drop(fields);
        listed.push(row, column, value)?;
        if !rows::advance(lines)? {
            return Ok(listed);
        }
    }
}

/// A vector on the current line. If another line follows, the objection holds.
fn read_one_row(mut lines: Lines, separator: Separator, objection: String) -> Result<System> {
    let (mut values, line) = (Values::default(), lines.number());
    for field in separator.fields(lines.text()) {
        let (value, is_complex) = rows::number(field).map_err(|why| lines.invalid(why))?;
        if is_complex {
            values.make_complex()?;
        }
        values.push(value)?;
    }
    match rows::advance(&mut lines)? {
        true => Err(lines.invalid_on(line, objection)),
        false => Ok(System::alone(Listed::dense((values.len(), 1), &values)?, "text")),
    }
}

/// Fails if three columns of numbers may well be something else than triplets.
fn check_unambiguous(listed: &Listed) -> Result<(), String> {
    let Listed { rows, columns, values, .. } = listed;
    let is_largest = |indices: &[u32]| indices.iter().all(|&index| index <= indices[0]);
    // A count may be of one triangle or of both, or of a file that has since been cut short.
    let (first, others) = (values.real[0], (values.len() - 1) as f64);
    let room = (f64::from(rows[0]) * f64::from(columns[0])).max(others);
    let may_count = others > 0.0 && first.fract() == 0.0 && (others / 2.0..=room).contains(&first);
    let other = if may_count && is_largest(rows) && is_largest(columns) {
        "a line of sizes, which needs a Matrix Market banner above it"
    } else if (rows[0], columns[0], values.real[0]) == (0, 1, 2.0) {
        "the header that pandas writes"
    } else if values.len() == 3 && rows != columns {
        "the first row of a dense matrix, which cannot be read as text"
    } else {
        return Ok(());
    };
    Err(format!("this may be {other}. If it is an entry, head the table 'row,column,value'"))
}

/// Writes a value a line, from the pieces that `fill` passes on. NumPy and pandas read them.
pub(super) fn write_column<T: Scalar>(
    path: &Path,
    fill: impl FnOnce(&mut dyn FnMut(&[T]) -> Result<()>) -> Result<()>,
) -> Result<()> {
    let (mut output, mut digits) = (Output::create(path)?, zmij::Buffer::new());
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
