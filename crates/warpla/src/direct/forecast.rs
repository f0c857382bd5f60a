//! What a factorisation will cost, from the sizes of its fronts.

use serde::Serialize;

use crate::{Error, Result, cpu};

/// One core's speed in large fronts, and its times for an entry of the factors and for an unknown.
/// They were fitted on a server core with 512-bit vectors.
const FLOPS_PER_SECOND: f64 = 60e9;
const SECONDS_PER_ENTRY: f64 = 18e-9;
const SECONDS_PER_UNKNOWN: f64 = 0.5e-6;
/// The speed grows as this power of the number of threads.
const SCALING: f64 = 0.75;

/// A front, its children's updates and its own update are in memory together.
const SQUARES_AT_PEAK: f64 = 2.0;

/// The cost of a direct solver's factors, as it is known before they are computed. Pivoting in an
/// indefinite or nonsymmetric matrix can add to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Forecast {
    /// The entries of the factors.
    pub entries: usize,
    /// The most memory in use at a time.
    pub bytes: usize,
    /// The real floating-point operations.
    pub flops: f64,
    /// The time with this process's threads, on a current server. Other machines differ.
    pub seconds: f64,
    /// The time on one core, which is the same on every machine.
    #[serde(skip)]
    pub(crate) core_seconds: f64,
}

/// What the fronts of a matrix have in common.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub is_hermitian: bool,
    pub is_complex: bool,
}

/// The entries in one triangular factor of a front, with its diagonal.
pub(super) fn trapezoid(pivots: usize, size: usize) -> usize {
    pivots * size - pivots * pivots.saturating_sub(1) / 2
}

/// The sum of the squared lengths of a front's pivot columns.
pub(super) fn work(pivots: usize, size: usize) -> f64 {
    let cube = |length: usize| (length as f64).powi(3);
    (cube(size) - cube(size - pivots)) / 3.0
}

impl Forecast {
    /// From the pivots and the size of each front.
    pub(super) fn new(fronts: impl Iterator<Item = (usize, usize)>, kind: Kind) -> Self {
        let (mut unknowns, mut entries, mut flops, mut widest) = (0, 0, 0.0, 0);
        for (pivots, size) in fronts {
            unknowns += pivots;
            entries += trapezoid(pivots, size);
            flops += work(pivots, size);
            widest = widest.max(size);
        }
        let triangles = if kind.is_hermitian { 1 } else { 2 };
        let parts = if kind.is_complex { 2.0 } else { 1.0 };
        let entries = triangles * entries - (triangles - 1) * unknowns;
        let flops = flops * triangles as f64 * parts * parts;
        let numbers = entries as f64 + SQUARES_AT_PEAK * (widest as f64).powi(2);
        let core_seconds = flops / FLOPS_PER_SECOND
            + parts * entries as f64 * SECONDS_PER_ENTRY
            + unknowns as f64 * SECONDS_PER_UNKNOWN;
        Self {
            entries,
            bytes: (numbers * parts) as usize * size_of::<f64>(),
            flops,
            seconds: core_seconds / (cpu::threads() as f64).powf(SCALING),
            core_seconds,
        }
    }

    pub(super) fn require_within(&self, budget: usize) -> Result<()> {
        if self.bytes <= budget { Ok(()) } else { Err(over_budget(budget)) }
    }
}

pub(crate) fn over_budget(budget: usize) -> Error {
    let advice = "complete factors are too large: use an iterative method, or raise memory_budget";
    Error::TooMuchFill { budget, advice }
}
