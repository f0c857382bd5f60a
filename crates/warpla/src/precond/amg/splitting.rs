//! The coarse and fine points of classical coarsening, and the rules that both devices interpolate by.

use super::diagonal::Diagonal;
use crate::graph::Labels;
use crate::sparse::csr::Csr;
use crate::{Array, Scalar};

/// A row of P keeps this many weights, which is the usual choice with extended+i. These three
/// constants mirror `classical.cu`.
pub(super) const MOST_WEIGHTS: usize = 4;
/// It also drops those below this share of its greatest, which saves a tenth of the coarse entries
/// and costs no steps.
pub(super) const LEAST_SHARE: f64 = 0.2;
/// A row of P adds up to 1 where A's adds up to 0. A sum beyond this shows that ãᵢᵢ has cancelled,
/// and is replaced by 1.
pub(super) const GREATEST_ROW_SUM: f64 = 1.5;

/// How strongly an entry draws its row's unknown towards its column's. Positive couplings, as from
/// poor elements, have a negative pull and are never strong.
#[inline(always)]
pub(super) fn pull<W: Scalar>(value: W, inverse: W) -> f64 {
    -(value * inverse).re()
}

/// A matrix whose points are coarse, fine or lone.
pub(super) struct Splitting<'a, W> {
    pub a: &'a Csr<W>,
    pub diagonal: &'a Diagonal<W>,
    pub least_pulls: Array<f64>,
    pub coarse: Labels,
}
