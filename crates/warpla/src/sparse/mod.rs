//! Sparse matrices, their formats and their products.

pub(crate) mod assemble;
mod blend;
mod checked;
mod compensated;
pub(crate) mod csr;
pub(crate) mod distributed;
mod fields;
mod indices;
pub(crate) mod interleaved;
mod modes;
mod multiply;
pub(crate) mod ops;
pub(crate) mod pattern;
mod permute;
mod plain;
mod properties;
pub(crate) mod sliced;
mod storage;
pub(crate) mod symmetric;
pub(crate) mod teams;
mod transpose;
mod values;

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use assemble::{Assembled, Blocks, EntryOrder, Major};
pub(crate) use checked::CheckedMatrix;
use csr::Csr;
use distributed::{Border, Outside};
pub(crate) use fields::Fields;
pub(crate) use modes::Modes;
pub(crate) use pattern::Pattern;
pub(crate) use permute::Permutation;
use plain::Plain;
pub(crate) use plain::run_product;
pub use properties::Properties;
pub(crate) use storage::Storage;
use storage::either_form;
use transpose::Transposed;

use crate::error::require;
use crate::group::{Group, Ranks};
use crate::{Array, Device, Error, Index, Result, Scalar};

/// A sparse matrix on one device, or [spread over ranks](crate::distributed) with a device for
/// each. Clones share the storage.
///
/// The constructors work on the device that holds the values. They accept entries in any order,
/// sum duplicates and keep stored zeros. Sorted CSR is used without a copy.
///
/// ```
/// use warpla::SparseMatrix;
///
/// let a = SparseMatrix::from_coo((2, 3), vec![0, 1, 0], vec![2, 0, 2], vec![1.0, 5.0, 2.0])?;
/// assert_eq!(a.multiply(&vec![1.0, 1.0, 10.0])?.to_vec()?, [30.0, 5.0]);
/// # Ok::<(), warpla::Error>(())
/// ```
#[derive(Clone)]
pub struct SparseMatrix<T> {
    /// The layouts of the rows and of the columns: which of them each rank owns. A process on its
    /// own is a group of one rank, which owns them all.
    pub(crate) group: Group,
    column_group: Group,
    /// This rank's entries in its own columns, with rows and columns counted from its first.
    storage: Storage<T>,
    /// Its entries in other ranks' columns: on the host, and ready for products.
    pub(crate) outside: Arc<Outside<T>>,
    pub(crate) border: Arc<Border<T>>,
    /// The entries of all ranks.
    nnz: usize,
    /// The unknowns of a node, the near-null space and the fields, as far as the caller has given them.
    block_size: Option<usize>,
    modes: Option<Arc<Modes>>,
    fields: Option<Arc<Fields>>,
    is_prepared: bool,
    /// Whether the caller named ranks, even if there is only one.
    pub(crate) was_given_ranks: bool,
    /// The order in which this rank's entries were given, unless that was the order of CSR.
    order: Option<Arc<EntryOrder>>,
    /// The latest transpose, whose pattern serves for the next.
    transposed: Arc<Mutex<Option<Transposed<T>>>>,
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
            .map(Self::assembled)
    }

    /// From compressed columns: column `j` holds the entries from `offsets[j]` to `offsets[j + 1]`.
    pub fn from_csc<O: Index, I: Index>(
        shape: (usize, usize),
        offsets: impl Into<Array<O>>,
        rows: impl Into<Array<I>>,
        values: impl Into<Array<T>>,
    ) -> Result<Self> {
        assemble::from_compressed(Major::Columns, shape, offsets.into(), rows.into(), values.into())
            .map(Self::assembled)
    }

    /// From compressed rows of dense blocks, each of `block_shape` and stored row by row. Square
    /// blocks set the [`block_size`](Self::block_size).
    pub fn from_bsr<O: Index, I: Index>(
        shape: (usize, usize),
        block_shape: (usize, usize),
        offsets: impl Into<Array<O>>,
        block_columns: impl Into<Array<I>>,
        values: impl Into<Array<T>>,
    ) -> Result<Self> {
        let (height, width) = block_shape;
        let assembled = assemble::from_blocks(
            shape,
            block_shape,
            Major::Rows,
            offsets.into(),
            block_columns.into(),
            values.into(),
        )?;
        Ok(Self {
            block_size: (height == width && height > 1).then_some(height),
            ..Self::assembled(assembled)
        })
    }

    /// From compressed rows of square blocks. With blocks of one entry, that is CSR.
    pub(crate) fn from_blocks<O: Index, I: Index>(
        shape: (usize, usize),
        Blocks { size, major }: Blocks,
        offsets: Array<O>,
        columns: Array<I>,
        values: Array<T>,
    ) -> Result<Self> {
        if size == 1 {
            return Self::from_csr(shape, offsets, columns, values);
        }
        let given = assemble::from_blocks(shape, (size, size), major, offsets, columns, values)?;
        Ok(Self { block_size: Some(size), ..Self::assembled(given) })
    }

    /// From a row, a column and a value for each entry.
    pub fn from_coo<I: Index>(
        shape: (usize, usize),
        rows: impl Into<Array<I>>,
        columns: impl Into<Array<I>>,
        values: impl Into<Array<T>>,
    ) -> Result<Self> {
        assemble::from_coordinates(shape, rows.into(), columns.into(), values.into())
            .map(Self::assembled)
    }

    fn assembled((plain, order): Assembled<T>) -> Self {
        let group = Group::alone(plain.shape.0);
        let column_group = Group::alone(plain.shape.1);
        Self {
            outside: Arc::default(),
            border: Border::none(&column_group, plain.device()).into(),
            group,
            column_group,
            nnz: plain.nnz(),
            storage: Storage::Plain(Arc::new(plain)),
            block_size: None,
            modes: None,
            fields: None,
            is_prepared: false,
            was_given_ranks: false,
            order: order.map(Arc::new),
            transposed: Arc::default(),
        }
    }

    pub(crate) fn plain(csr: Csr<T>) -> Result<Self> {
        Ok(Self::assembled((Plain::of_csr(csr)?, None)))
    }

    /// The same matrix, marked as having so many unknowns for each node or cell, side by side.
    /// Every rank's rows and columns must be whole blocks.
    pub fn with_block_size(self, block_size: usize) -> Result<Self> {
        self.group.together(|| {
            self.group.require_alike(block_size, "block_size")?;
            let rows = self.local_rows().len();
            let columns = self.local_columns().len();
            require!(
                block_size > 0
                    && rows.is_multiple_of(block_size)
                    && columns.is_multiple_of(block_size),
                "{rows} rows and {columns} columns cannot be cut into blocks of {block_size}{}",
                if self.group.is_alone() { "" } else { ": each rank must own whole blocks" }
            );
            Ok(())
        })?;
        Ok(Self { block_size: Some(block_size), ..self })
    }

    /// What a message calls the owner of the local rows.
    fn owner_of_rows(&self) -> &'static str {
        if self.group.is_alone() { "the matrix" } else { "this rank" }
    }

    /// The unknowns for each node or cell. It is 1 unless the matrix was given blocks.
    pub fn block_size(&self) -> usize {
        self.block_size.unwrap_or(1)
    }

    pub(crate) fn has_block_size(&self) -> bool {
        self.block_size.is_some()
    }

    /// The rows and the columns of all ranks.
    pub fn shape(&self) -> (usize, usize) {
        (self.size(), self.column_group.all_rows(self.local_columns().len()))
    }

    /// The rows of all ranks.
    pub fn size(&self) -> usize {
        self.group.all_rows(self.local_rows().len())
    }

    /// The stored entries of all ranks, zeros included.
    pub fn nnz(&self) -> usize {
        self.nnz
    }

    /// The processes that hold it.
    pub fn ranks(&self) -> &Ranks {
        &self.group
    }

    /// This rank's rows, and so its part of A x.
    pub fn local_rows(&self) -> Range<usize> {
        self.group.own_rows()
    }

    /// The columns that this rank owns, and so its part of x.
    pub fn local_columns(&self) -> Range<usize> {
        self.column_group.own_rows()
    }

    /// This rank's stored entries.
    pub fn local_nnz(&self) -> usize {
        either_form!(&self.storage, matrix => matrix.nnz()) + self.outside.columns().len()
    }

    /// Where this rank's rows are, and where their products run.
    pub fn device(&self) -> Device {
        either_form!(&self.storage, matrix => matrix.device())
    }

    /// The memory that this rank's entries take on its device.
    pub fn bytes(&self) -> usize {
        let outside = self.outside.columns().len() * (size_of::<u32>() + size_of::<T>());
        either_form!(&self.storage, matrix => matrix.bytes()) + outside
    }

    /// How the matrix is stored: each encoding's name and its number of entries.
    /// The names may change between releases.
    #[doc(hidden)]
    pub fn encodings(&self) -> Result<Vec<(&'static str, usize)>> {
        either_form!(&self.storage, matrix => matrix.encodings())
    }

    /// Inspects every entry for symmetry, the diagonal and NaN. It needs a matrix on one rank.
    pub fn properties(&self) -> Result<Properties> {
        Properties::of(&self.csr()?)
    }

    /// Copies the entries to the host. It needs a matrix on one rank, such as a
    /// [`local_part`](Self::local_part).
    pub fn to_csr(&self) -> Result<CsrArrays<T>> {
        let Csr { offsets, columns, values, .. } = self.csr()?;
        Ok(CsrArrays {
            offsets: offsets.to_vec()?,
            columns: columns.to_vec()?,
            values: values.to_vec()?,
        })
    }

    /// Whether the constructor was given the entries in another order than that of sorted CSR.
    pub(crate) fn was_reordered(&self) -> bool {
        self.order.is_some()
    }

    pub(crate) fn is_prepared(&self) -> bool {
        self.is_prepared
    }

    /// All entries, of a matrix on one rank. The arrays may be shared, and must not be written.
    pub(crate) fn csr(&self) -> Result<Csr<T>> {
        self.require_whole().and_then(|()| self.own_csr())
    }

    /// This rank's entries in its own columns. The arrays may be shared, and must not be written.
    pub(crate) fn own_csr(&self) -> Result<Csr<T>> {
        self.storage.to_csr()
    }

    fn require_whole(&self) -> Result<()> {
        require!(
            self.group.is_alone(),
            "this needs a whole matrix, but that one is spread over {} ranks",
            self.group.size()
        );
        Ok(())
    }

    pub(crate) fn require_whole_blocks(&self, size: usize) -> Result<()> {
        let rows = self.local_rows();
        require!(
            rows.is_empty() || rows.start.is_multiple_of(size.max(1)),
            "the rank's rows start at {}, which is within a block of {size}",
            rows.start
        );
        Ok(())
    }

    /// An error about this rank's own rows and columns, with its place numbered across the ranks.
    pub(crate) fn across(&self, mut error: Error) -> Error {
        if let Error::NotFinite { column: Some(column), .. } = &mut error {
            *column += self.local_columns().start;
        }
        error.with_rows(|row| self.local_rows().start + row)
    }

    fn order_on_host(&self) -> Result<Option<Arc<EntryOrder>>> {
        self.order.as_ref().map(|order| order.on_host().map(Arc::new)).transpose()
    }

    /// This matrix with its own entries in other storage, for which no transpose has been made.
    fn with_storage(&self, storage: Storage<T>) -> Self {
        Self { storage, transposed: Arc::default(), ..self.clone() }
    }

    /// Some entries, prepared if this matrix is.
    fn in_own_format<U: Scalar>(&self, csr: Csr<U>) -> Result<Storage<U>> {
        if self.is_prepared { Storage::prepared(&csr) } else { Storage::plain(csr) }
    }

    fn prepared_storage(&self) -> Result<Storage<T>> {
        if self.is_prepared {
            Ok(self.storage.clone())
        } else {
            Storage::prepared(&self.own_csr()?)
        }
    }
}

impl<T: Scalar> fmt::Debug for SparseMatrix<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rows, columns) = self.shape();
        write!(formatter, "SparseMatrix({rows} x {columns}, {} {} entries, ", self.nnz, T::NAME)?;
        if !self.group.is_alone() {
            write!(formatter, "rows {:?} ", self.local_rows())?;
        }
        write!(formatter, "on {})", self.device())
    }
}
