//! Scaling and squaring without subtraction, for a small chain (after Xue and Ye, 2013).
//!
//! With Λ a power of two and N = I + Q/Λ, E = e^(Q/Λ) is a Taylor series in the nonnegative N. Squaring
//! it k times gives the matrix for the time 2ᵏ/Λ, and a time's binary digits say which of those to apply.
//! Every entry keeps a small relative error, which each squaring doubles. So the first squarings are in
//! twice double precision. In discrete time, E is P with each row scaled to a sum of one.

use super::double_double::{Matrix, PAIR_ROUNDING, Pair, Row};
use super::poisson::Weights;
use super::problem::Problem;
use crate::direct::multiply_dense;
use crate::markov::answer::ROUNDING;
use crate::markov::linear::Direction;
use crate::markov::values::Values;
use crate::markov::{Answer, Kind, Method, Query};
use crate::primitives::dot_of_slices;
use crate::{Device, Error, Result, cpu, interrupt};

/// Smaller entries are set to zero, as their low parts would underflow.
const FLUSHED: f64 = 1e-290;
/// The terms of the Taylor series. Those after them sum to less than 1/165!, which is below `FLUSHED`.
const TERMS: usize = 166;
/// The seconds for a multiplication with its addition on two cores: in pairs, and in doubles.
const SECONDS: (f64, f64) = (0.3e-9, 0.03e-9);
/// The share of the tolerance that the squarings in doubles may use.
const FOR_DOUBLES: f64 = 1e-2;
/// Up to this size all squarings are in pairs, since they cost next to nothing.
const TINY: usize = 32;
const ROWS_PER_TASK: usize = 128;

/// How many of the last squarings can be in doubles. The first adds size + 2 roundings, and each doubles
/// the error so far.
fn squarings_in_doubles(query: Query, size: usize) -> f64 {
    let room = FOR_DOUBLES * query.tolerance.rtol / (2.0 * (size + 2) as f64 * ROUNDING);
    if size <= TINY { 0.0 } else { room.log2().floor().max(0.0) }
}

/// The modelled time for so many states, entries for each state, and steps of uniformization.
pub(super) fn seconds(query: Query, (size, density): (usize, f64), steps: f64) -> f64 {
    let all = (4.0 * steps).log2().max(0.0);
    let in_doubles = squarings_in_doubles(query, size).min(all);
    let series = if query.chain.kind == Kind::Ctmc { TERMS as f64 * (density + 3.0) } else { 0.0 };
    let size = size as f64;
    size * size * (SECONDS.0 * (series + size * (all - in_doubles)) + SECONDS.1 * size * in_doubles)
}

/// N or its transpose, or in discrete time P.
struct Step {
    rows: Vec<Vec<(usize, Pair)>>,
    /// Λ, or in discrete time 1.
    rate: f64,
}

impl Step {
    fn new(problem: &Problem) -> Result<Self> {
        let Problem { query, part, members, direction, .. } = *problem;
        let a = part.matrix(Direction::Backward)?.on(Device::CPU)?;
        let a = a.spans().host();
        let [high, low] = part.exit_rates_on_host()?;
        let moves = |from: usize| {
            let (targets, entries) = a.row(from);
            let all =
                targets.iter().zip(entries).map(|(&to, &entry)| (to as usize, Pair::from(-entry)));
            all.filter(move |&(to, _)| to != from)
        };
        let total = |from| {
            moves(from).fold(Pair { high: high[from], low: low[from] }, |sum, it| sum.plus(it.1))
        };
        let fastest = cpu::largest(members.len(), |state| total(state).high).max(f64::MIN_POSITIVE);
        let is_continuous = query.chain.kind == Kind::Ctmc;
        // At twice the fastest rate or more, subtracting from 1 keeps each diagonal entry's digits.
        let rate = if is_continuous { libm::scalbn(4.0, libm::ilogb(fastest)) } else { 1.0 };
        let chain = query.chain.incoming.on(Device::CPU)?;
        let mut rows = cpu::filled(members.len(), Vec::new())?;
        for (from, &state) in members.iter().enumerate() {
            let (staying, sum) = match is_continuous {
                true => (Pair::from(rate).plus_product(total(from), (-1.0).into()), rate.into()),
                false => {
                    let staying = Pair::from(chain.host().diagonal(state as usize));
                    (staying, staying.plus(total(from)))
                }
            };
            for (to, weight) in moves(from).chain([(from, staying)]) {
                let (row, column) =
                    if direction == Direction::Backward { (from, to) } else { (to, from) };
                cpu::push(&mut rows[row], (column, weight.over(sum)))?;
            }
        }
        Ok(Self { rows, rate })
    }

    /// e^(N − I), by Horner's rule: E ← e⁻¹ I + N E / k.
    fn exponential(&self) -> Result<Matrix> {
        let size = self.rows.len();
        let one = Pair::from(1.0);
        let e = (1..TERMS).rev().fold(one, |sum, k| one.plus(sum.over((k as f64).into())));
        let mut sum = Matrix::of_rows(size, 0.0, |row, own| own.add(row, one.over(e)))?;
        for k in (1..TERMS).rev() {
            interrupt::check()?;
            sum = Matrix::of_rows(
                size,
                FLUSHED,
                #[inline(always)]
                |row, own| {
                    own.add(row, one.over(e));
                    for &(column, entry) in &self.rows[row] {
                        own.add_multiple(entry.over((k as f64).into()), &sum, column);
                    }
                },
            )?;
        }
        Ok(sum)
    }

    fn dense(&self) -> Result<Matrix> {
        let fill = |row: usize, own: &mut Row| {
            self.rows[row].iter().for_each(|&(column, entry)| own.add(column, entry))
        };
        Matrix::of_rows(self.rows.len(), FLUSHED, fill)
    }

    /// The solution at a time of at most 1/Λ, by uniformization in doubles.
    fn within_one_step(&self, problem: &Problem, time: f64) -> Result<Vec<f64>> {
        let mut weights = match problem.query.chain.kind {
            Kind::Ctmc => Weights::poisson(self.rate * time),
            Kind::Dtmc => Weights::exactly(time as usize),
        };
        if problem.is_integral() {
            weights = weights.accumulated(self.rate)?;
        }
        let mut x = cpu::copied(&problem.x)?;
        let mut sum = cpu::zeros::<f64>(x.len())?;
        for step in 0..=weights.last() {
            sum.iter_mut().zip(&x).for_each(|(sum, x)| *sum += weights.of(step) * x);
            let product = |row: &Vec<(usize, Pair)>| {
                row.iter().map(|(column, entry)| entry.high * x[*column]).sum()
            };
            x = cpu::listed(self.rows.iter().map(product))?;
        }
        Ok(sum)
    }
}

fn squared_in_pairs(e: &Matrix) -> Result<Matrix> {
    Matrix::of_rows(
        e.size,
        FLUSHED,
        #[inline(always)]
        |row, own| {
            for column in (0..e.size).filter(|&column| e.at(row, column).high > 0.0) {
                own.add_multiple(e.at(row, column), e, column);
            }
        },
    )
}

fn squared_in_doubles(e: Matrix) -> Result<Matrix> {
    let mut high = cpu::zeros(e.high.len())?;
    let len = ROWS_PER_TASK * e.size;
    cpu::try_for_each(high.chunks_mut(len).zip(e.high.chunks(len)), |(target, rows)| {
        multiply_dense(target, rows, &e.high, e.size);
        target.iter_mut().filter(|entry| **entry < FLUSHED).for_each(|entry| *entry = 0.0);
        Ok(())
    })?;
    Ok(Matrix { size: e.size, high, low: Vec::new() })
}

/// E x, plus `base` if there is one.
fn advanced(e: &Matrix, x: &[f64], base: Option<&[f64]>) -> Result<Vec<f64>> {
    let rows = e.high.chunks(e.size).enumerate();
    cpu::listed(
        rows.map(|(row, entries)| dot_of_slices(entries, x) + base.map_or(0.0, |base| base[row])),
    )
}

pub(super) fn solve(problem: &Problem, times: &[f64]) -> Result<Vec<Answer<Values>>> {
    let query = problem.query;
    let size = problem.x.len();
    let step = Step::new(problem)?;
    let latest = times.iter().copied().fold(0.0, f64::max);
    let steps = step.rate * latest;
    // Each row of N has a sum of this many terms behind it, and so has each product.
    let terms = (size + 4) as f64;
    let mut relative = (2 * TERMS + 1) as f64 * terms * PAIR_ROUNDING;
    if steps * relative > 0.5 {
        return Err(Error::NotConverged(format!(
            "the time {latest:e} is too long for the rates: ask for the long run"
        )));
    }
    let mut e = if query.chain.kind == Kind::Ctmc { step.exponential()? } else { step.dense()? };

    // Each solution starts with the fraction of a step in its time. The integral over 2ᵏ steps goes along.
    let fraction = |time: f64| (step.rate * time).fract() / step.rate;
    let mut solutions =
        cpu::collect(times.iter().map(|&time| step.within_one_step(problem, fraction(time))))?;
    let mut integral = problem
        .is_integral()
        .then(|| step.within_one_step(problem, 1.0 / step.rate))
        .transpose()?;
    // In doubles, each of those terms also has the 2 roundings of its weight and 1 of the sum.
    let mut of_vectors = (TERMS + 8) as f64 * (terms + 3.0) * ROUNDING;
    let digits = if steps < 1.0 { 0 } else { libm::ilogb(steps) + 1 };
    let in_pairs = f64::from(digits - 1) - squarings_in_doubles(query, size);
    for digit in 0..digits {
        interrupt::check()?;
        (query.progress)(f64::from(digit) / f64::from(digits));
        for (x, &time) in solutions.iter_mut().zip(times) {
            if libm::scalbn(step.rate * time, -digit).floor() % 2.0 == 1.0 {
                *x = advanced(&e, x, integral.as_deref())?;
            }
        }
        integral = integral.map(|integral| advanced(&e, &integral, Some(&integral))).transpose()?;
        of_vectors += relative + terms * ROUNDING;
        if digit + 1 < digits {
            let is_in_pairs = f64::from(digit) < in_pairs;
            e = if is_in_pairs { squared_in_pairs(&e)? } else { squared_in_doubles(e)? };
            relative = 2.0 * relative + terms * if is_in_pairs { PAIR_ROUNDING } else { ROUNDING };
        }
    }

    // Flushing takes at most size × FLUSHED from a row's sum in each term of the series and each squaring.
    // That error doubles as the relative one does, and then meets a vector once for each digit.
    let flushed =
        (TERMS + 2) as f64 * terms * FLUSHED * 2.0 * steps.max(1.0) * f64::from(digits + 1);
    let longest = integral.as_ref().unwrap_or(&problem.x);
    let absolute = flushed * longest.iter().sum::<f64>();
    cpu::collect(solutions.iter().map(|x| {
        let values =
            Values { values: problem.observed(x)?, relative: of_vectors.exp_m1(), absolute };
        let steps = digits as usize;
        Ok(Answer {
            value: values,
            error: 0.0,
            error_is_bound: true,
            method: Method::Squaring,
            steps,
        })
    }))
}
