//! The Galerkin product R A P.

use super::product::{Order, ProductPlan};
use crate::sparse::csr::Csr;
use crate::{Array, Result, Scalar};

/// The symbolic parts of A P and of R (A P), which serve for any values on the same patterns.
pub(crate) struct Galerkin {
    half: ProductPlan,
    whole: ProductPlan,
    /// Those of the result. Those of A P would take as much memory again.
    columns: Array<u32>,
}

impl Galerkin {
    /// Plans R A P and takes it. The two tests get the entries of A P and of the result before
    /// those are stored, and may call the product off.
    pub fn new<T: Scalar>(
        [r, a, p]: [&Csr<T>; 3],
        admits_half: impl FnOnce(usize) -> Result<bool>,
        admits_whole: impl FnOnce(usize) -> Result<bool>,
    ) -> Result<Option<(Self, Csr<T>)>> {
        let half = ProductPlan::new(a.into(), p.into())?;
        if !admits_half(half.nnz())? {
            return Ok(None);
        }
        let ap = half.multiply(a.into(), p.into(), Order::Any)?;
        let whole = ProductPlan::new(r.into(), (&ap).into())?;
        if !admits_whole(whole.nnz())? {
            return Ok(None);
        }
        let result = whole.multiply(r.into(), (&ap).into(), Order::Ascending)?;
        Ok(Some((Self { half, whole, columns: result.columns.share() }, result)))
    }

    /// R A P, for factors with the patterns that were planned.
    pub fn multiply<T: Scalar>(&self, r: &Csr<T>, a: &Csr<T>, p: &Csr<T>) -> Result<Csr<T>> {
        let ap = self.half.multiply(a.into(), p.into(), Order::Any)?;
        self.whole.multiply_again(r.into(), (&ap).into(), &self.columns)
    }

    pub fn bytes(&self) -> usize {
        self.half.bytes() + self.whole.bytes()
    }
}
