//! Uniformization (Jensen, 1953), and steps in discrete time.
//!
//! With Λ the largest −Q(i, i) and P = I + Q/Λ, π(t) = Σ Poisson(k; Λt) π(0) Pᵏ. All terms are
//! nonnegative, so rounding errors are relative and grow linearly with the steps. There is no steady-state
//! detection, since a stiff chain's iterates may change little long before they converge.

use super::poisson::Weights;
use super::sweep::{self, Probe, Sweep};
use super::{Question, Series};
use crate::markov::answer::{ROUNDING, SMALLEST};
use crate::markov::compact::{Affine, Compact};
use crate::markov::states::States;
use crate::markov::values::Values;
use crate::markov::{Answer, Kind, Method, Query};
use crate::primitives::Compensated;
use crate::{Array, Device, Error, Result, View, cpu, interrupt};

/// The Poisson weight that is truncated, unless a small answer needs less.
const TRUNCATION: f64 = 1e-13;
const MOST_STEPS: f64 = 4e9;

/// With fewer states and moves than this, a step on the CPU is faster than a launch on a GPU.
const TINY: usize = 2000;
pub(super) const MANY_STEPS: f64 = 1e4;

/// A step in seconds, for the launch or the loop and for each entry: on two cores, and on a GPU.
const STEP_ON_CPU: [f64; 2] = [0.3e-6, 0.4e-9];
const STEP_ON_GPU: [f64; 2] = [5e-6, 2e-12];

/// The relative error that each step may add: the product's roundings, and nine for the diagonal, the
/// shift, 1/Λ, the scaling, Λt and the weights.
fn step_error(query: Query, matrix: &Compact) -> f64 {
    (matrix.roundings + 9) as f64 * ROUNDING + query.chain.defect
}

/// Fails if so many steps would take too long, or round too much.
fn require_few(query: Query, time: f64, steps: f64) -> Result<()> {
    if steps > MOST_STEPS {
        return Err(Error::NotConverged(format!(
            "the time {time:e} takes {steps:.1e} steps, and the limit is {MOST_STEPS:e}: ask for an \
             earlier time, or the long run"
        )));
    }
    let rounding = steps * step_error(query, &query.chain.incoming);
    if rounding > query.tolerance.rtol && query.tolerance.atol == 0.0 {
        return Err(Error::NotConverged(format!(
            "the time {time} takes {steps:.1e} steps, whose rounding errors may reach \
             {rounding:.1e} of the answer: loosen rtol, or ask for an earlier time or the long run"
        )));
    }
    Ok(())
}

fn device_for(query: Query, steps: f64) -> Device {
    let is_tiny = query.chain.incoming.all_terms() < TINY && steps > MANY_STEPS;
    if is_tiny { Device::CPU } else { query.chain.device() }
}

/// The modelled time of so many steps, which is infinite if they would be refused.
pub(super) fn seconds(query: Query, steps: f64) -> f64 {
    let [step, entry] =
        if device_for(query, steps) == Device::CPU { STEP_ON_CPU } else { STEP_ON_GPU };
    // Half of the tolerance is left for the other errors.
    let strict = Query { tolerance: query.tolerance.scaled(0.5), ..query };
    let seconds = steps * (step + entry * query.chain.incoming.all_terms() as f64);
    if require_few(strict, 0.0, steps).is_ok() { seconds } else { f64::INFINITY }
}

/// The uniformized chain, with its rate Λ. A DTMC is used as it is.
struct Uniformized {
    kind: Kind,
    rate: f64,
    /// The relative error that each step may add.
    step_error: f64,
    matrix: Compact,
}

impl Uniformized {
    /// `matrix` is the chain's own, or for the backward equations its transpose.
    fn new(query: Query, matrix: &Compact, times: &[f64], largest_rate: f64) -> Result<Self> {
        let kind = query.chain.kind;
        let latest = times.iter().copied().fold(0.0, f64::max);
        let rate = match kind {
            Kind::Ctmc if latest > 0.0 => largest_rate.max(1.0 / latest.max(1e-290)),
            _ => 1.0,
        };
        require_few(query, latest, rate * latest)?;
        let step_error = step_error(query, matrix);
        Ok(Self { kind, rate, step_error, matrix: matrix.on(device_for(query, rate * latest))? })
    }

    fn weights(&self, time: f64) -> Weights {
        match self.kind {
            Kind::Ctmc => Weights::poisson(self.rate * time),
            Kind::Dtmc => Weights::exactly(time as usize),
        }
    }

    fn sweep(&self, x: Array<f64>, stop: Option<&States>) -> Result<Sweep<'_>> {
        let step = match self.kind {
            Kind::Ctmc => Affine { shift: self.rate, scale: 1.0 / self.rate },
            Kind::Dtmc => Affine::PLAIN,
        };
        Sweep::new(&self.matrix, step, x, stop)
    }

    fn sweep_from_start(&self, query: Query, stop: Option<&States>) -> Result<Sweep<'_>> {
        let is_live = |state| stop.is_none_or(|stop| !stop.contains(state));
        self.sweep(
            query.chain.start.as_vector(self.matrix.device(), self.matrix.columns, is_live)?,
            stop,
        )
    }

    /// For each list of weights, the weighted sum of a sweep's iterates.
    fn sums(&self, query: Query, mut sweep: Sweep, weights: &[Weights]) -> Result<Vec<Array<f64>>> {
        let last = weights.iter().map(Weights::last).max().unwrap_or(0);
        let sums = weights.iter().map(|_| Array::zeros(self.matrix.device(), self.matrix.rows));
        let mut sums = sums.collect::<Result<Vec<_>>>()?;
        let mut done = 0;
        // Even steps add the iterates before and after them, so this may take one step more than
        // needed.
        while done <= last {
            let count = sweep.batch().min(last + 1 - done);
            sweep.collect(done..done + count, weights, &mut sums)?;
            done += count;
            (query.progress)(done as f64 / last.max(1) as f64);
        }
        Ok(sums)
    }

    /// The relative error of a weighted sum of iterates, up to this step. The 8 roundings are those of the
    /// start, of the weights' normalisation and of the compensated sums.
    fn rounding(&self, steps: usize) -> f64 {
        (steps as f64 * self.step_error + 8.0 * ROUNDING).exp_m1()
    }

    /// The probability that may have been lost to underflow by this step.
    fn underflow(&self, steps: usize) -> f64 {
        let terms = steps as f64 * self.matrix.all_terms() as f64;
        terms * (sweep::FLUSHED + f64::MIN_POSITIVE / self.rate)
    }

    fn answer<V>(&self, value: V, error: f64, steps: usize) -> Answer<V> {
        let method = if self.kind == Kind::Ctmc { Method::Uniformization } else { Method::Steps };
        Answer { value, error, error_is_bound: true, method, steps }
    }
}

/// The term of the series for each step, from the first that any time needs.
struct Record {
    series: Series,
    rate: f64,
    first: usize,
    /// The step that comes next.
    next: usize,
    total: Compensated,
    terms: Vec<f64>,
}

impl Record {
    fn push(&mut self, observed: f64) -> Result<()> {
        let before = self.total.value();
        self.total.add(observed);
        if self.next >= self.first {
            let term = match self.series {
                Series::Instant => observed,
                Series::Cumulative => before / self.rate,
                Series::Absorbed => self.total.value(),
            };
            cpu::push(&mut self.terms, term)?;
        }
        self.next += 1;
        Ok(())
    }

    /// An upper bound on a term, for values up to one.
    fn limit(&self, step: usize) -> f64 {
        if let Series::Cumulative = self.series { step as f64 / self.rate } else { 1.0 }
    }

    /// The weighted sum of the terms so far, and a bound on that of the rest for values up to one.
    fn weigh(&self, weights: &Weights) -> (f64, f64) {
        let mut sum = Compensated::default();
        let mut missing = 0.0;
        for (step, weight) in weights.iter() {
            match self.terms.get(step - self.first) {
                Some(term) => sum.add(weight * term),
                None => missing += weight * self.limit(step),
            }
        }
        (sum.value(), missing)
    }
}

/// The value from the chain's start, by a sweep of its distribution.
pub(super) fn values(
    query: Query,
    times: &[f64],
    question: Question,
    largest_rate: f64,
) -> Result<Vec<Answer>> {
    let Question { observed, series, stop } = question;
    let group = query.chain.group();
    let (least, most) = observed.range(group)?;
    let largest = most.max(-least);
    let at_start = group.total(query.chain.start.mean(|state| observed.of(state)))?;
    let dtmc = Uniformized::new(query, &query.chain.incoming, times, largest_rate)?;
    let [earliest, latest] =
        [f64::min, f64::max].map(|pick| times.iter().copied().fold(times[0], pick));
    let longest_span = if let Series::Cumulative = series { latest } else { 1.0 };
    let first = dtmc.weights(earliest).first().saturating_sub(1);
    let total = Compensated::default();
    let terms = Vec::new();
    let mut record = Record { series, rate: dtmc.rate, first, next: 0, total, terms };
    record.push(at_start)?;
    let mut sweep = dtmc.sweep_from_start(query, stop)?;
    let mut probe = Probe::new(observed, &dtmc.matrix)?;
    let longest = dtmc.weights(latest);
    let mut tail = TRUNCATION;
    loop {
        let last = *longest.truncation_points(tail).end();
        while record.next <= last {
            let count = sweep.batch().min(last + 1 - record.next);
            if series == Series::Instant && stop.is_none() && record.next + count <= first {
                sweep.skip(count)?;
                record.next += count;
            } else {
                sweep
                    .observe(count, &mut probe)?
                    .into_iter()
                    .try_for_each(|value| record.push(value))?;
            }
            (query.progress)(record.next as f64 / last as f64);
        }

        let mut answers = Vec::new();
        let mut miss = None;
        for &time in times {
            interrupt::check()?;
            let weights = dtmc.weights(time);
            let steps = last.min(weights.last());
            let (value, missing) = record.weigh(&weights);
            let span = if let Series::Cumulative = series { time } else { 1.0 };
            let underflow = if time > 0.0 { longest_span * dtmc.underflow(steps + 1) } else { 0.0 };
            let magnitude = value.abs() + 2.0 * span * most.min(-least);
            let error = (dtmc.rounding(steps) + probe.rounding) * magnitude
                + largest * (missing + underflow);
            let tolerance = query.tolerance.for_rewards(span * least, span * most);
            if error > tolerance.allows(value).max(SMALLEST * longest_span * largest)
                || !value.is_finite()
            {
                miss = Some(tolerance.missed(value, error));
            }
            cpu::push(
                &mut answers,
                dtmc.answer(value, error, last).within(span * least, span * most),
            )?;
        }
        match miss {
            None => return Ok(answers),
            Some(error) if last == longest.last() => return Err(error),
            Some(_) => tail *= tail,
        }
    }
}

/// The value from each state, by a sweep of the backward equations. `observed` takes the place of the
/// question's own, and lies between 0 and 2.
pub(super) fn of_all_states(
    query: Query,
    times: &[f64],
    (question, observed): (Question, &[f64]),
    largest_rate: f64,
) -> Result<Vec<Answer<Values>>> {
    let dtmc =
        Uniformized::new(query, &backward_matrix(query, question.stop)?, times, largest_rate)?;
    let weights = cpu::collect(times.iter().map(|&time| match question.series {
        Series::Cumulative => dtmc.weights(time).accumulated(dtmc.rate),
        _ => interrupt::check().map(|()| dtmc.weights(time)),
    }))?;
    let sweep = dtmc.sweep(View::from(observed).to_device(dtmc.matrix.device())?, None)?;
    let sums = dtmc.sums(query, sweep, &weights)?;
    cpu::collect(sums.into_iter().zip(weights).zip(times).map(|((sum, weights), &time)| {
        let steps = weights.last();
        let span = if question.series == Series::Cumulative { time } else { 1.0 };
        // A sum gets two roundings for every other step, and an accumulated weight one for each.
        let relative = dtmc.rounding(steps) + 2.0 * steps as f64 * ROUNDING;
        // The weights that are left out are far below what is flushed.
        let absolute = 4.0 * span * dtmc.underflow(steps + 1);
        Ok(dtmc.answer(Values { values: sum.to_vec()?, relative, absolute }, 0.0, steps))
    }))
}

/// The transpose of the chain's matrix, in which the states of `stop` are absorbing.
fn backward_matrix(query: Query, stop: Option<&States>) -> Result<Compact> {
    let chain = query.chain;
    let Some(stop) = stop else { return chain.host_graph()?.outgoing.on(Device::CPU) };
    let incoming = chain.incoming.on(Device::CPU)?;
    let host = incoming.host();
    let absorbing = f64::from(chain.kind == Kind::Dtmc);
    let diagonal = cpu::tabulate(host.rows, |state| {
        if stop.contains(state) { absorbing } else { host.diagonal(state) }
    })?;
    Compact::of_columns(chain.group(), &diagonal, |targets, packer| {
        for target in targets {
            host.for_each_in_row(target, |source, rate| {
                if !stop.contains(source) {
                    packer.push(source as u32, target as u32, rate);
                }
            });
        }
    })
}

pub(super) fn distributions(
    query: Query,
    times: &[f64],
    largest_rate: f64,
) -> Result<Vec<Answer<Array<f64>>>> {
    let dtmc = Uniformized::new(query, &query.chain.incoming, times, largest_rate)?;
    let tail = TRUNCATION.min(query.tolerance.allows(0.5)) / 2.0;
    let trimmed = |&time: &f64| interrupt::check().map(|()| dtmc.weights(time).trimmed(tail));
    let (weights, lost): (Vec<_>, Vec<f64>) = times.iter().map(trimmed).collect::<Result<_>>()?;
    let last = weights.iter().map(Weights::last).max().unwrap_or(0);
    let error = |k: usize| {
        let steps = weights[k].last();
        lost[k] + dtmc.rounding(steps) + dtmc.underflow(steps)
    };
    if let Some(error) =
        (0..times.len()).map(error).find(|&error| error > query.tolerance.allows(1.0))
    {
        return Err(query.tolerance.missed(1.0, error));
    }
    let sums = dtmc.sums(query, dtmc.sweep_from_start(query, None)?, &weights)?;
    let answer = |(k, sum): (_, Array<f64>)| {
        Ok(dtmc.answer(sum.into_device(query.chain.device())?, error(k), last))
    };
    sums.into_iter().enumerate().map(answer).collect()
}
