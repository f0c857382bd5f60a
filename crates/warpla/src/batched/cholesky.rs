//! Cholesky factors and their solves on the CPU. Only lower triangles are read.
//!
//! Let D hold the norms of L's rows, so that H = D⁻¹ L Lᴴ D⁻¹ has a unit diagonal. Rounding changes
//! H's entries by about ε whatever the units of the unknowns, and so a solution by about
//! ε √n ‖H⁻¹‖ in the Frobenius norm. A solve has no correct digit if that is above 1/2. The norm
//! costs n solves. So it is computed only if a *probe*, the solution of H z = ±1 with each sign
//! chosen to enlarge it, is not far below that limit.

use super::job::Members;
use super::lanes::{each, subtract_multiple};
use super::magnitude::{digits, times_two_to};
use super::{FINE, NOT_FINITE, SINGULAR};
use crate::primitives::squared_norm_of_slice;
use crate::scalar::Math;
use crate::{Result, Scalar, cpu, interrupt};

/// From this n on, each step is slow enough to check for Ctrl-C.
const SIZE_WORTH_A_CHECK: usize = 256;

/// A pivot of no more than 2 ε times its diagonal entry has no correct digit. Mirrors `pivot.cuh`.
#[inline(always)]
fn is_definite_pivot<T: Scalar>(pivot: f64, diagonal: f64) -> bool {
    pivot > 2.0 * T::EPSILON * diagonal.abs()
}

/// Mirrors `pivot.cuh`, as does the next.
fn most_inverse_norm<T: Scalar>(n: usize) -> f64 {
    0.5 / (T::EPSILON * (n as f64).sqrt())
}

/// A probe may fall short of the norm, so this keeps a third of the digits in reserve.
fn easy_probe_norm<T: Scalar>(n: usize) -> f64 {
    times_two_to(most_inverse_norm::<T>(n), -(digits::<T>() / 3 + 1))
}

fn is_lower_finite<T: Scalar>(a: &[T], n: usize) -> bool {
    let is_fine = |(i, row): (usize, &[T])| {
        row[i].re().is_finite() && row[..i].iter().all(|element| element.is_finite())
    };
    a.chunks_exact(n).enumerate().all(is_fine)
}

/// Factors `W` matrices at a time, one in each SIMD lane. Row j of the workspace is column j of L.
#[inline(always)]
pub(super) fn factor<T: Scalar, const W: usize>(task: Members<T>) -> Result<()> {
    let n = task.n;
    let (a, factors, statuses) = (task.a.host(), task.results.host(), task.statuses.host());
    let mut columns = cpu::zeros::<[T; W]>(n * n)?;
    for group in cpu::ranges(0..task.count, W) {
        let starts: [usize; W] = each(|lane| (group.start + lane).min(group.end - 1) * n * n);
        for i in 0..n {
            for j in 0..=i {
                columns[j * n + i] = each(|lane| a[starts[lane] + i * n + j]);
            }
        }
        let mut found = [FINE; W];
        for step in 0..n {
            if n >= SIZE_WORTH_A_CHECK {
                interrupt::check()?;
            }
            let (own, later) = columns[step * n..].split_at_mut(n);
            let pivots: [f64; W] = each(|lane| own[step][lane].re());
            found = each(|lane| {
                let diagonal = a[starts[lane] + step * (n + 1)].re();
                let holds = found[lane] != FINE || is_definite_pivot::<T>(pivots[lane], diagonal);
                if holds { found[lane] } else { step as i32 + 1 }
            });
            own[step] = each(|lane| T::real(pivots[lane].sqrt()));
            let reciprocals: [f64; W] = each(|lane| own[step][lane].re().recip());
            for element in &mut own[step + 1..] {
                *element = each(|lane| element[lane].scaled(reciprocals[lane]));
            }
            for (j, column) in (step + 1..).zip(later.chunks_exact_mut(n)) {
                subtract_multiple(&mut column[j..], each(|lane| own[j][lane].conj()), &own[j..]);
            }
        }
        for (lane, index) in group.enumerate() {
            let factor = &mut factors[starts[lane]..][..n * n];
            statuses[index] = found[lane];
            if found[lane] != FINE {
                factor.fill(T::from_parts(f64::NAN, f64::NAN));
                if !is_lower_finite(&a[starts[lane]..][..n * n], n) {
                    statuses[index] = NOT_FINITE;
                }
                continue;
            }
            for i in 0..n {
                let (lower, upper) = factor[i * n..][..n].split_at_mut(i + 1);
                lower.iter_mut().enumerate().for_each(|(j, it)| *it = columns[j * n + i][lane]);
                upper.fill(T::zero());
            }
        }
    }
    Ok(())
}

/// Solves L Lᴴ X = B.
#[inline(always)]
pub(super) fn solve<T: Scalar>(columns: usize, task: Members<T>) -> Result<()> {
    let (n, len) = (task.n, task.n * columns);
    let (factors, b, x) = (task.a.host(), task.b.host(), task.results.host());
    x.copy_from_slice(b);
    let mut condition = Condition::new(n)?;
    let mut keeps_a_digit = true;
    for (index, status) in task.statuses.host().iter_mut().enumerate() {
        let factor = &factors[index / task.repeats * n * n..][..n * n];
        if index % task.repeats == 0 {
            keeps_a_digit = condition.keeps_a_digit(factor)?;
        }
        let x = &mut x[index * len..][..len];
        match columns {
            0 => {}
            1 => substitute(factor, (n, 1), x)?,
            _ => substitute(factor, (n, columns), x)?,
        }
        *status = FINE;
        if !keeps_a_digit || !x.iter().all(|it| it.is_finite()) {
            let is_b_finite = b[index * len..][..len].iter().all(|it| it.is_finite());
            *status = if is_b_finite && is_lower_finite(factor, n) { SINGULAR } else { NOT_FINITE };
            x.fill(T::from_parts(f64::NAN, f64::NAN));
        }
    }
    Ok(())
}

/// The workspace for judging factors.
struct Condition<T> {
    n: usize,
    /// D⁻¹ L, which is the factor of H.
    scaled: Vec<T>,
    vector: Vec<T>,
}

impl<T: Scalar> Condition<T> {
    fn new(n: usize) -> Result<Self> {
        Ok(Self { n, scaled: cpu::zeros(n * n)?, vector: cpu::zeros(n)? })
    }

    /// Whether a solve with this factor has a correct digit. It has none if that is not finite.
    #[inline(always)]
    fn keeps_a_digit(&mut self, factor: &[T]) -> Result<bool> {
        let n = self.n;
        for i in 0..n {
            let row = &mut self.scaled[i * n..][..=i];
            row.copy_from_slice(&factor[i * n..][..=i]);
            row[i] = T::real(row[i].re());
            // Dividing by the largest element first keeps the squares in range.
            let largest = row.iter().map(|it| it.re().abs().max(it.im().abs())).fold(0.0, f64::max);
            row.iter_mut().for_each(|it| *it = it.scaled(largest.recip()));
            let norm = squared_norm_of_slice(row).sqrt();
            row.iter_mut().for_each(|it| *it = it.scaled(norm.recip()));
        }

        let probed = self.squares_of_solution(|_, sum| sum + T::real(1f64.copysign(sum.re())));
        if probed.sqrt() <= easy_probe_norm::<T>(n) {
            return Ok(true);
        }
        let mut squares = 0.0;
        for column in 0..n {
            interrupt::check()?;
            squares +=
                self.squares_of_solution(|row, sum| if row == column { T::one() } else { sum });
        }
        Ok(squares.sqrt() <= most_inverse_norm::<T>(n))
    }

    /// ‖z‖² for H z = b. `add_right(row, sum)` adds b's element to the forward substitution's sum.
    #[inline(always)]
    fn squares_of_solution(&mut self, add_right: impl Fn(usize, T) -> T) -> f64 {
        let row = |i: usize| &self.scaled[i * self.n..][..=i];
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
        squared_norm_of_slice(z)
    }
}

#[inline(always)]
fn substitute<T: Scalar>(factor: &[T], (n, columns): (usize, usize), x: &mut [T]) -> Result<()> {
    let subtract = |target: &mut [T], multiplier: T, known: &[T]| {
        target.iter_mut().zip(known).for_each(|(target, &known)| *target -= multiplier * known)
    };
    for (i, is_forwards) in (0..n).map(|i| (i, true)).chain((0..n).rev().map(|i| (i, false))) {
        if n.max(columns) >= SIZE_WORTH_A_CHECK {
            interrupt::check()?;
        }
        let (row, (earlier, rest)) = (&factor[i * n..][..=i], x.split_at_mut(i * columns));
        let own = &mut rest[..columns];
        if is_forwards {
            earlier.chunks_exact(columns).zip(row).for_each(|(known, &l)| subtract(own, l, known));
        }
        let reciprocal = row[i].re().recip();
        own.iter_mut().for_each(|it| *it = it.scaled(reciprocal));
        if !is_forwards {
            for (target, l) in earlier.chunks_exact_mut(columns).zip(row) {
                subtract(target, l.conj(), own);
            }
        }
    }
    Ok(())
}
