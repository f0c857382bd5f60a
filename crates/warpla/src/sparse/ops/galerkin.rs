//! The Galerkin product R A P.

use std::sync::OnceLock;

use super::hermitian_halves::{lower_half, plus_adjoint};
use super::product::{Factor, Order, ProductPlan, triple_product};
use crate::sparse::Pattern;
use crate::sparse::csr::Csr;
use crate::{Device, Result, Scalar};

/// What serves for any values on the same patterns.
pub(crate) struct Galerkin {
    /// That of the result.
    pattern: Pattern,
    /// The CPU needs none, unless the product fills in too much for one pass.
    whole: OnceLock<Plans>,
    /// For the lower half of A, once a Hermitian one has come.
    lower: OnceLock<Plans>,
}

/// The symbolic parts of A P and of R (A P).
struct Plans {
    right: ProductPlan,
    left: ProductPlan,
    /// That of the result. The columns of A P would take as much memory again.
    pattern: Pattern,
}

/// A test of a product's entries, before they are stored.
type Admits<'a> = &'a dyn Fn(usize) -> Result<bool>;

impl Plans {
    fn new<T: Scalar>(
        [r, a, p]: [Factor<T>; 3],
        [admits_right, admits_left]: [Admits; 2],
    ) -> Result<Option<(Self, Csr<T>)>> {
        let right = ProductPlan::new(a, p)?;
        if !admits_right(right.nnz())? {
            return Ok(None);
        }
        let ap = right.multiply(a, p, Order::Any)?;
        let left = ProductPlan::new(r, (&ap).into())?;
        if !admits_left(left.nnz())? {
            return Ok(None);
        }
        let result = left.multiply(r, (&ap).into(), Order::Ascending)?;
        Ok(Some((Self { right, left, pattern: result.pattern() }, result)))
    }

    fn multiply<T: Scalar>(&self, [r, a, p]: [Factor<T>; 3]) -> Result<Csr<T>> {
        let ap = self.right.multiply(a, p, Order::Any)?;
        self.left.multiply_again(r, (&ap).into(), &self.pattern.columns)
    }

    /// Multiplies by the plans that are kept, or makes and keeps them.
    fn multiply_kept<T: Scalar>(kept: &OnceLock<Self>, factors: [Factor<T>; 3]) -> Result<Csr<T>> {
        if let Some(plans) = kept.get() {
            return plans.multiply(factors);
        }
        let admits_all: Admits = &|_| Ok(true);
        let (plans, result) = Self::new(factors, [admits_all; 2])?.expect("nothing calls it off");
        kept.get_or_init(|| plans);
        Ok(result)
    }
}

impl Galerkin {
    /// Takes R A P. The two tests get the entries of its first half and of the result, and may call it
    /// off. A product that is much larger than A is tested before it is stored.
    pub fn new<T: Scalar>(
        factors: [&Csr<T>; 3],
        tests @ [admits_half, admits_whole]: [Admits; 2],
    ) -> Result<Option<(Self, Csr<T>)>> {
        let with_plans = |whole, result: Csr<T>| {
            (Self { pattern: result.pattern(), whole, lower: OnceLock::new() }, result)
        };
        if factors[1].device() == Device::CPU
            && let Some((result, half_entries)) = triple_product(factors)?
        {
            let is_admitted = admits_half(half_entries)? && admits_whole(result.nnz())?;
            return Ok(is_admitted.then(|| with_plans(OnceLock::new(), result)));
        }
        let planned = Plans::new(factors.map(Factor::from), tests)?;
        Ok(planned.map(|(whole, result)| with_plans(whole.into(), result)))
    }

    /// Frees the plans that only [`multiply`](Self::multiply) needs. It would make them again.
    pub fn expect_hermitian(&mut self) {
        self.whole.take();
    }

    /// R A P, for factors with the same patterns as the first.
    pub fn multiply<T: Scalar>(&self, factors: [&Csr<T>; 3]) -> Result<Csr<T>> {
        if factors[1].device() == Device::CPU
            && self.whole.get().is_none()
            && let Some((result, _)) = triple_product(factors)?
        {
            return Ok(Csr { shape: result.shape, ..self.pattern.with_values(result.values) });
        }
        Plans::multiply_kept(&self.whole, factors.map(Factor::from))
    }

    /// The same for a Hermitian A and R = Pᴴ. A GPU takes about half of the terms: if A = L + Lᴴ, the
    /// result is X + Xᴴ for X = R L P. The first call plans that product.
    pub fn multiply_hermitian<T: Scalar>(&self, [r, a, p]: [&Csr<T>; 3]) -> Result<Csr<T>> {
        // The CPU's one pass over the whole is quicker.
        let Some(gpu) = a.device().gpu() else { return self.multiply([r, a, p]) };
        let (lower, values) = lower_half(gpu, a)?;
        let mean_row_length = (a.mean_row_length() + 1.0) / 2.0;
        let lower = Factor { rows: lower.with_values(values.view()), mean_row_length, ..a.into() };
        let x = Plans::multiply_kept(&self.lower, [r.into(), lower, p.into()])?;
        plus_adjoint(gpu, &x, &self.pattern)
    }

    pub fn bytes(&self) -> usize {
        let all = self.whole.get().into_iter().chain(self.lower.get());
        all.map(|plans| plans.right.bytes() + plans.left.bytes()).sum()
    }
}
