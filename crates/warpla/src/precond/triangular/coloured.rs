//! Triangular solves colour by colour, each colour a parallel product with a sliced triangle.
//!
//! The first colour has no lower entries and the last no upper ones, so neither gets a sweep of
//! its own: two colours take two sweeps, not four.

use std::ops::Range;

use super::{Ldu, Triangles};
use crate::cuda::{Gpu, Source, source};
use crate::operator::FusedOperator;
use crate::precond::schedule::{self, Schedule};
use crate::primitives::{Sum, dot_of_slices};
use crate::sparse::csr::Csr;
use crate::sparse::sliced::{self, SLICE, Sliced, lanes_within};
use crate::{Array, Result, Scalar, View, ViewMut, cpu};

static KERNELS: Source = source!("coloured.cu", sliced::HEADER, schedule::HEADER);

/// One block gets through this many rows in about the time of a launch.
const SMALL_COLOUR: usize = 256;

pub(super) struct Coloured<T, S> {
    lower: Sliced<S>,
    upper: Sliced<S>,
    inverse_pivots: Array<T>,
    schedule: Schedule,
}

impl<T: Scalar, S: Scalar> Coloured<T, S> {
    pub fn new(ldu: Ldu<T>, schedule: Schedule) -> Result<Self> {
        let n = ldu.matrix.rows();
        let (lower, upper) = (Sliced::new(ldu.lower(), n)?, Sliced::new(ldu.upper(), n)?);
        Ok(Self { lower, upper, inverse_pivots: ldu.inverse_pivots, schedule })
    }

    /// The colours of the forward and of the backward sweep.
    fn sweeps(&self) -> (Range<usize>, Range<usize>) {
        let colours = self.schedule.colours();
        (1..colours, 0..(colours - 1).max(1))
    }

    fn solve(
        &self,
        r: View<T>,
        z: ViewMut<T>,
        weight: View<T>,
        sum: Option<&mut Sum<T::Wide>>,
    ) -> Result<()> {
        match self.lower.device().gpu() {
            Some(gpu) => self.solve_on_gpu(gpu, r, z, weight, sum)?,
            None => self.solve_on_cpu(r.host(), z.host(), weight.host(), sum),
        }
        Ok(())
    }

    fn solve_on_gpu(
        &self,
        gpu: &Gpu,
        r: View<T>,
        mut z: ViewMut<T>,
        weight: View<T>,
        mut sum: Option<&mut Sum<T::Wide>>,
    ) -> Result<()> {
        let (forward, backward) = self.sweeps();
        let first_end = self.schedule.rows(0).end as u32;
        let last_begin = self.schedule.rows(forward.end - 1).start as u32;
        let pivots = &self.inverse_pivots;
        for stage in self.schedule.stages(forward.clone(), SMALL_COLOUR) {
            let (grid, sum) =
                (stage.grid(1), sum.as_deref_mut().filter(|_| stage.colours.end == forward.end));
            let arguments =
                (&self.lower, stage, first_end, last_begin, pivots, r, z.view_mut(), weight, sum);
            gpu.launch_early(&KERNELS, "sweep_forward", grid, arguments)?;
        }
        for stage in self.schedule.stages(backward, SMALL_COLOUR).into_iter().rev() {
            let grid = stage.grid(1);
            let arguments = (
                &self.upper,
                stage,
                first_end,
                pivots,
                r,
                z.view_mut(),
                weight,
                sum.as_deref_mut(),
            );
            gpu.launch_early(&KERNELS, "sweep_backward", grid, arguments)?;
        }
        Ok(())
    }

    fn solve_on_cpu(&self, r: &[T], z: &mut [T], weight: &[T], mut sum: Option<&mut Sum<T::Wide>>) {
        let ((forward, backward), pivots) = (self.sweeps(), self.inverse_pivots.host());
        let weight = sum.is_some().then_some(weight);
        let mut add = |dots: Vec<T::Wide>| sum.iter_mut().for_each(|sum| sum.add(&dots));
        if forward.len() > 1 {
            z[self.schedule.rows(0)].copy_from_slice(&r[self.schedule.rows(0)]);
        }
        for colour in forward.clone() {
            let (rows, is_last) = (self.schedule.rows(colour), colour + 1 == forward.end);
            let (solved, z) = z[..rows.end].split_at_mut(rows.start);
            let solved = if colour == 1 { r } else { solved };
            add(sweep(
                &self.lower,
                rows,
                (solved, 0),
                z,
                weight.filter(|_| is_last),
                |rows, z, products| {
                    z.iter_mut()
                        .zip(&r[rows.clone()])
                        .zip(products)
                        .for_each(|((z, &r), &sum)| *z = r - sum);
                    if is_last {
                        z.iter_mut().zip(&pivots[rows]).for_each(|(z, &inverse)| *z *= inverse);
                    }
                },
            ));
        }
        for colour in backward.rev() {
            let rows = self.schedule.rows(colour);
            let (z, solved) = z[rows.start..].split_at_mut(rows.len());
            add(sweep(
                &self.upper,
                rows.clone(),
                (solved, rows.end),
                z,
                weight,
                |rows, z, products| {
                    if colour == 0 {
                        z.copy_from_slice(&r[rows.clone()]);
                    }
                    let terms = pivots[rows].iter().zip(products);
                    z.iter_mut()
                        .zip(terms)
                        .for_each(|(z, (&inverse, &sum))| *z = *z * inverse - sum);
                },
            ));
        }
    }
}

/// Multiplies one colour's rows by the solved part of the vector, which starts at the given row.
///
/// `update` turns each slice's products into its part of `z`. Returns each task's weightᴴ z.
fn sweep<T: Scalar, S: Scalar>(
    triangle: &Sliced<S>,
    rows: Range<usize>,
    (solved, solved_start): (&[T], usize),
    mut z: &mut [T],
    weight: Option<&[T]>,
    update: impl Fn(Range<usize>, &mut [T], &[T]) + Sync,
) -> Vec<T::Wide> {
    let tasks = cpu::ranges(rows, triangle.rows_per_task())
        .map(|rows| (cpu::take(&mut z, rows.len()), rows));
    let triangle = triangle.host();
    cpu::map(
        tasks,
        #[inline(always)]
        |(z, task)| {
            for rows in cpu::ranges(task.clone(), SLICE) {
                let products =
                    triangle.product(rows.start / SLICE, lanes_within(&rows), solved, solved_start);
                let z = &mut z[rows.start - task.start..][..rows.len()];
                update(rows.clone(), z, &products[rows.start % SLICE..]);
            }
            match weight {
                Some(weight) => dot_of_slices(&weight[task], z),
                None => T::Wide::from_parts(0.0, 0.0),
            }
        },
    )
}

impl<T: Scalar, S: Scalar> FusedOperator<T> for Coloured<T, S> {
    fn apply(&self, r: View<T>, z: ViewMut<T>) -> Result<()> {
        self.solve(r, z, r, None)
    }

    fn apply_and_dot(
        &self,
        r: View<T>,
        z: ViewMut<T>,
        weight: View<T>,
        sum: &mut Sum<T::Wide>,
    ) -> Result<()> {
        self.solve(r, z, weight, Some(sum))
    }
}

impl<T: Scalar, S: Scalar> Triangles<T> for Coloured<T, S> {
    fn to_csr(&self) -> Result<[Csr<T>; 2]> {
        Ok([self.lower.to_csr()?, self.upper.to_csr()?])
    }

    fn inverse_pivots(&self) -> &Array<T> {
        &self.inverse_pivots
    }
}
