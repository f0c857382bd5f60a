//! Batches on the CPU: SIMD across matrices, and a task to each run of them.

use std::f64::consts::LN_2;
use std::ops::Range;

use super::NOT_FINITE;
use super::job::{Job, Members};
use super::lanes::Lanes;
use crate::scalar::Math;
use crate::{Result, Scalar, cpu, interrupt};

/// Multiplications in a task, and tasks between two looks for Ctrl-C.
const TASK: usize = 1 << 18;
const ROUND: usize = 1 << 11;
/// In cache lines.
const MOST_PREFETCHED: usize = 64;
/// Beyond this size a group of matrices would leave the cache, and rows are long enough for SIMD.
const LARGEST_GROUPED: usize = 64;
/// Two registers of `f64`, so that one can wait for its pivot while the other works.
const GROUP: usize = 8;

pub(super) fn run<T: Scalar>(job: Job, mut members: Members<T>) -> Result<()> {
    let (n, columns) = (members.n, if let Job::Solve { columns } = job { columns } else { 0 });
    let (work, is_grouped) = ((n + 1).pow(2) * (n + columns + 8), n <= LARGEST_GROUPED);
    let each = TASK.div_ceil(work).next_multiple_of(if is_grouped { GROUP } else { 1 });
    let round = (ROUND * TASK / (each * work)).max(cpu::threads()) * each;
    while let Some(mut round) = members.take(round) {
        interrupt::check()?;
        let tasks = std::iter::from_fn(|| round.take(each));
        let done = match is_grouped {
            true => in_groups::<T, GROUP>(job, n, tasks.collect()),
            false => in_groups::<T, 1>(job, n, tasks.collect()),
        };
        done.into_iter().collect::<Result<()>>()?;
    }
    Ok(())
}

fn in_groups<T: Scalar, const W: usize>(
    job: Job,
    n: usize,
    tasks: Vec<Members<T>>,
) -> Vec<Result<()>> {
    macro_rules! invert {
        ($($n:literal)+) => {
            // Loops of a few iterations are much faster once their lengths are known.
            match n {
                $($n if const { W > 1 && !T::IS_COMPLEX } => {
                    cpu::map(tasks, #[inline(always)] |task| invert::<T, W>(job, $n, task))
                })+
                _ => cpu::map(tasks, #[inline(always)] |task| invert::<T, W>(job, n, task)),
            }
        };
    }
    match job {
        Job::Invert | Job::InvertInPlace => invert!(2 3 4 5 6 7 8),
        Job::Solve { columns } => cpu::map(
            tasks,
            #[inline(always)]
            |task| solve::<T, W>(columns, task),
        ),
        Job::Determinant | Job::LogDeterminant => cpu::map(
            tasks,
            #[inline(always)]
            |task| determinants::<T, W>(job, task),
        ),
        Job::Condition => cpu::map(
            tasks,
            #[inline(always)]
            |task| conditions::<T, W>(task),
        ),
    }
}

/// The elements of some members, in an array that has this many for each.
#[inline(always)]
fn numbers(group: &Range<usize>, each: usize) -> Range<usize> {
    group.start * each..group.end * each
}

#[inline(always)]
fn invert<T: Scalar, const W: usize>(job: Job, n: usize, task: Members<T>) -> Result<()> {
    let (a, results, statuses) = (task.a.host(), task.results.host(), task.statuses.host());
    let mut lanes = Lanes::<T, W>::new(n, 0)?;
    for group in cpu::ranges(0..task.count, W) {
        let given = if job == Job::InvertInPlace { &*results } else { a };
        lanes.load(&given[numbers(&group, n * n)], &[], group.len());
        // The next group arrives while this one is worked on.
        let next = numbers(&(group.end..group.end + W), n * n).step_by(64 / size_of::<T>());
        next.take(MOST_PREFETCHED).for_each(|number| cpu::prefetch(given, number));
        lanes.invert();
        lanes.store(n, &mut results[numbers(&group, n * n)], &mut statuses[group]);
    }
    Ok(())
}

#[inline(always)]
fn solve<T: Scalar, const W: usize>(columns: usize, task: Members<T>) -> Result<()> {
    let (n, a, b) = (task.n, task.a.host(), task.b.host());
    let (x, statuses) = (task.results.host(), task.statuses.host());
    let mut lanes = Lanes::<T, W>::new(n, columns)?;
    for group in cpu::ranges(0..task.count, W) {
        let sides = numbers(&group, n * columns);
        lanes.load(&a[numbers(&group, n * n)], &b[sides.clone()], group.len());
        lanes.factor();
        lanes.substitute_backwards();
        lanes.store(columns, &mut x[sides], &mut statuses[group]);
    }
    Ok(())
}

#[inline(always)]
fn determinants<T: Scalar, const W: usize>(job: Job, task: Members<T>) -> Result<()> {
    let (n, a, results, logarithms) =
        (task.n, task.a.host(), task.results.host(), task.reals.host());
    let mut lanes = Lanes::<T, W>::new(n, 0)?;
    for group in cpu::ranges(0..task.count, W) {
        lanes.load(&a[numbers(&group, n * n)], &[], group.len());
        lanes.factor();
        for (lane, index) in group.enumerate() {
            let (fraction, exponent) = lanes.determinant(lane);
            if job == Job::Determinant {
                results[index] = times_two_to(fraction, exponent).cast();
                continue;
            }
            let size = fraction.magnitude();
            let divisor = if size > 0.0 { size } else { 1.0 };
            results[index] = T::from_parts(fraction.re() / divisor, fraction.im() / divisor);
            logarithms[index] = Math::real(size.ln() + f64::from(exponent) * LN_2);
        }
    }
    Ok(())
}

#[inline(always)]
fn conditions<T: Scalar, const W: usize>(task: Members<T>) -> Result<()> {
    let (n, a, reciprocals) = (task.n, task.a.host(), task.reals.host());
    let mut lanes = Lanes::<T, W>::new(n, 0)?;
    for group in cpu::ranges(0..task.count, W) {
        lanes.load(&a[numbers(&group, n * n)], &[], group.len());
        let norms = lanes.norms();
        lanes.invert();
        let inverse_norms = lanes.norms();
        for (lane, reciprocal) in reciprocals[group].iter_mut().enumerate() {
            *reciprocal = Math::real(match lanes.statuses[lane] {
                0 if n == 0 => 1.0,
                0 => 1.0 / (norms[lane] * inverse_norms[lane]),
                NOT_FINITE => f64::NAN,
                _ => 0.0,
            });
        }
    }
    Ok(())
}

pub(super) fn times_two_to<W: Scalar>(x: W, exponent: i32) -> W {
    W::from_parts(libm::ldexp(x.re(), exponent), libm::ldexp(x.im(), exponent))
}
