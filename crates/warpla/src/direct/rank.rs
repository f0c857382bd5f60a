//! Telling a singular matrix from its factors.
//!
//! Rounding seldom leaves such a matrix an exact zero as a pivot, and no bound on its size tells
//! that noise from a small true pivot. So where there are small pivots, inverse iteration decides.

use super::Factorisation;
use crate::primitives::vector;
use crate::scalar::Math;
use crate::{Result, Scalar, cpu};

/// A matrix with entries of about 1 is singular if it shrinks some vector to this.
pub(super) const NEGLIGIBLE: f64 = 8.0 * f64::EPSILON;
/// No pivot above this is taken for noise.
const SMALL_PIVOT: f64 = 1e-8;
/// The noise in the null pivots of one matrix is mostly within this factor.
const SPREAD: f64 = 1e3;
/// With sound factors, a step of refinement leaves less than this share of any error.
const CONTRACTION: f64 = 0.1;

impl<W: Scalar> Factorisation<W> {
    /// If the factors have noise for pivots, what must count as zero to be rid of them.
    pub(super) fn noise_level(&self, negligible: f64) -> Result<Option<f64>> {
        let least_pivot = self.factors.largest_inverse().recip();
        let is_noise =
            least_pivot < SMALL_PIVOT && negligible < SMALL_PIVOT && self.has_null_vector()?;
        Ok(is_noise.then(|| (SPREAD * least_pivot.max(negligible)).min(SMALL_PIVOT)))
    }

    /// One solve turns any vector towards the least singular one, v. Either the adjoint solve then
    /// shows a huge inverse, or refinement cannot recover v from A v.
    pub fn has_null_vector(&self) -> Result<bool> {
        let norm = |x: &[[W; 1]]| vector::norm(x.as_flattened().into());
        // Multiples of the golden ratio follow no pattern of the matrix.
        let start = (0..self.size()).map(|row| (row as f64 * 0.618_033_988_749_895).fract() - 0.3);
        let mut v = self.substitute(&cpu::listed(start.map(|it| [W::real(it)]))?, false)?;
        let length = norm(&v)?;
        v.iter_mut().for_each(|[element]| *element = element.scaled(length.recip()));

        let growth = norm(&self.substitute(&v, true)?)?;
        let (minus_image, _) = self.residual(&cpu::zeros(v.len())?, &v, false)?;
        let mut error = self.substitute(&minus_image, false)?;
        error.iter_mut().zip(v).for_each(|([error], [element])| *error += element);
        let is_regular = growth * NEGLIGIBLE < 1.0 && norm(&error)? < CONTRACTION;
        Ok(!is_regular)
    }
}
