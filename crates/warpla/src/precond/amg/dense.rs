//! The coarsest level's inverse, as a dense matrix, which one launch applies.
//!
//! It is kept in double precision: rounded to single, the inverse of a slender part's matrix would
//! no longer be definite.

use super::diagonal::Nature;
use crate::cuda::{Grid, Source, WARP, source};
use crate::primitives::sum_of_pairs;
use crate::scalar::Math;
use crate::sparse::csr::{self, Csr};
use crate::{Array, Result, Scalar, View, ViewMut, cpu};

static KERNELS: Source = source!("dense.cu", csr::HEADER);

/// One block inverts the matrix, which takes tens of milliseconds at this size.
pub(super) const MOST_ROWS: usize = 512;
/// Mirrors `dense.cu`.
const THREADS: usize = 1024;

pub(super) struct DenseInverse<W> {
    pub rows: usize,
    /// Row by row.
    pub entries: Array<W>,
    /// Whether it has met a null vector, other than a row of zeros.
    pub is_singular: bool,
}

impl<W: Scalar> DenseInverse<W> {
    /// By Gauss-Jordan elimination down the diagonal.
    ///
    /// The pivot of step k is vᴴ A v, for the v of least energy with vₖ = 1 and zeros after it.
    /// Where that is noise beside Σ |vᵢ|² massᵢ, v is a null vector. Unknown k is then left out,
    /// and merely scaled, which solves a consistent singular system.
    pub fn new(a: &Csr<W>, masses: &Array<f64>, nature: Nature) -> Result<Self> {
        let rows = a.rows();
        let mut entries = Array::<W>::zeros(a.device(), rows * rows)?;
        let is_singular = match a.device().gpu() {
            Some(_) if rows == 0 => false,
            Some(gpu) => {
                let mut flag = Array::<u32>::zeros(a.device(), 1)?;
                let threads = THREADS.min(rows * WARP);
                let grid =
                    Grid::Blocks { count: 1, threads, shared_bytes: 2 * rows * size_of::<W>() };
                let is_definite = u32::from(nature.is_definite);
                let arguments =
                    (a.spans(), masses, nature.noise, is_definite, &mut entries, &mut flag);
                gpu.launch(&KERNELS, "invert_coarsest", grid, arguments)?;
                flag.get(0)? != 0
            }
            None => invert(a, masses.host(), nature, entries.host_mut())?,
        };
        Ok(Self { rows, entries, is_singular })
    }

    pub fn bytes(&self) -> usize {
        self.entries.bytes()
    }

    /// For `count` interleaved vectors.
    pub fn solve<S: Scalar>(&self, count: usize, b: View<S>, x: ViewMut<S>) -> Result<()> {
        if let Some(gpu) = b.device().gpu() {
            let grid = Grid::Threads(x.len() * WARP);
            let arguments = (self.rows as u32, count as u32, &self.entries, b, x);
            return gpu.launch_early(&KERNELS, "solve_coarsest", grid, arguments);
        }
        let x = x.host();
        for vector in 0..count {
            let b: Vec<W> =
                cpu::listed(b.host().iter().skip(vector).step_by(count).map(|it| it.cast()))?;
            let rows = self.entries.host().chunks(self.rows.max(1));
            for (x, row) in x.iter_mut().skip(vector).step_by(count).zip(rows) {
                *x = sum_of_pairs(row, &b, |entry, element| entry * element).cast();
            }
        }
        Ok(())
    }
}

/// Returns whether it has met a null vector.
fn invert<W: Scalar>(
    a: &Csr<W>,
    masses: &[f64],
    nature: Nature,
    inverse: &mut [W],
) -> Result<bool> {
    let mut is_singular = false;
    let n = a.rows();
    for row in 0..n {
        let (columns, values) = a.spans().host().row(row);
        for (&column, &value) in columns.iter().zip(values) {
            inverse[row * n + column as usize] = value;
        }
    }
    for k in 0..n {
        let of_earlier = (0..k).map(|i| inverse[i * n + k].squared_magnitude() * masses[i]);
        let mass = of_earlier.sum::<f64>() + masses[k];
        let pivot = std::mem::replace(&mut inverse[k * n + k], W::one());
        let size = if nature.is_definite { pivot.re() } else { pivot.magnitude() };
        let is_regular = size > nature.noise * mass;
        let reciprocal = if is_regular { W::one().over(pivot) } else { W::zero() };
        let pivot_row = cpu::listed(inverse[k * n..][..n].iter().map(|&it| reciprocal * it))?;
        for row in inverse.chunks_mut(n) {
            let factor = std::mem::replace(&mut row[k], W::zero());
            row.iter_mut().zip(&pivot_row).for_each(|(entry, &above)| *entry -= factor * above);
        }
        inverse[k * n..][..n].copy_from_slice(&pivot_row);
        if !is_regular && masses[k] > 0.0 {
            inverse[k * n + k] = W::real(1.0 / masses[k]);
            is_singular = true;
        }
    }
    Ok(is_singular)
}
