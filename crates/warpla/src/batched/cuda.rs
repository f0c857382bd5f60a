//! Batches on a GPU: which kernel, and how it is laid over the threads.

use std::marker::PhantomData;

use super::held_rows::{MOST_MEMBERS, RowLayout};
use super::job::{Job, Members};
use super::layout::{GAUSS_JORDAN, Layout};
use super::team::{PIVOT, SCRATCH_BYTES, TEAM, Work};
use crate::cuda::{Argument, Gpu, Grid, In, Source, WARP, source};
use crate::{Array, Result, Scalar, View, ViewMut};

static SCALING: Source = source!("scaling.cuh", PIVOT);
static SCALED_RETRY: Source = source!("scaled_retry.cuh", GAUSS_JORDAN, SCALING);
static INVERT: Source = source!("invert.cu", SCALED_RETRY);
static LU_TEAM: Source = source!("lu.cuh", SCALING, TEAM);
static LU: Source = source!("lu.cu", LU_TEAM);
static CHOLESKY: Source = source!("cholesky.cu", LU_TEAM);

pub(super) fn run<T: Scalar>(gpu: &'static Gpu, job: Job, mut members: Members<T>) -> Result<()> {
    let Members { count, n, a, .. } = members;
    match job {
        _ if count == 0 => Ok(()),
        Job::Invert => invert(gpu, (count, n), Input::of(a), members.results, members.statuses),
        Job::InvertInPlace => {
            let a = Input::of(members.results.view());
            invert(gpu, (count, n), a, members.results, members.statuses)
        }
        Job::Condition => {
            let most = (SCRATCH_BYTES / (n * n + 1) / size_of::<T>()).max(1);
            std::iter::from_fn(|| members.take(most))
                .try_for_each(|members| conditions(gpu, members))
        }
        _ => std::iter::from_fn(|| members.take(MOST_MEMBERS))
            .try_for_each(|members| by_factors(gpu, job, members)),
    }
}

/// In registers if the matrices fit there, and then in memory for the members that are left.
fn by_factors<T: Scalar>(gpu: &'static Gpu, job: Job, mut members: Members<T>) -> Result<()> {
    let layout = RowLayout::of(gpu, job, &members).filter(|_| !members.results.is_empty());
    let doubts = layout.map(|layout| layout.run(gpu, job, &mut members)).transpose()?;
    let Members { count, n, repeats, a, b, results, reals, statuses, .. } = members;
    let work =
        Work { repeats, columns: job.columns(), doubts: doubts.as_ref(), ..Work::on_all(count, n) };
    work.run::<T>(gpu, |shape, grid, scratch| match job {
        Job::Solve { .. } => {
            gpu.launch_early(&LU, "solve_by_lu", grid, (shape, a, b, results, statuses, scratch))
        }
        Job::Cholesky => {
            let arguments = (shape, a, results, statuses, scratch);
            gpu.launch_early(&CHOLESKY, "factor_in_memory", grid, arguments)
        }
        Job::CholeskySolve { .. } => {
            let arguments = (shape, a, b, results, statuses, scratch);
            gpu.launch_early(&CHOLESKY, "substitute_in_memory", grid, arguments)
        }
        _ => {
            let logarithms = (job == Job::LogDeterminant).then_some(reals);
            let arguments = (shape, a, results, logarithms, scratch);
            gpu.launch_early(&LU, "determinants_by_lu", grid, arguments)
        }
    })
}

fn invert<T: Scalar>(
    gpu: &'static Gpu,
    (count, n): (usize, usize),
    a: Input<T>,
    inverses: ViewMut<T>,
    statuses: ViewMut<i32>,
) -> Result<()> {
    let Some(Layout { lanes, segments, warps, is_staged }) = Layout::of::<T>(n) else {
        return Work { columns: n, ..Work::on_all(count, n) }.run::<T>(
            gpu,
            |shape, grid, scratch| {
                let identity = Input::<T>(0, PhantomData);
                gpu.launch(
                    &LU,
                    "solve_by_lu",
                    grid,
                    (shape, a, identity, inverses, statuses, scratch),
                )
            },
        );
    };
    let threads = warps * WARP;
    let arguments = (count as u64, a, inverses, statuses);
    let grid = Grid::Blocks {
        count: count.div_ceil(threads / (lanes * segments)),
        threads,
        shared_bytes: 0,
    };
    match is_staged {
        true => gpu.launch_early_for(&INVERT, "invert_staged", &[n, lanes, warps], grid, arguments),
        false => gpu.launch_for(
            &INVERT,
            "invert_directly",
            &[n, lanes, segments, warps],
            grid,
            arguments,
        ),
    }
}

fn conditions<T: Scalar>(
    gpu: &'static Gpu,
    Members { count, n, a, reals, .. }: Members<T>,
) -> Result<()> {
    let mut inverses = Array::unfilled(gpu.into(), a.len())?;
    let mut statuses = Array::unfilled(gpu.into(), count)?;
    invert(gpu, (count, n), Input::of(a), inverses.view_mut(), statuses.view_mut())?;
    let team = n.next_power_of_two().min(WARP);
    let arguments = (count as u64, n as u32, team as u32, a, &inverses, &statuses, reals);
    gpu.launch(&LU, "reciprocal_conditions", Grid::Threads(count * team), arguments)
}

/// An input that may also be the output, which a borrow would not allow.
struct Input<T>(u64, PhantomData<T>);

impl<T: Scalar> Input<T> {
    fn of(view: View<T>) -> Self {
        Self(view.raw().0, PhantomData)
    }
}

impl<T: Scalar> Argument for Input<T> {
    type Raw = In<T>;
    fn raw(self) -> In<T> {
        In(self.0, PhantomData)
    }
    fn cuda_type() -> String {
        View::<T>::cuda_type()
    }
}
