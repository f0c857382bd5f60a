//! Vectors of any scalar type.

use std::path::Path;

use super::dtype::{DType, with_scalar};
use crate::distributed::Renumbering;
use crate::error::require;
use crate::group::Ranks;
use crate::io::{self, VectorFile};
use crate::scalar::Math;
use crate::sparse::interleaved;
use crate::{Array, Device, Result, Scalar, View, ViewMut, cpu};

/// One or more vectors, interleaved as the columns of a row-major matrix.
pub struct Vectors {
    dtype: DType,
    count: usize,
    bytes: Array<u8>,
}

impl Vectors {
    /// `elements` holds `count` vectors.
    pub fn new<T: Scalar>(elements: impl Into<Array<T>>, count: usize) -> Self {
        Self { dtype: DType::of::<T>(), count, bytes: elements.into().reinterpret() }
    }

    /// `count` vectors on the CPU, of which each has `rows` elements of this value.
    pub fn filled(dtype: DType, rows: usize, count: usize, value: f64) -> Result<Self> {
        let len = rows.saturating_mul(count);
        with_scalar!(dtype, T => Ok(Self::new(cpu::filled(len, T::real(value))?, count)))
    }

    /// A copy of some single vectors, which have one type, length and device.
    pub fn interleaving(columns: &[Self]) -> Result<Self> {
        require!(!columns.is_empty(), "there must be at least one vector");
        with_scalar!(columns[0].dtype, T => {
            let views = cpu::collect(columns.iter().map(Self::view::<T>))?;
            Ok(Self::new(interleaved::interleave(&views, None)?, columns.len()))
        })
    }

    /// A copy of each of the vectors.
    pub fn separated(&self) -> Result<Vec<Self>> {
        with_scalar!(self.dtype, T => {
            let columns = interleaved::separated(self.view::<T>()?, self.count)?;
            cpu::listed(columns.into_iter().map(|column| Self::new(column, 1)))
        })
    }

    /// Reads the vectors of a file, to the CPU.
    pub fn read(file: VectorFile, dtype: DType) -> Result<Self> {
        let count = file.count();
        with_scalar!(dtype, T => Ok(Self::new(file.read::<T>()?, count)))
    }

    /// Writes the vectors of which these are this rank's parts.
    pub fn write(&self, ranks: &Ranks, path: &Path) -> Result<()> {
        with_scalar!(self.dtype, T => {
            io::write_distributed_columns(ranks, path, self.count, self.view::<T>()?)
        })
    }

    /// See [`Renumbering::forward`].
    pub fn renumbered(&self, by: &Renumbering) -> Result<Self> {
        with_scalar!(self.dtype, T => Ok(Self::new(by.forward(self.count, self.view::<T>()?)?, self.count)))
    }

    /// See [`Renumbering::back`].
    pub fn numbered_back(&self, by: &Renumbering) -> Result<Self> {
        with_scalar!(self.dtype, T => Ok(Self::new(by.back(self.count, self.view::<T>()?)?, self.count)))
    }

    /// The type of their elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// How many vectors there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Where they are.
    pub fn device(&self) -> Device {
        self.bytes.device()
    }

    /// Overwrites the elements with as many of the same type, on whatever devices the two are.
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        source.require_type(self.dtype)?;
        self.bytes_mut().copy_from(source.bytes())
    }

    /// The elements, as bytes.
    pub(super) fn into_bytes(self) -> Array<u8> {
        self.bytes
    }

    pub(super) fn bytes(&self) -> View<'_, u8> {
        self.bytes.view()
    }

    /// The elements, as bytes that may be overwritten.
    pub fn bytes_mut(&mut self) -> ViewMut<'_, u8> {
        self.bytes.view_mut()
    }

    pub(super) fn view<T: Scalar>(&self) -> Result<View<'_, T>> {
        self.require_type(DType::of::<T>()).map(|()| self.bytes().cast())
    }

    pub(super) fn view_mut<T: Scalar>(&mut self) -> Result<ViewMut<'_, T>> {
        self.require_type(DType::of::<T>()).map(|()| self.bytes_mut().cast())
    }

    pub(super) fn require_type(&self, dtype: DType) -> Result<()> {
        require!(self.dtype == dtype, "expected an array of {dtype}, not of {}", self.dtype);
        Ok(())
    }
}
