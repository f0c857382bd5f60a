//! Eliminating the fully summed columns of one dense front, with threshold pivoting.
//!
//! A column without a stable pivot is left for the parent. Pivots are sought in narrow panels, and
//! the columns beyond a panel are updated by matrix products.

mod general;
mod hermitian;
mod update;

use std::ops::Range;

use crate::scalar::Math;
use crate::{Error, Result, Scalar, cpu};

/// A pivot must be at least this share of the largest entry in its column, which bounds the growth
/// of the entries. Refinement makes up for what remains.
const THRESHOLD: f64 = 0.01;

/// The widths of panels within panels.
const PANELS: [usize; 3] = [192, 40, 8];
/// A front up to this size is factored without matrix products.
const SMALL: usize = 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Symmetry {
    General,
    Hermitian,
    /// Hermitian with a diagonal of about 1, and perhaps positive definite.
    UnitDiagonal,
}

/// One column of D, which is zero for a null pivot.
#[derive(Clone, Copy)]
pub(super) struct Pivot<W> {
    pub diagonal: W,
    /// Zero, unless a 2 x 2 pivot starts here.
    pub below: W,
}

/// A square matrix in column-major order. Of a Hermitian one, only the lower triangle is used.
pub(super) struct Front<'a, W> {
    pub symmetry: Symmetry,
    /// A column with no larger entry counts as zero.
    pub negligible: f64,
    pub size: usize,
    /// The leading rows and columns, which no later front adds to.
    pub summed: usize,
    /// Elimination leaves L below the diagonal, and in a general front D U above it.
    pub values: &'a mut [W],
    /// The unknown of each row, and of each column unless the front is Hermitian.
    pub rows: &'a mut [u32],
    pub columns: &'a mut [u32],
    pub pivots: &'a mut Vec<Pivot<W>>,
    /// The columns from the last pivot up to here have had no stable one.
    pub tried: usize,
}

impl<W: Scalar> Front<'_, W> {
    /// Takes all the pivots that it can, and updates the rest of the front.
    pub fn eliminate(&mut self) -> Result<()> {
        let Self { size, summed, .. } = *self;
        loop {
            let before = self.done();
            self.tried = before;
            match size <= SMALL {
                true => self.pivot_within(summed, size),
                false => self.in_panels(summed, &PANELS)?,
            }
            if self.done() == before || self.done() == summed {
                break;
            }
        }
        if size > SMALL {
            self.update(0, summed..size)?;
        }
        if self.symmetry == Symmetry::General && self.done() < summed {
            self.retire_null_pairs();
        }
        if summed == size { self.finish_root() } else { Ok(()) }
    }

    /// The number of columns that have been eliminated.
    pub fn done(&self) -> usize {
        self.pivots.len()
    }

    fn in_panels(&mut self, end: usize, widths: &[usize]) -> Result<()> {
        let Some((width, narrower)) = widths.split_first() else {
            self.pivot_within(end, end);
            return Ok(());
        };
        while self.tried < end {
            let (first, reach) = (self.done(), end.min(self.tried + width));
            self.in_panels(reach, narrower)?;
            self.update(first, reach..end)?;
        }
        Ok(())
    }

    /// Tries each new column before `end`, and keeps the columns before `reach` up to date.
    fn pivot_within(&mut self, end: usize, reach: usize) {
        cpu::with_simd(
            #[inline(always)]
            || {
                while self.tried < end {
                    match self.symmetry {
                        Symmetry::General => self.try_general(self.tried, reach),
                        _ => self.try_hermitian(self.tried, end, reach),
                    }
                    self.tried = self.done().max(self.tried + 1);
                }
            },
        );
    }

    /// A root has a stable pivot for as long as any entry is left, so the rest must be zero.
    fn finish_root(&mut self) -> Result<()> {
        for column in self.done()..self.size {
            let rest = largest(self.column(column, column..self.size));
            if rest > self.negligible / THRESHOLD || rest.is_nan() {
                return Err(Error::ZeroPivot {
                    preconditioner: "The direct solver",
                    row: self.rows[column] as usize,
                    advice: "its entries overflow, so change the units of the matrix",
                });
            }
            self.pivots.push(Pivot { diagonal: W::zero(), below: W::zero() });
        }
        Ok(())
    }

    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> W {
        self.values[column * self.size + row]
    }

    #[inline(always)]
    pub fn column(&self, column: usize, rows: Range<usize>) -> &[W] {
        &self.values[column * self.size..][rows]
    }

    #[inline(always)]
    fn column_mut(&mut self, column: usize, rows: Range<usize>) -> &mut [W] {
        &mut self.values[column * self.size..][rows]
    }

    /// Subtracts a multiple of a column from a later one, from this row down.
    #[inline(always)]
    fn subtract(&mut self, source: usize, factor: W, target: usize, first_row: usize) {
        let (earlier, later) = self.values.split_at_mut(target * self.size);
        let source = &earlier[source * self.size..][first_row..self.size];
        for (target, &source) in later[first_row..self.size].iter_mut().zip(source) {
            *target -= source * factor;
        }
    }
}

/// Within a factor of √2 of the magnitude, and far quicker for a complex number.
#[inline(always)]
fn size_of_entry<W: Scalar>(value: W) -> f64 {
    if W::IS_COMPLEX { value.re().abs() + value.im().abs() } else { value.magnitude() }
}

/// Compares bits, which the compiler can vectorise, and which puts NaN above all.
#[inline(always)]
fn largest<W: Scalar>(values: &[W]) -> f64 {
    let bits = values.iter().map(|&value| size_of_entry(value).to_bits() as i64);
    f64::from_bits(bits.fold(0, i64::max) as u64)
}

/// [`cpu::for_each`], without its cost for the many fronts that are a single strip.
#[inline(always)]
pub(super) fn in_strips<I: Send>(strips: impl Iterator<Item = I>, work: impl Fn(I) + Sync) {
    let mut strips = strips.peekable();
    match (strips.next(), strips.peek()) {
        (Some(only), None) => work(only),
        (first, _) => cpu::for_each(first.into_iter().chain(strips), work),
    }
}
