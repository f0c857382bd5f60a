//! One slice times a vector, on the CPU.
//!
//! A diagonal step multiplies consecutive values by consecutive elements, so it runs in SIMD with
//! no gather. `x` may be the part of a vector that starts at column `x_start`.

use std::ops::Range;

use bytemuck::Pod;

use super::{CHUNK, Encoding, HostSliced, Run, SLICE, Slice, each_lane};
use crate::Scalar;
use crate::primitives::add_up;
use crate::scalar::Math;

/// The mask of the lanes that hold these rows, all of one slice.
#[inline(always)]
pub(crate) fn lanes_within(rows: &Range<usize>) -> u32 {
    (u32::MAX >> (SLICE - rows.len())) << (rows.start % SLICE)
}

/// A slice's width of elements from `start` on, if they all exist.
#[inline(always)]
fn window<E>(elements: &[E], start: usize) -> Option<&[E; SLICE]> {
    elements.get(start..)?.first_chunk()
}

impl<S: Scalar> HostSliced<'_, S> {
    /// The products of the rows in `wanted`, a run of consecutive lanes.
    #[inline(always)]
    pub fn product<T: Scalar>(
        &self,
        index: usize,
        wanted: u32,
        x: &[T],
        x_start: usize,
    ) -> [T; SLICE] {
        let slice = self.slices[index];
        let mut totals = self.short_products(slice, wanted, x, x_start);
        for (lane, run) in self.long_rows(slice).filter(|(lane, _)| wanted >> lane & 1 == 1) {
            totals[lane] = self.run_product(run, x, x_start);
        }
        totals
    }

    /// The products of all rows, given the sums of the long rows' chunks.
    #[inline(always)]
    pub(super) fn product_from_chunks<T: Scalar>(
        &self,
        index: usize,
        x: &[T],
        chunk_sums: &[T],
    ) -> [T; SLICE] {
        let slice = self.slices[index];
        let mut totals = self.short_products(slice, u32::MAX, x, 0);
        for (lane, run) in self.long_rows(slice) {
            let sums =
                &chunk_sums[run.first_chunk as usize..][..(run.length as usize).div_ceil(CHUNK)];
            totals[lane] = add_up(sums.iter().copied());
        }
        totals
    }

    pub(super) fn run_product<T: Scalar>(&self, run: Run, x: &[T], x_start: usize) -> T {
        let term = |column: u32, value: S| value.cast::<T>() * x[column as usize - x_start];
        let (columns, values) = self.entries(run);
        // Four sums, so that the additions do not wait for each other.
        let mut totals = [T::zero(); 4];
        let ((columns, last_columns), (values, last_values)) =
            (columns.as_chunks::<4>(), values.as_chunks::<4>());
        for (columns, values) in columns.iter().zip(values) {
            (0..4).for_each(|k| totals[k] += term(columns[k], values[k]));
        }
        add_up(totals)
            + add_up(
                last_columns.iter().zip(last_values).map(|(&column, &value)| term(column, value)),
            )
    }

    #[inline(always)]
    fn short_products<T: Scalar>(
        &self,
        slice: Slice,
        wanted: u32,
        x: &[T],
        x_start: usize,
    ) -> [T; SLICE] {
        match slice.encoding() {
            Encoding::Diagonal => self.along_diagonals(slice, wanted, x, x_start),
            Encoding::Near => self.by_deltas::<u16, _>(slice, wanted, x, x_start),
            Encoding::Far => self.by_deltas::<u32, _>(slice, wanted, x, x_start),
        }
    }

    /// Each step's base within `x`, its wanted lanes, and the entry of the first of those.
    #[inline(always)]
    fn wanted_steps(
        &self,
        slice: Slice,
        wanted: u32,
        x_start: usize,
    ) -> impl Iterator<Item = (u32, u32, usize)> {
        let before_wanted = !wanted & wanted.wrapping_sub(1);
        let mut done = 0;
        self.steps(slice).iter().map(move |step| {
            let first = done + (step.lanes & before_wanted).count_ones() as usize;
            done += step.lanes.count_ones() as usize;
            (step.base.wrapping_sub(x_start as u32), step.lanes & wanted, first)
        })
    }

    /// Each run of consecutive lanes is multiplied at the slice's full width and then masked.
    #[inline(always)]
    fn along_diagonals<T: Scalar>(
        &self,
        slice: Slice,
        wanted: u32,
        x: &[T],
        x_start: usize,
    ) -> [T; SLICE] {
        let mut totals = [T::zero(); SLICE];
        for (base, mut lanes, entry) in self.wanted_steps(slice, wanted, x_start) {
            let mut entry = slice.first_value as usize + entry;
            while lanes != 0 {
                let first = lanes.trailing_zeros();
                let run = lanes & !lanes.wrapping_add(1 << first);
                let origin = entry.wrapping_sub(first as usize);
                let mut products = [T::zero(); SLICE];
                if let (Some(values), Some(x)) =
                    (window(self.values, origin), window(x, base as usize))
                {
                    for lane in 0..SLICE {
                        products[lane] = values[lane].cast::<T>() * x[lane];
                    }
                } else {
                    products = self.products_at_edge(run, origin, x, base);
                }
                if run != u32::MAX {
                    for (lane, product) in products.iter_mut().enumerate() {
                        *product = if run & (1 << lane) != 0 { *product } else { T::zero() };
                    }
                }
                for lane in 0..SLICE {
                    totals[lane] += products[lane];
                }
                entry += run.count_ones() as usize;
                lanes ^= run;
            }
        }
        totals
    }

    /// For a run whose full width would reach outside the values or `x`.
    #[cold]
    fn products_at_edge<T: Scalar>(
        &self,
        run: u32,
        origin: usize,
        x: &[T],
        base: u32,
    ) -> [T; SLICE] {
        let mut products = [T::zero(); SLICE];
        for lane in each_lane(run) {
            let (value, column) =
                (self.values[origin.wrapping_add(lane)], base.wrapping_add(lane as u32));
            products[lane] = value.cast::<T>() * x[column as usize];
        }
        products
    }

    #[inline(always)]
    fn by_deltas<D: Pod + Into<u32>, T: Scalar>(
        &self,
        slice: Slice,
        wanted: u32,
        x: &[T],
        x_start: usize,
    ) -> [T; SLICE] {
        let mut totals = [T::zero(); SLICE];
        let (values, deltas) =
            (&self.values[slice.first_value as usize..], self.deltas::<D>(slice));
        for (base, lanes, entry) in self.wanted_steps(slice, wanted, x_start) {
            let entries = entry..entry + lanes.count_ones() as usize;
            let entries = values[entries.clone()].iter().zip(&deltas[entries]);
            for ((value, &delta), lane) in entries.zip(each_lane(lanes)) {
                totals[lane] += value.cast::<T>() * x[base.wrapping_add(delta.into()) as usize];
            }
        }
        totals
    }
}
