//! A sum of sparse rows, gathered in an array as long as a row can be (Gilbert, Moler and
//! Schreiber, 1992).

use crate::{Result, Scalar, cpu};

/// Up to this length, counting each column's rank in SIMD is quicker than a sort with branches.
const LONGEST_RANKED: usize = 96;
/// The columns that one instruction compares.
const LANES: usize = 8;

/// `K` sums with the same columns, on one thread of the CPU.
pub(crate) struct Accumulator<T, const K: usize> {
    slots: Vec<Slot<T, K>>,
    /// Its first `length` elements are the columns of the sums. It has a spare one at its end.
    found: Vec<u32>,
    length: usize,
}

#[derive(Clone, Copy)]
struct Slot<T, const K: usize> {
    is_found: bool,
    sums: [T; K],
}

// SAFETY: both fields may be all zeros.
unsafe impl<T: Scalar, const K: usize> bytemuck::Zeroable for Slot<T, K> {}

impl<T: Scalar, const K: usize> Accumulator<T, K> {
    pub fn new(columns: usize) -> Result<Self> {
        Ok(Self { slots: cpu::zeros(columns)?, found: cpu::zeros(columns + 1)?, length: 0 })
    }

    /// Those in which the sums have terms.
    #[inline(always)]
    pub fn columns(&self) -> &[u32] {
        &self.found[..self.length]
    }

    /// Adds a multiple of the row to each sum.
    #[inline(always)]
    pub fn add(&mut self, factors: [T; K], (columns, values): (&[u32], &[T])) {
        let (slots, found) = (&mut self.slots[..], &mut self.found[..]);
        let mut length = self.length;
        for (&column, &value) in columns.iter().zip(values) {
            // Whether a column is new cannot be predicted, so nothing branches on it.
            let slot = &mut slots[column as usize];
            found[length] = column;
            length += usize::from(!slot.is_found);
            slot.is_found = true;
            (0..K).for_each(|k| slot.sums[k] += factors[k] * value);
        }
        self.length = length;
    }

    /// Puts the columns in ascending order. Otherwise they are in the order of their first terms.
    #[inline(always)]
    pub fn sort(&mut self) {
        let found = &mut self.found[..self.length];
        if found.len() > LONGEST_RANKED {
            return found.sort_unstable();
        }
        let mut padded = [u32::MAX; LONGEST_RANKED];
        padded[..found.len()].copy_from_slice(found);
        let columns = &padded[..found.len()];
        for group in &padded.as_chunks::<LANES>().0[..found.len().div_ceil(LANES)] {
            let mut ranks = [0u32; LANES];
            for &other in columns {
                cpu::keep_iterations_apart();
                (0..LANES).for_each(|lane| ranks[lane] += u32::from(other < group[lane]));
            }
            // The padding ranks beyond the end.
            for (rank, &column) in ranks.into_iter().zip(group) {
                if let Some(place) = found.get_mut(rank as usize) {
                    *place = column;
                }
            }
        }
    }

    /// Hands over each column with its place and its sums, and starts again from zero.
    #[inline(always)]
    pub fn drain(&mut self, mut take: impl FnMut(usize, u32, [T; K])) {
        let slots = &mut self.slots[..];
        let empty = Slot { is_found: false, sums: [T::zero(); K] };
        for (place, &column) in self.found[..std::mem::take(&mut self.length)].iter().enumerate() {
            take(place, column, std::mem::replace(&mut slots[column as usize], empty).sums);
        }
    }

    /// Drains the first `count` sums into as many rows, which follow each other.
    #[inline(always)]
    pub fn drain_into(&mut self, count: usize, (columns, values): (&mut [u32], &mut [T])) {
        let length = self.length;
        self.drain(
            #[inline(always)]
            |place, column, sums| {
                for (k, &sum) in sums.iter().enumerate().take(count) {
                    (columns[k * length + place], values[k * length + place]) = (column, sum);
                }
            },
        );
    }
}
