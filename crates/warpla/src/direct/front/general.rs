//! Pivots of L U, by threshold partial pivoting among the fully summed rows.

use super::{Front, Pivot, THRESHOLD, largest, size_of_entry};
use crate::Scalar;
use crate::scalar::Math;

impl<W: Scalar> Front<'_, W> {
    /// Eliminates this column, if it has a stable pivot. The diagonal entry is preferred, unless
    /// another is much larger.
    #[inline(always)]
    pub(super) fn try_general(&mut self, column: usize, reach: usize) {
        const PREFERENCE: f64 = 0.1;
        let (next, size) = (self.done(), self.size);
        let greatest = largest(self.column(column, next..size));
        let size_in = |row| size_of_entry(self.at(row, column));
        let row = match size_in(column) >= PREFERENCE * greatest {
            true => column,
            false => (next..self.summed)
                .max_by_key(|&row| size_in(row).to_bits())
                .expect("the column's own row is fully summed"),
        };
        if !(size_in(row) >= THRESHOLD * greatest
            && (self.negligible..f64::MAX).contains(&greatest))
        {
            return;
        }
        self.bring_forward(row, column);

        let diagonal = self.at(next, next);
        let inverse = W::one().over(diagonal);
        self.column_mut(next, next + 1..size).iter_mut().for_each(|value| *value *= inverse);
        for target in next + 1..reach {
            self.subtract(next, self.at(next, target), target, next + 1);
        }
        self.pivots.push(Pivot { diagonal, below: W::zero() });
    }

    /// Takes a null pivot for each pair of a zero column and a zero row among those that are left,
    /// so that a large null space does not travel to the root. The whole front must be up to date.
    pub(super) fn retire_null_pairs(&mut self) {
        let (mut row, size) = (self.done(), self.size);
        for column in self.done()..self.summed {
            let next = self.done();
            if largest(self.column(column, next..size)) > self.negligible {
                continue;
            }
            let is_zero = |&row: &usize| {
                (next..size).all(|it| size_of_entry(self.at(row, it)) <= self.negligible)
            };
            let Some(found) = (row..self.summed).find(is_zero) else { return };
            row = found + 1;
            self.bring_forward(found, column);
            self.column_mut(next, next..size).fill(W::zero());
            self.pivots.push(Pivot { diagonal: W::zero(), below: W::zero() });
        }
    }

    /// Moves an entry to the place of the next pivot.
    fn bring_forward(&mut self, row: usize, column: usize) {
        let (next, size) = (self.done(), self.size);
        if column != next {
            let (earlier, later) = self.values.split_at_mut(column * size);
            earlier[next * size..][..size].swap_with_slice(&mut later[..size]);
            self.columns.swap(next, column);
        }
        if row != next {
            self.values.chunks_exact_mut(size).for_each(|column| column.swap(next, row));
            self.rows.swap(next, row);
        }
    }
}
