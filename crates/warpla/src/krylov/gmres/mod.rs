//! Restarted flexible GMRES: it keeps each M⁻¹ v, so the preconditioner may vary between steps.
//!
//! Classical Gram-Schmidt reads the basis twice a step. A second round is added on the device once
//! the estimated loss of orthogonality calls for it.

mod least_squares;

use least_squares::{Arnoldi, LeastSquares};

use super::progress::{self, Progress};
use super::{Recurrence, System};
use crate::cpu::{self, TASK};
use crate::cuda::{BLOCK, Gpu, Grid, Source, source};
use crate::primitives::{Sum, add_up, dot_of_slices, squared_norm_of_slice, vector};
use crate::scalar::Math;
use crate::{Array, Result, Scalar, View, ViewMut};

static KERNELS: Source = source!("gmres.cu", progress::HEADER);

/// Elements of the new vector that stay in the first-level cache while the basis streams by.
const TILE: usize = 2048;

pub(super) struct Gmres<T: Scalar> {
    size: usize,
    restart: usize,
    /// The orthonormal vectors v, one after another.
    basis: Array<T>,
    /// z = M⁻¹ v for each.
    directions: Array<T>,
    /// The new vector's components along the basis, in the current round.
    components: Array<T::Wide>,
    least_squares: LeastSquares<T::Wide>,
    arnoldi: Array<Arnoldi>,
    dots: Sum<T::Wide>,
    squared_norm: Sum<f64>,
}

impl<T: Scalar> Recurrence<T> for Gmres<T> {
    fn start(&mut self, _: &System<T>, residual: View<T>) -> Result<()> {
        let norm = vector::norm(residual)?;
        vector::scale(residual, 1.0 / norm, self.basis.view_mut().part(0..self.size))?;
        self.least_squares.start(norm)?;
        self.arnoldi.view_mut().copy_from([Arnoldi::new::<T>()][..].into())
    }

    fn step(&mut self, system: &System<T>, j: usize, progress: &mut Array<Progress>) -> Result<()> {
        let n = self.size;
        let (known, rest) = self.basis.view_mut().split_at((j + 1) * n);
        let mut z = self.directions.view_mut().part(j * n..(j + 1) * n);
        let v = known.view().part(j * n..(j + 1) * n);
        system.preconditioner.apply(v, z.view_mut())?; // z = M⁻¹ v
        system.matrix.apply(z.view(), rest.part(0..n))?; // w = A z
        match system.device.gpu() {
            Some(gpu) => self.orthonormalise_on_gpu(gpu, j, progress)?,
            None => self.orthonormalise_on_cpu(j, &mut progress.host_mut()[0]),
        }
        Ok(())
    }

    fn correction(&mut self, steps: usize, mut d: ViewMut<T>) -> Result<()> {
        let weights = self.least_squares.solve(steps)?;
        if let Some(gpu) = d.device().gpu() {
            let weights = Array::from(weights).into_device(d.device())?;
            let arguments = (self.size as u64, steps as u32, &self.directions, &weights, d);
            return gpu.launch(&KERNELS, "combine", Grid::Resident(self.size), arguments);
        }
        d.set_bytes(0)?;
        let negated: Vec<_> = weights.into_iter().map(|weight| -weight).collect();
        subtract_on_cpu(self.directions.host(), &negated, d.host());
        Ok(())
    }

    fn restart(&self) -> Option<usize> {
        Some(self.restart)
    }
}

impl<T: Scalar> Gmres<T> {
    pub fn new(system: &System<T>, restart: usize) -> Result<Self> {
        let System { size, device, .. } = *system;
        let restart = restart.min(size).max(1);
        Ok(Self {
            size,
            restart,
            basis: Array::unfilled(device, size * (restart + 1))?,
            directions: Array::unfilled(device, size * restart)?,
            components: Array::zeros(device, restart)?,
            least_squares: LeastSquares::new(device, restart)?,
            arnoldi: Array::zeros(device, 1)?,
            dots: Sum::several(device, restart)?,
            squared_norm: Sum::new(device)?,
        })
    }

    fn orthonormalise_on_gpu(
        &mut self,
        gpu: &Gpu,
        j: usize,
        progress: &mut Array<Progress>,
    ) -> Result<()> {
        let Self { size, components, arnoldi, dots, squared_norm, least_squares, .. } = self;
        let (known, rest) = self.basis.view_mut().split_at((j + 1) * *size);
        let (known, mut w) = (known.view(), rest.part(0..*size));
        let (n, count, grid) = (*size as u64, j as u32 + 1, Grid::Resident(*size));
        for _ in 0..Arnoldi::MOST_ROUNDS {
            gpu.launch(
                &KERNELS,
                "project",
                grid,
                (n, count, &*arnoldi, known, w.view(), &mut *dots),
            )?;
            let arguments = (count, &*arnoldi, &mut *dots, &mut *components);
            gpu.launch(&KERNELS, "collect", Grid::Threads((j + 1) * BLOCK), arguments)?;
            let arguments =
                (n, count, &*arnoldi, known, &*components, w.view_mut(), &mut *squared_norm);
            gpu.launch(&KERNELS, "subtract", grid, arguments)?;
            let LeastSquares { triangle, rotations, right_side } = least_squares;
            let arguments = (
                count,
                &*components,
                &mut *squared_norm,
                &mut *arnoldi,
                triangle,
                rotations,
                right_side,
                &mut *progress,
            );
            gpu.launch(&KERNELS, "finish_round", Grid::OneBlock, arguments)?;
        }
        gpu.launch(&KERNELS, "normalise", grid, (n, &*arnoldi, w))
    }

    fn orthonormalise_on_cpu(&mut self, j: usize, progress: &mut Progress) {
        let (known, rest) = self.basis.host_mut().split_at_mut((j + 1) * self.size);
        let (w, arnoldi) = (&mut rest[..self.size], &mut self.arnoldi.host_mut()[0]);
        while arnoldi.is_working_on(j) && progress.proceed_if(true) {
            let components = project_on_cpu(known, w);
            let squared_norm = subtract_on_cpu(known, &components, w);
            self.least_squares.finish_round(&components, squared_norm.sqrt(), arnoldi, progress);
        }
        let factor = arnoldi.inverse_norm;
        cpu::for_each(
            w.chunks_mut(TASK),
            #[inline(always)]
            |w| w.iter_mut().for_each(|w| *w = w.scaled(factor)),
        );
    }
}

/// Vᴴ w
fn project_on_cpu<T: Scalar>(basis: &[T], w: &[T]) -> Vec<T::Wide> {
    let count = basis.len() / w.len();
    let of_tasks = cpu::map(
        cpu::ranges(0..w.len(), TASK),
        #[inline(always)]
        |task| {
            let mut dots = vec![T::Wide::real(0.0); count];
            for tile in cpu::ranges(task, TILE) {
                for (dot, v) in dots.iter_mut().zip(basis.chunks_exact(w.len())) {
                    *dot += dot_of_slices(&v[tile.clone()], &w[tile.clone()]);
                }
            }
            dots
        },
    );
    (0..count).map(|k| add_up(of_tasks.iter().map(|dots| dots[k]))).collect()
}

/// w -= V weights. Returns ‖w‖².
fn subtract_on_cpu<T: Scalar>(basis: &[T], weights: &[T::Wide], w: &mut [T]) -> f64 {
    let n = w.len();
    add_up(cpu::map(
        w.chunks_mut(TASK).enumerate(),
        #[inline(always)]
        |(task, w)| {
            for (start, w) in (task * TASK..).step_by(TILE).zip(w.chunks_mut(TILE)) {
                for (weight, v) in weights.iter().zip(basis.chunks_exact(n)) {
                    let weight: T = weight.cast();
                    w.iter_mut().zip(&v[start..]).for_each(|(w, &v)| *w -= weight * v);
                }
            }
            squared_norm_of_slice(w)
        },
    ))
}
