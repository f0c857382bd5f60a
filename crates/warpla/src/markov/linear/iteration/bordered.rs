//! The bordered system A u + γ b = r, cᵀu = 0, as a rank-one update of A.
//!
//! A is singular for a component, and nearly so for a transient set that is rarely left. The border
//! removes that one direction. With y = M⁻¹b for a preconditioner M, and u = t − γ y, the system
//! becomes (A + (b − A y) cᵀ / cᵀy) t = r. In all other directions M preconditions this as well as
//! it does A.

use std::sync::{Arc, Mutex};

use crate::cuda::{Grid, Source, source};
use crate::group::Group;
use crate::markov::compact::{Affine, Compact, Operand};
use crate::operator::FusedOperator;
use crate::primitives::{Sum, dot_of_slices, vector};
use crate::{Array, Result, View, ViewMut, cpu};

static KERNELS: Source = source!("bordered.cu");

/// A, from the generator −A.
pub(super) struct Negated(pub Compact);

impl FusedOperator<f64> for Negated {
    fn apply(&self, x: View<f64>, y: ViewMut<f64>) -> Result<()> {
        self.0.multiply(Affine { shift: 0.0, scale: -1.0 }, Operand::Own(x), y)
    }

    fn is_native(&self) -> bool {
        self.0.group.is_alone()
    }
}

/// A + column rowᵀ
pub(super) struct Bordered {
    group: Group,
    matrix: Arc<dyn FusedOperator<f64>>,
    column: Array<f64>,
    row: Array<f64>,
    y: Array<f64>,
    sum: Mutex<Sum<f64>>,
}

fn dot(group: &Group, x: &Array<f64>, y: &Array<f64>) -> Result<f64> {
    let mut sum = Sum::new(x.device())?;
    vector::dot(x.view(), y.view(), &mut sum)?;
    group.total(sum.read()?)
}

impl Bordered {
    pub fn new(
        group: &Group,
        matrix: Arc<dyn FusedOperator<f64>>,
        preconditioner: &dyn FusedOperator<f64>,
        [b, c]: [Array<f64>; 2],
    ) -> Result<Self> {
        let device = b.device();
        let mut y = Array::unfilled(device, b.len())?;
        let mut column = Array::unfilled(device, b.len())?;
        preconditioner.apply(b.view(), y.view_mut())?;
        matrix.apply(y.view(), column.view_mut())?;
        vector::scale_and_add(b.view(), -1.0, column.view_mut())?;
        let mut row = b;
        vector::scale(c.view(), 1.0 / dot(group, &c, &y)?, row.view_mut())?;
        Ok(Self { group: group.clone(), matrix, column, row, y, sum: Sum::new(device)?.into() })
    }

    /// Recovers u = t − (cᵀt / cᵀy) y from a solution t.
    pub fn unfold(&self, t: &Array<f64>) -> Result<Array<f64>> {
        let mut u = self.y.view().to_device(t.device())?;
        vector::scale_and_add(t.view(), -dot(&self.group, &self.row, t)?, u.view_mut())?;
        Ok(u)
    }

    fn apply_with(
        &self,
        x: View<f64>,
        mut y: ViewMut<f64>,
        dot: Option<(View<f64>, &mut Sum<f64>)>,
    ) -> Result<()> {
        let mut own = self.sum.lock().expect("one thread uses it");
        let (weight, sum) = dot.unzip();
        vector::dot(self.row.view(), x, &mut own)?;
        self.group.complete(&mut own, None)?;
        self.matrix.apply(x, y.view_mut())?;
        if let Some(gpu) = x.device().gpu() {
            let mut factor = Array::<f64>::unfilled(gpu.into(), 1)?;
            gpu.launch(&KERNELS, "take_factor", Grid::OneBlock, (&mut *own, &mut factor))?;
            let arguments = (x.len() as u64, &factor, &self.column, y, weight, sum);
            return gpu.launch(&KERNELS, "add_border", Grid::Resident(x.len()), arguments);
        }
        let factor = own.take();
        let column = self.column.host();
        let dots = cpu::map(
            y.host().chunks_mut(cpu::TASK).zip((0..).step_by(cpu::TASK)),
            #[inline(always)]
            |(y, first): (&mut [f64], usize)| {
                y.iter_mut().zip(&column[first..]).for_each(|(y, column)| *y += factor * column);
                weight.map_or(0.0, |weight| dot_of_slices(&weight.host()[first..][..y.len()], y))
            },
        );
        sum.into_iter().for_each(|sum| sum.add(&dots));
        Ok(())
    }
}

impl FusedOperator<f64> for Bordered {
    fn apply(&self, x: View<f64>, y: ViewMut<f64>) -> Result<()> {
        self.apply_with(x, y, None)
    }

    fn apply_and_dot(
        &self,
        x: View<f64>,
        y: ViewMut<f64>,
        weight: View<f64>,
        sum: &mut Sum<f64>,
    ) -> Result<()> {
        self.apply_with(x, y, Some((weight, sum)))
    }

    fn is_native(&self) -> bool {
        self.matrix.is_native()
    }
}
