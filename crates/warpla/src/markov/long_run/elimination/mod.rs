//! Stationary distributions by the GTH elimination of Grassmann, Taksar and Heyman (1985).
//!
//! It never subtracts, so every probability has a small relative error, however stiff the chain is.
//! States are eliminated in minimum-degree order, in dense fronts as in a multifrontal solver.

mod front;
mod number;

use front::Front;
use number::Number;
pub(super) use number::Wide;

use super::part::Part;
use crate::graph::{EliminationTree, minimum_degree};
use crate::markov::answer::ROUNDING;
use crate::markov::{Answer, Method};
use crate::sparse::csr::Csr;
use crate::sparse::ops::csr_of_rows;
use crate::{Result, cpu, interrupt};

/// Up to this many states are eliminated in their given order.
const MOST_UNORDERED: usize = 48;
/// Relaxed supernodes: a front takes further pivots while that widens it by at most 1/RELAXATION.
const RELAXATION: usize = 8;

/// The order of an elimination, and what it would cost.
pub(super) struct Plan {
    /// The rates of an irreducible chain. A transient set gets one more state, which stands for all
    /// outside it and leads back to the start.
    rates: Csr<f64>,
    order: Vec<u32>,
    pub multiplications: f64,
    pub bytes: f64,
}

/// A multiple of the stationary distribution. For a transient set it is the expected time in each
/// state.
pub(super) struct Weights {
    pub values: Vec<Wide>,
    /// A bound on the relative error of any ratio of two sums of the values, and an estimate of it.
    bound: f64,
    estimate: f64,
}

impl Weights {
    /// An answer whose terms add up to `magnitude` in absolute value. The worst-case bound is far
    /// too pessimistic for a large elimination, so the estimate is reported if the bound exceeds
    /// `allowed`.
    pub fn answer<V>(&self, value: V, magnitude: f64, allowed: f64) -> Answer<V> {
        let error_is_bound = self.bound * magnitude <= allowed;
        let error = magnitude * if error_is_bound { self.bound } else { self.estimate };
        Answer { value, error, error_is_bound, method: Method::Elimination, steps: 0 }
    }
}

impl Plan {
    pub fn new(part: &Part) -> Result<Self> {
        let outside = part.len();
        let size = part.len() + usize::from(part.exit_rates.is_some());
        let rates = csr_of_rows((size, size), |row, entries| {
            if row == outside {
                return entries
                    .extend(part.start.iter().map(|(to, probability)| (to as u32, probability)));
            }
            part.for_each_move(row, |to, rate| entries.push((to as u32, rate)));
            entries.extend(
                [(outside as u32, part.exit_rate(row))].into_iter().filter(|entry| entry.1 > 0.0),
            );
        })?;
        if size <= MOST_UNORDERED {
            return Ok(Self {
                rates,
                order: (0..size as u32).collect(),
                multiplications: 0.0,
                bytes: 0.0,
            });
        }
        let graph = rates.pattern().undirected(None)?;
        let order = minimum_degree(&graph)?;
        let lengths = EliminationTree::new(graph.host(), &order, |_| 1)?.lengths;
        let below = lengths.iter().map(|&length| f64::from(length - 1));
        let widest = below.clone().fold(0.0, f64::max) + 1.0;
        let bytes = (below.clone().sum::<f64>() + 3.0 * widest * widest) * size_of::<Wide>() as f64;
        Ok(Self { rates, order, multiplications: below.map(|it| it * it).sum(), bytes })
    }

    pub fn run(&self, part: &Part, progress: &dyn Fn(f64)) -> Result<Weights> {
        let moves = Moves::new(&self.rates, &self.order)?;
        let progress = |done: f64| progress(done / self.multiplications.max(done));
        let (by_position, roundings) = match solve::<f64>(&moves, &progress)? {
            Some(solution) => solution,
            None => solve::<Wide>(&moves, &progress)?.expect("wide numbers cannot underflow"),
        };
        let mut values = cpu::filled(self.order.len(), Wide::ZERO)?;
        for ((&state, visits), &total_rate) in
            self.order.iter().zip(by_position).zip(&moves.total_rates)
        {
            values[state as usize] = visits / Wide::of(total_rate);
        }
        if part.exit_rates.is_some() {
            let outside = values.pop().expect("a transient set has that state");
            values.iter_mut().for_each(|value| *value = *value / outside);
        }
        let size = self.order.len() as f64;
        let bound = 2.0 * (12.0 * size + roundings) * ROUNDING;
        Ok(Weights { values, bound, estimate: (8.0 + 4.0 * size) * ROUNDING })
    }
}

/// A move between positions in the order.
#[derive(Clone, Copy, bytemuck::Zeroable)]
struct Move {
    from: u32,
    to: u32,
    rate: f64,
}

/// The moves, grouped by whichever of their two states is eliminated first.
struct Moves {
    starts: Vec<usize>,
    all: Vec<Move>,
    total_rates: Vec<f64>,
}

impl Moves {
    fn new(rates: &Csr<f64>, order: &[u32]) -> Result<Self> {
        let rows = rates.spans().host();
        let mut positions = cpu::zeros::<u32>(order.len())?;
        order.iter().zip(0..).for_each(|(&state, position)| positions[state as usize] = position);
        let positions = &positions;
        let each = order.iter().zip(0..).flat_map(|(&state, from)| {
            let (targets, rates) = rows.row(state as usize);
            let to = targets.iter().map(|&target| positions[target as usize]);
            to.zip(rates).map(move |(to, &rate)| Move { from, to, rate })
        });
        let mut starts = cpu::zeros::<usize>(order.len() + 2)?;
        each.clone().for_each(|one| starts[one.from.min(one.to) as usize + 2] += 1);
        (1..starts.len()).for_each(|k| starts[k] += starts[k - 1]);
        let mut all = cpu::zeros(rates.nnz())?;
        let mut total_rates = cpu::zeros::<f64>(order.len())?;
        for (number, one) in each.enumerate() {
            interrupt::check_at(number)?;
            let next = &mut starts[one.from.min(one.to) as usize + 1];
            all[*next] = one;
            *next += 1;
            total_rates[one.from as usize] += one.rate;
        }
        Ok(Self { starts, all, total_rates })
    }

    fn of(&self, positions: std::ops::Range<usize>) -> &[Move] {
        &self.all[self.starts[positions.start]..self.starts[positions.end]]
    }
}

/// Assembles each front from the chain's moves and from the Schur complements of earlier fronts.
struct Assembly<'a, N> {
    moves: &'a Moves,
    /// The Schur complements that are not yet assembled, each under its first state.
    waiting: Vec<Vec<Front<N>>>,
    /// Each state's place in the current front plus one, or 0.
    places: Vec<u32>,
}

impl<N: Number> Assembly<'_, N> {
    /// Appends the states that a position brings into the front.
    fn admit(&mut self, position: usize, states: &mut Vec<u32>) {
        let own = self.moves.of(position..position + 1).iter().map(|one| one.from.max(one.to));
        let update = self.waiting[position].iter().flat_map(|front| &front.states).copied();
        for state in own.chain(update).chain([position as u32]) {
            if std::mem::replace(&mut self.places[state as usize], 1) == 0 {
                states.push(state);
            }
        }
    }

    /// The front from this position on, and how many states it eliminates. `None` on underflow.
    fn front(&mut self, first: usize) -> Result<Option<(Front<N>, usize)>> {
        let mut states = Vec::new();
        let mut end = first + 1;
        self.admit(first, &mut states);
        let tight = states.len();
        while self.places.get(end) == Some(&1) {
            let before = states.len();
            self.admit(end, &mut states);
            if states.len() > tight + tight / RELAXATION {
                states.drain(before..).for_each(|state| self.places[state as usize] = 0);
                break;
            }
            end += 1;
        }
        states.sort_unstable();
        states.iter().zip(1..).for_each(|(&state, place)| self.places[state as usize] = place);

        let width = states.len();
        let place = |state: u32| self.places[state as usize] as usize - 1;
        let mut rates = cpu::zeros::<N>(width * width)?;
        for &Move { from, to, rate } in self.moves.of(first..end) {
            // Use the embedded chain, whose probabilities stay in range whatever the unit of time.
            let probability = N::of(rate) / N::of(self.moves.total_rates[from as usize]);
            if probability.is_zero() || !probability.is_safe() {
                return Ok(None);
            }
            rates[place(from) * width + place(to)] = probability;
        }
        for update in self.waiting[first..end].iter_mut().flat_map(std::mem::take) {
            let places: Vec<_> = update.states.iter().map(|&state| place(state)).collect();
            for (&row, terms) in places.iter().zip(update.rates.chunks(places.len())) {
                let row = &mut rates[row * width..][..width];
                places
                    .iter()
                    .zip(terms)
                    .for_each(|(&column, &term)| row[column] = row[column] + term);
            }
        }
        states.iter().for_each(|&state| self.places[state as usize] = 0);
        Ok(Some((Front { states, rates }, end - first)))
    }
}

/// A multiple of the embedded chain's stationary vector, by position, and a bound on the relative
/// error of its elements in units of one rounding. `None` on underflow.
fn solve<N: Number>(moves: &Moves, progress: &dyn Fn(f64)) -> Result<Option<(Vec<Wide>, f64)>> {
    let size = moves.total_rates.len();
    let waiting = cpu::listed((0..size).map(|_| Vec::new()))?;
    let mut assembly = Assembly::<N> { moves, waiting, places: cpu::zeros(size)? };
    // Each front's states, and its eliminated columns from the diagonal down.
    let mut columns: Vec<(Vec<u32>, usize, Vec<N>)> = Vec::new();
    let mut first = 0;
    let mut roundings = 0.0;
    while first < size {
        let Some((mut front, count)) = assembly.front(first)? else { return Ok(None) };
        if !front.eliminate(count)? {
            return Ok(None);
        }
        let width = front.states.len();
        if let Some(&next) = front.states.get(count) {
            cpu::push(&mut assembly.waiting[next as usize], front.schur_complement(count)?)?;
        }
        let mut kept = cpu::with_capacity(count * (2 * width - count + 1) / 2)?;
        for column in 0..count {
            kept.extend(front.rates[column * (width + 1)..].iter().step_by(width));
            // A relative change of e in the rates of c states changes each stationary probability
            // by at most 2 c e of itself (O'Cinneide, 1993). Eliminating one state changes c rows
            // by c + 3 roundings.
            let later = (width - column) as f64;
            roundings += 2.0 * later * (later + 3.0);
        }
        cpu::push(&mut columns, (front.states, count, kept))?;
        first += count;
        if width > 64 || columns.len().is_multiple_of(4096) {
            interrupt::check()?;
            progress(roundings / 2.0);
        }
    }

    // Back substitution: a state's outflow equals its inflow from the states eliminated after it.
    let mut visits = cpu::filled(size, Wide::of(1.0))?;
    for (number, (states, count, kept)) in columns.iter().rev().enumerate() {
        if states.len() > 64 {
            interrupt::check()?
        } else {
            interrupt::check_at(number)?
        }
        let mut rest = &kept[..];
        for column in (0..*count).rev() {
            let own = rest.split_off(rest.len() - (states.len() - column)..).expect("it was kept");
            if let [total_rate, arrivals @ ..] = own
                && !arrivals.is_empty()
            {
                let sources = states[column + 1..].iter().map(|&state| visits[state as usize]);
                let inflow =
                    Wide::sum(sources.zip(arrivals).map(|(visits, rate)| visits * rate.wide()));
                visits[states[column] as usize] = inflow / total_rate.wide();
            }
        }
    }
    Ok(Some((visits, roundings)))
}
