//! The numeric phase of ILU(0), and its rules for pivots.

use bytemuck::{Pod, Zeroable};

use super::factor_cpu;
use crate::cuda::{BLOCK, Grid, Source, source};
use crate::precond::schedule::{self, Schedule};
use crate::precond::triangular::Ldu;
use crate::scalar::element;
use crate::sparse::csr::{self, Csr, TEAM};
use crate::{Array, Result, Scalar, cpu, interrupt};

static KERNELS: Source = source!("factor.cu", csr::HEADER, schedule::HEADER);

/// A pivot within this many roundings of its diagonal entry is only the noise of a cancellation.
const NOISE_ROUNDINGS: f64 = 64.0;

const STAGES_AHEAD: usize = 16;

/// How pivots are treated. `factor.cu` and `factor_cpu.rs` apply it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Pivoting {
    /// The relative amount to add to every diagonal entry.
    pub shift: f64,
    /// The relative size below which a pivot counts as zero.
    pub noise: f64,
    /// Whether a zero pivot is replaced. Otherwise its row fails.
    pub safeguards: u32,
    /// Whether a negative pivot fails its row, because CG needs a definite preconditioner.
    pub definite: u32,
}

impl Pivoting {
    pub fn new<T: Scalar>(safeguards: bool, definite: bool) -> Self {
        Self {
            shift: 0.0,
            noise: NOISE_ROUNDINGS * T::EPSILON,
            safeguards: safeguards.into(),
            definite: (safeguards && definite).into(),
        }
    }
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Outcome {
    /// The first row with an unusable pivot or entry, or `u32::MAX`.
    pub first_failure: u32,
    pub shifted_pivots: u32,
    /// Whether an entry of L or U is too large or too small for single precision.
    pub beyond_single: u32,
}

element!(Pivoting => "Pivoting", Outcome => "Outcome");

impl Outcome {
    pub const CLEAN: Self = Self { first_failure: u32::MAX, shifted_pivots: 0, beyond_single: 0 };

    pub fn failed_row(self) -> Option<usize> {
        (self.first_failure != u32::MAX).then_some(self.first_failure as usize)
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            first_failure: self.first_failure.min(other.first_failure),
            shifted_pivots: self.shifted_pivots + other.shifted_pivots,
            beyond_single: self.beyond_single | other.beyond_single,
        }
    }
}

/// Factors a matrix with a full diagonal, colour by colour. Only the CPU can do without a schedule.
pub(super) fn in_place<T: Scalar>(
    matrix: Csr<T>,
    schedule: Option<&Schedule>,
    pivoting: Pivoting,
) -> Result<(Ldu<T>, Outcome)> {
    let (device, n) = (matrix.device(), matrix.rows());
    let (diagonals, inverse_pivots) = (Array::unfilled(device, n)?, Array::unfilled(device, n)?);
    let mut ldu = Ldu { matrix, diagonals, inverse_pivots };
    let Ldu { matrix, diagonals, inverse_pivots } = &mut ldu;

    let (Some(gpu), Some(schedule)) = (device.gpu(), schedule) else {
        let a = matrix.spans().host();
        cpu::fill_with(diagonals.host_mut(), |row| {
            a.find(row, row).expect("a full diagonal") as u64
        });
        let outcome = factor_cpu::factor(&mut ldu, schedule, pivoting)?;
        return Ok((ldu, outcome));
    };
    let mut has_long_rows = Array::<u32>::zeros(device, 1)?;
    let arguments = (matrix.spans(), &mut *diagonals, &mut has_long_rows);
    gpu.launch(&KERNELS, "find_diagonals", Grid::Threads(n), arguments)?;
    let (kernels, small_colour) = match has_long_rows.get(0)? {
        0 => (&[("factor_short_rows", TEAM)][..], BLOCK / TEAM),
        _ => (&[("factor_short_rows", TEAM), ("factor_long_rows", BLOCK)][..], 0),
    };

    let mut outcome = Array::from(vec![Outcome::CLEAN]).into_device(device)?;
    for (number, stage) in schedule.stages(0..schedule.colours(), small_colour).iter().enumerate() {
        // Ctrl-C cannot call back what is already enqueued.
        if number % STAGES_AHEAD == STAGES_AHEAD - 1 {
            device.synchronize()?;
            interrupt::check()?;
        }
        for &(name, threads_per_row) in kernels {
            let Csr { offsets, columns, values, .. } = matrix;
            let arguments = (
                stage.clone(),
                pivoting,
                &*offsets,
                &*diagonals,
                &*columns,
                values,
                &mut *inverse_pivots,
                &mut outcome,
            );
            gpu.launch(&KERNELS, name, stage.grid(threads_per_row), arguments)?;
        }
    }
    Ok((ldu, outcome.get(0)?))
}
