//! From the caller's CSR, CSC, BSR or COO arrays to canonical CSR, on the device that holds them.
//!
//! Indices are checked and narrowed, rows are sorted, and duplicates are summed in the order given.

mod cpu;
mod cuda;
mod order;

pub(crate) use order::EntryOrder;

use super::csr::{Csr, segment_of};
use super::indices::{Indices, either_width};
use super::plain::Plain;
use crate::error::require;
use crate::{Array, Device, Error, Index, Result, Scalar};

/// The most rows or columns. The number of entries has no such limit.
pub(crate) const MAX_DIMENSION: usize = i32::MAX as usize;

pub(crate) fn require_rows(rows: &std::ops::Range<usize>, all: usize) -> Result<()> {
    require!(rows.start <= rows.end && rows.end <= all, "there are no rows {rows:?} among {all}");
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Major {
    Rows,
    Columns,
}

/// The square blocks of BSR, and the order of the values within each.
#[derive(Clone, Copy)]
pub(crate) struct Blocks {
    pub size: usize,
    pub major: Major,
}

/// Entries in any order, with indices that are in range.
pub(crate) struct Triplets<T> {
    pub shape: (usize, usize),
    pub rows: Array<u32>,
    pub columns: Array<u32>,
    pub values: Array<T>,
}

impl<T: Scalar> Triplets<T> {
    pub fn into_csr(self) -> Result<Csr<T>> {
        match self.values.device().gpu() {
            Some(gpu) => cuda::sort_and_merge(gpu, self),
            None => cpu::sort_and_merge(self),
        }
    }

    pub(super) fn assemble(self) -> Result<Assembled<T>> {
        let (rows, columns) = (self.rows.share(), self.columns.share());
        let csr = self.into_csr()?;
        let order = EntryOrder::find(&rows, &columns, &csr)?;
        Ok((Plain::of_csr(csr)?, order))
    }
}

/// A matrix, and the order in which its entries were given if that differs from CSR order.
pub(super) type Assembled<T> = (Plain<T>, Option<EntryOrder>);

pub(crate) fn check_shape((rows, columns): (usize, usize)) -> Result<()> {
    require!(
        rows.max(columns) <= MAX_DIMENSION,
        "the shape {rows} x {columns} is too large: the limit is {MAX_DIMENSION} rows and columns"
    );
    Ok(())
}

pub(super) fn from_compressed<T: Scalar, O: Index, I: Index>(
    major: Major,
    shape: (usize, usize),
    offsets: Array<O>,
    indices: Array<I>,
    values: Array<T>,
) -> Result<Assembled<T>> {
    check_shape(shape)?;
    let (counts, axes) = match major {
        Major::Rows => (shape, ("row", "column")),
        Major::Columns => ((shape.1, shape.0), ("column", "row")),
    };
    let (nnz, given) = (values.len(), indices.len());
    require!(given == nnz, "there are {nnz} values but {given} {} indices", axes.1);
    let (offsets, indices) = checked_pattern(values.device(), counts, axes, offsets, indices)?;
    if major == Major::Rows && is_canonical(&offsets, &indices)? {
        return Ok((Plain::new(shape, offsets, indices, values)?, None));
    }
    let outer = expand(&offsets.to_wide()?, nnz)?;
    let inner = indices.to_narrow()?;
    drop((offsets, indices));
    let (rows, columns) = if major == Major::Rows { (outer, inner) } else { (inner, outer) };
    Triplets { shape, rows, columns, values }.assemble()
}

/// `major` tells whether a block's values come row by row, or column by column.
pub(super) fn from_blocks<T: Scalar, O: Index, I: Index>(
    shape: (usize, usize),
    (height, width): (usize, usize),
    major: Major,
    offsets: Array<O>,
    block_columns: Array<I>,
    values: Array<T>,
) -> Result<Assembled<T>> {
    check_shape(shape)?;
    check_shape((height, width))?;
    require!(
        height * width > 0 && shape.0.is_multiple_of(height) && shape.1.is_multiple_of(width),
        "the shape {} x {} cannot be cut into blocks of {height} x {width}",
        shape.0,
        shape.1
    );
    let device = values.device();
    let nnz = values.len();
    let blocks = block_columns.len();
    require!(
        blocks.checked_mul(height * width) == Some(nnz),
        "there are {nnz} values but {blocks} blocks of {height} x {width}"
    );
    let counts = (shape.0 / height, shape.1 / width);
    let axes = ("block row", "block column");
    let (offsets, block_columns) = checked_pattern(device, counts, axes, offsets, block_columns)?;
    let block_rows = expand(&offsets.to_wide()?, blocks)?;
    let block_columns = block_columns.to_narrow()?;
    let spread = |of_blocks, block_shape| match device.gpu() {
        Some(gpu) => cuda::spread_blocks(gpu, &of_blocks, block_shape),
        None => cpu::spread_blocks(&of_blocks, block_shape),
    };
    let [rows, columns] = match major {
        Major::Rows => spread([block_rows, block_columns], (height, width))?,
        // Column by column is row by row in the transpose.
        Major::Columns => {
            let [columns, rows] = spread([block_columns, block_rows], (width, height))?;
            [rows, columns]
        }
    };
    Triplets { shape, rows, columns, values }.assemble()
}

pub(super) fn from_coordinates<T: Scalar, I: Index>(
    shape: (usize, usize),
    rows: Array<I>,
    columns: Array<I>,
    values: Array<T>,
) -> Result<Assembled<T>> {
    check_shape(shape)?;
    let (device, nnz) = (values.device(), values.len());
    require!(
        rows.len() == nnz && columns.len() == nnz,
        "there are {nnz} values but {} row indices and {} column indices",
        rows.len(),
        columns.len()
    );
    let place = |entry| Ok(format!("entry {entry}"));
    let rows = checked_indices(device, rows, shape.0, "row", place)?.to_narrow()?;
    let columns = checked_indices(device, columns, shape.1, "column", place)?.to_narrow()?;
    Triplets { shape, rows, columns, values }.assemble()
}

/// The entries of the transpose.
pub(crate) fn mirrored<T: Scalar>(a: Csr<T>) -> Result<Triplets<T>> {
    let shape = (a.shape.1, a.shape.0);
    let columns = expand(&a.offsets, a.nnz())?;
    Ok(Triplets { shape, rows: a.columns, columns, values: a.values })
}

fn checked_pattern<O: Index, I: Index>(
    device: Device,
    (segments, limit): (usize, usize),
    (outer, inner): (&str, &str),
    offsets: Array<O>,
    indices: Array<I>,
) -> Result<(Indices, Indices)> {
    let given = offsets.len();
    let needed = segments + 1;
    require!(given == needed, "{segments} {outer}s need {needed} offsets (indptr), not {given}");
    let offsets = checked_offsets(offsets.into_device(device)?, indices.len())?;
    let indices = checked_indices(device, indices, limit, inner, |entry| {
        Ok(format!("entry {entry}, in {outer} {}", segment_of(&offsets.to_wide()?, entry)?))
    })?;
    Ok((offsets, indices))
}

fn checked_offsets<O: Index>(offsets: Array<O>, nnz: usize) -> Result<Indices> {
    let last = offsets.len() - 1;
    let wrong = match offsets.device().gpu() {
        Some(gpu) => cuda::first_wrong_offset(gpu, &offsets, nnz)?,
        None => cpu::first_wrong_offset(offsets.host(), nnz),
    };
    let Some(at) = wrong else { return Ok(Indices::new(offsets)) };
    let value: i128 = offsets.get(at)?.into();
    Err(Error::InvalidInput(format!(
        "the offsets (indptr) must rise from 0 to the number of entries, {nnz}, but offset {at} \
         (of 0 to {last}) is {value}"
    )))
}

/// Checks that the indices are below `limit`, and moves them to `device`. If that copies them, they
/// are also narrowed to 32 bits.
fn checked_indices<I: Index>(
    device: Device,
    indices: Array<I>,
    limit: usize,
    axis: &str,
    place: impl Fn(usize) -> Result<String>,
) -> Result<Indices> {
    let is_copy = indices.device() != device;
    let indices = indices.into_device(device)?;
    let wrong = match device.gpu() {
        Some(gpu) => cuda::first_out_of_range(gpu, &indices, limit)?,
        None => cpu::first_out_of_range(indices.host(), limit),
    };
    if let Some(entry) = wrong {
        let index: i128 = indices.get(entry)?.into();
        return Err(Error::InvalidInput(format!(
            "{axis} index {index} is out of range for {limit} {axis}s ({}, counting from 0)",
            place(entry)?
        )));
    }
    if is_copy { Indices::new(indices).narrowest(limit) } else { Ok(Indices::new(indices)) }
}

fn is_canonical(offsets: &Indices, columns: &Indices) -> Result<bool> {
    either_width!(columns, columns => match offsets.device().gpu() {
        Some(gpu) => cuda::is_canonical(gpu, offsets, columns),
        None => Ok(cpu::is_canonical(offsets.len() - 1, offsets.host(), columns.host())),
    })
}

/// Expands offsets to the number of each entry's segment, such as its row in CSR.
pub(crate) fn expand(offsets: &Array<u64>, nnz: usize) -> Result<Array<u32>> {
    let mut segments = Array::unfilled(offsets.device(), nnz)?;
    match offsets.device().gpu() {
        Some(gpu) => cuda::expand(gpu, offsets, &mut segments)?,
        None => cpu::expand(offsets.host(), segments.host_mut()),
    }
    Ok(segments)
}
