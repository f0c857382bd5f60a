//! What a solve tells C.

use warpla::Report;

/// Why a solve has ended.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Reason {
    /// The true residual meets the tolerance, in norm and row by row.
    Converged = 1,
    /// The steps have run out.
    Maxiter = 2,
    /// The method would have had to divide by zero.
    Breakdown = 3,
    /// The residual has stopped falling.
    Stagnation = 4,
    /// The residual has grown without bound, or is no longer a number.
    Divergence = 5,
    /// The callback has asked to stop.
    Callback = 6,
}

impl From<warpla::Reason> for Reason {
    fn from(reason: warpla::Reason) -> Self {
        match reason {
            warpla::Reason::Converged => Self::Converged,
            warpla::Reason::MaxIterations => Self::Maxiter,
            warpla::Reason::Stagnation => Self::Stagnation,
            warpla::Reason::Divergence => Self::Divergence,
            warpla::Reason::Callback => Self::Callback,
            _ => Self::Breakdown,
        }
    }
}

/// How a solve went. Of several right-hand sides, it describes the first that failed, or else the
/// one with the most steps. But `iterations`, `residual` and `backward_error` are the largest of all.
#[repr(C)]
pub struct Outcome {
    /// Why it has ended.
    pub reason: Reason,
    /// The number of the GPU that it ran on, or -1 for the CPU.
    pub gpu: i32,
    /// The inner steps.
    pub iterations: i64,
    /// |b - A x| / |b| in the 2-norm, recomputed from x.
    pub residual: f64,
    /// The largest residual of a row, relative to that row's terms.
    pub backward_error: f64,
    /// The solver's latest set-up or update.
    pub setup_seconds: f64,
    /// This solve.
    pub solve_seconds: f64,
    /// The method's estimate of the relative residual after 0, 1, 2, ... steps. It is valid until the
    /// solver's next solve.
    pub history: *const f64,
    /// The number of those estimates.
    pub history_length: i64,
    /// Whether rounding has kept the residual above the tolerance.
    pub limited_by_rounding: bool,
}

impl From<&Report> for Outcome {
    /// It points into the report's history.
    fn from(report: &Report) -> Self {
        Self {
            reason: report.reason.into(),
            gpu: report.device.cuda_ordinal().map_or(-1, |ordinal| ordinal as i32),
            iterations: report.iterations as i64,
            residual: report.residual,
            backward_error: report.backward_error.unwrap_or(f64::NAN),
            setup_seconds: report.setup_seconds,
            solve_seconds: report.solve_seconds,
            history: report.history.as_ptr(),
            history_length: report.history.len() as i64,
            limited_by_rounding: report.limited_by_rounding,
        }
    }
}
