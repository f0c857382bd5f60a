//! Running a method in cycles. Only the true residual can declare convergence.

use super::System;
use super::accuracy::{Accuracy, ResidualMeter};
use super::progress::Stop;
use super::stepper::Stepper;
use super::stopping::{Evidence, Limits, Monitor, Next, Pause, Reason};
use super::trend::Trend;
use crate::error::require;
use crate::primitives::vector;
use crate::{Array, Result, Scalar, View, cpu};

/// Gets the iteration and the relative estimate, and returns true to stop.
pub(crate) type Callback<'a> = dyn FnMut(usize, f64) -> bool + 'a;

type Observer<'a, T> = dyn FnMut(Array<T>) -> Result<()> + 'a;

/// Tells whether the system has a solution for the right-hand side of this number, if that can be
/// told. It also gets the iterate if that seems inflated, and may take as long as a solve.
type Solvability<'a, T> = dyn FnMut(usize, Option<&Array<T>>) -> Result<Option<bool>> + 'a;

pub(crate) struct Watchers<'a, T> {
    /// Of several right-hand sides, it gets the highest iteration and estimate among the unfinished.
    pub callback: &'a mut Callback<'a>,
    /// Gets the iterate after every step.
    pub observer: Option<&'a mut Observer<'a, T>>,
    pub is_solvable: &'a mut Solvability<'a, T>,
    /// Gets the steps that have been taken, and how many more their rate predicts, as the mean of the
    /// right-hand sides. It returns true to give up, which counts as stagnation.
    pub is_too_slow: &'a mut dyn FnMut(f64, f64) -> Result<bool>,
}

/// One right-hand side, with where its solve starts and when it ends.
pub(crate) struct Goal<'a, T> {
    pub b: View<'a, T>,
    /// Zero by default.
    pub x0: Option<Array<T>>,
    /// The relative estimate after each step so far, which may come from an earlier run.
    pub history: &'a mut Vec<f64>,
    pub limits: Limits,
    /// Whether to end with the last finite iterate, and not with the best.
    pub wants_last: bool,
}

pub(crate) struct Ending<T> {
    /// The solution, or failing that the best iterate.
    pub x: Array<T>,
    pub accuracy: Accuracy,
    pub reason: Reason,
    /// Whether the estimate met its aim and rounding kept the true residual from following.
    pub limited_by_rounding: bool,
    pub exceeded_window: bool,
}

/// Improves each iterate until its goal is met or cannot be. There are at most as many goals as the
/// stepper has columns, and those that are unfinished take their steps together.
pub(crate) fn iterate<T: Scalar>(
    stepper: &mut Stepper<T>,
    goals: Vec<Goal<T>>,
    mut watchers: Watchers<T>,
) -> Result<Vec<Ending<T>>> {
    let system = stepper.given().clone();
    let runs = goals.into_iter().enumerate();
    let mut runs = cpu::collect(
        runs.map(|(column, goal)| Run::new(stepper, &system, column, goal, &mut watchers)),
    )?;
    loop {
        let mut stepping = Vec::new();
        for run in &mut runs {
            if run.needs_steps(stepper, &mut watchers)? {
                stepping.push(run.column);
            }
        }
        if stepping.is_empty() {
            return Ok(runs.into_iter().map(Run::into_ending).collect());
        }
        stepper.run_batch(&stepping, watchers.observer.is_some())?;

        let mut highest: Option<(usize, f64)> = None;
        for &column in &stepping {
            if let Some((step, estimate)) = runs[column].record_batch(stepper, &mut watchers)? {
                let (other_step, other_estimate) = highest.unwrap_or((step, estimate));
                highest = Some((step.max(other_step), estimate.max(other_estimate)));
            }
        }
        if let Some((step, estimate)) = highest {
            let is_called_off = system.group.stops((watchers.callback)(step, estimate));
            runs.iter_mut().for_each(|run| run.monitor.is_called_off = is_called_off);
        }
        let mean =
            |of: &dyn Fn(&Run<T>) -> f64| runs.iter().map(of).sum::<f64>() / runs.len() as f64;
        let taken = mean(&|run| (run.steps() - run.first_step) as f64);
        if (watchers.is_too_slow)(taken, mean(&|run| run.steps_left()))? {
            runs.iter_mut().for_each(|run| run.monitor.is_outrun = true);
        }
    }
}

/// Its elements are never written again, so it can be shared.
struct Iterate<T> {
    x: Array<T>,
    accuracy: Accuracy,
}

impl<T: Scalar> Iterate<T> {
    fn share(&self) -> Self {
        Self { x: self.x.share(), accuracy: self.accuracy }
    }
}

/// One method at work on one right-hand side.
///
/// A cycle solves for a correction to `origin`. It pauses to measure the true residual whenever the
/// estimate meets its aim, and each such stretch of steps is a leg.
struct Run<'a, 's, T: Scalar> {
    /// Its place in the stepper.
    column: usize,
    goal: Goal<'a, T>,
    meter: ResidualMeter<'s, T>,
    monitor: Monitor,
    origin: Iterate<T>,
    /// The current leg's aim, in the units of the scaled correction.
    aim: f64,
    current: Iterate<T>,
    /// The residual of the current iterate.
    residual: Array<T>,
    best: Iterate<T>,
    /// The steps of earlier runs.
    first_step: usize,
    trend: Trend,
    /// Why it has ended, once it has.
    reason: Option<Reason>,
}

impl<'a: 's, 's, T: Scalar> Run<'a, 's, T> {
    fn new(
        stepper: &mut Stepper<T>,
        system: &'s System<T>,
        column: usize,
        mut goal: Goal<'a, T>,
        watchers: &mut Watchers<T>,
    ) -> Result<Self> {
        let Goal { b, limits, .. } = goal;
        let tolerance = limits.tolerance;
        let meter = ResidualMeter::new(system.whole(), b, &system.group)
            .for_tests(tolerance.backward_limit());
        let mut residual = Array::unfilled(system.device, b.len())?;
        let x0 = goal.x0.take().filter(|_| tolerance.b_norm > 0.0);
        let must_measure = x0.is_some() || stepper.is_equilibrated();
        let x = x0.map_or_else(|| Array::zeros(system.device, b.len()), Ok)?;
        let accuracy = if must_measure {
            meter.examine(x.view(), residual.view_mut(), |it| tolerance.standing(it))?
        } else {
            residual.view_mut().copy_from(b)?;
            meter.of_zero(tolerance.b_norm)
        };
        require!(
            accuracy.norm.is_finite(),
            "the residual of the starting guess x0 is NaN or infinite"
        );

        let first_step = goal.history.len().saturating_sub(1);
        let monitor = Monitor::new(limits, stepper.is_equilibrated(), &accuracy, first_step);
        if goal.history.is_empty() {
            let (norm, b_norm) = monitor.own_norms(&accuracy);
            goal.history.push(if norm > 0.0 { norm / b_norm } else { 0.0 });
        }
        let current = Iterate { x, accuracy };
        let mut run = Self {
            column,
            goal,
            meter,
            monitor,
            origin: current.share(),
            aim: 0.0,
            best: current.share(),
            current,
            residual,
            first_step,
            trend: Trend::default(),
            reason: None,
        };
        let (monitor, mut inquiry) = run.inquiry(stepper, watchers);
        let next = monitor.at_start(&accuracy, first_step, &mut inquiry)?;
        run.follow(stepper, next).map(|()| run)
    }

    fn into_ending(self) -> Ending<T> {
        let reason = self.reason.expect("it has ended");
        let has_converged = reason == Reason::Converged;
        let Iterate { x, accuracy } = if has_converged { self.current } else { self.best };
        let is_met = self.goal.limits.tolerance.is_met(&accuracy);
        Ending {
            x,
            accuracy,
            reason,
            limited_by_rounding: !is_met && (self.monitor.reached_aim || has_converged),
            exceeded_window: self.monitor.exceeded_window,
        }
    }

    fn steps(&self) -> usize {
        self.goal.history.len() - 1
    }

    /// The further steps that it would take at its recent rate.
    fn steps_left(&self) -> f64 {
        let aim = self.goal.limits.tolerance.relative().max(T::EPSILON);
        if self.reason.is_some() { 0.0 } else { self.trend.steps_to(aim) }
    }

    /// What this cycle's residual is divided by. About unit length keeps every dot product in range.
    fn scale(&self) -> f64 {
        vector::power_of_two_near(self.monitor.own_norms(&self.origin.accuracy).0)
    }

    /// Deals with the legs that have ended. Returns whether it is then in the middle of one.
    fn needs_steps(
        &mut self,
        stepper: &mut Stepper<T>,
        watchers: &mut Watchers<T>,
    ) -> Result<bool> {
        while self.reason.is_none() {
            match stepper
                .leg_end(self.column)
                .or(self.monitor.is_cut_short().then_some(Stop::Running))
            {
                Some(stop) => self.after_leg(stepper, stop, watchers)?,
                None => return Ok(true),
            }
        }
        Ok(false)
    }

    /// Does what the monitor has decided.
    fn follow(&mut self, stepper: &mut Stepper<T>, next: Next) -> Result<()> {
        match next {
            Next::End(reason) => {
                self.reason = Some(reason);
                return Ok(());
            }
            Next::Leg(aim) => self.aim = aim / self.scale(),
            Next::Cycle(aim) => {
                self.origin = self.current.share();
                stepper.start(self.column, self.residual.view(), self.scale())?;
                self.aim = (aim / self.scale()).max(T::EPSILON / 4.0);
            }
        }
        self.begin_leg(stepper)
    }

    fn begin_leg(&self, stepper: &mut Stepper<T>) -> Result<()> {
        stepper.begin_leg(self.column, self.monitor.leg(self.aim, self.steps()))
    }

    /// Measures the iterate, and has the monitor say what comes next.
    fn after_leg(
        &mut self,
        stepper: &mut Stepper<T>,
        stop: Stop,
        watchers: &mut Watchers<T>,
    ) -> Result<()> {
        let pause = Pause {
            stop,
            steps: self.steps(),
            estimate: stepper.estimate(self.column) * self.scale(),
            is_restart_due: stepper.is_restart_due(self.column),
        };
        let (monitor, mut inquiry) = self.inquiry(stepper, watchers);
        if monitor.extends(pause, &mut inquiry)? {
            return self.begin_leg(stepper);
        }
        self.move_to(self.iterate_now(stepper)?)?;
        let cycle = [self.origin.accuracy, self.current.accuracy];
        let (monitor, mut inquiry) = self.inquiry(stepper, watchers);
        let next = monitor.after_leg(pause, cycle.each_ref(), &mut inquiry)?;
        self.follow(stepper, next)
    }

    /// The monitor, with what answers its questions.
    fn inquiry<'r>(
        &'r mut self,
        stepper: &'r mut Stepper<T>,
        watchers: &'r mut Watchers<T>,
    ) -> (&'r mut Monitor, Inquiry<'r, 's, T>) {
        let inquiry = Inquiry {
            column: self.column,
            scale: self.scale(),
            origin: &self.origin.x,
            inflated: self.current.accuracy.seems_inflated().then_some(&self.current.x),
            meter: &self.meter,
            stepper,
            is_solvable: watchers.is_solvable,
        };
        (&mut self.monitor, inquiry)
    }

    /// The origin plus the correction as it stands.
    fn iterate_now(&self, stepper: &mut Stepper<T>) -> Result<Array<T>> {
        let mut x = stepper.correction(self.column)?;
        vector::scale_and_add(self.origin.x.view(), self.scale(), x.view_mut()).map(|()| x)
    }

    /// Adds the last batch to the history. Returns its last step and estimate, unless it has none.
    fn record_batch(
        &mut self,
        stepper: &mut Stepper<T>,
        watchers: &mut Watchers<T>,
    ) -> Result<Option<(usize, f64)>> {
        let scale = self.scale();
        let (_, b_norm) = self.monitor.own_norms(&self.origin.accuracy);
        let steps_before = self.steps();
        let estimates = stepper.latest_estimates(self.column);
        self.goal.history.extend(estimates.map(|estimate| estimate * scale / b_norm));
        if self.steps() == steps_before {
            return Ok(None);
        }
        self.goal.history[steps_before + 1..].iter().for_each(|&estimate| self.trend.add(estimate));
        if let Some(observer) = &mut watchers.observer {
            observer(self.iterate_now(stepper)?)?;
        }
        Ok(Some((self.steps(), self.goal.history[self.steps()])))
    }

    fn move_to(&mut self, x: Array<T>) -> Result<()> {
        let tolerance = self.goal.limits.tolerance;
        let standing = |accuracy: &Accuracy| tolerance.standing(accuracy);
        let accuracy = self.meter.examine(x.view(), self.residual.view_mut(), standing)?;
        self.current = Iterate { x, accuracy };
        let distance = |accuracy| tolerance.distance(accuracy);
        let is_better =
            self.goal.wants_last || distance(&accuracy) <= distance(&self.best.accuracy);
        if is_better && accuracy.norm.is_finite() {
            self.best = self.current.share();
        }
        Ok(())
    }
}

/// Finds the evidence that a run's monitor asks for.
struct Inquiry<'r, 's, T: Scalar> {
    column: usize,
    scale: f64,
    origin: &'r Array<T>,
    inflated: Option<&'r Array<T>>,
    meter: &'r ResidualMeter<'s, T>,
    stepper: &'r mut Stepper<T>,
    is_solvable: &'r mut Solvability<'r, T>,
}

impl<T: Scalar> Evidence for Inquiry<'_, '_, T> {
    fn is_solvable(&mut self) -> Result<Option<bool>> {
        (self.is_solvable)(self.column, self.inflated)
    }

    /// The residual of origin + d is that of d, with the origin's residual as the right-hand side.
    fn unrounded(&mut self) -> Result<Accuracy> {
        let vector = || Array::unfilled(self.origin.device(), self.origin.len());
        let mut d = vector()?;
        let mut before = vector()?;
        let mut after = vector()?;
        vector::scale(self.stepper.correction(self.column)?.view(), self.scale, d.view_mut())?;
        self.meter.measure(self.origin.view(), before.view_mut())?;
        self.meter.for_other(before.view()).measure(d.view(), after.view_mut())
    }
}
