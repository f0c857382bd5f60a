//! Building slices on the CPU. `build.cu` follows the same rules.

use std::array::from_fn;
use std::ops::Range;

use super::rules::{Rules, SIZES, Size};
use super::{Encoding, SLICE, Slice, Step, each_lane};
use crate::scalar::Math;
use crate::sparse::csr::{HostRows, ROWS_PER_TASK};
use crate::{Result, Scalar, cpu};

/// A row of up to this length is never long. A longer one is if it exceeds [`LONG_OVER_MEAN`] times
/// its slice's mean length, because its last steps would leave most lanes idle.
const NEVER_LONG: usize = 24;
const LONG_OVER_MEAN: usize = 3;
/// The cost of a step's instructions and header, as bytes of traffic.
const STEP_COST: usize = 128;

const SLICES_PER_TASK: usize = ROWS_PER_TASK / SLICE;

/// A slice's rows. A long row's span is in `long`, and empty in `short`.
struct Lanes {
    short: [Range<usize>; SLICE],
    long: Vec<(usize, Range<usize>)>,
}

impl Lanes {
    #[inline(always)]
    fn new<T>(a: HostRows<T>, rules: Rules, slice: usize) -> Self {
        let mut short = [const { 0..0 }; SLICE];
        short.iter_mut().zip(slice * SLICE..a.rows()).for_each(|(span, row)| *span = a.span(row));
        let always_long = rules.always_long as usize;
        let entries: usize = short.iter().map(Range::len).filter(|&len| len <= always_long).sum();
        let longest = (LONG_OVER_MEAN * entries / SLICE).clamp(NEVER_LONG, always_long);
        let spans = short.iter_mut().enumerate().filter(|(_, span)| span.len() > longest);
        let long = spans.map(|(lane, span)| (lane, std::mem::take(span))).collect();
        Self { short, long }
    }

    /// Merges the short rows into steps. Each step takes the smallest next column of any row, and
    /// those of the other rows that the encoding can reach from it.
    ///
    /// `take` gets each step and every lane's next entry. Returns the number of steps, or `None` if
    /// it would exceed `most`.
    #[inline(always)]
    fn merge(
        &self,
        columns: &[u32],
        encoding: Encoding,
        most: usize,
        mut take: impl FnMut(Step, &[usize; SLICE]),
    ) -> Option<usize> {
        // The bias makes the keys along a diagonal equal, and keeps them positive.
        let (bias, reach) = match encoding {
            Encoding::Diagonal | Encoding::Stencil => (SLICE as u32, 0),
            Encoding::Near => (0, u16::MAX.into()),
            Encoding::Far => (0, u32::MAX),
        };
        let key = |lane: usize, entry| match entry < self.short[lane].end {
            true => columns[entry] + bias.saturating_sub(lane as u32),
            false => u32::MAX,
        };
        let mut next: [usize; SLICE] = from_fn(|lane| self.short[lane].start);
        if reach == 0 && self.is_one_pattern(columns) {
            for &base in &columns[self.short[0].clone()] {
                take(Step { base, lanes: u32::MAX }, &next);
                next.iter_mut().for_each(|next| *next += 1);
            }
            return Some(self.short[0].len());
        }
        let mut keys: [u32; SLICE] = from_fn(|lane| key(lane, next[lane]));
        for steps in 0..=most {
            let least = keys.iter().fold(u32::MAX, |least, &key| least.min(key));
            if least == u32::MAX {
                return Some(steps);
            }
            let last = least.saturating_add(reach).min(u32::MAX - 1);
            let lanes =
                (0..SLICE).fold(0, |lanes, lane| lanes | u32::from(keys[lane] <= last) << lane);
            let base = if encoding == Encoding::Far { 0 } else { least.wrapping_sub(bias) };
            take(Step { base, lanes }, &next);
            for lane in each_lane(lanes) {
                next[lane] += 1;
                keys[lane] = key(lane, next[lane]);
            }
        }
        None
    }

    /// Whether the rows are contiguous, and each is the previous one shifted by one column. Then
    /// every step is a full diagonal.
    #[inline(always)]
    fn is_one_pattern(&self, columns: &[u32]) -> bool {
        let start = self.short[0].start;
        let length = self.short[0].len();
        let is_in_line = |(lane, span): (usize, &Range<usize>)| {
            *span == (start + lane * length..start + (lane + 1) * length)
        };
        self.short.iter().enumerate().all(is_in_line) && {
            let all = &columns[start..][..SLICE * length];
            all.iter()
                .zip(&all[length..])
                .fold(true, |so_far, (&above, &column)| so_far & (above + 1 == column))
        }
    }

    /// A lower bound on the diagonals that hold entries: those of the first rows, modulo a constant.
    #[inline(always)]
    fn least_diagonals(&self, columns: &[u32]) -> usize {
        const ROWS: usize = 8;
        const MODULUS: usize = 512;
        let mut is_used = [0u8; MODULUS];
        for (lane, span) in self.short[..ROWS].iter().enumerate() {
            for &column in &columns[span.clone()] {
                is_used[(column as usize + SLICE - lane) % MODULUS] = 1;
            }
        }
        is_used.iter().map(|&mark| u16::from(mark)).sum::<u16>().into()
    }

    /// The distance from the least column to the greatest. If the deltas reach that far, each step
    /// takes from every row that has entries left.
    #[inline(always)]
    fn width(&self, columns: &[u32]) -> u32 {
        let (mut least, mut greatest) = (u32::MAX, 0);
        for span in &self.short {
            for &column in &columns[span.clone()] {
                (least, greatest) = (least.min(column), greatest.max(column));
            }
        }
        greatest.saturating_sub(least)
    }

    /// The cheapest encoding and its number of steps.
    #[inline(always)]
    fn choose<T: Scalar>(&self, a: HostRows<T>, rules: Rules, entries: usize) -> (Encoding, usize) {
        let longest = self.short.iter().map(Range::len).max().unwrap_or(0);
        let cost =
            |(encoding, steps): (Encoding, _)| steps * STEP_COST + entries * encoding.delta_bytes();
        let mut best = (Encoding::Far, longest);
        for encoding in [Encoding::Diagonal, Encoding::Near] {
            if cost((encoding, longest)) >= cost(best) {
                continue;
            }
            let most = (cost(best) - cost((encoding, 0))) / STEP_COST;
            // These two tests cost far less than a merge, and decide most slices of a mesh.
            if encoding == Encoding::Diagonal && self.least_diagonals(a.columns) > most {
                continue;
            }
            if encoding == Encoding::Near && self.width(a.columns) <= u16::MAX.into() {
                return (encoding, longest);
            }
            let mut is_stencil = encoding == Encoding::Diagonal && rules.allows_stencils > 0;
            let steps = self.merge(a.columns, encoding, most, |step, next| {
                let value = |lane: usize| a.values[next[lane]];
                let first = step.lanes.trailing_zeros() as usize;
                is_stencil = is_stencil
                    && each_lane(step.lanes).all(|lane| value(lane).is_identical(value(first)));
            });
            best = steps.map_or(best, |steps| {
                (if is_stencil { Encoding::Stencil } else { encoding }, steps)
            });
        }
        best
    }
}

/// Chooses each slice's encoding, and writes `sizes[size][slice]`. Returns the most steps in any.
pub(super) fn plan<T: Scalar>(
    a: HostRows<T>,
    rules: Rules,
    slices: &mut [Slice],
    sizes: &mut [u64],
) -> Result<usize> {
    let count = slices.len();
    let of_tasks = cpu::try_map(
        slices.chunks_mut(SLICES_PER_TASK).enumerate(),
        #[inline(always)]
        |(task, slices)| {
            let mut sizes = cpu::with_capacity(slices.len())?;
            for (index, slice) in (task * SLICES_PER_TASK..).zip(slices) {
                sizes.push(plan_slice(a, rules, index, slice));
            }
            Ok(sizes)
        },
    )?;
    for (index, of_slice) in of_tasks.into_iter().flatten().enumerate() {
        (0..SIZES).for_each(|size| sizes[size * count + index] = of_slice[size] as u64);
    }
    Ok(slices.iter().map(|slice| slice.steps.into()).max().unwrap_or(0))
}

#[inline(always)]
fn plan_slice<T: Scalar>(
    a: HostRows<T>,
    rules: Rules,
    index: usize,
    slice: &mut Slice,
) -> [usize; SIZES] {
    let lanes = Lanes::new(a, rules, index);
    let entries = lanes.short.iter().map(Range::len).sum();
    let (encoding, steps) = lanes.choose(a, rules, entries);
    slice.steps = steps as u16;
    slice.encoding = encoding as u8;
    slice.has_long_rows = (!lanes.long.is_empty()).into();

    let values = if encoding == Encoding::Stencil { steps } else { entries };
    let delta_words = (entries * encoding.delta_bytes()).div_ceil(size_of::<Step>());
    let words = steps + slice.has_long_rows as usize + delta_words;
    let long_entries = lanes.long.iter().map(|(_, span)| span.len()).sum();
    let diagonal_steps = if encoding.delta_bytes() == 0 { steps } else { 0 };
    [values, words, lanes.long.len(), long_entries, entries, diagonal_steps, steps - diagonal_steps]
}

/// The parts of the arrays that some slices have yet to fill.
pub(super) struct Unfilled<'a, S> {
    pub slices: &'a mut [Slice],
    pub words: &'a mut [Step],
    pub values: &'a mut [S],
    pub long_numbers: &'a mut [u32],
    pub long_ends: &'a mut [u64],
}

/// Where each slice's share of each array starts.
#[derive(Clone, Copy)]
struct Starts<'a> {
    scanned: &'a [u64],
    slices: usize,
}

impl Starts<'_> {
    #[inline(always)]
    fn of(self, size: Size, slice: usize) -> usize {
        let starts = &self.scanned[size as usize * self.slices..];
        (starts[slice] - starts[0]) as usize
    }
}

impl<'a, S: Scalar> Unfilled<'a, S> {
    pub fn fill_all<T: Scalar>(
        mut self,
        a: HostRows<T>,
        rules: Rules,
        scanned: &[u64],
    ) -> Result<()> {
        let starts = Starts { scanned, slices: self.slices.len() };
        cpu::try_for_each(
            cpu::ranges(0..starts.slices, SLICES_PER_TASK)
                .map(|slices| (self.take(starts, slices.clone()), slices)),
            #[inline(always)]
            |(mut share, slices)| {
                for index in slices {
                    share.take(starts, index..index + 1).fill(a, rules, starts, index);
                }
                Ok(())
            },
        )
    }

    /// Splits off the share of the next slices.
    #[inline(always)]
    fn take(&mut self, starts: Starts, slices: Range<usize>) -> Self {
        let len = |size| starts.of(size, slices.end) - starts.of(size, slices.start);
        Self {
            slices: cpu::take(&mut self.slices, slices.len()),
            words: cpu::take(&mut self.words, len(Size::Words)),
            values: cpu::take(&mut self.values, len(Size::Values)),
            long_numbers: cpu::take(&mut self.long_numbers, len(Size::LongRows)),
            long_ends: cpu::take(&mut self.long_ends, len(Size::LongRows)),
        }
    }

    /// Fills the share of one slice.
    #[inline(always)]
    fn fill<T: Scalar>(mut self, a: HostRows<T>, rules: Rules, starts: Starts, index: usize) {
        let slice = &mut self.slices[0];
        let lanes = Lanes::new(a, rules, index);
        slice.first_value = starts.of(Size::Values, index) as u64;
        slice.first_word = starts.of(Size::Words, index) as u32;
        let encoding = slice.encoding();
        let steps = cpu::take(&mut self.words, slice.steps.into());
        let long_lanes = cpu::take(&mut self.words, slice.has_long_rows.into());

        let (mut number, mut entry) = (0, 0);
        lanes.merge(a.columns, encoding, steps.len(), |step, next| {
            steps[number] = step;
            number += 1;
            if encoding == Encoding::Stencil {
                self.values[number - 1] =
                    a.values[next[step.lanes.trailing_zeros() as usize]].cast();
                return;
            }
            if encoding == Encoding::Diagonal && step.lanes == u32::MAX {
                let values = self.values[entry..][..SLICE].iter_mut().zip(next);
                values.for_each(|(value, &source)| *value = a.values[source].cast());
                entry += SLICE;
                return;
            }
            for source in each_lane(step.lanes).map(|lane| next[lane]) {
                self.values[entry] = a.values[source].cast();
                let delta = a.columns[source].wrapping_sub(step.base);
                match encoding {
                    Encoding::Diagonal | Encoding::Stencil => {}
                    Encoding::Near => bytemuck::cast_slice_mut(self.words)[entry] = delta as u16,
                    Encoding::Far => bytemuck::cast_slice_mut(self.words)[entry] = delta,
                }
                entry += 1;
            }
        });

        if let [long_lanes] = long_lanes {
            long_lanes.base = starts.of(Size::LongRows, index) as u32;
            long_lanes.lanes = lanes.long.iter().map(|(lane, _)| 1 << lane).sum();
            let mut end = starts.of(Size::LongEntries, index);
            for (row, (lane, span)) in lanes.long.iter().enumerate() {
                end += span.len();
                self.long_numbers[row] = (index * SLICE + lane) as u32;
                self.long_ends[row] = end as u64;
            }
        }
    }
}
