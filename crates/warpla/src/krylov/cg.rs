//! Preconditioned conjugate gradients.

use super::progress::{self, Progress, is_usable};
use super::{Recurrence, System};
use crate::cpu::{self, TASK};
use crate::cuda::{Grid, Source, source};
use crate::primitives::{Sum, squared_norm_of_slice, vector};
use crate::scalar::Math;
use crate::{Array, Result, Scalar, View, ViewMut};

static KERNELS: Source = source!("cg.cu", progress::HEADER);

/// Positions in `scalars`. These mirror `cg.cu`.
const RHO: usize = 0;
const ALPHA: usize = 1;
const BETA: usize = 2;

pub(super) struct Cg<T: Scalar> {
    d: Array<T>,
    r: Array<T>,
    p: Array<T>,
    /// q = A p and then z = M⁻¹ r, which are never needed together.
    image: Array<T>,
    scalars: Array<T::Wide>,
    pq: Sum<T::Wide>,
    rz: Sum<T::Wide>,
    rr: Sum<f64>,
}

impl<T: Scalar> Recurrence<T> for Cg<T> {
    fn start(&mut self, system: &System<T>, residual: View<T>, factor: f64) -> Result<()> {
        self.d.view_mut().set_bytes(0)?;
        vector::scale(residual, factor, self.r.view_mut())?;
        let (r, mut rz) = (self.r.view(), Sum::new(system.device)?);
        system.preconditioner.apply_and_dot(r, self.p.view_mut(), r, &mut rz)?;
        self.scalars.view_mut().part(RHO..RHO + 1).copy_from([rz.read()?][..].into())
    }

    fn step(&mut self, system: &System<T>, _: usize, progress: &mut Array<Progress>) -> Result<()> {
        let p = self.p.view();
        system.matrix.apply_and_dot(p, self.image.view_mut(), p, &mut self.pq)?; // q = A p
        self.find_alpha(progress)?; // α = ρ / pᴴq
        self.update_residual(progress)?; // r -= α q
        let r = self.r.view();
        system.preconditioner.apply_and_dot(r, self.image.view_mut(), r, &mut self.rz)?; // z = M⁻¹ r
        self.find_beta(progress)?; // β = rᴴz / ρ
        self.update_solution_and_direction(progress) // d += α p, p = z + β p
    }

    fn correction(&mut self, _: usize, mut d: ViewMut<T>) -> Result<()> {
        d.copy_from(self.d.view())
    }
}

impl<T: Scalar> Cg<T> {
    pub fn new(system: &System<T>) -> Result<Self> {
        Ok(Self {
            d: system.vector()?,
            r: system.vector()?,
            p: system.vector()?,
            image: system.vector()?,
            scalars: Array::zeros(system.device, 3)?,
            pq: Sum::new(system.device)?,
            rz: Sum::new(system.device)?,
            rr: Sum::new(system.device)?,
        })
    }

    fn find_alpha(&mut self, progress: &mut Array<Progress>) -> Result<()> {
        if let Some(gpu) = self.r.device().gpu() {
            return gpu.launch_early(
                &KERNELS,
                "find_alpha",
                Grid::OneBlock,
                (&mut self.pq, &mut self.scalars, progress),
            );
        }
        let scalars = self.scalars.host_mut();
        scalars[ALPHA] = scalars[RHO].over(self.pq.take());
        progress.host_mut()[0].proceed_if(is_usable(scalars[ALPHA]));
        Ok(())
    }

    fn update_residual(&mut self, progress: &Array<Progress>) -> Result<()> {
        let Self { r, image: q, scalars, rr, .. } = self;
        if let Some(gpu) = r.device().gpu() {
            let arguments = (r.len() as u64, progress, &*scalars, &*q, r, rr);
            return gpu.launch_early(
                &KERNELS,
                "update_residual",
                Grid::Resident(q.len()),
                arguments,
            );
        }
        if progress.host()[0].is_live() {
            let alpha: T = scalars.host()[ALPHA].cast();
            rr.add(&cpu::map(
                r.host_mut().chunks_mut(TASK).zip(q.host().chunks(TASK)),
                #[inline(always)]
                |(r, q)| {
                    r.iter_mut().zip(q).for_each(|(r, &q)| *r -= alpha * q);
                    squared_norm_of_slice(r)
                },
            ));
        }
        Ok(())
    }

    fn find_beta(&mut self, progress: &mut Array<Progress>) -> Result<()> {
        let Self { rz, rr, scalars, .. } = self;
        if let Some(gpu) = scalars.device().gpu() {
            return gpu.launch_early(
                &KERNELS,
                "find_beta",
                Grid::OneBlock,
                (rz, rr, scalars, progress),
            );
        }
        let (rho, rr, scalars, progress) =
            (rz.take(), rr.take(), scalars.host_mut(), &mut progress.host_mut()[0]);
        if progress.is_live() {
            (scalars[BETA], scalars[RHO]) = (rho.over(scalars[RHO]), rho);
            progress.record(rr.sqrt());
        }
        Ok(())
    }

    fn update_solution_and_direction(&mut self, progress: &Array<Progress>) -> Result<()> {
        let Self { d, p, image: z, scalars, .. } = self;
        if let Some(gpu) = z.device().gpu() {
            let arguments = (z.len() as u64, progress, &*scalars, &*z, p, d);
            return gpu.launch_early(
                &KERNELS,
                "update_solution_and_direction",
                Grid::Resident(z.len()),
                arguments,
            );
        }
        if progress.host()[0].is_live() {
            let [alpha, beta] = [ALPHA, BETA].map(|slot| scalars.host()[slot].cast::<T>());
            cpu::for_each(
                d.host_mut()
                    .chunks_mut(TASK)
                    .zip(p.host_mut().chunks_mut(TASK))
                    .zip(z.host().chunks(TASK)),
                #[inline(always)]
                |((d, p), z)| {
                    for ((d, p), &z) in d.iter_mut().zip(p).zip(z) {
                        *d += alpha * *p;
                        *p = z + beta * *p;
                    }
                },
            );
        }
        Ok(())
    }
}
