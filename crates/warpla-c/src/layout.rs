//! The caller's vectors, which the library takes interleaved.

use std::ffi::c_void;
use std::ops::Range;

use warpla::erased::{DType, Vectors};
use warpla::{Result, internal};

use crate::arguments::{Choice, length, require, size};
use crate::memory::{Arrays, Memory};

/// The order of the elements in a dense table.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    /// Row after row, as in C.
    RowMajor = 1,
    /// Column after column, as in Fortran.
    ColumnMajor = 2,
}

impl Choice for Order {
    const NAME: &str = "warpla_order";
    const ALL: &[Self] = &[Self::RowMajor, Self::ColumnMajor];
    const FIRST: i32 = 1;
}

/// How some vectors are stored, as the columns of a dense table. A null pointer, or zeros
/// throughout, means one vector on the host.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// The number of vectors, with 0 for 1.
    pub count: i32,
    /// A `warpla_order`, which only several vectors need.
    pub order: i32,
    /// Where they are.
    pub memory: Memory,
}

impl Layout {
    /// The table of so many rows that starts at `start`.
    ///
    /// # Safety
    /// Unless it is null, `start` must point to such a table among the `arrays`, which outlives
    /// the result.
    pub(crate) unsafe fn table(
        &self,
        arrays: Arrays,
        (dtype, rows): (DType, usize),
        start: *const c_void,
        name: &str,
    ) -> Result<Table> {
        let count = size(self.count, "count")?.max(1);
        let bytes = length(&[rows, count, dtype.size()], name)?;
        let addresses = start.addr()..start.addr().saturating_add(bytes);
        let is_interleaved = count == 1 || Order::decode(self.order, "order")? == Order::RowMajor;
        let (parts, width) = if is_interleaved { (1, count) } else { (count, 1) };
        require!(bytes == 0 || !start.is_null(), "{name} is null");
        let parts = (0..parts).map(|part| {
            let start = start.wrapping_byte_add(part * (bytes / parts));
            // SAFETY: the caller's promise.
            unsafe { arrays.vectors(dtype, start, (rows, width), name) }
        });
        Ok(Table { parts: internal::collect(parts)?, addresses })
    }
}

/// A caller's table.
pub(crate) struct Table {
    /// All vectors if they are interleaved, and otherwise each on its own.
    parts: Vec<Vectors>,
    addresses: Range<usize>,
}

impl Table {
    /// The vectors, which are a copy unless they are interleaved already.
    pub fn into_interleaved(self) -> Result<Vectors> {
        match <[_; 1]>::try_from(self.parts) {
            Ok([all]) => Ok(all),
            Err(columns) => Vectors::interleaving(&columns),
        }
    }

    /// Lets `work` change the vectors, which it gets interleaved.
    pub fn change(&mut self, work: impl FnOnce(&mut Vectors) -> Result<()>) -> Result<()> {
        if let [all] = &mut self.parts[..] {
            return work(all);
        }
        let mut copy = Vectors::interleaving(&self.parts)?;
        work(&mut copy)?;
        self.copy_from(&copy)
    }

    pub fn copy_from(&mut self, source: &Vectors) -> Result<()> {
        if let [all] = &mut self.parts[..] {
            return all.copy_from(source);
        }
        let mut columns = self.parts.iter_mut().zip(source.separated()?);
        columns.try_for_each(|(target, source)| target.copy_from(&source))
    }

    /// The vector, if there is only one.
    pub fn single(&mut self) -> Option<&mut Vectors> {
        match &mut self.parts[..] {
            [only] if only.count() == 1 => Some(only),
            _ => None,
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.addresses.start.max(other.addresses.start)
            < self.addresses.end.min(other.addresses.end)
    }
}
