//! The factors as two sparse triangles, for callers who want to see them.

use super::{Factorisation, Plan};
use crate::graph::inverse;
use crate::scalar::Math;
use crate::{Properties, Result, Scalar, SparseMatrix, cpu};

/// L U is the scaled matrix, with its rows and columns in these orders.
pub(crate) struct Triangles<T> {
    pub lower: SparseMatrix<T>,
    pub upper: SparseMatrix<T>,
    pub orders: [Vec<u32>; 2],
    pub scales: [Vec<f64>; 2],
}

impl<W: Scalar> Factorisation<W> {
    pub fn triangles<T: Scalar>(&self) -> Result<Triangles<T>> {
        if self.factors.has_block_pivot() {
            return self.triangles_without_blocks();
        }
        let [rows, columns] = self.factors.pivot_orders()?;
        let (of_rows, of_columns) = (inverse(&rows)?, inverse(&columns)?);
        let [mut lower, mut upper] = [(); 2].map(|()| (Vec::new(), Vec::new(), Vec::new()));
        let push = |to: &mut (Vec<u32>, Vec<u32>, Vec<T>), row, column, value: W| {
            cpu::push(&mut to.0, row)?;
            cpu::push(&mut to.1, column)?;
            cpu::push(&mut to.2, value.cast())
        };
        for (step, (inverse, [left, right])) in (0..).zip(self.factors.pivot_columns()) {
            let pivot = if inverse.is_zero() { inverse } else { W::one().over(inverse) };
            push(&mut lower, step, step, W::one())?;
            push(&mut upper, step, step, pivot)?;
            for (&row, &value) in left.0.iter().zip(left.1).filter(|it| !it.1.is_zero()) {
                push(&mut lower, of_rows[row as usize], step, value)?;
            }
            for (&column, &value) in right.0.iter().zip(right.1).filter(|it| !it.1.is_zero()) {
                push(&mut upper, step, of_columns[column as usize], pivot * value.conj())?;
            }
        }
        let shape = (self.size(), self.size());
        let original =
            |order: Vec<u32>, of: &[u32]| cpu::listed(order.iter().map(|&it| of[it as usize]));
        Ok(Triangles {
            lower: SparseMatrix::from_coo(shape, lower.0, lower.1, lower.2)?,
            upper: SparseMatrix::from_coo(shape, upper.0, upper.1, upper.2)?,
            orders: [
                original(rows, &self.analysis.row_order)?,
                original(columns, &self.analysis.column_order)?,
            ],
            scales: [cpu::copied(&self.scales.rows)?, cpu::copied(&self.scales.columns)?],
        })
    }

    /// A 2 x 2 pivot has no triangular form, so the scaled matrix is factored again as L U.
    fn triangles_without_blocks<T: Scalar>(&self) -> Result<Triangles<T>> {
        let properties = Properties { hermitian: false, ..Properties::of(&self.scaled)? };
        let plan = Plan::new(&self.scaled, properties)?;
        let mut triangles = Self::new(&self.scaled, plan, usize::MAX)?.triangles()?;
        for (second, first) in
            triangles.scales.iter_mut().zip([&self.scales.rows, &self.scales.columns])
        {
            second.iter_mut().zip(first).for_each(|(second, first)| *second *= first);
        }
        Ok(triangles)
    }
}
