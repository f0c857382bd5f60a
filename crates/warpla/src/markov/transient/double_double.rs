//! Nonnegative numbers and matrices in twice double precision (Dekker, 1971).

use crate::markov::answer::ROUNDING;
use crate::primitives::two_sum;
use crate::{Result, cpu};

/// A bound on the relative error of one operation here. With u the unit roundoff, a product drops a term
/// of u² and rounds by 4 u², and adding it rounds by 5 u² more. A quotient takes less.
pub(super) const PAIR_ROUNDING: f64 = 12.0 * ROUNDING * ROUNDING;

/// high + low, with low at most half a unit in the last place of high.
#[derive(Clone, Copy, Default)]
pub(super) struct Pair {
    pub high: f64,
    pub low: f64,
}

impl From<f64> for Pair {
    fn from(high: f64) -> Self {
        Self { high, low: 0.0 }
    }
}

impl Pair {
    /// For a `high` that is not the smaller in magnitude.
    #[inline(always)]
    fn normalised(high: f64, low: f64) -> Self {
        let sum = high + low;
        Self { high: sum, low: low - (sum - high) }
    }

    /// self + a b
    #[inline(always)]
    pub fn plus_product(self, a: Self, b: Self) -> Self {
        let product = a.high * b.high;
        let error = a.low.mul_add(b.high, a.high.mul_add(b.low, a.high.mul_add(b.high, -product)));
        let (sum, rest) = two_sum(self.high, product);
        Self::normalised(sum, rest + (self.low + error))
    }

    pub fn plus(self, other: Self) -> Self {
        self.plus_product(other, 1.0.into())
    }

    pub fn over(self, divisor: Self) -> Self {
        let first = self.high / divisor.high;
        let rest = first.mul_add(-divisor.high, self.high) + first.mul_add(-divisor.low, self.low);
        Self::normalised(first, rest / divisor.high)
    }
}

/// A square matrix, row by row, with the two parts apart so that loops over a row vectorise.
pub(super) struct Matrix {
    pub size: usize,
    pub high: Vec<f64>,
    pub low: Vec<f64>,
}

/// One row of a matrix that is being built.
pub(super) struct Row<'a> {
    high: &'a mut [f64],
    low: &'a mut [f64],
}

impl Row<'_> {
    pub fn add(&mut self, column: usize, term: Pair) {
        let own = Pair { high: self.high[column], low: self.low[column] };
        Pair { high: self.high[column], low: self.low[column] } = own.plus(term);
    }

    /// Adds a multiple of another matrix's row.
    #[inline(always)]
    pub fn add_multiple(&mut self, factor: Pair, matrix: &Matrix, row: usize) {
        let span = row * matrix.size..(row + 1) * matrix.size;
        let terms = matrix.high[span.clone()].iter().zip(&matrix.low[span]);
        for ((high, low), term) in self.high.iter_mut().zip(&mut *self.low).zip(terms) {
            let term = Pair { high: *term.0, low: *term.1 };
            Pair { high: *high, low: *low } =
                Pair { high: *high, low: *low }.plus_product(factor, term);
        }
    }
}

impl Matrix {
    /// Has `fill` add to each row of zeros, on all threads. Entries below `least` are then set to zero.
    pub fn of_rows(size: usize, least: f64, fill: impl Fn(usize, &mut Row) + Sync) -> Result<Self> {
        const ROWS_PER_TASK: usize = 16;
        let mut matrix =
            Self { size, high: cpu::zeros(size * size)?, low: cpu::zeros(size * size)? };
        let tasks = matrix
            .high
            .chunks_mut(ROWS_PER_TASK * size)
            .zip(matrix.low.chunks_mut(ROWS_PER_TASK * size));
        cpu::try_for_each(
            tasks.zip((0..).step_by(ROWS_PER_TASK)),
            #[inline(always)]
            |((high, low), first): (_, usize)| {
                for (row, (high, low)) in
                    (first..).zip(high.chunks_mut(size).zip(low.chunks_mut(size)))
                {
                    fill(row, &mut Row { high, low });
                    for (high, low) in high.iter_mut().zip(low).filter(|(high, _)| **high < least) {
                        (*high, *low) = (0.0, 0.0);
                    }
                }
                Ok(())
            },
        )?;
        Ok(matrix)
    }

    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> Pair {
        Pair { high: self.high[row * self.size + column], low: self.low[row * self.size + column] }
    }
}
