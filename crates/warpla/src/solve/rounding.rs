//! Solving in double precision for a caller who can hold x only in single.

use super::{Controls, Report, Solution, Solver};
use crate::scalar::Math;
use crate::{Error, Reason, Result, Scalar, View, cpu};

/// With the default `rtol`, rounding x to single precision may leave this residual: the root of
/// that precision's own default.
const ROUNDED_RESIDUAL: f64 = 1e-2;

impl<T: Scalar> Solver<T> {
    /// [`attempt_many`](Self::attempt_many), with x rounded to values that single precision holds.
    /// The report describes that x.
    pub(crate) fn attempt_rounded(
        &mut self,
        count: usize,
        b: View<T>,
        controls: Controls<T>,
    ) -> Result<Solution<T>> {
        let given_rtol = controls.rtol;
        let trans = controls.trans;
        let (rtol, atol) = controls.tolerances()?;
        let Solution { x, report } = self.attempt_many(count, b, controls)?;
        let rounded = self.problem.group().together(|| round(&x.to_vec()?))?;
        // A solve of no steps measures its starting guess.
        let measuring = Controls::new().maxiter(0).x0(&rounded).trans(trans);
        let measuring = measuring.rtol(given_rtol).default_rtol(rtol).atol(atol);
        let Solution { x, report: measured } = self.attempt_many(count, b, measuring)?;
        Ok(Solution { x, report: after_rounding(report, &measured, given_rtol.is_some()) })
    }
}

/// An element may underflow beside larger ones, but not the whole of x.
fn round<T: Scalar>(x: &[T]) -> Result<Vec<T>> {
    let rounded = cpu::tabulate(x.len(), |at| x[at].cast::<T::Single>().cast::<T>())?;
    let largest = x.iter().map(|element| element.magnitude()).fold(0.0, f64::max);
    let underflows = largest > 0.0 && largest < f32::MIN_POSITIVE.into();
    if underflows || rounded.iter().any(|element| element.magnitude().is_infinite()) {
        return Err(Error::Overflow(format!(
            "the solution's largest magnitude is {largest:e}, which is beyond the range of {}",
            <T::Single>::NAME
        )));
    }
    Ok(rounded)
}

/// The report on a solve, given the measures of its rounded x.
fn after_rounding(mut report: Report, measured: &Report, is_strict: bool) -> Report {
    if !report.right_hand_sides.is_empty() {
        let Report { right_hand_sides, config, summary, setup_seconds, solve_seconds, .. } = report;
        let each = right_hand_sides.into_iter().zip(&measured.right_hand_sides);
        let each = each.map(|(own, measured)| after_rounding(own, measured, is_strict));
        let worst = Report::of_worst(each.collect());
        return Report { config, summary, setup_seconds, solve_seconds, ..worst };
    }
    if report.converged() && !measured.converged() {
        report.limited_by_rounding = true;
        if is_strict || measured.residual > ROUNDED_RESIDUAL {
            report.reason = Reason::Stagnation;
        }
    }
    let last = report.path.last_mut().expect("there is always an attempt");
    last.reason = report.reason;
    last.residual = measured.residual;
    let Report { residual, backward_error, shortfall, .. } = *measured;
    Report { residual, backward_error, shortfall, ..report }
}
