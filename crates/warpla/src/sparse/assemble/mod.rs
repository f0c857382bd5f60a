//! From the caller's CSR, CSC or COO arrays to canonical CSR, on the device that holds them.
//!
//! Indices are checked and narrowed, rows are sorted, and duplicates are summed in the order given.

mod cpu;
mod cuda;

use super::csr::{Csr, segment_of};
use crate::error::require;
use crate::primitives::vector;
use crate::{Array, Error, Index, Result, Scalar};

/// The most rows or columns. The number of entries has no such limit.
pub(crate) const MAX_DIMENSION: usize = i32::MAX as usize;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Major {
    Rows,
    Columns,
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
}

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
) -> Result<Csr<T>> {
    check_shape(shape)?;
    let ((segments, limit), (outer, inner)) = match major {
        Major::Rows => (shape, ("row", "column")),
        Major::Columns => ((shape.1, shape.0), ("column", "row")),
    };
    let (device, nnz) = (values.device(), values.len());
    require!(indices.len() == nnz, "there are {nnz} values but {} {inner} indices", indices.len());
    let (given, needed) = (offsets.len(), segments + 1);
    require!(given == needed, "{segments} {outer}s need {needed} offsets (indptr), not {given}");

    let offsets = checked_offsets(offsets.into_device(device)?, nnz)?;
    let indices = checked_indices(indices.into_device(device)?, limit, inner, |entry| {
        Ok(format!("entry {entry}, in {outer} {}", segment_of(&offsets, entry)?))
    })?;
    if major == Major::Rows && is_canonical(&offsets, &indices)? {
        return Ok(Csr { shape, offsets, columns: indices, values });
    }
    let expanded = expand(&offsets, nnz)?;
    let (rows, columns) =
        if major == Major::Rows { (expanded, indices) } else { (indices, expanded) };
    Triplets { shape, rows, columns, values }.into_csr()
}

pub(super) fn from_coordinates<T: Scalar, I: Index>(
    shape: (usize, usize),
    rows: Array<I>,
    columns: Array<I>,
    values: Array<T>,
) -> Result<Csr<T>> {
    check_shape(shape)?;
    let (device, nnz) = (values.device(), values.len());
    require!(
        rows.len() == nnz && columns.len() == nnz,
        "there are {nnz} values but {} row indices and {} column indices",
        rows.len(),
        columns.len()
    );
    let place = |entry| Ok(format!("entry {entry}"));
    let rows = checked_indices(rows.into_device(device)?, shape.0, "row", place)?;
    let columns = checked_indices(columns.into_device(device)?, shape.1, "column", place)?;
    Triplets { shape, rows, columns, values }.into_csr()
}

/// The square matrix with a stored zero wherever it lacks a diagonal entry.
pub(crate) fn with_full_diagonal<T: Scalar>(a: &Csr<T>) -> Result<Csr<T>> {
    let (device, nnz, n) = (a.device(), a.nnz(), a.rows());
    let extended = |indices: &Array<u32>| {
        let mut longer = Array::unfilled(device, nnz + n)?;
        let (mut old, new) = longer.view_mut().split_at(nnz);
        old.copy_from(indices.view())?;
        vector::count_up(new)?;
        Ok::<_, Error>(longer)
    };
    let (rows, columns) = (extended(&expand(&a.offsets, nnz)?)?, extended(&a.columns)?);
    let mut values = Array::zeros(device, nnz + n)?;
    values.view_mut().part(0..nnz).copy_from(a.values.view())?;
    Triplets { shape: a.shape, rows, columns, values }.into_csr()
}

pub(crate) fn transpose<T: Scalar>(a: &Csr<T>) -> Result<Csr<T>> {
    Triplets {
        shape: (a.shape.1, a.shape.0),
        rows: a.columns.view().to_device(a.device())?,
        columns: expand(&a.offsets, a.nnz())?,
        values: a.values.view().to_device(a.device())?,
    }
    .into_csr()
}

fn checked_offsets<O: Index>(offsets: Array<O>, nnz: usize) -> Result<Array<u64>> {
    let last = offsets.len() - 1;
    let (wide, wrong) = match offsets.device().gpu() {
        Some(gpu) => cuda::widen_offsets(gpu, &offsets, nnz)?,
        None => cpu::widen_offsets(offsets.host(), nnz)?,
    };
    let Some(at) = wrong else { return Ok(wide) };
    let value: i128 = offsets.get(at)?.into();
    Err(Error::InvalidInput(format!(
        "the offsets (indptr) must rise from 0 to the number of entries, {nnz}, but offset {at} \
         (of 0 to {last}) is {value}"
    )))
}

fn checked_indices<I: Index>(
    indices: Array<I>,
    limit: usize,
    axis: &str,
    place: impl Fn(usize) -> Result<String>,
) -> Result<Array<u32>> {
    let device = indices.device();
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
    match device.gpu() {
        _ if size_of::<I>() == size_of::<u32>() => Ok(indices.reinterpret()),
        Some(gpu) => cuda::narrow(gpu, &indices),
        None => cpu::narrow(indices.host()),
    }
}

fn is_canonical(offsets: &Array<u64>, columns: &Array<u32>) -> Result<bool> {
    match offsets.device().gpu() {
        Some(gpu) => cuda::is_canonical(gpu, offsets, columns),
        None => Ok(cpu::is_canonical(offsets.host(), columns.host())),
    }
}

/// Each entry's segment.
pub(crate) fn expand(offsets: &Array<u64>, nnz: usize) -> Result<Array<u32>> {
    let mut segments = Array::unfilled(offsets.device(), nnz)?;
    match offsets.device().gpu() {
        Some(gpu) => cuda::expand(gpu, offsets, &mut segments)?,
        None => cpu::expand(offsets.host(), segments.host_mut()),
    }
    Ok(segments)
}
