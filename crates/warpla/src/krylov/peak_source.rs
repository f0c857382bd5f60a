//! The mark of an iterate that has grown along a null vector.
//!
//! A vector that A maps to zero adds to the terms t = |A| |x| but not to the residual. So an x that
//! has grown along one has a small backward error even if the system has no solution. But b is then
//! lost in rounding wherever the terms are largest. With uᵢ = tᵢ / mᵢ, the *peak source*
//! maxᵢ (|bᵢ| / mᵢ) (uᵢ / ‖u‖∞)⁸ / ‖u‖∞ measures that. The power lets rows count only if their terms
//! are near the largest. Here mᵢ is a row's largest entry, or 1 for the rows that decide ‖r‖.

use crate::cuda::{Grid, Source, source};
use crate::operator::RowSizes;
use crate::scalar::Math;
use crate::{Array, Result, Scalar, View, cpu};

static KERNELS: Source = source!("peak_source.cu");

/// Of this rank's rows. `peak` is ‖u‖∞ over all ranks, and `is_scaled` tells which m is meant.
pub(super) fn peak_source<T: Scalar>(
    b: View<T>,
    sizes: &RowSizes,
    peak: f64,
    is_scaled: bool,
) -> Result<f64> {
    if let Some(gpu) = b.device().gpu() {
        let mut bits = Array::<u64>::zeros(b.device(), 1)?;
        let arguments = (
            b.len() as u64,
            b,
            &sizes.terms,
            &sizes.largest,
            peak,
            u32::from(is_scaled),
            &mut bits,
        );
        gpu.launch(&KERNELS, "find_peak_source", Grid::Resident(b.len()), arguments)?;
        return Ok(f64::from_bits(bits.get(0)?));
    }
    let (b, terms, largest) = (b.host(), sizes.terms.host(), sizes.largest.host());
    let of_rows = cpu::largest(b.len(), |row| {
        let scale = if is_scaled { largest[row] } else { 1.0 };
        let share = |size: f64| if scale > 0.0 { size / scale / peak } else { 0.0 };
        share(b[row].magnitude()) * share(terms[row]).powi(8)
    });
    Ok(of_rows.max(0.0))
}
