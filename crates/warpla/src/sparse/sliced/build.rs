//! Building slices: plan each one, sum the sizes into offsets, then fill.

use super::{HEADER, SLICE, Slice, Sliced, build_cpu};
use crate::cuda::{Grid, Source, source};
use crate::error::require;
use crate::primitives::exclusive_scan;
use crate::sparse::csr::{self, RowSpans};
use crate::{Array, Result, Scalar};

static KERNELS: Source = source!("build.cu", HEADER, csr::HEADER);

/// What a slice takes up of each array. The order mirrors `build.cu`.
#[derive(Clone, Copy)]
pub(super) enum Size {
    Values,
    Words,
    LongRows,
    Chunks,
    LongEntries,
}

pub(super) const SIZES: usize = 5;

impl<S: Scalar> Sliced<S> {
    /// Slices of the given rows, with their values rounded to `S`.
    pub fn new<T: Scalar>(rows: RowSpans<T>, column_count: usize) -> Result<Self> {
        let (device, count) = (rows.values.device(), rows.rows().div_ceil(SLICE));
        let grid = Grid::Threads(count * SLICE);

        // One array holds each kind of size for all slices, so that one scan serves.
        let mut slices = Array::<Slice>::unfilled(device, count)?;
        let mut starts = Array::<u64>::zeros(device, SIZES * count + 1)?;
        match device.gpu() {
            Some(gpu) => {
                gpu.launch(&KERNELS, "plan_slices", grid, (rows, &mut slices, &mut starts))?
            }
            None => build_cpu::plan(rows.host(), slices.host_mut(), starts.host_mut()),
        }
        exclusive_scan(starts.view_mut())?;
        let bounds =
            (0..=SIZES).map(|size| starts.get(size * count)).collect::<Result<Vec<_>>>()?;
        let total = |size: Size| (bounds[size as usize + 1] - bounds[size as usize]) as usize;
        require!(
            total(Size::Words).max(total(Size::Chunks)) <= u32::MAX as usize,
            "the matrix is too large to prepare: its indices would take more than 32 GiB"
        );

        let mut a = Self {
            shape: (rows.rows(), column_count),
            slices,
            words: Array::unfilled(device, total(Size::Words) + 1)?,
            values: Array::unfilled(device, total(Size::Values) + 1)?,
            long_rows: Array::unfilled(device, total(Size::LongRows))?,
            chunks: Array::unfilled(device, total(Size::Chunks))?,
            long_columns: Array::unfilled(device, total(Size::LongEntries))?,
            long_values: Array::unfilled(device, total(Size::LongEntries))?,
        };
        let Some(gpu) = device.gpu() else {
            build_cpu::fill(rows.host(), starts.host(), &mut a);
            return Ok(a);
        };
        let Self { slices, words, values, long_rows, chunks, long_columns, long_values, .. } =
            &mut a;
        let arguments =
            (rows, &starts, slices, words, values, long_rows, chunks, long_columns, long_values);
        gpu.launch(&KERNELS, "fill_slices", grid, arguments)?;
        Ok(a)
    }
}
