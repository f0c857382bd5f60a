//! Elimination on a group of `W` matrices, one in each SIMD lane. Each has its own pivots.

use std::cell::Cell;

use super::NOT_FINITE;
use super::cpu::times_two_to;
use crate::scalar::Math;
use crate::{Result, Scalar, cpu};

/// Each row of a matrix is followed by that of its right-hand sides.
pub(super) struct Lanes<T, const W: usize> {
    n: usize,
    stride: usize,
    elements: Vec<[T; W]>,
    /// The row that each step exchanged its own with.
    pivots: Vec<[u32; W]>,
    /// Where each column of the result is among the elements.
    places: Vec<[u32; W]>,
    pub statuses: [i32; W],
}

/// A loop that is sure to be unrolled, which `array::from_fn` is not.
#[inline(always)]
fn each<E: Copy + bytemuck::Zeroable, const W: usize>(of_lane: impl Fn(usize) -> E) -> [E; W] {
    let mut all = [E::zeroed(); W];
    for (lane, element) in all.iter_mut().enumerate() {
        *element = of_lane(lane);
    }
    all
}

/// row −= factor × other
#[inline(always)]
fn subtract_multiple<T: Scalar, const W: usize>(
    row: &mut [[T; W]],
    factor: [T; W],
    other: &[[T; W]],
) {
    for (element, &other) in row.iter_mut().zip(other) {
        let before = *element;
        *element = each(|lane| before[lane] - factor[lane] * other[lane]);
        if W > 1 {
            cpu::keep_iterations_apart();
        }
    }
}

impl<T: Scalar, const W: usize> Lanes<T, W> {
    #[inline(always)]
    pub fn new(n: usize, columns: usize) -> Result<Self> {
        let (elements, pivots) = (cpu::zeros(n * (n + columns))?, cpu::zeros(n)?);
        let mut places = cpu::zeros(if columns > 0 { columns } else { n })?;
        places.iter_mut().zip(n as u32..).for_each(|(place, column)| *place = [column; W]);
        // This tells the compiler the lengths, where it knows `n`.
        assert!(elements.len() == n * (n + columns) && pivots.len() == n);
        Ok(Self { n, stride: n + columns, elements, pivots, places, statuses: [0; W] })
    }

    /// Takes `count` matrices and their right-hand sides. The last fills any lanes left.
    #[inline(always)]
    pub fn load(&mut self, a: &[T], b: &[T], count: usize) {
        let n = self.n;
        for (given, columns) in [(a, 0..n), (b, n..self.stride)] {
            let width = columns.len();
            for row in 0..if width > 0 { n } else { 0 } {
                let start = |lane: usize| (lane.min(count - 1) * n + row) * width;
                let mut rows = [&given[..width]; W];
                for (lane, row) in rows.iter_mut().enumerate() {
                    *row = &given[start(lane)..][..width];
                }
                for (column, element) in self.elements[row * self.stride + columns.start..][..width]
                    .iter_mut()
                    .enumerate()
                {
                    *element = each(|lane| rows[lane][column]);
                }
            }
        }
        self.statuses = [0; W];
        self.flag_non_finite(NOT_FINITE);
    }

    /// Writes the inverses or solutions, `width` columns each, of as many matrices as there are
    /// statuses. They are NaN unless they are fine.
    #[inline(always)]
    pub fn store(&self, width: usize, results: &mut [T], statuses: &mut [i32]) {
        statuses.copy_from_slice(&self.statuses[..statuses.len()]);
        if results.is_empty() {
            return;
        }
        for (lane, result) in results.chunks_exact_mut(self.n * width).enumerate().take(W) {
            for (column, places) in self.places[..width].iter().enumerate() {
                // The limit spares the loop its checks.
                let place = (places[lane] as usize).min(self.stride - 1);
                for row in 0..self.n {
                    result[row * width + column] = self.elements[row * self.stride + place][lane];
                }
            }
            if self.statuses[lane] != 0 {
                result.fill(T::from_parts(f64::NAN, f64::NAN));
            }
        }
    }

    /// Gives this status to the lanes that were fine, and are not finite.
    #[inline(always)]
    fn flag_non_finite(&mut self, status: i32) {
        let mut zeros = [T::zero(); W];
        for element in &self.elements {
            zeros = each(|lane| zeros[lane] + element[lane] * T::zero());
        }
        self.flag(status, |lane| !zeros[lane].is_zero());
    }

    #[inline(always)]
    fn flag(&mut self, status: i32, is_bad: impl Fn(usize) -> bool) {
        self.statuses = each(|lane| {
            if self.statuses[lane] == 0 && is_bad(lane) { status } else { self.statuses[lane] }
        });
    }

    /// Brings each lane's largest remaining element of a column to the diagonal, and returns it.
    #[inline(always)]
    fn pivot(&mut self, step: usize) -> [T; W] {
        let stride = self.stride;
        let (mut largest, mut chosen) = ([-1.0; W], [step as u64; W]);
        for row in step..self.n {
            let element = self.elements[row * stride + step];
            let sizes: [f64; W] = each(|lane| element[lane].re().abs() + element[lane].im().abs());
            chosen =
                each(|lane| if sizes[lane] > largest[lane] { row as u64 } else { chosen[lane] });
            largest =
                each(|lane| if sizes[lane] > largest[lane] { sizes[lane] } else { largest[lane] });
        }
        self.pivots[step] = each(|lane| chosen[lane] as u32);
        let cells = Cell::from_mut(self.elements.as_flattened_mut()).as_slice_of_cells();
        let (cells, _) = cells.as_chunks::<W>();
        for (lane, row) in chosen.into_iter().enumerate() {
            for (own, other) in
                cells[step * stride..][..stride].iter().zip(&cells[row as usize * stride..])
            {
                own[lane].set(other[lane].replace(own[lane].get()));
            }
        }
        let pivots = self.elements[step * stride + step];
        self.flag(step as i32 + 1, |lane| pivots[lane].is_zero() || !pivots[lane].is_finite());
        pivots
    }

    /// Gauss-Jordan in place.
    #[inline(always)]
    pub fn invert(&mut self) {
        let n = self.n;
        for step in 0..n {
            let pivots = self.pivot(step);
            let reciprocals: [T; W] = each(|lane| T::one().over(pivots[lane]));
            let (above, rest) = self.elements.split_at_mut(step * n);
            let (pivot_row, below) = rest.split_at_mut(n);
            pivot_row[step] = [T::one(); W];
            for element in pivot_row.iter_mut() {
                let before = *element;
                *element = each(|lane| before[lane] * reciprocals[lane]);
            }
            for rows in [above, below] {
                for row in rows.chunks_exact_mut(n) {
                    let factor = std::mem::replace(&mut row[step], [T::zero(); W]);
                    subtract_multiple(row, factor, pivot_row);
                }
            }
        }
        // Exchanging rows of the matrix has exchanged columns of its inverse.
        let places = &mut self.places[..n];
        places.iter_mut().zip(0..).for_each(|(place, column)| *place = [column; W]);
        for (step, pivots) in self.pivots.iter().enumerate().rev() {
            for (lane, other) in pivots.iter().map(|&other| other as usize).enumerate() {
                (places[step][lane], places[other][lane]) =
                    (places[other][lane], places[step][lane]);
            }
        }
        self.flag_non_finite(n as i32);
    }

    /// Gaussian elimination, which leaves U and the right-hand sides that go with it.
    #[inline(always)]
    pub fn factor(&mut self) {
        for step in 0..self.n {
            let pivots = self.pivot(step);
            let (pivot_row, below) = self.elements[step * self.stride..].split_at_mut(self.stride);
            for row in below.chunks_exact_mut(self.stride) {
                let factor = each(|lane| row[step][lane].over(pivots[lane]));
                subtract_multiple(&mut row[step + 1..], factor, &pivot_row[step + 1..]);
            }
        }
    }

    #[inline(always)]
    pub fn substitute_backwards(&mut self) {
        let n = self.n;
        for step in (0..n).rev() {
            let (above, rest) = self.elements.split_at_mut(step * self.stride);
            let (pivots, known) = (rest[step], &mut rest[n..self.stride]);
            for element in known.iter_mut() {
                *element = each(|lane| element[lane].over(pivots[lane]));
            }
            for row in above.chunks_exact_mut(self.stride) {
                let factor = row[step];
                subtract_multiple(&mut row[n..], factor, known);
            }
        }
        self.flag_non_finite(n as i32);
    }

    /// After [`factor`](Self::factor): a fraction and a power of two, which cannot overflow.
    pub fn determinant(&self, lane: usize) -> (T::Wide, i32) {
        let diagonal = |step: usize| self.elements[step * (self.stride + 1)][lane];
        match self.statuses[lane] {
            0 => {}
            step @ 1.. if diagonal(step as usize - 1).is_zero() => return (Math::real(0.0), 0),
            _ => return (T::Wide::from_parts(f64::NAN, f64::NAN), 0),
        }
        let mut exponent = 0;
        let mut normalised = |x: T::Wide| {
            let (_, power) = libm::frexp(x.re().abs().max(x.im().abs()));
            exponent += power;
            times_two_to(x, -power)
        };
        let mut fraction = T::Wide::real(1.0);
        for (step, pivots) in self.pivots.iter().enumerate() {
            let pivot = normalised(diagonal(step).widen());
            fraction =
                normalised(fraction * if pivots[lane] as usize == step { pivot } else { -pivot });
        }
        (fraction, exponent)
    }

    /// The 1-norms.
    pub fn norms(&self) -> [f64; W] {
        let sum = |lane: usize, column: usize| {
            self.elements[column..]
                .iter()
                .step_by(self.stride)
                .map(|element| element[lane].magnitude())
                .sum()
        };
        each(|lane| (0..self.n).map(|column| sum(lane, column)).fold(0.0, f64::max))
    }
}
