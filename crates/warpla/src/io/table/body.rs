//! A table's lines of data. From the first one on, any line that cannot be read is an error.

use super::cells::{Cells, Plain};
use super::{Rules, Table, names, next_data};
use crate::io::Format;
use crate::io::lines::Lines;
use crate::io::text::{self, quote};
use crate::{Error, Result, cpu};

impl Table {
    /// Reads all the lines of data. `cells` holds the first one's.
    pub(super) fn read_body(
        &mut self,
        lines: &mut Lines,
        mut cells: Cells,
        rules: &Rules,
        mut take: impl FnMut(usize, &[u8], Plain) -> Result<bool>,
    ) -> Result<()> {
        // A number in an unused column from here on would be lost.
        let first_unnamed = match self.header_line {
            _ if !self.is_named => names::leading_indices(&self.names),
            0 => cells.len(),
            _ => self.names.len(),
        };
        let mut in_order = cpu::copied(&self.used)?;
        in_order.sort_unstable();
        let with_base = |place| Some((place, text::real(cells.get(place))?.clamp(0.0, 1.0)));
        // Single values have their place by their order, and an index without a name is a guess.
        let must_count = self.width == 1 || self.header_line == 0;
        let index = self.index_column().filter(|_| must_count).and_then(with_base);
        let mut counter = with_base(self.used[0]);
        let mut point = None;
        // The comma in `1,234` may separate thousands, unless the separator, the format or
        // another number rules that out.
        let mut is_comma_sure = self.separator == b';' && self.width > 1
            || rules.options.format == Some(Format::DecimalComma);
        let mut line = self.first_line;
        loop {
            for k in 0..if self.is_list { cells.len() } else { self.width } {
                let place = if self.is_list { k } else { self.used[k] };
                let cell = cells.get(place);
                let plain = cells.plain(place);
                let is_value = take(k, cell, plain)?;
                let last_mark = || cell.iter().rfind(|byte| b".,".contains(byte));
                if !is_value && (cell.is_empty() || !self.is_list) {
                    return Err(self.invalid(line, text::not_a_number(cell)));
                } else if is_value && plain == Plain::Other && last_mark() == Some(&b',') {
                    self.decimal_comma.get_or_insert(line);
                    is_comma_sure |= !text::may_have_thousands(cell);
                } else if is_value && point.is_none() && cell.contains(&b'.') {
                    point = Some(line);
                }
            }
            if !self.is_list && cells.len() > self.width {
                let unused =
                    (first_unnamed..cells.len()).filter(|it| in_order.binary_search(it).is_err());
                if let Some(cell) = unused.map(|it| cells.get(it)).find(|it| (rules.is_value)(it)) {
                    return Err(self.would_lose(cell, line));
                }
            }
            let row = self.rows as f64;
            let counts = |&(place, base): &_| text::real(cells.get(place)) == Some(base + row);
            if !index.iter().all(counts) {
                return Err(self.invalid(line, "the index must count the lines, from 0 or 1"));
            }
            counter = counter.filter(counts);
            if self.line_of(self.rows) != line {
                cpu::push(&mut self.jumps, (self.rows, line))?;
            }
            self.rows += 1;
            if !next_data(lines, self.width == 1 && !self.is_list)? {
                break;
            }
            line = lines.number();
            cells.read(lines)?;
        }
        self.is_counted = counter.is_some();
        match (self.decimal_comma, point) {
            (Some(line), Some(point)) => {
                let message = format!("this has a decimal comma, but line {point} has a point");
                Err(self.invalid(line, message))
            }
            (Some(line), _) if !is_comma_sure => {
                Err(self.either(line, "a decimal comma, or thousands", "the format decimal-comma"))
            }
            _ => Ok(()),
        }
    }

    /// The column that numbers the lines, if any. Unless the values are named, it must lead them.
    fn index_column(&self) -> Option<usize> {
        match self.is_named {
            true => self.names.iter().position(|name| names::is_among(name, names::INDEX)),
            false => names::leading_indices(&self.names).checked_sub(1),
        }
    }

    fn would_lose(&self, cell: &[u8], line: u64) -> Error {
        if line == self.first_line {
            let readings = "a line with an index that the header lacks, or with a decimal comma";
            return self.either(line, readings, "the option columns, by position");
        }
        let has_names = self.is_named && self.header_line > 0;
        let model = if has_names { self.header_line } else { self.first_line };
        let what = format!("{} stands where line {model} has no number or name", quote(cell));
        self.invalid(line, what + ". Is a value missing there, or is this a decimal comma?")
    }
}
