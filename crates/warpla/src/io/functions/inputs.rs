//! A truth table that lists its inputs: their columns come first, and its lines in any order.

use super::words::{Words, number, without_0x};
use crate::io::table::Table;
use crate::{Result, cpu};

/// Where a table's functions are.
pub(super) struct Outputs {
    /// The number of columns of inputs.
    pub inputs: usize,
    /// The places of the values among all words, by functions. The first input changes slowest.
    pub places: Vec<usize>,
}

/// Returns `None` unless every combination of input digits occurs exactly once. Above them may be
/// the header `0,1,2` that pandas writes.
pub(super) fn outputs(words: &Words) -> Result<Option<Outputs>> {
    match outputs_below(words, 0)? {
        None if words.table.is_numbered => outputs_below(words, 1),
        found => Ok(found),
    }
}

fn outputs_below(words: &Words, top: usize) -> Result<Option<Outputs>> {
    let width = words.table.width;
    let len = words.table.rows - top;
    let rows = words.rows().enumerate().skip(top);
    if len < 2 || width < 2 || rows.clone().any(|(_, row)| row.count() != width) {
        return Ok(None);
    }
    let digit = |word: &str| {
        let value = number(word)?.re;
        (value.fract() == 0.0 && (0.0..len as f64).contains(&value)).then_some(value as usize)
    };
    let radix = rows.clone().filter_map(|(_, mut row)| digit(row.next()?)).fold(1, usize::max) + 1;
    let inputs = len.ilog(radix) as usize;
    if radix.pow(inputs as u32) != len || inputs >= width {
        return Ok(None);
    }
    // The first word is an input, so 0 marks a place that is not yet known.
    let mut places = cpu::zeros::<usize>(len * (width - inputs))?;
    for (number, row) in rows {
        let mut digits = row.take(inputs).map(|it| digit(it).filter(|&it| it < radix));
        let x = digits.try_fold(0, |high, low| Some(high * radix + low?));
        let Some(x) = x.filter(|&x| places[x] == 0) else { return Ok(None) };
        for (place, column) in places[x..].iter_mut().step_by(len).zip(inputs..) {
            *place = number * width + column;
        }
    }
    Ok(Some(Outputs { inputs, places }))
}

/// Whether the table lists a function's inputs beside its values. Without a header, inputs cannot
/// be told from values, so any sign of them is an error.
pub(super) fn are_listed(words: &Words) -> Result<bool> {
    let Table { rows, width, is_counted, is_numbered, .. } = words.table;
    let has_header = width > 1 && !words.table.value_names().is_empty();
    let first_row = words.iter().take(width).map(without_0x).zip(0..);
    let counts = |base| first_row.clone().all(|(word, x)| u64::from_str_radix(word, base) == Ok(x));
    let has_input_row = rows == 2 && [2, 10, 16].into_iter().any(counts);
    let is_full_below = rows > 4 && (rows - 1).is_power_of_two();
    let (readings, what) = match outputs(words)? {
        Some(_) if has_header => return Ok(true),
        None if has_header => {
            ("a table with inputs, some of which are missing, or values", "the format list")
        }
        _ if words.rows().map(Iterator::count).max() == Some(2) => (
            "a table with inputs, values with decimal commas, or two values a line",
            "the format table or list",
        ),
        Some(Outputs { places, .. }) if rows > 4 || rows > 2 && places[0] < width => {
            ("a table with inputs, or values", "the format table or list")
        }
        _ if width > 1 && (has_input_row || rows > 4 && is_counted) => {
            ("a table with inputs in its first row or column, or values", "the format list")
        }
        _ if is_numbered && is_full_below && (rows > 9 || words.are(|it| it < "2")) => {
            ("the header that pandas writes, which must be removed, or a value", "the format list")
        }
        _ => return Ok(false),
    };
    words.either(readings, what)
}
