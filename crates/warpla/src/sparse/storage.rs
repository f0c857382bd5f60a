//! The forms that a matrix's entries take, and the choice between them.

use std::sync::Arc;

use super::blend::Blend;
use super::csr::Csr;
use super::plain::Plain;
use super::sliced::Plan;
use super::sliced::Sliced;
use super::symmetric::Symmetric;
use crate::operator::{FusedOperator, RowSizes, StoredMatrix};
use crate::{Array, Result, Scalar, View, ViewMut};

#[derive(Clone)]
pub(crate) enum Storage<T> {
    Plain(Arc<Plain<T>>),
    Sliced(Arc<Sliced<T>>),
    Symmetric(Arc<Symmetric<T>>),
}

/// Evaluates an expression for the matrix inside [`Storage`].
macro_rules! either_form {
    ($storage:expr, $matrix:ident => $body:expr) => {
        match $storage {
            Storage::Plain($matrix) => $body,
            Storage::Sliced($matrix) => $body,
            Storage::Symmetric($matrix) => $body,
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
        match Self::if_faster_than_csr(csr)? {
            Some(storage) => Ok(storage),
            None => Ok(Self::Plain(Arc::new(Plain::packed(csr)?))),
        }
    }

    /// The same, rounded to `T`, unless that form is CSR.
    pub fn if_faster_than_csr<W: Scalar>(csr: &Csr<W>) -> Result<Option<Self>> {
        let plan = Plan::for_products(csr)?;
        if plan.favours_blocks()
            && let Some(symmetric) = Symmetric::if_faster(csr)?
        {
            return Ok(Some(Self::Symmetric(Arc::new(symmetric))));
        }
        plan.pays().then(|| Ok(Self::Sliced(Arc::new(plan.fill(csr.shape.1)?)))).transpose()
    }

    /// The same pattern, with values that are given in the order of CSR. The form stays too, unless
    /// they break its symmetry.
    pub(super) fn with_values(&self, values: Array<T>) -> Result<Self> {
        Ok(match self {
            Self::Plain(plain) => Self::Plain(Arc::new(plain.with_values(values))),
            Self::Sliced(sliced) => Self::Sliced(Arc::new(sliced.with_values(values)?)),
            Self::Symmetric(old) => match old.with_values(values.view())? {
                Some(symmetric) => Self::Symmetric(Arc::new(symmetric)),
                None => Self::prepared(&Csr { values, ..old.to_csr()? })?,
            },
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
