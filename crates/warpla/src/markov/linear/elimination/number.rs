//! The number types of an elimination: doubles, or if those underflow, doubles with a wider
//! exponent.

use std::ops::{Add, Div, Mul};

use bytemuck::Zeroable;

use crate::direct::update_trailing;
use crate::primitives::{Compensated, dot_of_slices};

/// A double in a front is so many times a probability. One below the inverse of this is flushed to zero,
/// so that no product is subnormal, which would be slow.
const DOUBLE_UNIT: f64 = power_of_two(1000);
/// The largest probability that is flushed.
pub(super) const FLUSHED: f64 = 1.0 / DOUBLE_UNIT;

/// A nonnegative number.
pub(in crate::markov::linear) trait Number:
    Copy + Send + Sync + Zeroable + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// What a probability of one is in a front, and the inverse of that.
    const UNIT: Self;
    const INVERSE_UNIT: Self;

    fn of(value: f64) -> Self;
    fn is_zero(self) -> bool;

    /// Zero if it is a double below `least`, and otherwise itself.
    fn flushed(self, least: f64) -> Self;

    /// The sum, with the error of two roundings.
    fn accurate_sum(terms: &[Self]) -> Self;

    #[inline(always)]
    fn dot(x: &[Self], y: &[Self]) -> Self {
        x.iter().zip(y).fold(Self::zeroed(), |sum, (&x, &y)| sum + x * y)
    }

    /// The trailing update of blocked elimination, for row-major matrices of this `width`:
    /// `rows[:, rest] += rows[:, panel] · pivots[:, rest]`, where `rest` is the columns after the
    /// panel.
    #[inline(always)]
    fn update(rows: &mut [Self], pivots: &[Self], width: usize, panel: std::ops::Range<usize>) {
        update_by_rows(rows, pivots, width, panel);
    }
}

#[inline(always)]
pub(super) fn add_multiple<N: Number>(sums: &mut [N], factor: N, terms: &[N]) {
    if !factor.is_zero() {
        sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = *sum + factor * term);
    }
}

#[inline(always)]
fn update_by_rows<N: Number>(
    rows: &mut [N],
    pivots: &[N],
    width: usize,
    panel: std::ops::Range<usize>,
) {
    for row in rows.chunks_mut(width) {
        let (factors, rest) = row.split_at_mut(panel.end);
        for (&factor, pivot) in factors[panel.clone()].iter().zip(pivots.chunks(width)) {
            add_multiple(rest, factor, &pivot[panel.end..]);
        }
    }
}

impl Number for f64 {
    const UNIT: Self = DOUBLE_UNIT;
    const INVERSE_UNIT: Self = FLUSHED;

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn is_zero(self) -> bool {
        self == 0.0
    }

    #[inline(always)]
    fn flushed(self, least: f64) -> Self {
        if self < least { 0.0 } else { self }
    }

    #[inline(always)]
    fn accurate_sum(terms: &[f64]) -> f64 {
        Compensated::sum(terms.iter().copied())
    }

    #[inline(always)]
    fn dot(x: &[f64], y: &[f64]) -> f64 {
        dot_of_slices(x, y)
    }

    #[inline(always)]
    fn update(rows: &mut [f64], pivots: &[f64], width: usize, panel: std::ops::Range<usize>) {
        match panel.len() < 4 || width - panel.end < 16 {
            true => update_by_rows(rows, pivots, width, panel),
            false => update_trailing(rows, pivots, width, panel),
        }
    }
}

/// A double with an exponent of any size: `value` times 2^(512 `scale`).
#[derive(Clone, Copy, Zeroable)]
pub(in crate::markov::linear) struct Wide {
    /// Zero, or from 2^−256 to 2^256.
    value: f64,
    scale: i64,
}

const fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

const UP: f64 = power_of_two(512);
const DOWN: f64 = power_of_two(-512);

impl Wide {
    pub const ZERO: Self = Self { value: 0.0, scale: 0 };

    /// Normalises a value that is at most a factor of 2^512 out of range.
    #[inline(always)]
    fn new(value: f64, scale: i64) -> Self {
        if value > power_of_two(256) {
            Self { value: value * DOWN, scale: scale + 1 }
        } else if value < power_of_two(-256) {
            Self { value: value * UP, scale: scale - 1 }
        } else {
            Self { value, scale }
        }
    }

    #[inline(always)]
    pub fn of(value: f64) -> Self {
        let nearer = Self::new(value, 0);
        Self::new(nearer.value, nearer.scale)
    }

    /// The nearest double, which may be zero or infinite.
    pub fn to_f64(self) -> f64 {
        libm::scalbn(self.value, 512 * self.scale.clamp(-4, 4) as i32)
    }

    pub fn is_zero(self) -> bool {
        self.value == 0.0
    }

    pub fn max(self, other: Self) -> Self {
        let is_less = (self.scale, self.value) < (other.scale, other.value);
        if self.is_zero() || is_less && !other.is_zero() { other } else { self }
    }

    /// The sum, with the error of two roundings.
    pub fn sum(terms: impl Iterator<Item = Self> + Clone) -> Self {
        let terms = terms.filter(|term| !term.is_zero());
        let Some(scale) = terms.clone().map(|term| term.scale).max() else { return Self::ZERO };
        let scaled = terms.map(|term| match scale - term.scale {
            0 => term.value,
            1 => term.value * DOWN,
            _ => 0.0,
        });
        Self::new(Compensated::sum(scaled), scale)
    }
}

impl Add for Wide {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        match self.scale - other.scale {
            _ if other.is_zero() => self,
            _ if self.is_zero() => other,
            0 => Self::new(self.value + other.value, self.scale),
            1 => Self::new(self.value + other.value * DOWN, self.scale),
            -1 => Self::new(self.value * DOWN + other.value, other.scale),
            2.. => self,
            _ => other,
        }
    }
}

impl Mul for Wide {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        if self.is_zero() || other.is_zero() {
            return Self::ZERO;
        }
        Self::new(self.value * other.value, self.scale + other.scale)
    }
}

impl Div for Wide {
    type Output = Self;

    #[inline(always)]
    fn div(self, other: Self) -> Self {
        if self.is_zero() {
            self
        } else {
            Self::new(self.value / other.value, self.scale - other.scale)
        }
    }
}

impl Number for Wide {
    const UNIT: Self = Self { value: 1.0, scale: 0 };
    const INVERSE_UNIT: Self = Self::UNIT;

    #[inline(always)]
    fn of(value: f64) -> Self {
        Self::of(value)
    }

    #[inline(always)]
    fn is_zero(self) -> bool {
        self.is_zero()
    }

    #[inline(always)]
    fn flushed(self, _: f64) -> Self {
        self
    }

    fn accurate_sum(terms: &[Self]) -> Self {
        Self::sum(terms.iter().copied())
    }
}
