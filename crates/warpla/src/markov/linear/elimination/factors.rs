//! The factors of a transient set's matrix, and solves with them.

use super::front::Front;
use super::number::{Number, add_multiple};
use crate::markov::linear::Direction;
use crate::{Result, cpu, interrupt};

/// Passing over a front with more states than this is worth a check for Ctrl-C.
const LARGE: usize = 256;

/// What a front has eliminated, as plain probabilities.
pub(super) struct Eliminated<N> {
    states: Vec<u32>,
    /// The rows of the first `count` states, without the column of the exits.
    upper: Vec<N>,
    /// The first `count` columns of the other rows.
    lower: Vec<N>,
    count: usize,
}

impl<N: Number> Eliminated<N> {
    pub fn new(front: &Front<N>, count: usize) -> Result<Self> {
        let size = front.states.len();
        let mut upper = cpu::with_capacity(count * size)?;
        let mut lower = cpu::with_capacity(count * (size - count))?;
        let unscaled = |&entry: &N| entry * N::INVERSE_UNIT;
        for (place, row) in front.rows.chunks(front.width()).enumerate() {
            if place < count {
                upper.extend(row[..=place].iter().map(unscaled));
                upper.extend(&row[place + 1..size]);
            } else {
                lower.extend(row[..count].iter().map(unscaled));
            }
        }
        Ok(Self { states: cpu::copied(&front.states)?, upper, lower, count })
    }

    /// Passes the right-hand side on to the later states.
    #[inline(always)]
    fn sweep_up(&self, direction: Direction, own: &mut [N]) {
        let rows = self.upper.chunks(own.len()).enumerate();
        if direction == Direction::Forward {
            for (k, row) in rows {
                let (before, after) = own.split_at_mut(k + 1);
                add_multiple(after, before[k], &row[k + 1..]);
            }
            return;
        }
        for (k, row) in rows {
            own[k] = (own[k] + N::dot(&row[..k], &own[..k])) / row[k];
        }
        let (pivots, border) = own.split_at_mut(self.count);
        for (element, row) in border.iter_mut().zip(self.lower.chunks(self.count)) {
            *element = *element + N::dot(row, pivots);
        }
    }

    /// Finds the solution at its own states from that at the later ones.
    #[inline(always)]
    fn sweep_down(&self, direction: Direction, own: &mut [N]) {
        let rows = self.upper.chunks(own.len()).enumerate().rev();
        if direction == Direction::Backward {
            return rows
                .for_each(|(k, row)| own[k] = own[k] + N::dot(&row[k + 1..], &own[k + 1..]));
        }
        let (pivots, border) = own.split_at_mut(self.count);
        for (&visits, row) in border.iter().zip(self.lower.chunks(self.count)) {
            add_multiple(pivots, visits, row);
        }
        for (k, row) in rows {
            let visits = pivots[k] / row[k];
            pivots[k] = visits;
            add_multiple(&mut pivots[..k], visits, &row[..k]);
        }
    }
}

/// A = D (I − P), where D holds the total rates and P is the embedded chain. The fronts factor I − P.
pub(in crate::markov::linear) struct Factors<N> {
    pub(super) fronts: Vec<Eliminated<N>>,
    pub(super) total_rates: Vec<f64>,
}

impl<N: Number> Factors<N> {
    /// The entries of one triangle, with the diagonal.
    pub(super) fn entries(&self) -> f64 {
        let of_front =
            |front: &Eliminated<N>| front.count * (2 * front.states.len() + 1 - front.count) / 2;
        self.fronts.iter().map(of_front).sum::<usize>() as f64
    }

    /// Overwrites x with (I − P)⁻¹ x, or with the product by the transpose of that.
    pub(super) fn solve_embedded(&self, direction: Direction, x: &mut [N]) -> Result<()> {
        let mut own = Vec::new();
        let upwards = self.fronts.iter().map(|front| (front, true));
        let downwards = self.fronts.iter().rev().map(|front| (front, false));
        for (number, (front, is_upwards)) in upwards.chain(downwards).enumerate() {
            if front.states.len() > LARGE {
                interrupt::check()
            } else {
                interrupt::check_at(number)
            }?;
            own.clear();
            cpu::extend(&mut own, front.states.iter().map(|&state| x[state as usize]))?;
            cpu::with_simd(
                #[inline(always)]
                || match is_upwards {
                    true => front.sweep_up(direction, &mut own),
                    false => front.sweep_down(direction, &mut own),
                },
            );
            front.states.iter().zip(&own).for_each(|(&state, &value)| x[state as usize] = value);
        }
        Ok(())
    }

    /// A⁻¹ b, or A⁻ᵀ b.
    pub fn solve(&self, direction: Direction, b: impl Iterator<Item = f64>) -> Result<Vec<N>> {
        let mut x = cpu::listed(b.map(N::of))?;
        let divide = |x: &mut [N]| {
            x.iter_mut().zip(&self.total_rates).for_each(|(x, &rate)| *x = *x / N::of(rate));
        };
        if direction == Direction::Backward {
            divide(&mut x);
        }
        self.solve_embedded(direction, &mut x)?;
        if direction == Direction::Forward {
            divide(&mut x);
        }
        Ok(x)
    }
}
