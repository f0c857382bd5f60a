//! A table as a matrix: triplets of row, column and value, or all its entries.

use super::numbers::{Numbers, as_index};
use super::{Table, names};
use crate::Result;
use crate::io::limits::check_sizes;
use crate::io::lines::Lines;
use crate::io::listed::{Listed, index};
use crate::io::system::System;
use crate::io::{Format, ReadOptions};

type Shape = Option<(usize, usize)>;

/// `stated` is a shape that the file's comments give, which may also be the table's own.
pub(in crate::io) fn read(file: Lines, options: &ReadOptions, stated: Shape) -> Result<System> {
    let (table, numbers) = Numbers::read(file, &names::TRIPLET, options)?;
    let shape = options.shape.or(stated.filter(|&stated| stated != (table.rows, table.width)));
    let is_dense = match options.format {
        Some(Format::Dense) => true,
        Some(Format::Triplets) => false,
        _ => !table.is_named && seems_dense(&table, &numbers, shape)?,
    };
    match (is_dense, options.index_base) {
        (false, base) => {
            check_columns(&table, options.format == Some(Format::Triplets))?;
            triplets(&table, numbers, shape, base)
        }
        (true, None) => dense(&table, &numbers, shape),
        (true, _) => Err(table.invalid(0, "the option index_base does not apply to a dense table")),
    }
}

fn seems_dense(table: &Table, numbers: &Numbers, shape: Shape) -> Result<bool> {
    let Table { rows, width, .. } = *table;
    let indices = &numbers.indices;
    let has_names = !table.value_names().is_empty();
    let fits_dense = shape.map(|shape| header_rows(table, shape).is_some());
    if width != 3 || indices.iter().any(|column| column.len() < rows) || has_names {
        // A spoiled index or a further column must not turn triplets into a dense matrix.
        let enough = if width == 3 { rows / 2 + 1 } else { rows };
        let has_indices = |&column: &usize| {
            (0..rows).filter_map(|row| as_index(numbers.at(row, column))).count() >= enough
        };
        let is_tall = rows > width + usize::from(table.is_numbered);
        let is_list = is_tall || width == 4 && rows < 4 || has_names;
        let may_be_triplets = || is_list && (0..width.min(8)).filter(has_indices).count() > 1;
        return Ok(fits_dense.unwrap_or_else(|| !may_be_triplets()));
    }
    let last = indices.each_ref().map(|all| *all.iter().max().unwrap_or(&0));
    let [last_row, last_column] = last.map(|last| last as usize);
    if fits_dense == Some(true) && (last_row > rows || last_column > width) {
        return Ok(true);
    }
    // A count of entries may be of one triangle or of both, or of a file that was cut short.
    let counts = (rows / 2).max(1)..=(rows - 1).max(last_row * last_column);
    let is_sizes = [indices[0][0], indices[1][0]] == last
        && as_index(numbers.at(0, 2)).is_some_and(|count| counts.contains(&(count as usize)));
    let is_square = rows == 3 && indices[0] != indices[1];
    let has_empty_row = rows < last_row.max(last_column) && numbers.integers == 3 * rows;
    let (readings, what) = if is_sizes && rows > 1 {
        let readings = "an entry, or a line of sizes that lacks its Matrix Market banner";
        (readings, "a banner or the format triplets")
    } else if table.is_numbered {
        ("an entry, or the header that pandas writes", "the format triplets, or the columns 0,1,2")
    } else if (is_square || has_empty_row) && fits_dense != Some(false) {
        ("a dense matrix, or triplets", "the option format or shape")
    } else {
        return Ok(false);
    };
    Err(table.either(table.first_line, readings, what))
}

/// The lines above a dense matrix of this shape: none, or the header that pandas writes.
fn header_rows(table: &Table, (rows, columns): (usize, usize)) -> Option<usize> {
    let top = table.rows.checked_sub(rows)?;
    (columns == table.width && top <= table.is_numbered.into()).then_some(top)
}

fn dense(table: &Table, numbers: &Numbers, shape: Shape) -> Result<System> {
    let Table { rows, width, first_line, .. } = *table;
    let is_oblong = rows != width && rows > 1 && width > 1;
    let has_floats_below = rows > 1 && numbers.integers == width;
    if shape.is_none() && table.is_numbered && (is_oblong || has_floats_below) {
        let readings = "a row, or the header that pandas writes";
        return Err(table.either(first_line, readings, "the option shape"));
    } else if shape.is_none() && is_oblong && table.is_counted {
        let readings = "a dense matrix, or one after the numbers of its lines";
        let what = "the option shape, or columns with the format dense";
        return Err(table.either(first_line, readings, what));
    } else if shape.is_none() && table.margin > 0 && (is_oblong || rows == width + table.margin) {
        let readings = "a margin beside the matrix, or a column of it that was left empty";
        let what = "the option shape for a margin, or zeros in the empty cells";
        return Err(table.either(first_line, readings, what));
    }
    let misfit = || table.invalid(first_line, format!("the table's shape is {rows} x {width}"));
    let top = shape.map_or(Some(0), |shape| header_rows(table, shape)).ok_or_else(misfit)?;
    let shape = check_sizes(((rows - top) as u64, width as u64), 0).map_err(|_| misfit())?;
    let value = |row, column| numbers.at(top + row, column);
    Ok(System::alone(Listed::tabulate(shape, numbers.is_complex(), value)?, "a dense table"))
}

fn triplets(
    table: &Table,
    mut numbers: Numbers,
    shape: Shape,
    base: Option<u32>,
) -> Result<System> {
    for column in 0..2 {
        let row = numbers.indices[column].len();
        if row < table.rows {
            let found = numbers.at(row, column);
            let found = if found.im == 0.0 { format!("{:?}", found.re) } else { found.to_string() };
            let found = found.trim_end_matches(".0");
            let message = format!("expected an index, but found '{found}'; see the format dense");
            return Err(table.invalid(table.line_of(row), message));
        }
    }
    let values = numbers.values_from(2, table)?;
    let mut indices = numbers.indices;
    let base = base.unwrap_or(indices.iter().all(|column| !column.contains(&0)).into());
    let size = |all: &Vec<u32>| u64::from(all.iter().fold(base, |a, &b| a.max(b)) - base) + 1;
    let given = shape.map(|(rows, columns)| (rows as u64, columns as u64));
    let shape = check_sizes(given.unwrap_or(indices.each_ref().map(size).into()), 0);
    let shape = shape.map_err(|why| table.invalid(0, why))?;
    for (column, count) in indices.iter_mut().zip([shape.0, shape.1]) {
        for (row, own) in column.iter_mut().enumerate() {
            let refuse =
                |why| table.invalid(table.line_of(row), format!("{why}; see index_base and shape"));
            *own = index((*own).into(), base.into(), count).map_err(refuse)?;
        }
    }
    let [rows, columns] = indices;
    let matrix = Listed { shape, rows, columns, values };
    Ok(System::alone(matrix, format!("triplets that count from {base}")))
}

/// Unless they are named, the columns must be the row, the column and the value.
fn check_columns(table: &Table, is_told: bool) -> Result<()> {
    let width = table.width;
    let reordering = table.titles.iter().find(|(_, title)| names::puts_column_first(title));
    let in_columns = format!("a dense matrix, or triplets in {width} columns");
    let (line, readings) = match reordering {
        _ if table.is_named && (3..=4).contains(&width) || is_told && width == 3 => return Ok(()),
        Some((line, _)) => (*line, "a title, or a header that puts the column before the row"),
        _ if !table.value_names().is_empty() => {
            (table.header_line, "the header of triplets in any order, or of a dense matrix")
        }
        _ if width == 3 => return Ok(()),
        _ => (table.first_line, &*in_columns),
    };
    Err(table.either(line, readings, "the option columns or format"))
}
