//! One chain of the hierarchy, and the step to the next.

use crate::cuda::{Grid, Source, source};
use crate::graph::pairwise_aggregation;
use crate::group::Group;
use crate::markov::compact::Compact;
use crate::markov::generator::{set_diagonal, total_rates};
use crate::markov::linear::iteration::expansion::Norms;
use crate::markov::linear::part::Rates;
use crate::markov::linear::{Direction, Part};
use crate::primitives::{Sum, vector};
use crate::sparse::Storage;
use crate::sparse::csr::{self, Csr};
use crate::sparse::ops::{Galerkin, adjoint, selector};
use crate::{Array, Result, cpu};

static KERNELS: Source = source!("level.cu", csr::HEADER);

/// The weight of damped Jacobi. An undamped step would oscillate for ever on a periodic chain. This and
/// the next two mirror `level.cu`.
const DAMPING: f64 = 0.7;
/// A floor for π relative to its largest element. It prevents underflow, and does little harm since only
/// ratios between neighbours are used.
const SMALLEST: f64 = 1e-150;
/// A floor for the total rates, which may underflow on a coarse level.
const SLOWEST: f64 = 1e-290;
/// The Jacobi steps that smooth π on each level.
const SMOOTHINGS: usize = 2;

pub(super) struct Level {
    pub matrix: Csr<f64>,
    pub transpose: Csr<f64>,
    pub total_rates: Array<f64>,
    /// For a transient set: the exit rates, and the initial distribution.
    pub restart: Option<[Array<f64>; 2]>,
}

/// How one level's states make up the next one's.
pub(super) struct Aggregation {
    /// P, with P(i, I) = 1 if state i is in aggregate I, and its transpose.
    pub copies: Csr<f64>,
    pub sums: Csr<f64>,
    /// R, which is Pᵀ with each state's probability given that the chain is in its aggregate.
    pub averages: Csr<f64>,
    galerkin: Option<Galerkin>,
}

fn multiply(a: &Csr<f64>, x: &Array<f64>) -> Result<Array<f64>> {
    let mut y = Array::unfilled(x.device(), a.rows())?;
    Storage::plain(a.share())?.operator().apply(x.view(), y.view_mut())?;
    Ok(y)
}

/// Each own state's rate to or from other ranks' states.
fn rates_of_ghosts(moves: &Compact) -> Result<Vec<f64>> {
    let moves = moves.host();
    cpu::tabulate(moves.rows, |state| {
        let mut sum = 0.0;
        moves.for_each_in_row(state, |other, rate| {
            sum += if other < moves.rows { 0.0 } else { rate }
        });
        sum
    })
}

impl Level {
    /// A rank's states count as a transient set. Moves to ghosts are its exits, and it restarts in
    /// proportion to the rates from ghosts.
    pub fn of_part(part: &Part) -> Result<Self> {
        let device = part.device();
        let restart = match (&part.rates, &part.exit_rates) {
            (Rates::Compact(_, graph), _) if part.len() < part.all_len() => {
                let mut start = rates_of_ghosts(&graph.incoming)?;
                let total: f64 = start.iter().sum();
                start.iter_mut().for_each(|probability| *probability /= total);
                let exit_rates = Array::from(rates_of_ghosts(&graph.outgoing)?);
                Some([exit_rates.into_device(device)?, Array::from(start).into_device(device)?])
            }
            (_, Some([exit_rates, _])) => Some([exit_rates.share(), part.start_on(device)?]),
            (_, None) => None,
        };
        Ok(Self {
            matrix: part.matrix(Direction::Backward)?.on(device)?,
            transpose: part.matrix(Direction::Forward)?.on(device)?,
            total_rates: part.total_rates()?.into_device(device)?,
            restart,
        })
    }

    pub fn len(&self) -> usize {
        self.matrix.rows()
    }

    /// The aggregated chain R A P: its rate from I to J is Σ weight(i) q(i, j), over i in I and j in J.
    pub fn coarsened(&self, aggregation: &mut Aggregation) -> Result<Self> {
        let Aggregation { copies, sums, averages, galerkin } = aggregation;
        let factors = [&*averages, &self.matrix, &*copies];
        let mut matrix = match galerkin.take() {
            Some(planned) => planned.multiply(factors)?,
            None => {
                let admits_all = &|_| Ok(true);
                let planned =
                    Galerkin::new(factors, [admits_all; 2])?.expect("nothing calls it off");
                *galerkin = Some(planned.0);
                planned.1
            }
        };
        let restart = match &self.restart {
            Some([exit_rates, start]) => {
                Some([multiply(averages, exit_rates)?, multiply(sums, start)?])
            }
            None => None,
        };
        let total_rates =
            total_rates(&matrix, restart.as_ref().map(|[exit_rates, _]| exit_rates.view()))?;
        set_diagonal(&mut matrix, &total_rates)?;
        Ok(Self { transpose: adjoint(&matrix)?, matrix, total_rates, restart })
    }

    /// Takes damped Jacobi steps on π Q = 0, and scales the largest element to about one.
    pub fn smoothed(&self, mut pi: Array<f64>) -> Result<Array<f64>> {
        let device = pi.device();
        let start = self.restart.as_ref().map(|[_, start]| start.view());
        for _ in 0..SMOOTHINGS {
            let scale = 1.0 / Norms::of(&Group::alone(self.len()), pi.view())?.largest;
            let mut flow = Sum::new(device)?;
            if let Some([exit_rates, _]) = &self.restart {
                vector::dot(exit_rates.view(), pi.view(), &mut flow)?;
            }
            let flow = flow.read()?;
            let mut next = Array::unfilled(device, self.len())?;
            if let Some(gpu) = device.gpu() {
                let arguments =
                    (self.transpose.spans(), &self.total_rates, start, flow, scale, &pi, &mut next);
                gpu.launch(&KERNELS, "smooth_probabilities", Grid::Threads(self.len()), arguments)?;
            } else {
                let incoming = self.transpose.spans().host();
                let (pi, total_rates) = (pi.host(), self.total_rates.host());
                let start = start.map(|start| start.host());
                cpu::fill_with(next.host_mut(), |state| {
                    let (sources, entries) = incoming.row(state);
                    let moves =
                        sources.iter().zip(entries).filter(|(from, _)| **from as usize != state);
                    let restarting = start.map_or(0.0, |start| flow * start[state]);
                    let inflow = moves
                        .fold(restarting, |sum, (&from, entry)| sum - entry * pi[from as usize]);
                    let balanced = inflow / total_rates[state].max(SLOWEST);
                    (scale * ((1.0 - DAMPING) * pi[state] + DAMPING * balanced)).max(SMALLEST)
                });
            }
            pi = next;
        }
        Ok(pi)
    }

    /// The weight of damped Jacobi, over each total rate.
    pub fn scales(&self) -> Result<Array<f64>> {
        let mut scales = Array::unfilled(self.total_rates.device(), self.len())?;
        if let Some(gpu) = scales.device().gpu() {
            let arguments = (self.len() as u64, &self.total_rates, &mut scales);
            gpu.launch(&KERNELS, "damp_inverses", Grid::Threads(self.len()), arguments)?;
        } else {
            let total_rates = self.total_rates.host();
            cpu::fill_with(scales.host_mut(), |state| DAMPING / total_rates[state].max(SLOWEST));
        }
        Ok(scales)
    }
}

impl Aggregation {
    /// With weights that are yet to be set.
    pub fn new(level: &Level) -> Result<Self> {
        let labels = pairwise_aggregation(&level.matrix, &level.transpose)?;
        let copies = selector(labels.of_vertices, labels.count)?;
        let sums = adjoint(&copies)?;
        Ok(Self { copies, averages: sums.share(), sums, galerkin: None })
    }

    pub fn len(&self) -> usize {
        self.sums.rows()
    }

    /// Sets the weights from the states' probabilities, and returns those of the aggregates.
    pub fn weigh(&mut self, pi: &Array<f64>) -> Result<Array<f64>> {
        let mut weights = Array::unfilled(pi.device(), pi.len())?;
        let totals = if let Some(gpu) = pi.device().gpu() {
            let mut totals = Array::unfilled(pi.device(), self.len())?;
            let arguments = (&self.sums.pattern(), pi, &mut weights, &mut totals);
            gpu.launch(&KERNELS, "condition_on_aggregates", Grid::Threads(self.len()), arguments)?;
            totals
        } else {
            let totals = multiply(&self.sums, pi)?;
            let (pi, of_aggregates) = (pi.host(), totals.host());
            let (members, labels) = (self.sums.columns.host(), self.copies.columns.host());
            cpu::fill_with(weights.host_mut(), |entry| {
                let state = members[entry] as usize;
                pi[state] / of_aggregates[labels[state] as usize]
            });
            totals
        };
        self.averages.values = weights;
        Ok(totals)
    }

    /// Rᵀ, which splits an aggregate's probability among its states.
    pub fn splits(&self) -> Result<Csr<f64>> {
        let mut values = Array::unfilled(self.copies.device(), self.copies.nnz())?;
        vector::scatter(
            self.averages.values.view(),
            self.averages.columns.view(),
            values.view_mut(),
        )?;
        Ok(Csr { values, ..self.copies.share() })
    }

    pub fn split(&self, pi: &Array<f64>) -> Result<Array<f64>> {
        multiply(&self.splits()?, pi)
    }
}
