//! Several vectors side by side, as the columns of a row-major matrix.
//!
//! With element `i` of vector `k` at `i * count + k`, one entry of a matrix serves all the vectors,
//! and the elements that it multiplies share a cache line.

use std::marker::PhantomData;

use super::Permutation;
use super::blend::Blend;
use crate::cuda::{Argument, BLOCK, Grid, Source, source};
use crate::operator::{FusedOperator, MOST_VECTORS, Operands, one_by_one};
use crate::{Array, Device, Result, Scalar, View, ViewMut, cpu};

static KERNELS: Source = source!("interleaved.cu");

/// The rows that are transposed at a time: by a block of the GPU, or within a core's first-level
/// cache. Mirrors `interleaved.cu`.
const TILE_ROWS: usize = 64;
/// The rows that a CPU task copies.
const TASK_ROWS: usize = 1024;
/// What interleaving costs on a GPU, in passes over each vector: two to copy x, two to copy y, two
/// for a dot product that is no longer fused, and two because so many vectors do not stay in cache.
const EXTRA_PASSES_ON_GPU: usize = 8;
/// The same on the CPU, as measured. A core transposes element by element, while it streams a
/// matrix with SIMD loads, often from its cache.
const EXTRA_PASSES_ON_CPU: usize = 32;

/// Evaluates an expression for each group of `$count` vectors, from vector `$first` on, with `$N`
/// the constant number in the group: as many as fill the SIMD registers, and then the rest.
macro_rules! for_each_group {
    ($count:expr, $first:ident, $N:ident => $body:expr) => {{
        let mut $first = 0;
        for_each_group!($count, $first, $N => $body, 16 8 4 2 1);
    }};
    ($count:expr, $first:ident, $N:ident => $body:expr, $($size:literal)+) => {$(
        while ($count - $first) / $size > 0 {
            const $N: usize = $size;
            $body;
            $first += $size;
        }
    )+};
}
pub(crate) use for_each_group;

/// Whether reading a matrix of so many bytes only once saves more than interleaving costs.
pub(crate) fn pays<T>(device: Device, bytes: usize, rows: usize, count: usize) -> bool {
    let passes = if device == Device::CPU { EXTRA_PASSES_ON_CPU } else { EXTRA_PASSES_ON_GPU };
    count.saturating_sub(1) * bytes > count * passes * rows * size_of::<T>()
}

/// [`FusedOperator::apply_each`] for a matrix, given its product with interleaved vectors.
pub(super) fn multiply_each<T: Scalar, A: FusedOperator<T>>(
    a: &A,
    each: Vec<Operands<T>>,
    multiply: impl FnOnce(&A, usize, View<T>, Blend<T>, ViewMut<T>) -> Result<()>,
) -> Result<()> {
    if !a.shares_pass(each.len()) {
        return one_by_one(a, each);
    }
    let rows = each[0].y.len();
    apply_each(each, None, |count, x| {
        let mut y = Array::unfilled(x.device(), rows * count)?;
        multiply(a, count, x.view(), Blend::overwriting(), y.view_mut()).map(|()| y)
    })
}

/// Applies an operator that takes interleaved vectors, in the given numbering, to separate ones.
pub(crate) fn apply_each<T: Scalar>(
    mut each: Vec<Operands<T>>,
    order: Option<&Permutation>,
    apply: impl FnOnce(usize, Array<T>) -> Result<Array<T>>,
) -> Result<()> {
    let inputs: Vec<_> = each.iter().map(|operands| operands.x).collect();
    let images = apply(each.len(), interleave(&inputs, order)?)?;
    separate(images.view(), order, each.iter_mut().map(|it| it.y.view_mut()).collect())?;
    each.into_iter().try_for_each(Operands::finish)
}

/// Interleaves at least one vector, and renumbers the rows on the way. All are equally long and on
/// one device.
pub(crate) fn interleave<T: Scalar>(
    vectors: &[View<T>],
    order: Option<&Permutation>,
) -> Result<Array<T>> {
    let count = vectors.len();
    let rows = vectors[0].len();
    let mut interleaved = Array::unfilled(vectors[0].device(), rows * count)?;
    if let Some(gpu) = interleaved.device().gpu().filter(|_| rows > 0) {
        let places = order.map(|order| order.new_of_old.view());
        for some in cpu::ranges(0..count, MOST_VECTORS) {
            let target = interleaved.view_mut().part(some.start..rows * count);
            let starts = vectors[some].iter().map(|vector| vector.as_ptr());
            let arguments = (Separate::new(starts, rows), places, count as u64, target);
            gpu.launch_early(&KERNELS, "interleave", grid(rows), arguments)?;
        }
    } else if rows > 0 {
        let sources = order.map(|order| order.old_of_new.host());
        let tasks = interleaved.host_mut().chunks_mut(TASK_ROWS * count);
        cpu::for_each(tasks.zip((0..).step_by(TASK_ROWS)), |(target, first)| {
            for (tile, first) in
                target.chunks_mut(TILE_ROWS * count).zip((first..).step_by(TILE_ROWS))
            {
                for (k, vector) in vectors.iter().map(|vector| vector.host()).enumerate() {
                    for (row, elements) in (first..).zip(tile.chunks_exact_mut(count)) {
                        elements[k] = vector[sources.map_or(row, |sources| sources[row] as usize)];
                    }
                }
            }
        });
    }
    Ok(interleaved)
}

/// A copy of each of at least one interleaved vectors.
pub(crate) fn separated<T: Scalar>(interleaved: View<T>, count: usize) -> Result<Vec<Array<T>>> {
    let new_vector = |_| Array::unfilled(interleaved.device(), interleaved.len() / count);
    let mut vectors = cpu::collect((0..count).map(new_vector))?;
    separate(interleaved, None, cpu::listed(vectors.iter_mut().map(Array::view_mut))?)?;
    Ok(vectors)
}

/// Undoes [`interleave`].
fn separate<T: Scalar>(
    interleaved: View<T>,
    order: Option<&Permutation>,
    mut vectors: Vec<ViewMut<T>>,
) -> Result<()> {
    let count = vectors.len();
    let rows = vectors[0].len();
    let places = order.map(|order| order.new_of_old.view());
    if rows == 0 {
        return Ok(());
    }
    if let Some(gpu) = interleaved.device().gpu() {
        return cpu::ranges(0..count, MOST_VECTORS).try_for_each(|some| {
            let source = interleaved.part(some.start..rows * count);
            let starts = vectors[some].iter_mut().map(|vector| vector.as_mut_ptr().cast_const());
            let arguments = (source, places, count as u64, Separate::new(starts, rows));
            gpu.launch_early(&KERNELS, "separate", grid(rows), arguments)
        });
    }
    let interleaved = interleaved.host();
    let places = places.map(View::host);
    let mut rest: Vec<_> = vectors.into_iter().map(ViewMut::host).collect();
    let tasks = cpu::ranges(0..rows, TASK_ROWS).map(|rows| {
        let parts: Vec<_> = rest.iter_mut().map(|rest| cpu::take(rest, rows.len())).collect();
        (parts, rows)
    });
    cpu::for_each(tasks, |(mut parts, rows)| {
        for tile in cpu::ranges(rows, TILE_ROWS) {
            for (k, part) in parts.iter_mut().enumerate() {
                for (row, element) in tile.clone().zip(cpu::take(part, tile.len())) {
                    let place = places.map_or(row, |places| places[row] as usize);
                    *element = interleaved[place * count + k];
                }
            }
        }
    });
    Ok(())
}

fn grid(rows: usize) -> Grid {
    Grid::Threads(rows.div_ceil(TILE_ROWS) * BLOCK)
}

/// The addresses of some vectors on a GPU. Mirrors `interleaved.cu`.
#[repr(C)]
struct Separate<T> {
    starts: [u64; MOST_VECTORS],
    rows: u64,
    count: u64,
    _elements: PhantomData<T>,
}

impl<T> Separate<T> {
    fn new(addresses: impl ExactSizeIterator<Item = *const T>, rows: usize) -> Self {
        let count = addresses.len() as u64;
        let mut starts = [0; MOST_VECTORS];
        starts.iter_mut().zip(addresses).for_each(|(start, address)| *start = address as u64);
        Self { starts, rows: rows as u64, count, _elements: PhantomData }
    }
}

impl<T: Scalar> Argument for Separate<T> {
    type Raw = Self;
    fn raw(self) -> Self {
        self
    }
    fn cuda_type() -> String {
        format!("Separate<{}>", T::CUDA_TYPE)
    }
}
