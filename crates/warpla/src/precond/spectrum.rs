//! Estimating the largest eigenvalue of M⁻¹ A.

use crate::cuda::{Grid, Source, source};
use crate::group::Group;
use crate::operator::FusedOperator;
use crate::primitives::{Sum, vector};
use crate::scalar::Math;
use crate::sparse::CheckedMatrix;
use crate::{Array, Result, Scalar, View, cpu, interrupt};

static KERNELS: Source = source!("spectrum.cu");

/// After k Lanczos steps the estimate is within about (ln n / 2k)² of the eigenvalue (Kuczyński and
/// Woźniakowski, 1992). That is 12% at worst for a million rows, and far less on a mesh.
const STEPS: usize = 20;

/// In magnitude, from below. It is 1 where there is nothing to go by.
pub(super) fn largest_eigenvalue<T: Scalar>(
    a: &CheckedMatrix<T>,
    matrix: &dyn FusedOperator<T>,
    inner: &dyn FusedOperator<T>,
    is_definite: bool,
) -> Result<f64> {
    let pencil = Pencil { matrix, inner, group: &a.group };
    let start = scrambled(a)?;
    let estimate = if is_definite { pencil.by_lanczos(start)? } else { pencil.by_powers(start)? };
    Ok(if estimate.is_normal() { estimate } else { 1.0 })
}

/// Pseudo-random numbers from −1 to 1, which depend only on the row's number across the ranks.
fn scrambled<T: Scalar>(a: &CheckedMatrix<T>) -> Result<Array<T>> {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    let rows = a.local_rows();
    let mut x = Array::unfilled(a.device(), rows.len())?;
    if let Some(gpu) = a.device().gpu() {
        let arguments = (rows.len() as u64, rows.start as u64, &mut x);
        gpu.launch(&KERNELS, "fill_scrambled", Grid::Threads(rows.len()), arguments)?;
    } else {
        cpu::fill_with(x.host_mut(), |row| {
            let bits = ((rows.start + row + 1) as u64).wrapping_mul(GOLDEN_RATIO);
            let bits = (bits ^ bits >> 32).wrapping_mul(GOLDEN_RATIO);
            T::real((bits >> 40) as f64 / f64::from(1 << 23) - 1.0)
        });
    }
    Ok(x)
}

struct Pencil<'a, T> {
    matrix: &'a dyn FusedOperator<T>,
    inner: &'a dyn FusedOperator<T>,
    group: &'a Group,
}

impl<T: Scalar> Pencil<'_, T> {
    /// The steps of CG give the Lanczos matrix, whose eigenvalues approach the extreme ones (Saad,
    /// section 6.7.3).
    fn by_lanczos(&self, mut r: Array<T>) -> Result<f64> {
        let mut p = Array::zeros(r.device(), r.len())?;
        let mut image = Array::unfilled(r.device(), r.len())?;
        let mut lanczos = Tridiagonal::default();
        let mut first_rho = None;
        let mut rho_before = f64::INFINITY;
        let mut alpha_before = f64::INFINITY;
        for _ in 0..STEPS {
            interrupt::check()?;
            let rho = self.apply_and_dot(self.inner, r.view(), &mut image)?;
            // Once the residual is rounding noise, the Krylov space holds all that it will.
            if rho <= T::EPSILON * *first_rho.get_or_insert(rho) {
                break;
            }
            let beta = rho / rho_before;
            vector::scale_and_add(image.view(), beta, p.view_mut())?;
            let alpha = rho / self.apply_and_dot(self.matrix, p.view(), &mut image)?;
            if !alpha.is_normal() {
                break;
            }
            lanczos.diagonal.push(1.0 / alpha + beta / alpha_before);
            lanczos.beside.push(beta.sqrt() / alpha_before);
            vector::scale_and_add(r.view(), -alpha, image.view_mut())?;
            std::mem::swap(&mut r, &mut image);
            (rho_before, alpha_before) = (rho, alpha);
        }
        Ok(lanczos.largest_eigenvalue())
    }

    /// y = operator x. Returns xᴴ y.
    fn apply_and_dot(
        &self,
        operator: &dyn FusedOperator<T>,
        x: View<T>,
        y: &mut Array<T>,
    ) -> Result<f64> {
        let mut sum = Sum::new(x.device())?;
        operator.apply_and_dot(x, y.view_mut(), x, &mut sum)?;
        Ok(self.group.total(sum.read()?)?.re())
    }

    /// The power method, which needs no symmetry.
    fn by_powers(&self, mut x: Array<T>) -> Result<f64> {
        let mut unit = Array::unfilled(x.device(), x.len())?;
        let mut image = Array::unfilled(x.device(), x.len())?;
        let mut length = self.group.norm(x.view())?;
        for _ in 0..STEPS {
            interrupt::check()?;
            vector::scale(x.view(), 1.0 / length, unit.view_mut())?;
            self.matrix.apply(unit.view(), image.view_mut())?;
            self.inner.apply(image.view(), x.view_mut())?;
            length = self.group.norm(x.view())?;
        }
        Ok(length)
    }
}

/// It is symmetric, and `beside[k]` couples row k to the one before.
#[derive(Default)]
struct Tridiagonal {
    diagonal: Vec<f64>,
    beside: Vec<f64>,
}

impl Tridiagonal {
    /// By bisection: λ is above all eigenvalues if λ I − T has only positive pivots.
    fn largest_eigenvalue(&self) -> f64 {
        let largest_of = |entries: &[f64]| entries.iter().fold(0.0, |most, it| it.abs().max(most));
        let is_above_all = |lambda: f64| {
            let mut pivot = f64::INFINITY;
            self.diagonal.iter().zip(&self.beside).all(|(diagonal, beside)| {
                pivot = lambda - diagonal - beside * (beside / pivot);
                pivot > 0.0
            })
        };
        let mut below = 0.0;
        let mut above = largest_of(&self.diagonal) + 2.0 * largest_of(&self.beside);
        for _ in 0..f32::MANTISSA_DIGITS {
            let middle = (below + above) / 2.0;
            if is_above_all(middle) { above = middle } else { below = middle }
        }
        above
    }
}
