//! The residual as if in twice double precision (Ogita, Rump and Oishi's compensated dot product).
//!
//! For a singular system an iterate can grow until b − A x is nothing but rounding noise, which
//! may well be zero. Carrying each rounding error along keeps that from passing as convergence.

use crate::Scalar;
use crate::cuda::{Source, source};

pub(super) static HEADER: Source = source!("compensated.cuh");

/// A real sum, and the rounding errors that it has left out.
#[derive(Clone, Copy, Default)]
struct Compensated {
    sum: f64,
    error: f64,
}

impl Compensated {
    #[inline(always)]
    fn add_product(&mut self, a: f64, b: f64) {
        let product = a * b;
        let sum = self.sum + product;
        let taken = sum - self.sum;
        self.error += a.mul_add(b, -product) + ((self.sum - (sum - taken)) + (product - taken));
        self.sum = sum;
    }

    #[inline(always)]
    fn subtracted_from(self, b: f64) -> f64 {
        (b - self.sum) - self.error
    }
}

/// A row's product with x.
#[derive(Clone, Copy, Default)]
pub(super) struct RowTotal {
    re: Compensated,
    im: Compensated,
}

impl RowTotal {
    #[inline(always)]
    pub fn add_product<T: Scalar>(&mut self, value: T, x: T) {
        self.re.add_product(value.re(), x.re());
        if T::IS_COMPLEX {
            self.re.add_product(-value.im(), x.im());
            self.im.add_product(value.re(), x.im());
            self.im.add_product(value.im(), x.re());
        }
    }

    #[inline(always)]
    pub fn subtracted_from<T: Scalar>(self, b: T) -> T {
        T::from_parts(self.re.subtracted_from(b.re()), self.im.subtracted_from(b.im()))
    }
}
