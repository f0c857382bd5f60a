//! Sparse matrices, their formats and their products.

pub(crate) mod assemble;
mod blend;
pub(crate) mod csr;
mod permute;
mod plain;
mod properties;
pub(crate) mod sliced;

use std::fmt;
use std::sync::Arc;

use assemble::Major;
use blend::Blend;
use csr::Csr;
pub(crate) use permute::Permutation;
pub use properties::Properties;
use sliced::Sliced;

use crate::operator::apply_checked;
use crate::primitives::vector;
use crate::{Array, Device, Index, Operator, Result, Scalar, View, ViewMut};

/// A sparse matrix on one device. Clones share the storage.
///
/// The constructors work on the device that holds the values. They accept entries in any order,
/// sum duplicates and keep stored zeros. Sorted CSR with 32-bit columns is used without a copy.
///
/// ```
/// use warpla::SparseMatrix;
///
/// let a = SparseMatrix::from_coo((2, 3), vec![0, 1, 0], vec![2, 0, 2], vec![1.0, 5.0, 2.0])?;
/// assert_eq!(a.multiply(&vec![1.0, 1.0, 10.0])?.to_vec()?, [30.0, 5.0]);
/// # Ok::<(), warpla::Error>(())
/// ```
#[derive(Clone)]
pub struct SparseMatrix<T>(Storage<T>);

#[derive(Clone)]
enum Storage<T> {
    Plain(Arc<Csr<T>>),
    Prepared(Arc<Sliced<T>>),
}

/// A matrix as CSR arrays on the host, with sorted rows and no duplicates.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CsrArrays<T> {
    /// Row `i` holds the entries from `offsets[i]` to `offsets[i + 1]`.
    pub offsets: Vec<u64>,
    /// Each entry's column.
    pub columns: Vec<u32>,
    /// Each entry's value.
    pub values: Vec<T>,
}

impl<T: Scalar> SparseMatrix<T> {
    /// From compressed rows: row `i` holds the entries from `offsets[i]` to `offsets[i + 1]`.
    pub fn from_csr<O: Index, I: Index>(
        shape: (usize, usize),
        offsets: impl Into<Array<O>>,
        columns: impl Into<Array<I>>,
        values: impl Into<Array<T>>,
    ) -> Result<Self> {
        assemble::from_compressed(Major::Rows, shape, offsets.into(), columns.into(), values.into())
            .map(Self::plain)
    }

    /// From compressed columns: column `j` holds the entries from `offsets[j]` to `offsets[j + 1]`.
    pub fn from_csc<O: Index, I: Index>(
        shape: (usize, usize),
        offsets: impl Into<Array<O>>,
        rows: impl Into<Array<I>>,
        values: impl Into<Array<T>>,
    ) -> Result<Self> {
        assemble::from_compressed(Major::Columns, shape, offsets.into(), rows.into(), values.into())
            .map(Self::plain)
    }

    /// From a row, a column and a value for each entry.
    pub fn from_coo<I: Index>(
        shape: (usize, usize),
        rows: impl Into<Array<I>>,
        columns: impl Into<Array<I>>,
        values: impl Into<Array<T>>,
    ) -> Result<Self> {
        assemble::from_coordinates(shape, rows.into(), columns.into(), values.into())
            .map(Self::plain)
    }

    pub(crate) fn plain(csr: Csr<T>) -> Self {
        Self(Storage::Plain(Arc::new(csr)))
    }

    /// The same matrix in the format with the fastest product. A solver does this by itself.
    pub fn prepare(&self) -> Result<Self> {
        Ok(Self(Storage::Prepared(self.sliced()?)))
    }

    /// The same matrix on a device, for free if it is there already.
    pub fn to_device(&self, device: Device) -> Result<Self> {
        Ok(match &self.0 {
            _ if self.device() == device => self.clone(),
            Storage::Plain(csr) => Self::plain(csr.to_device(device)?),
            Storage::Prepared(sliced) => {
                Self(Storage::Prepared(Arc::new(sliced.to_device(device)?)))
            }
        })
    }

    /// Rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        match &self.0 {
            Storage::Plain(csr) => csr.shape,
            Storage::Prepared(sliced) => sliced.shape,
        }
    }

    /// Stored entries, zeros included.
    pub fn nnz(&self) -> usize {
        match &self.0 {
            Storage::Plain(csr) => csr.nnz(),
            Storage::Prepared(sliced) => sliced.nnz(),
        }
    }

    /// Where the matrix is, and where its products run.
    pub fn device(&self) -> Device {
        match &self.0 {
            Storage::Plain(csr) => csr.device(),
            Storage::Prepared(sliced) => sliced.device(),
        }
    }

    /// The memory that it takes on its device.
    pub fn bytes(&self) -> usize {
        match &self.0 {
            Storage::Plain(csr) => csr.bytes(),
            Storage::Prepared(sliced) => sliced.bytes(),
        }
    }

    /// A x, on the device that holds `x`. [`Operator::apply`] writes into your own array instead.
    pub fn multiply<'a>(&self, x: impl Into<View<'a, T>>) -> Result<Array<T>> {
        let x = x.into();
        let mut y = Array::unfilled(x.device(), self.shape().0)?;
        self.apply(x, y.view_mut())?;
        Ok(y)
    }

    /// y = α A x + β y. With β = 0, whatever `y` held is ignored, even NaN.
    pub fn multiply_add(&self, alpha: T, x: View<T>, beta: T, mut y: ViewMut<T>) -> Result<()> {
        if beta.is_zero() || y.device() == self.device() {
            return apply_checked(self, x, y, |x, y| match &self.0 {
                Storage::Plain(csr) => plain::multiply(csr, x, Blend { alpha, beta }, y),
                Storage::Prepared(sliced) => sliced.multiply(x, Blend { alpha, beta }, y),
            });
        }
        let mut moved = y.view().to_device(self.device())?;
        self.multiply_add(alpha, x, beta, moved.view_mut())?;
        y.copy_from(moved.view())
    }

    /// Aᵀ, as a copy that is prepared if this matrix is. Its products repeat bit for bit.
    pub fn transpose(&self) -> Result<Self> {
        self.in_same_format(assemble::transpose(&*self.csr()?)?)
    }

    /// The conjugate transpose, as a copy that is prepared if this matrix is.
    pub fn adjoint(&self) -> Result<Self> {
        let mut transposed = assemble::transpose(&*self.csr()?)?;
        vector::conjugate(transposed.values.view_mut())?;
        self.in_same_format(transposed)
    }

    fn in_same_format(&self, csr: Csr<T>) -> Result<Self> {
        match self.0 {
            Storage::Plain(_) => Ok(Self::plain(csr)),
            Storage::Prepared(_) => Self::plain(csr).prepare(),
        }
    }

    /// How a prepared matrix stores its columns: each encoding's name and its number of entries.
    /// The names may change between releases.
    pub fn encodings(&self) -> Result<Vec<(&'static str, usize)>> {
        match &self.0 {
            Storage::Plain(csr) => Ok(vec![("csr", csr.nnz())]),
            Storage::Prepared(sliced) => sliced.encodings(),
        }
    }

    /// Inspects every entry for symmetry, the diagonal and NaN.
    pub fn properties(&self) -> Result<Properties> {
        Properties::of(&*self.csr()?)
    }

    /// Copies the entries to the host.
    pub fn to_csr(&self) -> Result<CsrArrays<T>> {
        let csr = self.csr()?;
        let (offsets, columns) = (csr.offsets.to_vec()?, csr.columns.to_vec()?);
        Ok(CsrArrays { offsets, columns, values: csr.values.to_vec()? })
    }

    pub(crate) fn csr(&self) -> Result<Arc<Csr<T>>> {
        match &self.0 {
            Storage::Plain(csr) => Ok(csr.clone()),
            Storage::Prepared(sliced) => Ok(Arc::new(sliced.to_csr()?)),
        }
    }

    pub(crate) fn sliced(&self) -> Result<Arc<Sliced<T>>> {
        match &self.0 {
            Storage::Plain(csr) => Ok(Arc::new(Sliced::new(csr.spans(), csr.shape.1)?)),
            Storage::Prepared(sliced) => Ok(sliced.clone()),
        }
    }
}

impl<T: Scalar> Operator<T> for SparseMatrix<T> {
    fn shape(&self) -> (usize, usize) {
        self.shape()
    }

    fn device(&self) -> Device {
        self.device()
    }

    fn apply(&self, x: View<T>, y: ViewMut<T>) -> Result<()> {
        self.multiply_add(T::one(), x, T::zero(), y)
    }
}

impl<T: Scalar> fmt::Debug for SparseMatrix<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((rows, columns), nnz, device) = (self.shape(), self.nnz(), self.device());
        write!(
            formatter,
            "SparseMatrix({rows} x {columns}, {nnz} {} entries, on {device})",
            T::NAME
        )
    }
}
