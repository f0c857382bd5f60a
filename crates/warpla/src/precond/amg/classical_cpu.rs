//! Extended+i interpolation on the CPU. `classical.rs` has the formula.
//!
//! Each row of weights is truncated as soon as it has been summed, so only the right factor is stored.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::splitting::{GREATEST_ROW_SUM, LEAST_SHARE, MOST_WEIGHTS, Splitting, pull};
use crate::graph::UNLABELLED;
use crate::scalar::Math;
use crate::sparse::csr::{Csr, HostRows, ROWS_PER_TASK};
use crate::sparse::ops::{Accumulator, Piece, appended};
use crate::{Result, Scalar, cpu, interrupt};

/// A task with rows of this length takes long enough to check for Ctrl-C within it.
const LONG_ROW: usize = 256;

/// Some rows of P.
pub(super) fn interpolation<W: Scalar>(
    split: &Splitting<W>,
    rows: Range<usize>,
    is_hermitian: bool,
) -> Result<Csr<W>> {
    let coarse = split.coarse.count;
    let points = Points {
        a: split.a.spans().host(),
        inverses: split.diagonal.inverses.host(),
        sizes: split.diagonal.sizes.host(),
        least_pulls: split.least_pulls.host(),
        labels: split.coarse.of_vertices.host(),
    };
    let right = appended(
        (split.a.rows(), coarse),
        (split.a.nnz(), ROWS_PER_TASK),
        || Ok(()),
        #[inline(always)]
        |(), own, piece| {
            for row in own {
                points.write_direct(row, piece)?;
            }
            Ok(true)
        },
    )?;
    let right = right.expect("no row is longer than that of A");
    let right = right.spans().host();
    let sum_of = |row| right.row(row).1.iter().fold(W::zero(), |sum, &value| sum + value);
    let sums = cpu::tabulate(right.rows(), sum_of)?;
    let weights = Weights { points, right, sums: &sums, is_hermitian };
    let p = appended(
        (rows.len(), coarse),
        (MOST_WEIGHTS * rows.len(), ROWS_PER_TASK),
        || Ok((Accumulator::new(coarse)?, Vec::new())),
        #[inline(always)]
        |(sum, neighbours), own, piece| {
            for row in rows.start + own.start..rows.start + own.end {
                let row_sum = weights.add_up(row, sum, neighbours)?;
                write_largest(sum, row_sum, piece)?;
            }
            Ok(true)
        },
    )?;
    Ok(p.expect("no row has more weights"))
}

/// A [`Splitting`] as slices.
#[derive(Clone, Copy)]
struct Points<'a, W> {
    a: HostRows<'a, W>,
    inverses: &'a [W],
    sizes: &'a [f64],
    least_pulls: &'a [f64],
    labels: &'a [u32],
}

impl<W: Scalar> Points<'_, W> {
    /// Writes a row of the right factor: a coarse point's 1, or a fine one's strong entries at
    /// coarse points.
    #[inline(always)]
    fn write_direct(&self, row: usize, piece: &mut Piece<W>) -> Result<()> {
        let (columns, values) = self.a.row(row);
        let (labels, direct) = piece.room(columns.len())?;
        let mut length = 0;
        if self.labels[row] != UNLABELLED && !columns.is_empty() {
            (labels[0], direct[0]) = (self.labels[row], W::one());
            length = 1;
        } else if self.sizes[row] > 0.0 {
            let (inverse, least_pull) = (self.inverses[row], self.least_pulls[row]);
            for (&column, &value) in columns.iter().zip(values) {
                let label = self.labels[column as usize];
                (labels[length], direct[length]) = (label, value);
                length += usize::from((pull(value, inverse) > least_pull) & (label != UNLABELLED));
            }
        }
        piece.end_row(length);
        Ok(())
    }
}

struct Weights<'a, W> {
    points: Points<'a, W>,
    right: HostRows<'a, W>,
    /// β
    sums: &'a [W],
    is_hermitian: bool,
}

impl<W: Scalar> Weights<'_, W> {
    /// Gathers a row's weights up to a factor, and returns what they must add up to. Entries at lone
    /// points are dropped, as at a Dirichlet boundary. `neighbours` is room for the strong fine ones.
    #[inline(always)]
    fn add_up(
        &self,
        row: usize,
        weights: &mut Accumulator<W, 1>,
        neighbours: &mut Vec<(u32, W)>,
    ) -> Result<W> {
        let Points { a, inverses, sizes, least_pulls, labels } = self.points;
        let (columns, values) = a.row(row);
        if sizes[row] == 0.0 || columns.is_empty() {
            return Ok(W::one());
        }
        weights.add([W::one()], self.right.row(row));
        if labels[row] != UNLABELLED {
            return Ok(W::one());
        }
        if columns.len() > LONG_ROW {
            interrupt::check()?;
        }
        if columns.len() > neighbours.len() {
            *neighbours = cpu::filled(columns.len(), (0, W::zero()))?;
        }

        // The kind of an entry cannot be predicted, so nothing branches on it.
        let (inverse, least_pull) = (inverses[row], least_pulls[row]);
        let mut lumped = W::zero();
        let mut spread = W::zero();
        let mut count = 0;
        for (&column, &value) in columns.iter().zip(values) {
            let other = column as usize;
            let is_kept = sizes[other] != 0.0;
            let is_strong = is_kept & (other != row) & (pull(value, inverse) > least_pull);
            let is_direct = is_strong & (labels[other] != UNLABELLED);
            let is_indirect = is_strong & !is_direct & !self.sums[other].is_zero();
            let if_so = |holds: bool| value.scaled(u8::from(holds).into());
            spread += if_so(is_direct);
            lumped += if_so(is_kept & !is_direct & !is_indirect);
            neighbours[count] = (column, value);
            count += usize::from(is_indirect);
        }
        for &(column, value) in &neighbours[..count] {
            let other = column as usize;
            let back = match self.is_hermitian {
                true => value.conj(),
                false => Some(a.at(other, row))
                    .filter(|&back| pull(back, inverses[other]) >= 0.0)
                    .unwrap_or(W::zero()),
            };
            let share = value.over(self.sums[other] + back);
            lumped += share * back;
            spread += share * self.sums[other];
            weights.add([share], self.right.row(other));
        }
        let is_tame = GREATEST_ROW_SUM * (lumped * inverse).re() > pull(spread, inverse);
        Ok(if is_tame { -spread.over(lumped) } else { W::one() })
    }
}

/// Writes the largest weights as a row with this sum. Of equal ones the first columns win.
#[inline(always)]
fn write_largest<W: Scalar>(
    weights: &mut Accumulator<W, 1>,
    row_sum: W,
    piece: &mut Piece<W>,
) -> Result<()> {
    let found = weights.columns().len();
    let (_, values) = piece.room(found)?;
    // A key is a weight's size, its column with every bit flipped, and its place. Sizes order as
    // their bits do.
    let mut keys = [0u128; MOST_WEIGHTS];
    weights.drain(
        #[inline(always)]
        |place, column, [weight]| {
            values[place] = weight;
            let size = u128::from(weight.magnitude().to_bits());
            let mut key = size << 64 | u128::from(!column) << 32 | place as u128;
            for rival in &mut keys {
                (*rival, key) = select_unpredictable(key > *rival, (key, *rival), (*rival, key));
            }
        },
    );
    let size = |key: u128| f64::from_bits((key >> 64) as u64);
    let least = LEAST_SHARE * size(keys[0]);
    let length = keys.iter().filter(|&&key| size(key) >= least).count().min(found);
    let mut kept = [(u32::MAX, W::zero()); MOST_WEIGHTS];
    for (entry, &key) in kept.iter_mut().zip(&keys[..length]) {
        *entry = (!((key >> 32) as u32), values[key as u32 as usize]);
    }

    let sum = kept.iter().fold(W::zero(), |sum, entry| sum + entry.1);
    let factor = if sum.is_zero() { W::zero() } else { row_sum.over(sum) };
    let (columns, values) = piece.room(MOST_WEIGHTS)?;
    for (column, value) in kept {
        // Those that are not kept land beyond the row's end.
        let place = kept.iter().filter(|other| other.0 < column).count();
        (columns[place], values[place]) = (column, factor * value);
    }
    piece.end_row(length);
    Ok(())
}
