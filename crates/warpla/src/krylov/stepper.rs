//! Running a method's steps in batches, so that the device seldom waits for the host.

use std::time::{Duration, Instant};

use super::bicgstab::BiCgStab;
use super::cg::Cg;
use super::gmres::Gmres;
use super::progress::{Progress, RECENT, Stop};
use super::{Method, Recurrence, System};
use crate::cuda::{Graph, Scratch};
use crate::{Array, Device, Result, Scalar, View, ViewMut, cpu, interrupt};

/// Batches stop growing at this length, which keeps Ctrl-C and progress reports prompt.
const LONG_BATCH: Duration = Duration::from_millis(20);

/// The second use of a phase is recorded, so that a short solve pays for no graph.
enum Replay {
    Unused,
    UsedOnce,
    Recorded(Graph),
}

/// The gain that an impatient caller looks for.
pub(super) const DIGIT: f64 = 0.1;

type Observe<'a, T> = dyn FnMut(View<T>) -> Result<()> + 'a;

/// When a run of steps ends, and who hears of them.
pub(super) struct Cycle<'a, T> {
    pub goal: f64,
    pub most_steps: usize,
    /// The steps in which it must gain a digit.
    pub patience: Option<usize>,
    /// Gets every step's estimate, a batch at a time, and returns true to stop.
    pub report: &'a mut dyn FnMut(&[f64]) -> bool,
    /// Gets the correction after every step.
    pub observe: Option<&'a mut Observe<'a, T>>,
}

/// A method, ready to run on one system any number of times.
pub(crate) struct Stepper<T: Scalar> {
    // Declared first, because graphs must go before the arrays that they use.
    replays: Vec<Replay>,
    scratch: Scratch,
    recurrence: Box<dyn Recurrence<T>>,
    progress: Array<Progress>,
    pub(super) system: System<T>,
}

impl<T: Scalar> Stepper<T> {
    /// `Auto` means GMRES here, which suits any system.
    pub fn new(system: System<T>, method: Method, restart: usize) -> Result<Self> {
        let recurrence: Box<dyn Recurrence<T>> = match method {
            Method::Cg => Box::new(Cg::new(&system)?),
            Method::BiCgStab => Box::new(BiCgStab::new(&system)?),
            Method::Gmres | Method::Auto => Box::new(Gmres::new(&system, restart)?),
        };
        let replays = (0..recurrence.restart().unwrap_or(1)).map(|_| Replay::Unused).collect();
        Ok(Self {
            replays,
            scratch: Scratch::default(),
            recurrence,
            progress: Array::zeros(system.device, 1)?,
            system,
        })
    }

    pub fn device(&self) -> Device {
        self.system.device
    }

    /// Steps towards A d = residual until the estimate is at most the goal, a step fails, a restart
    /// is due, the steps run out, or `report` returns true.
    pub(super) fn cycle(
        &mut self,
        residual: View<T>,
        mut cycle: Cycle<T>,
        mut d: ViewMut<T>,
    ) -> Result<Stop> {
        // In exact arithmetic every method is done after as many steps as there are rows.
        let patience = cycle
            .patience
            .map_or((1.0, 2 * self.system.group.all_rows(self.system.size) + 100), |steps| {
                (DIGIT, steps)
            });
        let mut progress = Progress::new(cycle.goal, patience);
        self.progress.view_mut().copy_from([progress][..].into())?;
        if let Some(reduction) = &self.system.reduction {
            let mut reduced = self.system.vector()?;
            reduction.reduce(residual, reduced.view_mut())?;
            if self.system.group.norm(reduced.view())? <= cycle.goal {
                reduced.view_mut().set_bytes(0)?;
                return reduction.expand(residual, reduced.view(), d).map(|()| Stop::Reached);
            }
            self.recurrence.start(&self.system, reduced.view())?;
        } else {
            self.recurrence.start(&self.system, residual)?;
        }

        let most_steps = cycle.most_steps.min(self.recurrence.restart().unwrap_or(usize::MAX));
        let (mut batch, mut before) = (1, 1.0);
        while progress.stop() == Stop::Running && progress.steps() < most_steps {
            interrupt::check()?;
            let (first, started) = (progress.steps(), Instant::now());
            for step in first..most_steps.min(first + batch) {
                self.step(step % self.replays.len())?;
            }
            progress = self.progress.get(0)?;
            let estimates: Vec<_> =
                (first..progress.steps()).map(|step| progress.estimate(step)).collect();
            let Some(&now) = estimates.last() else { break };
            if let Some(observe) = &mut cycle.observe {
                self.correction(residual, progress.steps(), d.view_mut())?;
                observe(d.view())?;
            } else if self.system.device.gpu().is_some() && self.is_native() {
                batch = next_batch(batch, started.elapsed(), now / before, cycle.goal / now);
            }
            if (cycle.report)(&estimates) {
                break;
            }
            before = now;
        }
        self.correction(residual, progress.steps(), d)?;
        Ok(progress.stop())
    }

    fn correction(&mut self, residual: View<T>, steps: usize, d: ViewMut<T>) -> Result<()> {
        let Some(reduction) = &self.system.reduction else {
            return self.recurrence.correction(steps, d);
        };
        let mut reduced = self.system.vector()?;
        self.recurrence.correction(steps, reduced.view_mut())?;
        reduction.expand(residual, reduced.view(), d)
    }

    fn is_native(&self) -> bool {
        self.system.matrix.is_native() && self.system.preconditioner.is_native()
    }

    fn step(&mut self, phase: usize) -> Result<()> {
        let native = self.is_native();
        let Self { replays, scratch, recurrence, progress, system } = self;
        let mut step = || recurrence.step(system, phase, progress);
        let replay = &mut replays[phase];
        match (system.device.gpu(), &mut *replay) {
            _ if !native => step(),
            (None, _) if system.size > cpu::TASK => cpu::on_pool(step),
            (None, _) => step(),
            (Some(_), Replay::Unused) => step().map(|()| *replay = Replay::UsedOnce),
            (Some(gpu), Replay::UsedOnce) => {
                let mut graph = Graph::record(gpu, scratch, step)?;
                graph.launch().map(|()| *replay = Replay::Recorded(graph))
            }
            (Some(_), Replay::Recorded(graph)) => graph.launch(),
        }
    }
}

/// Doubles the batch, but stops short of where the last one's rate would reach the goal: steps
/// beyond it are harmless, yet cost time.
fn next_batch(batch: usize, took: Duration, gained: f64, still_needed: f64) -> usize {
    let longest = if took < LONG_BATCH { (2 * batch).min(RECENT) } else { batch };
    let predicted = batch as f64 * still_needed.ln() / gained.ln();
    if gained < 1.0 { ((0.6 * predicted) as usize).clamp(1, longest) } else { longest }
}
