//! Cholesky factors and their solves on the CPU. Only lower triangles are read.

use super::job::Members;
use super::lanes::{each, subtract_multiple};
use super::scaled_factor::ScaledFactor;
use super::{FINE, NOT_FINITE, SINGULAR};
use crate::scalar::Math;
use crate::{Result, Scalar, cpu, interrupt};

/// From this n on, each step is slow enough to check for Ctrl-C.
const SIZE_WORTH_A_CHECK: usize = 256;

/// A pivot of no more than 2 ε times its diagonal entry has no correct digit. Mirrors `pivot.cuh`.
#[inline(always)]
fn is_definite_pivot<T: Scalar>(pivot: f64, diagonal: f64) -> bool {
    pivot > 2.0 * T::EPSILON * diagonal.abs()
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
    let mut scaled = ScaledFactor::new(n)?;
    let mut keeps_a_digit = true;
    for (index, status) in task.statuses.host().iter_mut().enumerate() {
        let factor = &factors[index / task.repeats * n * n..][..n * n];
        if index % task.repeats == 0 {
            scaled.load(factor);
            keeps_a_digit = scaled.keeps_a_digit()?;
        }
        let b = &b[index * len..][..len];
        let x = &mut x[index * len..][..len];
        match columns {
            0 => {}
            1 => substitute(factor, (n, 1), x)?,
            _ => substitute(factor, (n, columns), x)?,
        }
        if keeps_a_digit {
            scaled.mend_range(columns, b, x)?;
        }
        *status = FINE;
        if !keeps_a_digit || !x.iter().all(|it| it.is_finite()) {
            let is_b_finite = b.iter().all(|it| it.is_finite());
            *status = if is_b_finite && is_lower_finite(factor, n) { SINGULAR } else { NOT_FINITE };
            x.fill(T::from_parts(f64::NAN, f64::NAN));
        }
    }
    Ok(())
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
