//! Pivots of L D Lᴴ: single entries and 2 x 2 blocks, under the tests of Duff and Reid (1983).

use super::{Front, Pivot, Symmetry, THRESHOLD, largest, size_of_entry};
use crate::Scalar;
use crate::scalar::Math;

/// In a definite matrix aᵢⱼ² ≤ aᵢᵢ aⱼⱼ, and scaling leaves aᵢᵢ at most 2. A pivot that meets this
/// bound changes no entry by more than that, so a definite matrix needs no exchanges.
const DEFINITE_GROWTH: f64 = 4.0;

impl<W: Scalar> Front<'_, W> {
    /// Eliminates this column if that is stable, with a partner before `end` if need be.
    #[inline(always)]
    pub(super) fn try_hermitian(&mut self, column: usize, end: usize, reach: usize) {
        let next = self.done();
        let (diagonal, greatest) = (self.at(column, column).re(), self.greatest_beside(column));
        if diagonal.abs() <= self.negligible && greatest <= self.negligible {
            self.exchange(next, column);
            self.column_mut(next, next..self.size).fill(W::zero());
            return self.pivots.push(Pivot { diagonal: W::zero(), below: W::zero() });
        }
        if self.is_stable(diagonal, greatest) {
            return self.eliminate_one(column, reach);
        }
        let coupling = |other: usize| self.at(other.max(column), other.min(column));
        let others = (next..end).filter(|&other| other != column);
        let Some(partner) = others.max_by_key(|&other| size_of_entry(coupling(other)).to_bits())
        else {
            return;
        };
        let (other, its_greatest) = (self.at(partner, partner).re(), self.greatest_beside(partner));
        let size = coupling(partner).magnitude();
        let determinant = (diagonal * other - size * size).abs();
        let growth = f64::max(
            other.abs() * greatest + size * its_greatest,
            size * greatest + diagonal.abs() * its_greatest,
        );
        if self.is_stable(other, its_greatest) {
            self.eliminate_one(partner, reach);
        } else if size > self.negligible && THRESHOLD * growth <= determinant && growth.is_finite()
        {
            self.exchange(next, column.min(partner));
            self.exchange(next + 1, column.max(partner));
            self.eliminate_two(reach);
        }
    }

    #[inline(always)]
    fn is_stable(&self, diagonal: f64, greatest: f64) -> bool {
        let is_definite = self.symmetry == Symmetry::UnitDiagonal
            && greatest * greatest <= DEFINITE_GROWTH * diagonal;
        (self.negligible..f64::MAX).contains(&diagonal.abs())
            && (is_definite || diagonal.abs() >= THRESHOLD * greatest)
    }

    /// The largest entry that is left in a column, apart from its diagonal.
    #[inline(always)]
    fn greatest_beside(&self, column: usize) -> f64 {
        let above = (self.done()..column).map(|earlier| size_of_entry(self.at(column, earlier)));
        above.fold(
            largest(self.column(column, column + 1..self.size)),
            |a, b| if b > a { b } else { a },
        )
    }

    /// Exchanges two rows and the same two columns, of which `first` is not the later.
    fn exchange(&mut self, first: usize, second: usize) {
        if first == second {
            return;
        }
        let size = self.size;
        let place = |row: usize, column: usize| column * size + row;
        (0..first).for_each(|column| self.values.swap(place(first, column), place(second, column)));
        for between in first + 1..second {
            let [below, beside] = [place(between, first), place(second, between)];
            [self.values[below], self.values[beside]] =
                [self.values[beside].conj(), self.values[below].conj()];
        }
        self.values[place(second, first)] = self.at(second, first).conj();
        self.values.swap(place(first, first), place(second, second));
        (second + 1..size).for_each(|row| self.values.swap(place(row, first), place(row, second)));
        self.rows.swap(first, second);
    }

    #[inline(always)]
    fn eliminate_one(&mut self, column: usize, reach: usize) {
        let next = self.done();
        self.exchange(next, column);
        let diagonal = self.at(next, next).re();
        let inverse = diagonal.recip();
        for target in next + 1..reach {
            self.subtract(next, self.at(target, next).conj().scaled(inverse), target, target);
        }
        for value in self.column_mut(next, next + 1..self.size) {
            *value = value.scaled(inverse);
        }
        self.pivots.push(Pivot { diagonal: W::real(diagonal), below: W::zero() });
    }

    /// Eliminates the next two columns together.
    #[inline(always)]
    fn eliminate_two(&mut self, reach: usize) {
        let (next, size) = (self.done(), self.size);
        let [first, second] = [next, next + 1].map(|own| W::real(self.at(own, own).re()));
        let below = std::mem::replace(&mut self.values[next * size + next + 1], W::zero());
        let block =
            [Pivot { diagonal: first, below }, Pivot { diagonal: second, below: W::zero() }];
        let inverse = Pivot::inverse_of_block(block);
        let multipliers = |p: W, q: W| {
            let [first, second] = inverse;
            [p * first.diagonal + q * first.below, p * first.below.conj() + q * second.diagonal]
        };
        for target in next + 2..reach {
            let [p, q] = multipliers(self.at(target, next), self.at(target, next + 1));
            self.subtract(next, p.conj(), target, target);
            self.subtract(next + 1, q.conj(), target, target);
        }
        let (left, right) = self.values[next * size..].split_at_mut(size);
        for (p, q) in left[next + 2..].iter_mut().zip(&mut right[next + 2..size]) {
            [*p, *q] = multipliers(*p, *q);
        }
        self.pivots.extend(block);
    }
}

impl<W: Scalar> Pivot<W> {
    /// The inverse of a Hermitian 2 x 2 block, in the same form.
    #[inline(always)]
    pub fn inverse_of_block([first, second]: [Self; 2]) -> [Self; 2] {
        let determinant =
            first.diagonal.re() * second.diagonal.re() - first.below.squared_magnitude();
        let over = |value: W| value.scaled(determinant.recip());
        [
            Self { diagonal: over(second.diagonal), below: over(-first.below) },
            Self { diagonal: over(first.diagonal), below: W::zero() },
        ]
    }
}
