//! Running a method's steps in batches, so that the device seldom waits for the host.

use std::time::{Duration, Instant};

use super::bicgstab::BiCgStab;
use super::cg::Cg;
use super::gmres::Gmres;
use super::progress::{Progress, RECENT, Stop};
use super::{Method, Recurrence, System};
use crate::cuda::Graph;
use crate::{Array, Result, Scalar, View, ViewMut, cpu, interrupt};

/// Batches stop growing at this length, which keeps Ctrl-C and progress reports prompt.
const LONG_BATCH: Duration = Duration::from_millis(20);

/// The second use of a phase is recorded, so that a short solve pays for no graph.
enum Replay {
    Unused,
    UsedOnce,
    Recorded(Graph),
}

/// A method, ready to run on one system any number of times.
pub(crate) struct Stepper<T: Scalar> {
    // Declared first, because graphs must go before the arrays that they use.
    replays: Vec<Replay>,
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
        Ok(Self { replays, recurrence, progress: Array::zeros(system.device, 1)?, system })
    }

    /// Steps towards A d = factor · residual until the estimate is at most `goal`, a step fails,
    /// a restart is due, `most_steps` are done, or `report` returns true.
    ///
    /// `report` receives every step's estimate, a batch at a time.
    pub(super) fn cycle(
        &mut self,
        (residual, factor): (View<T>, f64),
        goal: f64,
        most_steps: usize,
        mut report: impl FnMut(&[f64]) -> bool,
        d: ViewMut<T>,
    ) -> Result<Stop> {
        // In exact arithmetic every method is done after as many steps as there are rows.
        let mut progress = Progress::new(goal, 2 * self.system.size + 100);
        self.progress.view_mut().copy_from([progress][..].into())?;
        self.recurrence.start(&self.system, residual, factor)?;

        let most_steps = most_steps.min(self.recurrence.restart().unwrap_or(usize::MAX));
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
            if report(&estimates) {
                break;
            }
            if self.system.device.gpu().is_some() && self.is_native() {
                batch = next_batch(batch, started.elapsed(), now / before, goal / now);
            }
            before = now;
        }
        self.recurrence.correction(progress.steps(), d)?;
        Ok(progress.stop())
    }

    fn is_native(&self) -> bool {
        self.system.matrix.is_native() && self.system.preconditioner.is_native()
    }

    fn step(&mut self, phase: usize) -> Result<()> {
        let native = self.is_native();
        let Self { replays, recurrence, progress, system } = self;
        let mut step = || recurrence.step(system, phase, progress);
        let replay = &mut replays[phase];
        match (system.device.gpu(), &mut *replay) {
            _ if !native => step(),
            (None, _) if system.size > cpu::TASK => cpu::on_pool(step),
            (None, _) => step(),
            (Some(_), Replay::Unused) => step().map(|()| *replay = Replay::UsedOnce),
            (Some(gpu), Replay::UsedOnce) => {
                let mut graph = Graph::record(gpu, step)?;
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
