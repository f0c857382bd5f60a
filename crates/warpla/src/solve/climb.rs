//! Running the rungs of a solver's ladder in turn, until one of them succeeds.

use std::time::Instant;

use super::options::Choice;
use super::report::Attempt;
use super::setup::Setup;
use super::{Controls, Solver, auto};
use crate::krylov::{Goal, Watchers, iterate};
use crate::{Array, Device, Error, Result, Scalar, View};

pub(super) struct Climb<T> {
    /// The best iterate of all, in the caller's numbering, and its relative residual.
    pub x: Array<T>,
    pub residual: f64,
    pub history: Vec<f64>,
    pub path: Vec<Attempt>,
    /// Whether there was a stronger rung that would have taken too much.
    pub is_out_of_budget: bool,
}

impl<T: Scalar> Solver<T> {
    pub(super) fn climb(
        &mut self,
        b: View<T>,
        (b_norm, tolerance): (f64, f64),
        mut start: Option<Array<T>>,
        controls: &mut Controls<T>,
    ) -> Result<Climb<T>> {
        let (mut history, mut path, mut best) = (Vec::new(), Vec::new(), None::<(f64, Array<T>)>);
        // Only a stronger preconditioner is worth leaving a slow method for.
        let is_automatic = matches!(self.options.preconditioner.0, Choice::Auto);
        let (mut is_out_of_budget, group) = (false, self.subject.group());
        // Ranks must give up together, whatever their devices.
        let (rows, device) =
            (group.all_rows(b.len()), if group.is_alone() { b.device() } else { Device::CPU });
        loop {
            let is_last = self.rung + 1 == self.ladder.len();
            let (numbering, steps_before) =
                (self.setup.numbering(), history.len().saturating_sub(1));
            let inner_b = numbering.inward(b)?;
            let goal = Goal {
                b: inner_b.view(),
                b_norm,
                tolerance,
                most_iterations: controls.most_iterations(rows, steps_before),
                wants_last: controls.wants_last,
                patience: (is_out_of_budget || is_automatic && !is_last)
                    .then(|| auto::patience(rows, device, is_last)),
            };
            let mut observer = controls
                .observer
                .as_mut()
                .map(|observer| |x| observer(numbering.outward(x)?.view()));
            let watchers = Watchers {
                callback: &mut controls.callback,
                observer: observer.as_mut().map(|observer| observer as _),
            };
            let x0 = start.as_ref().map(|x0| numbering.inward(x0.view())).transpose()?;
            let ending = iterate(&mut self.setup.stepper, &goal, x0, &mut history, watchers)?;

            let attempt = Attempt {
                method: self.setup.method,
                preconditioner: self.setup.preconditioner_name(),
                ilu: self.setup.ilu,
                iterations: history.len() - 1 - steps_before,
                residual: if b_norm > 0.0 {
                    ending.residual_norm / b_norm
                } else {
                    ending.residual_norm
                },
                reason: ending.reason,
                limited_by_rounding: ending.limited_by_rounding,
            };
            path.push(attempt);
            let x = numbering.outward(ending.x)?;
            // An iterate that rounding has stopped may be huge, and would stop the next rung too.
            if !ending.limited_by_rounding {
                start = Some(x.share());
            }
            best =
                best.filter(|(least, _)| *least < attempt.residual).or(Some((attempt.residual, x)));

            let has_steps_left = controls.most_iterations(rows, history.len() - 1) >= history.len();
            if is_last || !has_steps_left || !auto::is_worth_climbing::<T>(&attempt) {
                break;
            }
            // With nothing left to move to, a rung that was only slow gets more patience.
            if !self.step_up()? {
                is_out_of_budget = true;
                if !ending.ran_out_of_patience {
                    break;
                }
            }
        }
        let (residual, x) = best.expect("there is always an attempt");
        Ok(Climb { x, residual, history, path, is_out_of_budget })
    }

    /// Sets up the next rung that does not take too much, if there is one.
    fn step_up(&mut self) -> Result<bool> {
        for (number, rung) in self.ladder.iter().enumerate().skip(self.rung + 1) {
            let mut rung = rung.clone();
            if !matches!(self.options.preconditioner.0, Choice::Auto) {
                rung.preconditioner = self.setup.built.clone();
            }
            let started = Instant::now();
            let result = Setup::new(&self.subject, None, &rung, self.options.restart);
            self.setup_seconds += started.elapsed().as_secs_f64();
            match result {
                Ok(setup) => {
                    (self.setup, self.rung) = (setup, number);
                    return Ok(true);
                }
                Err(
                    Error::TooMuchFill { .. } | Error::OutOfMemory { .. } | Error::ZeroPivot { .. },
                ) => {}
                Err(error) => return Err(error),
            }
        }
        self.ladder.truncate(self.rung + 1);
        Ok(false)
    }
}
