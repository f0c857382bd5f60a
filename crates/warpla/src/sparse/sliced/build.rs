//! Building slices: plan each one, sum the sizes into offsets, then fill.

use super::rules::{ENTRIES_PER_SERIAL_STEP, Rules, SIZES, Size};
use super::{HEADER, SLICE, Slice, Sliced, build_cpu, long_rows};
use crate::cuda::{Grid, Source, source};
use crate::error::require;
use crate::primitives::{exclusive_scan, vector};
use crate::sparse::csr::{self, Csr, RowSpans};
use crate::{Array, Result, Scalar, View};

static KERNELS: Source = source!("build.cu", HEADER, csr::HEADER);

/// A step costs about as much as this many entries of CSR: first for a diagonal step, and then for
/// one with deltas.
const ENTRIES_PER_STEP: [usize; 2] = [12, 22];
/// This many steps take no longer than a launch.
const FREE_STEPS: usize = 32;

/// Each slice's encoding and share of the arrays.
pub(crate) struct Plan<'a, T> {
    rows: RowSpans<'a, T>,
    rules: Rules,
    slices: Array<Slice>,
    /// The prefix sum of each kind of `Size` for all slices, in one array so that one scan
    /// suffices.
    starts: Array<u64>,
    totals: Vec<u64>,
    most_steps: usize,
    has_blocks: bool,
}

impl<'a, T: Scalar> Plan<'a, T> {
    pub fn new(rows: RowSpans<'a, T>, rules: Rules) -> Result<Self> {
        let device = rows.values.device();
        let count = rows.rows().div_ceil(SLICE);
        let mut slices = Array::<Slice>::unfilled(device, count)?;
        let mut starts = Array::<u64>::zeros(device, SIZES * count + 1)?;
        let (most_steps, has_blocks) = match device.gpu() {
            Some(gpu) => {
                let mut found = Array::<u32>::zeros(device, 2)?;
                let (most, has_blocks) = found.view_mut().split_at(1);
                let arguments = (rows, rules, &mut slices, &mut starts, most, has_blocks);
                gpu.launch(&KERNELS, "plan_slices", Grid::Threads(count * SLICE), arguments)?;
                let found = found.to_vec()?;
                (found[0] as usize, found[1] == 1)
            }
            None => {
                (build_cpu::plan(rows.host(), rules, slices.host_mut(), starts.host_mut())?, false)
            }
        };
        exclusive_scan(starts.view_mut())?;
        let ends: Vec<_> = (0..=SIZES).map(|size| (size * count) as u64).collect();
        let ends = View::from(&ends).to_device(device)?;
        let bounds = vector::gather(starts.view(), ends.view())?.to_vec()?;
        let totals = bounds.windows(2).map(|pair| pair[1] - pair[0]).collect();
        Ok(Self { rows, rules, slices, starts, totals, most_steps, has_blocks })
    }

    /// The plan for a matrix that is only multiplied.
    pub fn for_products(a: &'a Csr<T>) -> Result<Self> {
        Self::new(a.spans(), Rules::for_products(a.rows(), a.nnz()))
    }

    fn total(&self, size: Size) -> usize {
        self.totals[size as usize] as usize
    }

    /// Whether slices beat CSR. They do not if their steps are too empty, if most entries are in
    /// long rows, or if a GPU would be left waiting for the longest slice.
    pub fn pays(&self) -> bool {
        let (short, long) = (self.total(Size::Entries), self.total(Size::LongEntries));
        let [diagonal, other] = ENTRIES_PER_STEP;
        let cost =
            diagonal * self.total(Size::DiagonalSteps) + other * self.total(Size::OtherSteps);
        let hidden_steps = FREE_STEPS.max((short + long) / ENTRIES_PER_SERIAL_STEP);
        let waits = self.slices.device().gpu().is_some() && self.most_steps > hidden_steps;
        cost <= short && long <= 3 * short && !waits
    }

    /// Whether some slices are dense blocks, and most need a value for each entry.
    pub fn favours_blocks(&self) -> bool {
        self.has_blocks && !self.is_mostly_stencils()
    }

    pub(super) fn is_mostly_stencils(&self) -> bool {
        2 * self.total(Size::Values) < self.total(Size::Entries)
    }

    /// The slices, with their values rounded to `S`.
    pub fn fill<S: Scalar>(self, column_count: usize) -> Result<Sliced<S>> {
        let device = self.slices.device();
        let long_count = self.total(Size::LongRows);
        require!(
            self.total(Size::Words) <= u32::MAX as usize,
            "the matrix is too large to prepare: its indices would take more than 32 GiB"
        );
        let (short_entries, long_entries) =
            (self.total(Size::Entries), self.total(Size::LongEntries));
        let mut words = Array::unfilled(device, self.total(Size::Words) + 1)?;
        let mut values = Array::unfilled(device, self.total(Size::Values) + 1)?;
        let mut long_numbers = Array::<u32>::unfilled(device, long_count)?;
        let mut long_ends = Array::<u64>::zeros(device, long_count + 1)?;
        let ends = long_ends.view_mut().part(1..long_count + 1);

        let Self { rows, rules, mut slices, starts, has_blocks, .. } = self;
        if let Some(gpu) = device.gpu() {
            let grid = Grid::Threads(slices.len() * SLICE);
            let arguments = (
                rows,
                rules,
                &starts,
                &mut slices,
                &mut words,
                &mut values,
                &mut long_numbers,
                ends,
            );
            gpu.launch(&KERNELS, "fill_slices", grid, arguments)?;
        } else {
            let target = build_cpu::Unfilled {
                slices: slices.host_mut(),
                words: words.host_mut(),
                values: values.host_mut(),
                long_numbers: long_numbers.host_mut(),
                long_ends: ends.host(),
            };
            target.fill_all(rows.host(), rules, starts.host())?;
        }
        let long_rows =
            long_rows::extract(rows, column_count, long_numbers, long_ends, long_entries)?;
        Ok(Sliced {
            shape: (rows.rows(), column_count),
            slices,
            words,
            values,
            long_rows,
            short_entries,
            has_blocks,
        })
    }
}

impl<S: Scalar> Sliced<S> {
    /// Builds slices even if CSR would be faster, for kernels that support no other format.
    pub fn new<T: Scalar>(rows: RowSpans<T>, column_count: usize) -> Result<Self> {
        Plan::new(rows, Rules::USUAL)?.fill(column_count)
    }
}
