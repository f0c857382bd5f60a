//! The way of a caller's right-hand sides through a solver: checking them, solving, and reporting.

use std::time::Instant;

use super::fallback::{Outcome, RightSide};
use super::width::even_share;
use super::{Controls, Report, Solution, Solver, Transpose};
use crate::error::require;
use crate::operator::MOST_VECTORS;
use crate::primitives::vector;
use crate::sparse::interleaved;
use crate::{Array, Error, Result, Scalar, View, cpu};

impl<T: Scalar> Solver<T> {
    /// Solves from zero to the default tolerance. Missing it is an error.
    pub fn solve<'a>(&mut self, b: impl Into<View<'a, T>>) -> Result<Solution<T>> {
        self.attempt(b, Controls::new())?.checked()
    }

    /// Iterates, and returns the best iterate whether or not it meets the tolerance.
    ///
    /// If `auto` has to move to a stronger method or preconditioner, later solves start with that.
    pub fn attempt<'a>(
        &mut self,
        b: impl Into<View<'a, T>>,
        controls: Controls<T>,
    ) -> Result<Solution<T>> {
        self.attempt_many(1, b, controls)
    }

    /// [`attempt`](Self::attempt) for `count` right-hand sides, of which up to 16 share each pass
    /// over the matrix and the factors. Each is held to the tolerance on its own.
    ///
    /// `b`, `x0` and the solution are interleaved, as the columns of a row-major matrix: element
    /// `i` of vector `j` is `b[i * count + j]`.
    ///
    /// ```
    /// use warpla::{Controls, SolveOptions, Solver, gallery};
    ///
    /// let a = gallery::generate::<f64>("poisson2d:10")?;
    /// let b: Vec<f64> = (0..100).flat_map(|row| [1.0, f64::from(row)]).collect();
    /// let mut solver = Solver::new(&a, &SolveOptions::new())?;
    /// let solution = solver.attempt_many(2, &b, Controls::new())?.checked()?;
    /// assert_eq!((solution.x.len(), solution.report.right_hand_sides.len()), (200, 2));
    /// # Ok::<(), warpla::Error>(())
    /// ```
    pub fn attempt_many<'a>(
        &mut self,
        count: usize,
        b: impl Into<View<'a, T>>,
        mut controls: Controls<T>,
    ) -> Result<Solution<T>> {
        let b = b.into();
        let group = self.problem.group().clone();
        group.forget_stop();
        group.together(|| {
            require!(count > 0, "b has no columns: give at least one right-hand side");
            group.require_alike(count, "number of right-hand sides")?;
            controls.require_alike(&group)?;
            let sides = self.admit_all(count, b, controls.x0)?;
            let (vectors, report) = match controls.trans {
                Transpose::None => self.solve_admitted(sides, &mut controls)?,
                _ => self.solve_transposed(sides, &mut controls)?,
            };
            let x = match <[_; 1]>::try_from(vectors) {
                Ok([x]) => x,
                Err(all) => {
                    interleaved::interleave(&cpu::listed(all.iter().map(Array::view))?, None)?
                }
            };
            let x = x.into_device(b.device())?;
            self.device().synchronize()?;
            Ok(Solution { x, report })
        })
    }

    /// Solves with this solver's own matrix. The solutions are on its device.
    pub(super) fn solve_admitted(
        &mut self,
        sides: Vec<RightSide<T>>,
        controls: &mut Controls<T>,
    ) -> Result<(Vec<Array<T>>, Report)> {
        let started = Instant::now();
        let setup_before = self.setup_seconds;
        let group_size = even_share(sides.len(), MOST_VECTORS);
        let mut vectors = cpu::with_capacity(sides.len())?;
        let mut reports = cpu::with_capacity(sides.len())?;
        let mut sides = sides.into_iter();
        while sides.len() > 0 {
            let group = sides.by_ref().take(group_size).collect();
            for outcome in self.run_strategies(group, sides.len(), controls)? {
                let (x, report) = self.report_of(outcome, controls)?;
                vectors.push(x);
                reports.push(report);
            }
        }
        let mut report = Report::of_worst(reports);
        report.config = self.config(controls);
        report.summary = self.summary();
        report.setup_seconds = self.setup_seconds;
        report.solve_seconds =
            started.elapsed().as_secs_f64() - (self.setup_seconds - setup_before);
        Ok((vectors, report))
    }

    /// The report on one right-hand side, but for its time.
    fn report_of(&self, outcome: Outcome<T>, controls: &Controls<T>) -> Result<(Array<T>, Report)> {
        let Outcome { x, accuracy, tolerance, history, path, cause, is_out_of_budget } = outcome;
        let (rtol, atol) = controls.tolerances()?;
        let last = *path.last().expect("there is always an attempt");
        let report = Report {
            reason: last.reason,
            iterations: history.len() - 1,
            residual: tolerance.share_of_b(accuracy.norm),
            backward_error: accuracy.rows.map(|rows| rows.backward_error),
            limited_by_rounding: last.limited_by_rounding,
            tolerance: if tolerance.b_norm > 0.0 {
                rtol.max(atol / tolerance.b_norm)
            } else {
                rtol
            },
            history,
            method: last.method,
            preconditioner: last.preconditioner,
            ilu: last.ilu,
            path,
            right_hand_sides: Vec::new(),
            device: self.device(),
            setup_seconds: self.setup_seconds,
            solve_seconds: 0.0,
            config: self.config(controls),
            summary: self.summary(),
            shortfall: tolerance.shortfall(&accuracy),
            cause,
            is_out_of_budget,
            is_stale: self.is_stale,
        };
        Ok((x, report))
    }

    fn admit_all(
        &self,
        count: usize,
        b: View<T>,
        x0: Option<View<T>>,
    ) -> Result<Vec<RightSide<T>>> {
        let all_b = self.admit(count, b, "b")?;
        let mut all_x0 = x0.map_or(Ok(Vec::new()), |x0| self.admit(count, x0, "x0"))?.into_iter();
        cpu::listed(all_b.into_iter().map(|b| RightSide { b, x0: all_x0.next() }))
    }

    /// Checks a caller's interleaved vectors, and copies each to the solver's device.
    fn admit(&self, count: usize, given: View<T>, what: &'static str) -> Result<Vec<Array<T>>> {
        let rows = self.problem.rows();
        require!(
            rows.checked_mul(count) == Some(given.len()),
            "{what} has {} elements, but the matrix has {rows} rows{}",
            given.len(),
            if count == 1 { String::new() } else { format!(" and there are {count} vectors") }
        );
        let copy = given.to_device(self.device())?;
        if let Some(at) = vector::first_non_finite(copy.view())? {
            let row = self.problem.group().own_rows().start + at / count;
            return Err(Error::NotFinite { what, row, column: (count > 1).then_some(at % count) });
        }
        if count == 1 { Ok(vec![copy]) } else { interleaved::separated(copy.view(), count) }
    }
}
