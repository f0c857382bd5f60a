//! Grouping rows into colours, so that no two coupled rows share one.
//!
//! Both rules visit the rows in the order given. That keeps a grid's regularity (red-black for 5
//! and 7 points, 8 colours for 27), which random priorities would destroy. A GPU departs from that
//! order only where it would be too serial.

mod cpu;
mod cuda;

use super::schedule::Schedule;
use crate::sparse::Permutation;
use crate::sparse::csr::Csr;
use crate::{Properties, Result, Scalar};

/// How a row's colour follows from those of the coupled rows before it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rule {
    /// One above the highest. These *levels* keep every dependency, and so the natural factors.
    Levels,
    /// The lowest that is free. This gives few colours, and other factors.
    FirstFit,
}

/// Colours a square matrix, and numbers its rows by colour and then as before.
pub(super) fn colour<T: Scalar>(
    a: &Csr<T>,
    properties: Properties,
    rule: Rule,
) -> Result<(Permutation, Schedule)> {
    let (old_of_new, starts) = match a.device().gpu() {
        Some(gpu) => cuda::colour(gpu, &a.offsets, &a.columns, properties.symmetric_pattern, rule)?,
        None => cpu::colour(a, properties.symmetric_pattern, rule)?,
    };
    Ok((Permutation::new(old_of_new)?, Schedule::new(starts, a.device())?))
}
