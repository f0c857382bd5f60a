//! How a product is combined with what its output held. Mirrors `blend.cuh`.

use crate::Scalar;
use crate::cuda::{Argument, Source, source};

pub(super) static HEADER: Source = source!("blend.cuh");

/// y = α product + β y
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Blend<T> {
    pub alpha: T,
    pub beta: T,
}

impl<T: Scalar> Blend<T> {
    pub fn overwriting() -> Self {
        Self { alpha: T::one(), beta: T::zero() }
    }

    /// [`store`](Self::store) for a run of rows. The solvers' case is a plain copy.
    #[inline(always)]
    pub fn store_all(self, products: &[T], y: &mut [T]) {
        if self.alpha.is_one() && self.beta.is_zero() {
            y.copy_from_slice(&products[..y.len()]);
        } else {
            y.iter_mut().zip(products).for_each(|(y, &product)| self.store(product, y));
        }
    }

    /// Factors of 1 and 0 are skipped, so that they cannot turn an infinity into NaN.
    #[inline(always)]
    pub fn store(self, product: T, y: &mut T) {
        let scaled = if self.alpha.is_one() { product } else { self.alpha * product };
        *y = if self.beta.is_zero() { scaled } else { scaled + self.beta * *y };
    }
}

impl<T: Scalar> Argument for Blend<T> {
    type Raw = Self;
    fn raw(self) -> Self {
        self
    }
    fn cuda_type() -> String {
        format!("Blend<{}>", T::CUDA_TYPE)
    }
}
