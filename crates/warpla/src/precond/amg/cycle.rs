//! A V-cycle in the precision `S`, as a preconditioner for vectors of the type `T`.

use std::ops::RangeInclusive;
use std::sync::{Mutex, PoisonError};

use super::hierarchy::Hierarchy;
use super::row_units::Units;
use super::smoother::Vectors;
use crate::cpu::{self, TASK};
use crate::cuda::{Grid, Source, source};
use crate::primitives::{Sum, dot_of_slices};
use crate::scalar::Math;
use crate::{Array, Device, Result, Scalar, View, ViewMut};

static KERNELS: Source = source!("cycle.cu");

/// The binary exponents of the rows' norms that single precision can take. A residual falls from 1
/// to 2⁻⁶⁰, and with these limits it and its correction stay above 2⁻¹²⁶.
const SINGLE_EXPONENTS: RangeInclusive<i32> = -80..=80;
/// Rounding a stiff part's correction to single precision costs as much energy as the soft part
/// holds, if their stiffnesses differ by 2⁴⁸. This leaves a margin.
const SINGLE_SPREAD: i32 = 40;

/// Whether rows whose norms have these binary exponents can be cycled in single precision.
pub(super) fn suit_single(exponents: &RangeInclusive<i32>) -> bool {
    let (least, greatest) = (*exponents.start(), *exponents.end());
    SINGLE_EXPONENTS.contains(&least)
        && SINGLE_EXPONENTS.contains(&greatest)
        && greatest - least <= SINGLE_SPREAD
}

/// The same for rows that are divided by those norms. Their residuals then have the inverse range.
pub(super) fn suit_single_as_units(exponents: &RangeInclusive<i32>) -> bool {
    [exponents.start(), exponents.end()].iter().all(|exponent| exponent.abs() <= SINGLE_SPREAD)
}

pub(super) struct Cycle<T: Scalar, S> {
    pub hierarchy: Hierarchy<T::Wide, S>,
    pub units: Option<Units<T::Wide>>,
    /// The root of a typical row's norm. With b = scale × r, b and x are equally far from 1.
    scale: f64,
    /// On the CPU, fresh vectors would cost a cycle as much again in page faults.
    idle: Mutex<Vec<Vec<Vectors<S>>>>,
}

impl<T: Scalar, S: Scalar> Cycle<T, S> {
    pub fn new(
        hierarchy: Hierarchy<T::Wide, S>,
        units: Option<Units<T::Wide>>,
        exponents: RangeInclusive<i32>,
    ) -> Self {
        let scale = 2f64.powi((exponents.start() + exponents.end()) / 4);
        Self { hierarchy, units, scale, idle: Mutex::default() }
    }

    /// z = M⁻¹ r, and sum += weightᴴ z if that is wanted. `r` holds `count` interleaved vectors.
    pub fn apply(
        &self,
        (count, r): (usize, View<T>),
        z: ViewMut<T>,
        weight: View<T>,
        sum: Option<&mut Sum<T::Wide>>,
    ) -> Result<()> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = idle().pop().filter(|work| work[0].count == count);
        let mut work = kept.map_or_else(|| self.hierarchy.workspace(r.device(), count), Ok)?;
        self.enter(r, &mut work[0])?;
        self.hierarchy.cycle(0, &mut work)?;
        self.leave((count, work[0].x.view()), z, weight, sum)?;
        if r.device() == Device::CPU {
            idle().push(work);
        }
        Ok(())
    }

    fn enter(&self, r: View<T>, Vectors { count, b, x, .. }: &mut Vectors<S>) -> Result<()> {
        let count = *count;
        let first = self.hierarchy.first_step(0);
        let units = self.units.as_ref().and_then(Units::of_rows).map(Array::view);
        if let Some(gpu) = r.device().gpu() {
            let weight = first.map_or(0.0, |first| first.weight);
            let scales = first.map(|first| first.scales);
            let arguments =
                (r.len() as u64, count as u32, self.scale, units, r, weight, scales, b, x);
            return gpu.launch_early(&KERNELS, "enter_cycle", Grid::Resident(r.len()), arguments);
        }
        let size = TASK.next_multiple_of(count);
        cpu::for_each(
            b.host_mut().chunks_mut(size).zip(x.host_mut().chunks_mut(size)).enumerate(),
            #[inline(always)]
            |(task, (b, x))| {
                let r = &r.host()[task * size..][..b.len()];
                let first_row = task * size / count;
                for (place, (b, r)) in b.iter_mut().zip(r).enumerate() {
                    let r = units.map_or(r.widen(), |units| {
                        units.host()[first_row + place / count] * r.widen()
                    });
                    *b = r.scaled(self.scale).cast();
                }
                if let Some(first) = first {
                    x.copy_from_slice(b);
                    first.apply(first_row, count, x);
                }
            },
        );
        Ok(())
    }

    fn leave(
        &self,
        (count, x): (usize, View<S>),
        z: ViewMut<T>,
        weight: View<T>,
        sum: Option<&mut Sum<T::Wide>>,
    ) -> Result<()> {
        let factor = 1.0 / self.scale;
        let units = self.units.as_ref().and_then(Units::of_columns).map(Array::view);
        if let Some(gpu) = x.device().gpu() {
            let arguments = (x.len() as u64, count as u32, factor, units, x, z, weight, sum);
            return gpu.launch_early(&KERNELS, "leave_cycle", Grid::Resident(x.len()), arguments);
        }
        let dots = cpu::map(
            z.host().chunks_mut(TASK).zip(cpu::ranges(0..x.len(), TASK)),
            #[inline(always)]
            |(z, own)| {
                for ((z, x), place) in z.iter_mut().zip(&x.host()[own.clone()]).zip(own.clone()) {
                    let x = x.widen().scaled(factor).cast::<T::Wide>();
                    *z = units.map_or(x, |units| units.host()[place / count].conj() * x).cast();
                }
                dot_of_slices(&weight.host()[own], z)
            },
        );
        sum.into_iter().for_each(|sum| sum.add(&dots));
        Ok(())
    }
}
