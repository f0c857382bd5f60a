//! The product of two sparse matrices, row by row (Gustavson, 1978).
//!
//! The symbolic part counts each row of the result, and the numeric part fills it. An entry adds up
//! its terms in the order of the left factor's row, so results repeat bit for bit. Entries that
//! cancel stay stored.

mod cpu;
mod cuda;
mod triple;

pub(super) use triple::triple_product;

use crate::primitives::exclusive_scan;
use crate::sparse::csr::{Csr, RowSpans};
use crate::{Array, Result, Scalar};

/// One side of a product. Its rows may be unsorted, and on the left may repeat a column.
#[derive(Clone, Copy)]
pub(crate) struct Factor<'a, T> {
    pub rows: RowSpans<'a, T>,
    pub columns: usize,
    /// An estimate, which only steers the speed.
    pub mean_row_length: f64,
}

impl<'a, T: Scalar> From<&'a Csr<T>> for Factor<'a, T> {
    fn from(a: &'a Csr<T>) -> Self {
        Self { rows: a.spans(), columns: a.shape.1, mean_row_length: a.mean_row_length() }
    }
}

/// The order of the entries within each row of a result. Mirrors `hashed.cu`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    Ascending,
    /// It may differ from run to run. That saves the sort, for a result that only serves as the
    /// right side of another product, or is searched in full.
    Any,
    /// That of an earlier result, whose columns are kept.
    Known,
}

/// The symbolic part of a product, which serves for any values on the same patterns.
pub(crate) struct ProductPlan {
    shape: (usize, usize),
    offsets: Array<u64>,
    nnz: usize,
    /// On a GPU, which rows need larger hash tables than most.
    tiers: cuda::Tiers,
}

impl ProductPlan {
    pub fn new<T: Scalar>(a: Factor<T>, b: Factor<T>) -> Result<Self> {
        let device = a.rows.values.device();
        let rows = a.rows.rows();
        let mut offsets = Array::unfilled(device, rows + 1)?;
        let (nnz, tiers) = match device.gpu() {
            Some(gpu) => cuda::count(gpu, a, b, &mut offsets)?,
            None => (cpu::count(a, b, &mut offsets.host_mut()[..rows])?, cuda::Tiers::default()),
        };
        exclusive_scan(offsets.view_mut())?;
        Ok(Self { shape: (rows, b.columns), offsets, nnz, tiers })
    }

    /// The entries of the result.
    pub fn nnz(&self) -> usize {
        self.nnz
    }

    pub fn bytes(&self) -> usize {
        self.offsets.bytes()
    }

    /// A B, for factors with the patterns that were planned.
    pub fn multiply<T: Scalar>(&self, a: Factor<T>, b: Factor<T>, order: Order) -> Result<Csr<T>> {
        assert!(order != Order::Known, "that needs the columns");
        self.fill(a, b, order, Array::unfilled(self.offsets.device(), self.nnz)?)
    }

    /// The same, given the columns of an earlier result, which saves finding their order.
    pub fn multiply_again<T: Scalar>(
        &self,
        a: Factor<T>,
        b: Factor<T>,
        columns: &Array<u32>,
    ) -> Result<Csr<T>> {
        self.fill(a, b, Order::Known, columns.share())
    }

    fn fill<T: Scalar>(
        &self,
        a: Factor<T>,
        b: Factor<T>,
        order: Order,
        columns: Array<u32>,
    ) -> Result<Csr<T>> {
        let values = Array::unfilled(columns.device(), self.nnz)?;
        let mut c = Csr { shape: self.shape, offsets: self.offsets.share(), columns, values };
        match (c.device().gpu(), order) {
            (Some(gpu), _) => cuda::fill(gpu, a, b, (&self.tiers, order), &mut c)?,
            (None, Order::Known) => cpu::fill_values(a, b, &mut c)?,
            (None, _) => cpu::fill(a, b, order, &mut c)?,
        }
        Ok(c)
    }
}

/// A B, for a product that is taken once.
pub(crate) fn product<T: Scalar>(a: Factor<T>, b: Factor<T>, order: Order) -> Result<Csr<T>> {
    ProductPlan::new(a, b)?.multiply(a, b, order)
}
