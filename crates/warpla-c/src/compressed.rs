//! The caller's CSR and BSR arrays.

use std::ffi::c_void;

use warpla::Result;
use warpla::erased::{CompressedRows, DType, Indices};

use crate::arguments::{Choice, length, require, size};
use crate::layout::Order;
use crate::memory::{Arrays, Memory};

/// The type of a matrix's values, and of the vectors that go with it.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum ScalarType {
    /// `float`
    Float32 = 1,
    /// `double`
    Float64 = 2,
    /// `float _Complex`
    Complex64 = 3,
    /// `double _Complex`
    Complex128 = 4,
}

impl Choice for ScalarType {
    const NAME: &str = "warpla_scalar";
    const ALL: &[Self] = &[Self::Float32, Self::Float64, Self::Complex64, Self::Complex128];
    const FIRST: i32 = 1;
}

impl From<ScalarType> for DType {
    fn from(scalar: ScalarType) -> Self {
        match scalar {
            ScalarType::Float32 => Self::Float32,
            ScalarType::Float64 => Self::Float64,
            ScalarType::Complex64 => Self::Complex64,
            ScalarType::Complex128 => Self::Complex128,
        }
    }
}

/// The type of a matrix's offsets or indices.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum IndexType {
    /// `int32_t`
    Int32 = 1,
    /// `int64_t`
    Int64 = 2,
}

impl Choice for IndexType {
    const NAME: &str = "warpla_index";
    const ALL: &[Self] = &[Self::Int32, Self::Int64];
    const FIRST: i32 = 1;
}

impl IndexType {
    /// # Safety
    /// See [`Arrays::array`].
    unsafe fn wrap(
        self,
        arrays: Arrays,
        (start, len): (*const c_void, usize),
        name: &str,
    ) -> Result<Indices> {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Int32 => arrays.array(start, len, name).map(Indices::Narrow),
                Self::Int64 => arrays.array(start, len, name).map(Indices::Wide),
            }
        }
    }
}

/// A matrix in compressed rows: of single entries (CSR), or of square blocks (BSR). A row's entries
/// may come in any order, and duplicates are summed.
#[repr(C)]
pub struct Csr {
    /// The number of rows, which are not counted in blocks. On ranks, it is this rank's.
    pub rows: i64,
    /// The same for the columns. On ranks, it is the length of this rank's part of x in A x, which
    /// for a solve equals `rows`.
    pub columns: i64,
    /// The number of stored entries, or for BSR of blocks.
    pub nnz: i64,
    /// Where each row, or row of blocks, starts among them, and where the last one ends.
    pub offsets: *const c_void,
    /// The column of each entry or block. On ranks, the columns are numbered across all.
    pub indices: *const c_void,
    /// The value of each entry, or the values of each block.
    pub values: *const c_void,
    /// The `warpla_scalar` of `values`.
    pub scalar: i32,
    /// The `warpla_index` of `indices`.
    pub index_type: i32,
    /// That of `offsets`, or 0 for the same.
    pub offset_type: i32,
    /// What the offsets and the indices count from: 0, or 1 as in Fortran.
    pub index_base: i32,
    /// The side of a block, or 0 or 1 for CSR.
    pub block_size: i32,
    /// The `warpla_order` within a block, which only BSR needs.
    pub block_order: i32,
    /// Where the three arrays are.
    pub memory: Memory,
}

impl Csr {
    fn block_size(&self) -> Result<usize> {
        Ok(size(self.block_size, "block_size")?.max(1))
    }

    /// The length of `values`.
    pub(crate) fn value_count(&self) -> Result<usize> {
        length(&[size(self.nnz, "nnz")?, self.block_size()?, self.block_size()?], "values")
    }

    /// # Safety
    /// The pointers must be null, or be to what the fields describe among the `arrays`. That must
    /// outlive the result.
    pub(crate) unsafe fn wrap(&self, arrays: Arrays) -> Result<CompressedRows> {
        let shape = (size(self.rows, "rows")?, size(self.columns, "columns")?);
        let block_size = self.block_size()?;
        let dtype = ScalarType::decode(self.scalar, "scalar")?.into();
        let index_type = IndexType::decode(self.index_type, "index_type")?;
        let offset_type = match self.offset_type {
            0 => index_type,
            own => IndexType::decode(own, "offset_type")?,
        };
        let base = self.index_base;
        require!(base == 0 || base == 1, "index_base must be 0 or 1, not {base}");
        let is_column_major =
            block_size > 1 && Order::decode(self.block_order, "block_order")? == Order::ColumnMajor;
        let offsets = (self.offsets, shape.0 / block_size + 1);
        let columns = (self.indices, size(self.nnz, "nnz")?);
        // SAFETY: the caller's promise.
        unsafe {
            Ok(CompressedRows {
                shape,
                block_size,
                is_column_major,
                counts_from_one: base == 1,
                offsets: offset_type.wrap(arrays, offsets, "offsets")?,
                columns: index_type.wrap(arrays, columns, "indices")?,
                values: arrays.vectors(dtype, self.values, (self.value_count()?, 1), "values")?,
            })
        }
    }
}
