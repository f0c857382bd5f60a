//! Measures of how well an iterate solves A x = b: the residual's norm, and others that do not
//! depend on the scaling of the rows.
//!
//! With r = b − A x, mᵢ = maxⱼ |aᵢⱼ| and s = |A| |x| + |b|, those are
//!
//! - the *scaled residual* ‖r / m‖ / ‖b / m‖, which is that of the equilibrated system, and
//! - the *backward error* maxᵢ |rᵢ| / (sᵢ + 10⁻⁸ mᵢ ‖x‖∞), after Oettli and Prager (1964). The
//!   second term follows Arioli, Demmel and Duff (1989): it spares the rows around which x is
//!   nearly zero.
//!
//! A Dirichlet condition x = g that is imposed by a penalty p on the diagonal puts p g into b,
//! which then dwarfs the other rows. So ‖r‖ is also taken as if such rows had been eliminated. The
//! *free residual* subtracts √ε |bᵢ| from each |rᵢ|, and is compared with the *load*
//! ‖ |A| |b / m| − |b| ‖. That is the size of what the rows pass on to their neighbours, from which
//! p cancels.
//!
//! One pass over the rows finds the largest terms, and a second adds up squares relative to those,
//! so that none overflows. `accuracy.cu` mirrors both.

use std::cell::Cell;

use bytemuck::{Pod, Zeroable};

use super::peak_source::peak_source;
use super::row_scales::RowScales;
use crate::cpu::{self, TASK};
use crate::cuda::{Grid, Source, source};
use crate::group::Group;
use crate::operator::{FusedOperator, RowSizes, StoredMatrix};
use crate::primitives::vector;
use crate::scalar::{Math, element};
use crate::{Array, Result, Scalar, View, ViewMut};

static KERNELS: Source = source!("accuracy.cu");

/// The share of ‖x‖∞ that counts as nearly zero in the backward error.
const NEARLY_ZERO: f64 = 1e-8;

/// An iterate seems inflated if its peak source is below ε to this power. One that has grown along a
/// null vector mostly stops at a few ε. For a Poisson problem it is about the inverse condition
/// number, so only the hardest regular systems pay for a search.
const LOST_SOURCE_POWER: f64 = 0.75;

/// What is known of an iterate's residual.
#[derive(Clone, Copy)]
pub(crate) struct Accuracy {
    /// ‖r‖. It is infinite if x or r is not finite.
    pub norm: f64,
    /// The row-wise measures, or `None` if the operator does not expose its entries.
    pub rows: Option<RowAccuracy>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct RowAccuracy {
    pub backward_error: f64,
    /// Whether the mᵢ differ so much that ‖r‖ says little about the small rows.
    pub is_uneven: bool,
    /// Whether the peak source is lost in rounding. Only a candidate for the solution is examined.
    pub seems_inflated: bool,
    /// ‖s / m‖∞ and ‖s‖∞
    largest_size: f64,
    largest_plain_size: f64,
    /// ‖r / m‖ and ‖b / m‖
    pub scaled_norm: f64,
    pub scaled_b_norm: f64,
    /// ε ‖s‖ and ε ‖s / m‖. Even the rounded exact solution may have a residual of half of these.
    pub rounding: f64,
    pub scaled_rounding: f64,
    /// The free residual's norm, its rounding floor, and the load.
    pub free_norm: f64,
    pub free_rounding: f64,
    pub load: f64,
    /// The largest residual among the rows that exceed the limit on the backward error.
    pub backward_violation: Violation,
    /// The largest residual among the rows whose |rᵢ| / mᵢ is at least half of the maximum.
    pub scaled_violation: Violation,
}

/// How an iterate fares in the tests.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Fails,
    PassesButForRounding,
    Passes,
}

/// The largest |rᵢ| and the largest |rᵢ| / mᵢ among some rows.
#[derive(Clone, Copy, Default)]
pub(crate) struct Violation {
    pub plain: f64,
    pub scaled: f64,
}

impl Accuracy {
    /// Whether x may owe its small backward error to having grown along a null vector of A.
    pub fn seems_inflated(&self) -> bool {
        self.rows.is_some_and(|rows| rows.seems_inflated)
    }
}

impl RowAccuracy {
    /// ‖r / m‖ / ‖b / m‖
    pub fn scaled_residual(&self) -> f64 {
        if self.scaled_norm > 0.0 { self.scaled_norm / self.scaled_b_norm } else { 0.0 }
    }

    /// The free residual divided by the load. With no load it is 0, which leaves the decision to
    /// the other tests.
    pub fn free_residual(&self) -> f64 {
        if self.load > 0.0 { self.free_norm / self.load } else { 0.0 }
    }
}

/// Measures iterates against one system A x = b.
pub(crate) struct ResidualMeter<'a, T> {
    matrix: &'a dyn FusedOperator<T>,
    b: View<'a, T>,
    pub group: &'a Group,
    /// The backward error above which a row counts in [`RowAccuracy::backward_violation`].
    backward_limit: f64,
    /// The load, which is computed at the first measurement because it needs the rows' scales.
    load: Cell<Option<f64>>,
}

impl<'a, T: Scalar> ResidualMeter<'a, T> {
    /// A meter for the norms alone. It skips the extra product that the load needs.
    pub fn new(matrix: &'a dyn FusedOperator<T>, b: View<'a, T>, group: &'a Group) -> Self {
        Self { matrix, b, group, backward_limit: 0.0, load: Cell::new(Some(0.0)) }
    }

    /// Extends the meter to everything that the convergence tests need, including the load.
    pub fn for_tests(self, backward_limit: f64) -> Self {
        Self { backward_limit, load: Cell::new(None), ..self }
    }

    /// A meter for the norms alone, with the same matrix and another right-hand side.
    pub fn for_other(&self, b: View<'a, T>) -> Self {
        Self::new(self.matrix, b, self.group)
    }

    /// The accuracy of x = 0, without a pass over the matrix. Of its two scaled norms, only the
    /// ratio is meaningful.
    pub fn of_zero(&self, b_norm: f64) -> Accuracy {
        let whole = if b_norm > 0.0 { 1.0 } else { 0.0 };
        let rows = RowAccuracy {
            backward_error: whole,
            scaled_norm: whole,
            scaled_b_norm: whole,
            free_norm: f64::INFINITY,
            load: b_norm,
            ..RowAccuracy::default()
        };
        Accuracy { norm: b_norm, rows: self.matrix.stored().map(|_| rows) }
    }

    /// Measures the iterate x, and writes its residual r = b − A x.
    pub fn measure(&self, x: View<T>, r: ViewMut<T>) -> Result<Accuracy> {
        self.examine(x, r, |_| Standing::Fails)
    }

    /// The same. If the other measures make x a candidate for the solution, this also tells whether
    /// it seems inflated, which takes another pass.
    pub fn examine(
        &self,
        x: View<T>,
        mut r: ViewMut<T>,
        standing: impl Fn(&Accuracy) -> Standing,
    ) -> Result<Accuracy> {
        if let Some(matrix) = self.matrix.stored() {
            let sizes = matrix.residual(self.b, x, r.view_mut())?;
            let mut accuracy =
                self.measure_rows(&Rows { b: self.b, x, r: r.view(), sizes: &sizes })?;
            // Without the load one test is lacking, so this takes too many for candidates, if any.
            let standing = standing(&accuracy);
            if let Some(rows) = &mut accuracy.rows {
                rows.seems_inflated = self.seems_inflated(rows, &sizes, standing)?;
                rows.load = self.load.get().map_or_else(|| self.find_load(matrix, sizes), Ok)?;
            }
            return Ok(accuracy);
        }
        self.matrix.apply(x, r.view_mut())?;
        vector::scale_and_add(self.b, -1.0, r.view_mut())?;
        let norm = self.group.norm(r.view())?;
        // Check x too, because the residual misses an infinity in a column with no entries.
        let is_finite = !self.group.any(vector::first_non_finite(x)?.is_some())? && !norm.is_nan();
        Ok(Accuracy { norm: if is_finite { norm } else { f64::INFINITY }, rows: None })
    }

    fn find_load(&self, matrix: &dyn StoredMatrix<T>, sizes: RowSizes) -> Result<f64> {
        // A solve's memory peaks here, so the given sizes are freed before the next ones are made.
        drop(sizes.terms);
        let mut x = self.b.to_device(self.b.device())?;
        RowScales::from(sizes.largest).divide(x.view_mut())?;
        let mut r = Array::unfilled(x.device(), x.len())?;
        let sizes = matrix.residual(self.b, x.view(), r.view_mut())?;
        let accuracy =
            self.measure_rows(&Rows { b: self.b, x: x.view(), r: r.view(), sizes: &sizes })?;
        let load = accuracy.rows.map_or(0.0, |rows| rows.free_rounding / T::EPSILON);
        self.load.set(Some(load));
        Ok(load)
    }

    /// Whether the [peak source](super::peak_source) is lost in rounding. If ‖r‖ is excused by
    /// rounding, that is also asked of the rows that cause it.
    fn seems_inflated(
        &self,
        rows: &RowAccuracy,
        sizes: &RowSizes,
        standing: Standing,
    ) -> Result<bool> {
        let is_lost = |peak: f64, is_scaled: bool| -> Result<bool> {
            let source = || self.group.largest(peak_source(self.b, sizes, peak, is_scaled)?);
            Ok(peak > 0.0 && source()? < T::EPSILON.powf(LOST_SOURCE_POWER))
        };
        Ok(match standing {
            Standing::Fails => false,
            Standing::Passes => is_lost(rows.largest_size, true)?,
            Standing::PassesButForRounding => {
                is_lost(rows.largest_size, true)? || is_lost(rows.largest_plain_size, false)?
            }
        })
    }

    /// [`RowAccuracy::is_uneven`], from the sizes alone.
    pub fn is_uneven(&self, sizes: &RowSizes) -> Result<bool> {
        let rows = Rows { b: self.b, x: self.b, r: self.b, sizes };
        Ok(self.of_all_ranks(rows.largest()?, Largest::merged)?.is_uneven::<T>())
    }

    fn measure_rows(&self, rows: &Rows<T>) -> Result<Accuracy> {
        let largest = self.of_all_ranks(rows.largest()?, Largest::merged)?;
        if !(largest.x.is_finite() && largest.terms[RESIDUAL].is_finite()) {
            let rows = RowAccuracy {
                backward_error: f64::INFINITY,
                scaled_norm: f64::INFINITY,
                ..RowAccuracy::default()
            };
            return Ok(Accuracy { norm: f64::INFINITY, rows: Some(rows) });
        }
        let tally = self.of_all_ranks(rows.tally(largest, self.backward_limit)?, Tally::merged)?;
        let norm = |term: usize| tally.squares[term].sqrt() / largest.units()[term];
        let violation = |[plain, scaled]: [f64; 2]| Violation { plain, scaled };
        let rows = RowAccuracy {
            backward_error: tally.backward_error,
            is_uneven: largest.is_uneven::<T>(),
            seems_inflated: false,
            largest_size: largest.terms[SCALED_SIZE],
            largest_plain_size: largest.terms[SIZE],
            scaled_norm: norm(SCALED_RESIDUAL),
            scaled_b_norm: norm(SCALED_B),
            rounding: T::EPSILON * norm(SIZE),
            scaled_rounding: T::EPSILON * norm(SCALED_SIZE),
            free_norm: norm(FREE_RESIDUAL),
            free_rounding: T::EPSILON * norm(FREE_SIZE),
            load: 0.0,
            backward_violation: violation(tally.backward_violation),
            scaled_violation: violation(tally.scaled_violation),
        };
        Ok(Accuracy { norm: norm(RESIDUAL), rows: Some(rows) })
    }

    /// Merges the results of this rank's blocks or tasks, and then those of the ranks, in order.
    fn of_all_ranks<P: Pod>(&self, parts: Vec<P>, merged: fn(P, P) -> P) -> Result<P> {
        let own = parts.into_iter().fold(P::zeroed(), merged);
        Ok(self.group.gather(&[own])?.into_iter().fold(P::zeroed(), merged))
    }
}

/// A row's terms in the norms: |rᵢ|, |rᵢ| / mᵢ, |bᵢ| / mᵢ, sᵢ and sᵢ / mᵢ. The last two are |rᵢ|
/// and |(|A| |x|)ᵢ − |bᵢ||, each reduced by √ε |bᵢ| but not below zero.
type Terms = [f64; 7];
const RESIDUAL: usize = 0;
const SCALED_RESIDUAL: usize = 1;
const SCALED_B: usize = 2;
const SIZE: usize = 3;
const SCALED_SIZE: usize = 4;
const FREE_RESIDUAL: usize = 5;
const FREE_SIZE: usize = 6;

/// The maxima over all rows, which the first pass finds.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Largest {
    x: f64,
    /// The largest mᵢ and the largest 1 / mᵢ.
    scale: f64,
    inverse_scale: f64,
    terms: Terms,
}

/// What the second pass measures against.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Reference {
    largest: Largest,
    units: Terms,
    backward_limit: f64,
}

/// What the second pass finds.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Tally {
    /// For each term, the sum of its squares after multiplying it by its factor in `units`.
    squares: Terms,
    backward_error: f64,
    backward_violation: [f64; 2],
    scaled_violation: [f64; 2],
}

element!(Largest => "Largest", Reference => "Reference", Tally => "Tally");

/// The larger of two non-negative numbers. It compares their bits, which puts NaN above all.
#[inline(always)]
fn larger(a: f64, b: f64) -> f64 {
    f64::from_bits(a.to_bits().max(b.to_bits()))
}

#[inline(always)]
fn pairwise<const N: usize>(a: [f64; N], b: [f64; N], merge: impl Fn(f64, f64) -> f64) -> [f64; N] {
    std::array::from_fn(|k| merge(a[k], b[k]))
}

impl Largest {
    /// Whether max mᵢ / min mᵢ exceeds ε^(−1/3). The largest rows keep a relative residual of ε,
    /// below which a restarted method cannot see. That spread leaves the smallest rows two thirds
    /// of the digits, and the tests ask for half.
    fn is_uneven<T: Scalar>(&self) -> bool {
        self.scale * self.inverse_scale > T::EPSILON.cbrt().recip()
    }

    /// Factors that bring each term to at most about one.
    fn units(&self) -> Terms {
        self.terms.map(|largest| 1.0 / vector::power_of_two_near(largest))
    }

    #[inline(always)]
    fn merged(self, other: Self) -> Self {
        Self {
            x: larger(self.x, other.x),
            scale: larger(self.scale, other.scale),
            inverse_scale: larger(self.inverse_scale, other.inverse_scale),
            terms: pairwise(self.terms, other.terms, larger),
        }
    }
}

impl Tally {
    #[inline(always)]
    fn merged(self, other: Self) -> Self {
        Self {
            squares: pairwise(self.squares, other.squares, |a, b| a + b),
            backward_error: larger(self.backward_error, other.backward_error),
            backward_violation: pairwise(self.backward_violation, other.backward_violation, larger),
            scaled_violation: pairwise(self.scaled_violation, other.scaled_violation, larger),
        }
    }

    /// One row's contribution to the tally.
    #[inline(always)]
    fn of_row(terms: Terms, reference: &Reference) -> Self {
        let Reference { largest, units, backward_limit } = *reference;
        let is_empty = terms[SCALED_SIZE] == 0.0 && terms[SIZE] > 0.0;
        let backward_error = match terms[RESIDUAL] {
            0.0 => 0.0,
            _ if is_empty => 1.0,
            _ => terms[SCALED_RESIDUAL] / (terms[SCALED_SIZE] + NEARLY_ZERO * largest.x),
        };
        let violation_if =
            |offends| if offends { [terms[RESIDUAL], terms[SCALED_RESIDUAL]] } else { [0.0; 2] };
        Self {
            squares: pairwise(terms, units, |term, unit| (term * unit).powi(2)),
            backward_error,
            backward_violation: violation_if(backward_error > backward_limit),
            scaled_violation: violation_if(
                2.0 * terms[SCALED_RESIDUAL] >= largest.terms[SCALED_RESIDUAL],
            ),
        }
    }
}

/// The vectors of a measurement, restricted to this rank's rows.
struct Rows<'a, T> {
    b: View<'a, T>,
    x: View<'a, T>,
    r: View<'a, T>,
    sizes: &'a RowSizes,
}

impl<T: Scalar> Rows<'_, T> {
    fn largest(&self) -> Result<Vec<Largest>> {
        let Self { b, x, r, sizes } = *self;
        if let Some(gpu) = r.device().gpu() {
            let mut of_blocks = Array::<Largest>::zeros(r.device(), gpu.max_resident_blocks())?;
            let arguments = (r.len() as u64, b, x, r, &sizes.terms, &sizes.largest, &mut of_blocks);
            gpu.launch(&KERNELS, "find_largest", Grid::Resident(r.len()), arguments)?;
            return of_blocks.to_vec();
        }
        let x = x.host();
        let scales = sizes.largest.host();
        let terms = self.terms_on_cpu();
        Ok(cpu::map(
            cpu::ranges(0..r.len(), TASK),
            #[inline(always)]
            |rows| {
                let of_rows = rows.map(|row| Largest {
                    x: x[row].magnitude(),
                    scale: scales[row],
                    inverse_scale: if scales[row] > 0.0 { 1.0 / scales[row] } else { 0.0 },
                    terms: terms(row),
                });
                of_rows.fold(Largest::zeroed(), Largest::merged)
            },
        ))
    }

    fn tally(&self, largest: Largest, backward_limit: f64) -> Result<Vec<Tally>> {
        let Self { b, r, sizes, .. } = *self;
        let reference = Reference { largest, units: largest.units(), backward_limit };
        if let Some(gpu) = r.device().gpu() {
            let mut of_blocks = Array::<Tally>::zeros(r.device(), gpu.max_resident_blocks())?;
            let arguments =
                (r.len() as u64, b, r, &sizes.terms, &sizes.largest, reference, &mut of_blocks);
            gpu.launch(&KERNELS, "tally_rows", Grid::Resident(r.len()), arguments)?;
            return of_blocks.to_vec();
        }
        let terms = self.terms_on_cpu();
        Ok(cpu::map(
            cpu::ranges(0..r.len(), TASK),
            #[inline(always)]
            |rows| {
                let of_rows = rows.map(|row| Tally::of_row(terms(row), &reference));
                of_rows.fold(Tally::zeroed(), Tally::merged)
            },
        ))
    }

    /// A function from a row to its terms. An empty row has no scale, and adds nothing to the
    /// scaled norms.
    fn terms_on_cpu(&self) -> impl Fn(usize) -> Terms + Sync {
        let (b, r) = (self.b.host(), self.r.host());
        let (products, largest) = (self.sizes.terms.host(), self.sizes.largest.host());
        #[inline(always)]
        move |row| {
            let (b, r) = (b[row].magnitude(), r[row].magnitude());
            let size = products[row] + b;
            let scale = if largest[row] > 0.0 { largest[row] } else { f64::INFINITY };
            let excess = |term: f64| (term - T::EPSILON.sqrt() * b).max(0.0);
            [
                r,
                r / scale,
                b / scale,
                size,
                size / scale,
                excess(r),
                excess((products[row] - b).abs()),
            ]
        }
    }
}
