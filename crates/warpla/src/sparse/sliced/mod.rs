//! The prepared format: slices of 32 rows, each read in steps, with no padding.
//!
//! A *step* takes the next entry from some of a slice's rows. It stores a mask of those rows and a
//! base column, and its values lie side by side, so a warp or a SIMD unit reads them in one load.
//! Each slice takes the cheapest [`Encoding`] of its columns. A row much longer than its
//! neighbours is kept apart and cut into chunks, which are shared out evenly.

mod build;
mod build_cpu;
mod decode;
mod product;
mod product_cpu;
mod residual;

use bytemuck::{Pod, Zeroable};

pub(crate) use product_cpu::lanes_within;

use crate::cuda::{Argument, In, Source, WARP, source};
use crate::scalar::element;
use crate::{Array, Device, Result, Scalar};

pub(crate) static HEADER: Source = source!("sliced.cuh");

/// Rows in a slice.
pub(crate) const SLICE: usize = WARP;

/// Entries in a chunk of a long row. Mirrors `sliced.cuh`.
const CHUNK: usize = 1024;

/// How a step's columns follow from its base. The number is the bytes stored per entry.
#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    /// `base + lane`: the step runs along a diagonal, as in a stencil.
    Diagonal = 0,
    /// `base + delta`, with 16-bit deltas.
    Near = 2,
    /// The base is zero, and each delta is a whole 32-bit column.
    Far = 4,
}

/// A slice's words are its steps, a [`Step`] that names its long rows if it has any, and its deltas.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
struct Slice {
    first_value: u64,
    first_word: u32,
    steps: u16,
    delta_bytes: u8,
    has_long_rows: u8,
}

impl Slice {
    #[inline(always)]
    fn encoding(self) -> Encoding {
        match self.delta_bytes {
            0 => Encoding::Diagonal,
            2 => Encoding::Near,
            _ => Encoding::Far,
        }
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
struct Step {
    base: u32,
    lanes: u32,
}

/// A long row's entries, or one chunk of them.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
struct Run {
    first_entry: u64,
    length: u32,
    first_chunk: u32,
}

element!(Slice => "Slice", Step => "Step", Run => "Run");

/// A matrix in slices, with values of type `S`.
pub(crate) struct Sliced<S> {
    pub shape: (usize, usize),
    slices: Array<Slice>,
    /// This and `values` end in a spare element, which kernels may read and ignore.
    words: Array<Step>,
    values: Array<S>,
    long_rows: Array<Run>,
    chunks: Array<Run>,
    long_columns: Array<u32>,
    long_values: Array<S>,
}

impl<S: Scalar> Sliced<S> {
    pub fn device(&self) -> Device {
        self.values.device()
    }

    pub fn nnz(&self) -> usize {
        self.values.len() - 1 + self.long_values.len()
    }

    pub fn bytes(&self) -> usize {
        let structure = self.slices.bytes() + self.words.bytes() + self.long_rows.bytes();
        structure + self.chunks.bytes() + self.long_columns.bytes() + self.nnz() * size_of::<S>()
    }

    /// The entries in each encoding that is in use.
    pub fn encodings(&self) -> Result<Vec<(&'static str, usize)>> {
        let (mut counts, mut end) = ([0; 3], self.values.len() - 1);
        for slice in self.slices.to_vec()?.into_iter().rev() {
            counts[slice.encoding() as usize / 2] += end - slice.first_value as usize;
            end = slice.first_value as usize;
        }
        let names = ["diagonal", "16-bit", "32-bit", "long rows"].into_iter();
        let counts = counts.into_iter().chain([self.long_values.len()]);
        Ok(names.zip(counts).filter(|&(_, entries)| entries > 0).collect())
    }

    pub fn to_device(&self, device: Device) -> Result<Self> {
        Ok(Self {
            shape: self.shape,
            slices: self.slices.view().to_device(device)?,
            words: self.words.view().to_device(device)?,
            values: self.values.view().to_device(device)?,
            long_rows: self.long_rows.view().to_device(device)?,
            chunks: self.chunks.view().to_device(device)?,
            long_columns: self.long_columns.view().to_device(device)?,
            long_values: self.long_values.view().to_device(device)?,
        })
    }

    pub fn host(&self) -> HostSliced<'_, S> {
        HostSliced {
            slices: self.slices.host(),
            words: self.words.host(),
            values: self.values.host(),
            long_rows: self.long_rows.host(),
            long_columns: self.long_columns.host(),
            long_values: self.long_values.host(),
        }
    }
}

/// [`Sliced`] on the CPU.
#[derive(Clone, Copy)]
pub(crate) struct HostSliced<'a, S> {
    slices: &'a [Slice],
    words: &'a [Step],
    values: &'a [S],
    long_rows: &'a [Run],
    long_columns: &'a [u32],
    long_values: &'a [S],
}

impl<'a, S: Scalar> HostSliced<'a, S> {
    /// Calls `visit(lane, column, value)`, with each row's entries in order.
    #[inline(always)]
    fn for_each_entry(&self, index: usize, mut visit: impl FnMut(usize, u32, S)) {
        let slice = self.slices[index];
        let (near, far) = (self.deltas::<u16>(slice), self.deltas::<u32>(slice));
        let (values, mut entry) = (&self.values[slice.first_value as usize..], 0);
        for step in self.steps(slice) {
            for lane in each_lane(step.lanes) {
                let delta = match slice.encoding() {
                    Encoding::Diagonal => lane as u32,
                    Encoding::Near => near[entry].into(),
                    Encoding::Far => far[entry],
                };
                visit(lane, step.base.wrapping_add(delta), values[entry]);
                entry += 1;
            }
        }
        for (lane, run) in self.long_rows(slice) {
            let (columns, values) = self.entries(run);
            for (&column, &value) in columns.iter().zip(values) {
                visit(lane, column, value);
            }
        }
    }

    #[inline(always)]
    fn steps(&self, slice: Slice) -> &'a [Step] {
        &self.words[slice.first_word as usize..][..slice.steps as usize]
    }

    /// The slice's deltas, followed by whatever comes after them.
    #[inline(always)]
    fn deltas<D: Pod>(&self, slice: Slice) -> &'a [D] {
        let before = slice.steps as usize + slice.has_long_rows as usize;
        bytemuck::cast_slice(&self.words[slice.first_word as usize + before..])
    }

    /// The lanes that hold a long row, each with that row.
    #[inline(always)]
    fn long_rows(&self, slice: Slice) -> impl Iterator<Item = (usize, Run)> {
        let Step { base, lanes } = match slice.has_long_rows {
            0 => Step::zeroed(),
            _ => self.words[slice.first_word as usize + slice.steps as usize],
        };
        each_lane(lanes).zip(self.long_rows[base as usize..].iter().copied())
    }

    #[inline(always)]
    fn entries(&self, run: Run) -> (&'a [u32], &'a [S]) {
        let entries = run.first_entry as usize..run.first_entry as usize + run.length as usize;
        (&self.long_columns[entries.clone()], &self.long_values[entries])
    }
}

/// The set bits of a mask, lowest first.
#[inline(always)]
fn each_lane(mut lanes: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (lanes != 0).then(|| lanes.trailing_zeros() as usize % SLICE);
        lanes &= lanes.wrapping_sub(1);
        lane
    })
}

#[repr(C)]
pub(crate) struct RawSliced<S>(In<Slice>, In<Step>, In<S>, In<Run>, In<u32>, In<S>, u32);

impl<S: Scalar> Argument for &Sliced<S> {
    type Raw = RawSliced<S>;
    fn raw(self) -> RawSliced<S> {
        RawSliced(
            self.slices.view().raw(),
            self.words.view().raw(),
            self.values.view().raw(),
            self.long_rows.view().raw(),
            self.long_columns.view().raw(),
            self.long_values.view().raw(),
            self.shape.0 as u32,
        )
    }
    fn cuda_type() -> String {
        format!("Sliced<{}>", S::CUDA_TYPE)
    }
}
