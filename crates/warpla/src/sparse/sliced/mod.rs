//! The prepared format: slices of 32 rows, each read in steps, with no padding.
//!
//! A *step* takes the next entry from some of a slice's rows. It stores a mask of those rows and a
//! base column, and its values lie side by side, so a warp or a SIMD unit reads them in one load.
//! Each slice takes the cheapest [`Encoding`] of its columns. The rows that are much longer
//! than their neighbours are kept apart, in CSR.
//!
//! A GPU has two more encodings, for dense blocks of 2 x 2 and 3 x 3. A step then takes the next block
//! from each row, and the rows of a block share one 32-bit column. See `Nodes` in `sliced.cuh`.

mod build;
mod build_cpu;
mod decode;
mod long_rows;
mod product;
mod product_cpu;
mod refill;
mod residual;
mod rules;
#[cfg(target_arch = "x86_64")]
mod step_avx2;

use bytemuck::{Pod, Zeroable};

pub(crate) use build::Plan;
pub(crate) use product_cpu::lanes_within;
use rules::Rules;

use super::plain::{self, HostPlain, Plain, RawPlain};
use crate::cuda::{Argument, In, Source, WARP, source};
use crate::scalar::element;
use crate::{Array, Device, Result, Scalar};

pub(crate) static HEADER: Source = source!("sliced.cuh", plain::HEADER);

/// Rows in a slice.
pub(crate) const SLICE: usize = WARP;

/// How a step's columns follow from its base. Mirrors `sliced.cuh`.
#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    /// `base + lane`: the step runs along a diagonal, as on a grid.
    Diagonal,
    /// Like `Diagonal`, but the step stores one value for all of its rows.
    Stencil,
    /// `base + delta`, with 16-bit deltas.
    Near,
    /// The base is zero, and each delta is a whole 32-bit column.
    Far,
}

impl Encoding {
    const ALL: [Self; 4] = [Self::Diagonal, Self::Stencil, Self::Near, Self::Far];
    /// With those of a GPU, and each with the entries that a step takes from a row.
    const NAMES: [(&str, usize); 6] = [
        ("diagonal", 1),
        ("stencil", 1),
        ("16-bit", 1),
        ("32-bit", 1),
        ("2 x 2 blocks", 2),
        ("3 x 3 blocks", 3),
    ];

    #[inline(always)]
    fn delta_bytes(self) -> usize {
        [0, 0, 2, 4][self as usize]
    }
}

/// The header of a slice. Its words are its steps, then a [`Step`] that lists its long rows if it
/// has any, and then its deltas.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(16))]
struct Slice {
    first_value: u64,
    first_word: u32,
    steps: u16,
    /// A GPU keeps the phase of its blocks in the high four bits.
    encoding: u8,
    has_long_rows: u8,
}

impl Slice {
    #[inline(always)]
    fn encoding(self) -> Encoding {
        Encoding::ALL[self.encoding as usize % Encoding::ALL.len()]
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
struct Step {
    base: u32,
    lanes: u32,
}

element!(Slice => "Slice", Step => "Step");

/// A matrix in slices, with values of type `S`.
pub(crate) struct Sliced<S> {
    pub shape: (usize, usize),
    slices: Array<Slice>,
    /// This and `values` end in a spare element, which kernels may read and ignore.
    words: Array<Step>,
    values: Array<S>,
    long_rows: Plain<S>,
    /// The number of entries in the slices. Stencil steps store fewer values than that.
    short_entries: usize,
    has_blocks: bool,
}

impl<S: Scalar> Sliced<S> {
    pub fn device(&self) -> Device {
        self.values.device()
    }

    /// What a product's kernel is compiled for. The code for blocks would slow the other encodings.
    pub fn kernel_constants(&self) -> [usize; 1] {
        [self.has_blocks.into()]
    }

    pub fn nnz(&self) -> usize {
        self.short_entries + self.long_rows.nnz()
    }

    pub fn bytes(&self) -> usize {
        self.slices.bytes() + self.words.bytes() + self.values.bytes() + self.long_rows.bytes()
    }

    /// The name and the number of entries of each encoding in use.
    pub fn encodings(&self) -> Result<Vec<(&'static str, usize)>> {
        let mut counts = [0; Encoding::NAMES.len()];
        let words = self.words.to_vec()?;
        for slice in self.slices.to_vec()? {
            let steps = &words[slice.first_word as usize..][..slice.steps as usize];
            counts[usize::from(slice.encoding & 0xf)] +=
                steps.iter().map(|step| step.lanes.count_ones() as usize).sum::<usize>();
        }
        let counts =
            Encoding::NAMES.into_iter().zip(counts).map(|((name, side), rows)| (name, side * rows));
        let counts = counts.chain([("long rows", self.long_rows.nnz())]);
        Ok(counts.filter(|&(_, entries)| entries > 0).collect())
    }

    pub fn host(&self) -> HostSliced<'_, S> {
        HostSliced {
            slices: self.slices.host(),
            words: self.words.host(),
            values: self.values.host(),
            long_rows: self.long_rows.host(),
        }
    }
}

/// [`Sliced`] on the CPU.
#[derive(Clone, Copy)]
pub(crate) struct HostSliced<'a, S> {
    slices: &'a [Slice],
    words: &'a [Step],
    values: &'a [S],
    long_rows: HostPlain<'a, S>,
}

impl<'a, S: Scalar> HostSliced<'a, S> {
    /// Calls `visit(lane, column, place of the value)`, with each row's entries in order.
    #[inline(always)]
    fn for_each_short_entry(&self, index: usize, mut visit: impl FnMut(usize, u32, usize)) {
        let slice = self.slices[index];
        let near = self.deltas::<u16>(slice);
        let far = self.deltas::<u32>(slice);
        let mut entry = 0;
        for (number, step) in self.steps(slice).iter().enumerate() {
            for lane in each_lane(step.lanes) {
                let (delta, place) = match slice.encoding() {
                    Encoding::Diagonal => (lane as u32, entry),
                    Encoding::Stencil => (lane as u32, number),
                    Encoding::Near => (near[entry].into(), entry),
                    Encoding::Far => (far[entry], entry),
                };
                visit(lane, step.base.wrapping_add(delta), slice.first_value as usize + place);
                entry += 1;
            }
        }
    }

    #[inline(always)]
    fn steps(&self, slice: Slice) -> &'a [Step] {
        &self.words[slice.first_word as usize..][..slice.steps as usize]
    }

    /// The words from the slice's first delta to the end of the array.
    #[inline(always)]
    fn deltas<D: Pod>(&self, slice: Slice) -> &'a [D] {
        let before = slice.steps as usize + slice.has_long_rows as usize;
        bytemuck::cast_slice(&self.words[slice.first_word as usize + before..])
    }

    /// The lanes that hold a long row, each with that row's place among the long ones.
    #[inline(always)]
    fn long_lanes(&self, slice: Slice) -> impl Iterator<Item = (usize, usize)> {
        let Step { base, lanes } = match slice.has_long_rows {
            0 => Step::zeroed(),
            _ => self.words[slice.first_word as usize + slice.steps as usize],
        };
        each_lane(lanes).zip(base as usize..)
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
pub(crate) struct RawSliced<S>(In<Slice>, In<Step>, In<S>, RawPlain<S, u32>, u32);

impl<S: Scalar> Argument for &Sliced<S> {
    type Raw = RawSliced<S>;
    fn raw(self) -> RawSliced<S> {
        RawSliced(
            self.slices.view().raw(),
            self.words.view().raw(),
            self.values.view().raw(),
            self.long_rows.as_built().raw(),
            self.shape.0 as u32,
        )
    }
    fn cuda_type() -> String {
        format!("Sliced<{}>", S::CUDA_TYPE)
    }
}
