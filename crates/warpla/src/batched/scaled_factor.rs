//! Judging a Cholesky factor, and solving with it near the ends of the range, on the CPU.
//!
//! Let D hold the norms of L's rows, so that H = D⁻¹ L Lᴴ D⁻¹ has a unit diagonal. Rounding changes
//! H's entries by about ε whatever the units of the unknowns, and so D x by a share of about
//! ε √n ‖H⁻¹‖ in the Frobenius norm. A solve has no correct digit if that is above 1/2. The norm
//! costs n solves. So it is computed only if a *probe*, the solution of H z = ±1 with each sign
//! chosen to enlarge it, is not far below that limit.

use super::magnitude::{BIT, digits, level, range, times_two_to};
use crate::primitives::squared_norm_of_slice;
use crate::scalar::Math;
use crate::{Result, Scalar, cpu, interrupt};

/// Mirrors `pivot.cuh`, as do the next two.
fn most_inverse_norm<T: Scalar>(n: usize) -> f64 {
    0.5 / (T::EPSILON * (n as f64).sqrt())
}

/// A probe may fall short of the norm, so this keeps a third of the digits in reserve.
fn easy_probe_norm<T: Scalar>(n: usize) -> f64 {
    times_two_to(most_inverse_norm::<T>(n), -(digits::<T>() / 3 + 1))
}

/// While D and the largest element of D⁻¹ b are above this, no term that matters underflows.
fn least_safe_size<T: Scalar>() -> f64 {
    times_two_to(1.0, -range::<T>() / 3)
}

pub(super) struct ScaledFactor<T> {
    n: usize,
    /// D⁻¹ L, which is the factor of H.
    factor: Vec<T>,
    /// The diagonal of D.
    norms: Vec<f64>,
    vector: Vec<T>,
}

impl<T: Scalar> ScaledFactor<T> {
    pub fn new(n: usize) -> Result<Self> {
        Ok(Self { n, factor: cpu::zeros(n * n)?, norms: cpu::zeros(n)?, vector: cpu::zeros(n)? })
    }

    #[inline(always)]
    pub fn load(&mut self, factor: &[T]) {
        let n = self.n;
        for i in 0..n {
            let row = &mut self.factor[i * n..][..=i];
            row.copy_from_slice(&factor[i * n..][..=i]);
            row[i] = T::real(row[i].re());
            // Dividing by the largest element first keeps the squares in range.
            let largest = row.iter().map(|&it| larger_part(it)).fold(0.0, f64::max);
            row.iter_mut().for_each(|it| *it = it.scaled(largest.recip()));
            let norm = squared_norm_of_slice(row).sqrt();
            row.iter_mut().for_each(|it| *it = it.scaled(norm.recip()));
            self.norms[i] = largest * norm;
        }
    }

    /// Whether a solve has a correct digit. It has none if the factor is not finite.
    #[inline(always)]
    pub fn keeps_a_digit(&mut self) -> Result<bool> {
        self.solve(|_, sum| sum + T::real(1f64.copysign(sum.re())));
        if squared_norm_of_slice(&self.vector).sqrt() <= easy_probe_norm::<T>(self.n) {
            return Ok(true);
        }
        let mut squares = 0.0;
        for column in 0..self.n {
            interrupt::check()?;
            self.solve(|row, sum| if row == column { T::one() } else { sum });
            squares += squared_norm_of_slice(&self.vector);
        }
        Ok(squares.sqrt() <= most_inverse_norm::<T>(self.n))
    }

    /// Solves again for each column whose substitution has overflowed, or may have underflowed.
    #[inline(always)]
    pub fn mend_range(&mut self, columns: usize, b: &[T], x: &mut [T]) -> Result<()> {
        let least = least_safe_size::<T>();
        let has_safe_norms = self.norms.iter().all(|&norm| norm >= least);
        for column in 0..columns {
            let own_b = || b.iter().skip(column).step_by(columns);
            let is_safe = has_safe_norms
                && own_b().zip(&self.norms).any(|(&b, norm)| larger_part(b) >= least * norm)
                && x.iter().skip(column).step_by(columns).all(|x| x.is_finite());
            if !is_safe && own_b().any(|b| !b.is_zero()) {
                interrupt::check()?;
                self.solve_in_range(
                    |row| b[row * columns + column],
                    |row, value| x[row * columns + column] = value,
                )?;
            }
        }
        Ok(())
    }

    /// x = D⁻¹ H⁻¹ D⁻¹ b, with the powers of two kept apart until the end.
    #[cold]
    fn solve_in_range(
        &mut self,
        b: impl Fn(usize) -> T,
        mut store: impl FnMut(usize, T),
    ) -> Result<()> {
        let norms = cpu::listed(self.norms.iter().map(|&norm| libm::frexp(norm)))?;
        let sizes = norms.iter().enumerate().map(|(row, norm)| level(b(row)) / BIT - norm.1);
        // A quarter of the range is left for the solution to grow in.
        let shift = sizes.max().unwrap_or(0) - range::<T>() * 3 / 4;
        let over_norm = |row: usize, value: T, shift: i32| {
            let (fraction, exponent) = norms[row];
            times_two_to(value, shift - exponent).scaled(fraction.recip())
        };
        self.solve(|row, sum| sum + over_norm(row, b(row), -shift));
        self.vector.iter().enumerate().for_each(|(row, &z)| store(row, over_norm(row, z, shift)));
        Ok(())
    }

    /// Solves H z = b into `vector`. `add_right(row, sum)` adds b's element to the row's other terms.
    #[inline(always)]
    fn solve(&mut self, add_right: impl Fn(usize, T) -> T) {
        let row = |i: usize| &self.factor[i * self.n..][..=i];
        let z = &mut self.vector;
        for i in 0..self.n {
            let sum =
                row(i).iter().zip(&z[..i]).fold(T::zero(), |sum, (&l, &known)| sum - l * known);
            z[i] = add_right(i, sum).scaled(row(i)[i].re().recip());
        }
        for i in (0..self.n).rev() {
            let known = z[i].scaled(row(i)[i].re().recip());
            z[..i].iter_mut().zip(row(i)).for_each(|(it, l)| *it -= l.conj() * known);
            z[i] = known;
        }
    }
}

#[inline(always)]
fn larger_part<T: Scalar>(x: T) -> f64 {
    x.re().abs().max(x.im().abs())
}
