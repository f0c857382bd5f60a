//! A table of numbers, each of which is parsed once.

use super::{Plain, Rules, Table, names};
use crate::io::lines::Lines;
use crate::io::listed::Values;
use crate::io::{ReadOptions, text};
use crate::{Complex64, Result, cpu};

/// The numbers are laid out so that triplets need no copy.
#[derive(Default)]
pub(super) struct Numbers {
    /// The first two columns, each as far as it holds indices.
    pub indices: [Vec<u32>; 2],
    /// The rest of each of those, and then all further columns by rows.
    pub values: [Values; 3],
    width: usize,
    /// How many are written as integers. pandas writes each float with a point or an exponent.
    pub integers: usize,
}

impl Numbers {
    pub fn read(
        file: Lines,
        wanted: &[names::Names],
        options: &ReadOptions,
    ) -> Result<(Table, Self)> {
        let rules = Rules { wanted, options, is_value: &|cell| text::number(cell).is_some() };
        let mut numbers = Self::default();
        let table = Table::read(file, &rules, |k, cell, plain| numbers.push(k, cell, plain))?;
        numbers.width = table.width;
        Ok((table, numbers))
    }

    #[inline]
    fn push(&mut self, column: usize, cell: &[u8], plain: Plain) -> Result<bool> {
        let values = &mut self.values[column.min(2)];
        let number = match plain {
            Plain::Whole(whole) => f64::from(whole).into(),
            Plain::Real(real) => real.into(),
            Plain::Other => match text::number(cell) {
                Some((number, true)) => values.make_complex().map(|()| number)?,
                Some((number, false)) => number,
                None => return Ok(false),
            },
        };
        let is_in_integer = |byte: &u8| matches!(byte, b'0'..=b'9' | b'-' | b'+');
        let is_integer = matches!(plain, Plain::Whole(_)) || cell.iter().all(is_in_integer);
        self.integers += usize::from(is_integer);
        let index = match plain {
            _ if column >= 2 || values.len() > 0 => None,
            Plain::Whole(index) => Some(index),
            _ => as_index(number),
        };
        match index {
            Some(index) => cpu::push(&mut self.indices[column], index)?,
            None => values.push(number)?,
        }
        Ok(true)
    }

    pub fn is_complex(&self) -> bool {
        self.values.iter().any(|values| values.imaginary.is_some())
    }

    pub fn at(&self, row: usize, column: usize) -> Complex64 {
        match self.indices.get(column) {
            Some(indices) if row < indices.len() => f64::from(indices[row]).into(),
            Some(indices) => self.values[column].at(row - indices.len()),
            None => self.values[2].at(row * (self.width - 2) + column - 2),
        }
    }

    /// A column's values. Any next one holds their imaginary parts.
    pub fn values_from(&mut self, column: usize, table: &Table) -> Result<Values> {
        let has_two = column + 1 < self.width;
        if has_two && self.is_complex() {
            return Err(table.invalid(0, "a real or an imaginary part is itself complex"));
        } else if !has_two && column == 2 {
            return Ok(std::mem::take(&mut self.values[2]));
        }
        let mut values = Values::new(has_two || self.is_complex());
        for row in 0..table.rows {
            let Complex64 { re, im } = self.at(row, column);
            values
                .push(Complex64::new(re, if has_two { self.at(row, column + 1).re } else { im }))?;
        }
        Ok(values)
    }
}

#[inline]
pub(super) fn as_index(number: Complex64) -> Option<u32> {
    (number == f64::from(number.re as u32).into()).then_some(number.re as u32)
}
