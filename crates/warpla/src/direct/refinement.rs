//! Solving with the factors to full accuracy.

use super::Factorisation;
use crate::scalar::Math;
use crate::{Result, Scalar, cpu};

/// The right-hand sides that share a pass over the factors, from three on.
const LANES: usize = 8;

/// Refinement ends at a backward error of so many ε, or when a step fails to halve it.
const ROUNDINGS: f64 = 32.0;
const MOST_STEPS: usize = 8;

impl<W: Scalar> Factorisation<W> {
    /// Overwrites each b with A⁻¹ b or A⁻ᴴ b, refined to a backward error of about `epsilon`.
    pub fn solve(&self, vectors: &mut [Vec<W>], is_adjoint: bool, epsilon: f64) -> Result<()> {
        let lanes = if vectors.len() < 3 { 1 } else { LANES };
        cpu::try_for_each(vectors.chunks_mut(lanes), |group| match lanes {
            1 => self.solve_group::<1>(group, is_adjoint, epsilon),
            _ => self.solve_group::<LANES>(group, is_adjoint, epsilon),
        })
    }

    fn solve_group<const K: usize>(
        &self,
        vectors: &mut [Vec<W>],
        is_adjoint: bool,
        epsilon: f64,
    ) -> Result<()> {
        let (mut before, mut after) = (&self.scales.rows, &self.scales.columns);
        if is_adjoint {
            std::mem::swap(&mut before, &mut after);
        }
        let b = tabulated(before.iter().enumerate().map(|(row, &scale)| {
            std::array::from_fn(|k| vectors.get(k).map_or(W::zero(), |b| b[row].scaled(scale)))
        }))?;
        let x = self.refined::<K>(&b, is_adjoint, epsilon)?;
        for (k, vector) in vectors.iter_mut().enumerate() {
            for ((target, x), &scale) in vector.iter_mut().zip(&x).zip(after) {
                *target = x[k].scaled(scale);
            }
        }
        Ok(())
    }

    /// Iterative refinement on the scaled system (Arioli, Demmel and Duff, 1989). Each vector keeps
    /// only the steps that help it.
    fn refined<const K: usize>(
        &self,
        b: &[[W; K]],
        is_adjoint: bool,
        epsilon: f64,
    ) -> Result<Vec<[W; K]>> {
        let mut x = self.substitute(b, is_adjoint)?;
        let (mut residual, mut errors) = self.residual(b, &x, is_adjoint)?;
        let mut is_open = errors.map(|error| error > ROUNDINGS * epsilon);
        for _ in 0..MOST_STEPS {
            if !is_open.contains(&true) {
                break;
            }
            let mut next = self.substitute(&residual, is_adjoint)?;
            next.as_flattened_mut()
                .iter_mut()
                .zip(x.as_flattened())
                .for_each(|(next, &x)| *next += x);
            let next_errors;
            (residual, next_errors) = self.residual(b, &next, is_adjoint)?;
            for k in 0..K {
                is_open[k] &= next_errors[k] < 0.5 * errors[k];
                if is_open[k] {
                    x.iter_mut().zip(&next).for_each(|(x, next)| x[k] = next[k]);
                    errors[k] = next_errors[k];
                    is_open[k] = errors[k] > ROUNDINGS * epsilon;
                }
            }
        }
        Ok(x)
    }

    /// One solve with the factors, in the matrix's numbering.
    pub(super) fn substitute<const K: usize>(
        &self,
        b: &[[W; K]],
        is_adjoint: bool,
    ) -> Result<Vec<[W; K]>> {
        let (mut from, mut to) = (&self.analysis.row_order, &self.analysis.column_order);
        if is_adjoint {
            std::mem::swap(&mut from, &mut to);
        }
        let ordered = tabulated(from.iter().map(|&row| b[row as usize]))?;
        let solved = self.factors.solve(ordered, is_adjoint)?;
        let mut x = cpu::zeros::<[W; K]>(b.len())?;
        to.iter().zip(solved).for_each(|(&column, value)| x[column as usize] = value);
        Ok(x)
    }

    /// r = b − A x, and maxᵢ |rᵢ| / ((|A| |x| + |b|)ᵢ + √ε ‖x‖∞) for each vector. The last term
    /// spares the rows around which x is nearly zero.
    pub(super) fn residual<const K: usize>(
        &self,
        b: &[[W; K]],
        x: &[[W; K]],
        is_adjoint: bool,
    ) -> Result<(Vec<[W; K]>, [f64; K])> {
        let size = |value: W| value.re().abs() + value.im().abs();
        let a = self.scaled.spans().host();
        let mut residual = tabulated(b.iter().copied())?;
        let mut terms = tabulated(b.iter().map(|b| b.map(size)))?;
        cpu::with_simd(
            #[inline(always)]
            || {
                for row in 0..b.len() {
                    let (columns, values) = a.row(row);
                    for (&column, &value) in columns.iter().zip(values) {
                        let (to, from, value) = match is_adjoint {
                            true => (column as usize, row, value.conj()),
                            false => (row, column as usize, value),
                        };
                        let (residual, terms, x) = (&mut residual[to], &mut terms[to], x[from]);
                        for k in 0..K {
                            residual[k] -= value * x[k];
                            terms[k] += size(value * x[k]);
                        }
                    }
                }
            },
        );
        let (mut floors, mut errors) = ([f64::MIN_POSITIVE; K], [0.0_f64; K]);
        for x in x {
            (0..K).for_each(|k| floors[k] = floors[k].max(f64::EPSILON.sqrt() * size(x[k])));
        }
        for (residual, terms) in residual.iter().zip(terms) {
            for k in 0..K {
                let error = size(residual[k]) / (terms[k] + floors[k]);
                errors[k] = errors[k].max(if error.is_nan() { f64::INFINITY } else { error });
            }
        }
        Ok((residual, errors))
    }
}

/// The elements in memory that is quicker to touch for the first time than a growing vector's.
fn tabulated<E: bytemuck::Zeroable>(elements: impl ExactSizeIterator<Item = E>) -> Result<Vec<E>> {
    let mut all = cpu::zeros(elements.len())?;
    all.iter_mut().zip(elements).for_each(|(target, element)| *target = element);
    Ok(all)
}
