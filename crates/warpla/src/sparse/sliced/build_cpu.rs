//! Building slices on the CPU. `build.cu` follows the same rules.

use std::array::from_fn;
use std::ops::Range;

use super::build::{SIZES, Size};
use super::{CHUNK, Encoding, Run, SLICE, Slice, Sliced, Step, each_lane};
use crate::scalar::Math;
use crate::sparse::csr::{HostRows, ROWS_PER_TASK};
use crate::{Scalar, cpu};

/// A row is long above this length, which bounds the serial work in a slice.
const ALWAYS_LONG: usize = 256;
/// Above this length it is long if it has [`LONG_OVER_MEAN`] times its slice's mean length,
/// because its last steps would leave most lanes idle.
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
    fn new<T>(a: HostRows<T>, slice: usize) -> Self {
        let mut short = [const { 0..0 }; SLICE];
        short.iter_mut().zip(slice * SLICE..a.rows()).for_each(|(span, row)| *span = a.span(row));
        let entries: usize = short.iter().map(|span| span.len().min(ALWAYS_LONG)).sum();
        let longest = (LONG_OVER_MEAN * entries / SLICE).clamp(NEVER_LONG, ALWAYS_LONG);
        let spans = short.iter_mut().enumerate().filter(|(_, span)| span.len() > longest);
        let long = spans.map(|(lane, span)| (lane, std::mem::take(span))).collect();
        Self { short, long }
    }

    /// Merges the short rows into steps: each takes the least next column, and all within reach.
    ///
    /// `take` gets each step and every lane's next entry. Gives up after `most` steps.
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
            Encoding::Diagonal => (SLICE as u32, 0),
            Encoding::Near => (0, u16::MAX.into()),
            Encoding::Far => (0, u32::MAX),
        };
        let key = |lane: usize, entry| match entry < self.short[lane].end {
            true => columns[entry] + bias.saturating_sub(lane as u32),
            false => u32::MAX,
        };
        let mut next: [usize; SLICE] = from_fn(|lane| self.short[lane].start);
        if encoding == Encoding::Diagonal && self.is_one_stencil(columns) {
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

    /// Whether the rows lie end to end and each is the one before moved by a column, which makes
    /// merging them trivial.
    #[inline(always)]
    fn is_one_stencil(&self, columns: &[u32]) -> bool {
        let (start, length) = (self.short[0].start, self.short[0].len());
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

    /// The cheapest encoding and its number of steps.
    #[inline(always)]
    fn choose(&self, columns: &[u32], entries: usize) -> (Encoding, usize) {
        let longest = self.short.iter().map(Range::len).max().unwrap_or(0);
        let cost = |(encoding, steps)| steps * STEP_COST + entries * encoding as usize;
        let mut best = (Encoding::Far, longest);
        for encoding in [Encoding::Diagonal, Encoding::Near] {
            if cost((encoding, longest)) < cost(best) {
                let most = (cost(best) - cost((encoding, 0))) / STEP_COST;
                best = self
                    .merge(columns, encoding, most, |_, _| ())
                    .map_or(best, |steps| (encoding, steps));
            }
        }
        best
    }
}

/// Chooses each slice's encoding, and writes `sizes[size][slice]`.
pub(super) fn plan<T: Scalar>(a: HostRows<T>, slices: &mut [Slice], sizes: &mut [u64]) {
    let count = slices.len();
    let of_tasks = cpu::map(
        slices.chunks_mut(SLICES_PER_TASK).enumerate(),
        #[inline(always)]
        |(task, slices)| {
            let mut sizes = Vec::with_capacity(slices.len());
            for (index, slice) in (task * SLICES_PER_TASK..).zip(slices) {
                sizes.push(plan_slice(a, index, slice));
            }
            sizes
        },
    );
    for (index, of_slice) in of_tasks.into_iter().flatten().enumerate() {
        (0..SIZES).for_each(|size| sizes[size * count + index] = of_slice[size] as u64);
    }
}

#[inline(always)]
fn plan_slice<T: Scalar>(a: HostRows<T>, index: usize, slice: &mut Slice) -> [usize; SIZES] {
    let lanes = Lanes::new(a, index);
    let entries = lanes.short.iter().map(Range::len).sum();
    let (encoding, steps) = lanes.choose(a.columns, entries);
    slice.steps = steps as u16;
    slice.delta_bytes = encoding as u8;
    slice.has_long_rows = (!lanes.long.is_empty()).into();

    let delta_words = (entries * encoding as usize).div_ceil(size_of::<Step>());
    let long_lengths = lanes.long.iter().map(|(_, span)| span.len());
    let chunks = long_lengths.clone().map(|length| length.div_ceil(CHUNK)).sum();
    let words = steps + slice.has_long_rows as usize + delta_words;
    [entries, words, lanes.long.len(), chunks, long_lengths.sum()]
}

/// The parts of the arrays that some slices have yet to fill.
struct Unfilled<'a, S> {
    slices: &'a mut [Slice],
    words: &'a mut [Step],
    values: &'a mut [S],
    long_rows: &'a mut [Run],
    chunks: &'a mut [Run],
    long_columns: &'a mut [u32],
    long_values: &'a mut [S],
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
    /// Splits off the share of the next slices.
    #[inline(always)]
    fn take(&mut self, starts: Starts, slices: Range<usize>) -> Self {
        let len = |size| starts.of(size, slices.end) - starts.of(size, slices.start);
        Self {
            slices: cpu::take(&mut self.slices, slices.len()),
            words: cpu::take(&mut self.words, len(Size::Words)),
            values: cpu::take(&mut self.values, len(Size::Values)),
            long_rows: cpu::take(&mut self.long_rows, len(Size::LongRows)),
            chunks: cpu::take(&mut self.chunks, len(Size::Chunks)),
            long_columns: cpu::take(&mut self.long_columns, len(Size::LongEntries)),
            long_values: cpu::take(&mut self.long_values, len(Size::LongEntries)),
        }
    }

    /// Fills the share of one slice.
    #[inline(always)]
    fn fill<T: Scalar>(mut self, a: HostRows<T>, starts: Starts, index: usize) {
        let (slice, lanes) = (&mut self.slices[0], Lanes::new(a, index));
        slice.first_value = starts.of(Size::Values, index) as u64;
        slice.first_word = starts.of(Size::Words, index) as u32;
        let encoding = slice.encoding();
        let steps = cpu::take(&mut self.words, slice.steps.into());
        let long_lanes = cpu::take(&mut self.words, slice.has_long_rows.into());

        let (mut number, mut entry) = (0, 0);
        lanes.merge(a.columns, encoding, steps.len(), |step, next| {
            steps[number] = step;
            number += 1;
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
                    Encoding::Diagonal => {}
                    Encoding::Near => bytemuck::cast_slice_mut(self.words)[entry] = delta as u16,
                    Encoding::Far => bytemuck::cast_slice_mut(self.words)[entry] = delta,
                }
                entry += 1;
            }
        });

        if let [long_lanes] = long_lanes {
            long_lanes.base = starts.of(Size::LongRows, index) as u32;
            long_lanes.lanes = lanes.long.iter().map(|(lane, _)| 1 << lane).sum();
            self.fill_long_rows(
                a,
                &lanes,
                starts.of(Size::LongEntries, index),
                starts.of(Size::Chunks, index),
            );
        }
    }

    fn fill_long_rows<T: Scalar>(
        mut self,
        a: HostRows<T>,
        lanes: &Lanes,
        mut entry: usize,
        mut chunk: usize,
    ) {
        let run = |entry: usize, length: usize, chunk: usize| Run {
            first_entry: entry as u64,
            length: length as u32,
            first_chunk: chunk as u32,
        };
        for (row, (_, span)) in self.long_rows.iter_mut().zip(&lanes.long) {
            *row = run(entry, span.len(), chunk);
            cpu::take(&mut self.long_columns, span.len()).copy_from_slice(&a.columns[span.clone()]);
            let values = cpu::take(&mut self.long_values, span.len());
            values.iter_mut().zip(&a.values[span.clone()]).for_each(|(to, from)| *to = from.cast());
            for piece in cpu::ranges(0..span.len(), CHUNK) {
                cpu::take(&mut self.chunks, 1)[0] = run(entry, piece.len(), chunk);
                (entry, chunk) = (entry + piece.len(), chunk + 1);
            }
        }
    }
}

pub(super) fn fill<T: Scalar, S: Scalar>(a: HostRows<T>, scanned: &[u64], target: &mut Sliced<S>) {
    let starts = Starts { scanned, slices: target.slices.len() };
    let mut rest = Unfilled {
        slices: target.slices.host_mut(),
        words: target.words.host_mut(),
        values: target.values.host_mut(),
        long_rows: target.long_rows.host_mut(),
        chunks: target.chunks.host_mut(),
        long_columns: target.long_columns.host_mut(),
        long_values: target.long_values.host_mut(),
    };
    cpu::for_each(
        cpu::ranges(0..starts.slices, SLICES_PER_TASK)
            .map(|slices| (rest.take(starts, slices.clone()), slices)),
        #[inline(always)]
        |(mut share, slices)| {
            for index in slices {
                share.take(starts, index..index + 1).fill(a, starts, index);
            }
        },
    );
}
