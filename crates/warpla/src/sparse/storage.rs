//! The two forms that a matrix's entries take, and the choice between them.

use std::sync::Arc;

use super::blend::Blend;
use super::csr::Csr;
use super::plain::Plain;
use super::sliced::Sliced;
use crate::operator::{FusedOperator, RowSizes, StoredMatrix};
use crate::{Array, Result, Scalar, View, ViewMut};

#[derive(Clone)]
pub(crate) enum Storage<T> {
    Plain(Arc<Plain<T>>),
    Sliced(Arc<Sliced<T>>),
}

/// Evaluates an expression for the matrix inside [`Storage`].
macro_rules! either_form {
    ($storage:expr, $matrix:ident => $body:expr) => {
        match $storage {
            Storage::Plain($matrix) => $body,
            Storage::Sliced($matrix) => $body,
        }
    };
}
pub(super) use either_form;

impl<T: Scalar> Storage<T> {
    pub fn plain(csr: Csr<T>) -> Result<Self> {
        Ok(Self::Plain(Arc::new(Plain::of_csr(csr)?)))
    }

    /// A copy in the form with the fastest product.
    pub fn prepared(csr: &Csr<T>) -> Result<Self> {
        Ok(match Sliced::if_faster(csr)? {
            Some(sliced) => Self::Sliced(Arc::new(sliced)),
            None => Self::Plain(Arc::new(Plain::packed(csr)?)),
        })
    }

    /// The same pattern and form, with values that are given in the order of CSR.
    pub(super) fn with_values(&self, values: Array<T>) -> Result<Self> {
        Ok(match self {
            Self::Plain(plain) => Self::Plain(Arc::new(plain.with_values(values))),
            Self::Sliced(sliced) => Self::Sliced(Arc::new(sliced.with_values(values)?)),
        })
    }

    /// For a matrix with narrow columns, as a prepared one has.
    pub fn to_csr(&self) -> Result<Csr<T>> {
        either_form!(self, matrix => matrix.to_csr())
    }

    /// y = A x, for `count` interleaved vectors.
    pub fn multiply_many(&self, count: usize, x: View<T>, y: ViewMut<T>) -> Result<()> {
        either_form!(self, matrix => matrix.multiply(count, x, Blend::overwriting(), y))
    }

    pub fn into_operator(self) -> Arc<dyn FusedOperator<T>> {
        either_form!(self, matrix => matrix)
    }

    /// The same, borrowed.
    pub fn operator(&self) -> &dyn FusedOperator<T> {
        either_form!(self, matrix => &**matrix)
    }
}

impl<T: Scalar> StoredMatrix<T> for Storage<T> {
    fn residual(&self, b: View<T>, x: View<T>, r: ViewMut<T>) -> Result<RowSizes> {
        either_form!(self, matrix => matrix.residual(b, x, r))
    }
}
