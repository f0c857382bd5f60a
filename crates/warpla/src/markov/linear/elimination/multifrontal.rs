//! Assembling and eliminating the fronts, along the direct solver's assembly tree.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::factors::{Eliminated, Factors};
use super::front::Front;
use super::number::Number;
use crate::direct::Analysis;
use crate::markov::generator::total_rates;
use crate::sparse::csr::Csr;
use crate::{Result, cpu, interrupt};

/// The rows of a front that one task assembles.
const STRIP: usize = 256;

/// The embedded chain of a transient set, in the unit of the fronts.
struct Jumps<N> {
    /// For each entry of the matrix.
    moves: Vec<N>,
    exits: Vec<N>,
}

/// Factors the matrix, which is on the CPU and whose diagonal is ignored. Without an analysis it is one
/// dense front. `None` if a pivot underflows.
pub(in crate::markov::linear) fn factor<N: Number>(
    a: &Csr<f64>,
    exit_rates: &[f64],
    analysis: Option<&Analysis>,
    progress: &dyn Fn(f64),
) -> Result<Option<Factors<N>>> {
    let total_rates = total_rates(a, Some(exit_rates.into()))?.to_vec()?;
    let probability = |state: usize, rate: f64| N::of(rate) / N::of(total_rates[state]) * N::UNIT;
    let rows = a.spans().host();
    let mut moves = cpu::zeros(a.nnz())?;
    a.fill_rows(&mut moves, |state, own| {
        for (own, &entry) in own.iter_mut().zip(rows.row(state).1) {
            *own = probability(state, (-entry).max(0.0));
        }
    })?;
    let exits =
        cpu::listed(exit_rates.iter().enumerate().map(|(state, &rate)| probability(state, rate)))?;
    let jumps = Jumps { moves, exits };
    let fronts = match analysis {
        Some(analysis) => in_waves(&jumps, analysis, progress)?,
        None => densely(&jumps, a)?,
    };
    Ok(fronts.map(|fronts| Factors { fronts, total_rates }))
}

fn densely<N: Number>(jumps: &Jumps<N>, a: &Csr<f64>) -> Result<Option<Vec<Eliminated<N>>>> {
    let size = a.rows();
    let rows = a.spans().host();
    let mut front = Front::zeros(cpu::listed(0..size as u32)?, Vec::new())?;
    for (state, row) in front.rows.chunks_mut(size + 1).enumerate() {
        rows.span(state).for_each(|entry| row[rows.columns[entry] as usize] = jumps.moves[entry]);
        row[size] = jumps.exits[state];
    }
    front.eliminate(size)?.then(|| Ok(vec![Eliminated::new(&front, size)?])).transpose()
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn in_waves<N: Number>(
    jumps: &Jumps<N>,
    analysis: &Analysis,
    progress: &dyn Fn(f64),
) -> Result<Option<Vec<Eliminated<N>>>> {
    let updates = cpu::listed(analysis.fronts.iter().map(|_| Mutex::new(Vec::new())))?;
    let spare = Mutex::new(Vec::new());
    let run = |numbers: Range<usize>| {
        let mut room = locked(&spare).pop().unwrap_or_default();
        let mut done = cpu::with_capacity(numbers.len())?;
        for number in numbers {
            interrupt::check()?;
            let count = analysis.fronts[number].pivots.len();
            let mut front = assemble(jumps, analysis, (number, room), &updates)?;
            if !front.eliminate(count)? {
                return Ok(None);
            }
            *locked(&updates[number]) = front.schur_complement(count)?;
            done.push((number, Eliminated::new(&front, count)?));
            room = front.rows;
        }
        locked(&spare).push(room);
        Ok(Some(done))
    };
    let mut all = cpu::with_capacity(analysis.fronts.len())?;
    for (height, wave) in analysis.waves.iter().enumerate() {
        progress(height as f64 / analysis.waves.len() as f64);
        // Where there are few fronts, all threads work on each.
        let pieces = match height == 0 || wave.len() >= 2 * cpu::threads() {
            true => cpu::try_map(wave.iter().cloned(), run)?,
            false => cpu::collect(wave.iter().cloned().map(run))?,
        };
        for piece in pieces {
            let Some(piece) = piece else { return Ok(None) };
            all.extend(piece);
        }
    }
    // In postorder, the sums of a solve do not depend on the schedule.
    all.sort_unstable_by_key(|(number, _)| *number);
    cpu::listed(all.into_iter().map(|(_, front)| front)).map(Some)
}

/// Sums a front's own moves and its children's Schur complements.
fn assemble<N: Number>(
    jumps: &Jumps<N>,
    analysis: &Analysis,
    (number, room): (usize, Vec<N>),
    updates: &[Mutex<Vec<N>>],
) -> Result<Front<N>> {
    let layout = &analysis.fronts[number];
    let unknowns =
        layout.pivots.clone().chain(analysis.borders[layout.border.clone()].iter().copied());
    let states = cpu::listed(unknowns.map(|unknown| analysis.column_order[unknown as usize]))?;
    let mut front = Front::zeros(states, room)?;
    let width = front.width();
    for &child in analysis.children.host().row(number) {
        let places = &analysis.places_in_parent[analysis.fronts[child as usize].border.clone()];
        let update = std::mem::take(&mut *locked(&updates[child as usize]));
        let strips = front.rows.chunks_mut(STRIP * width).zip((0..).step_by(STRIP));
        cpu::for_each(strips, |(strip, first): (&mut [N], u32)| {
            let skipped = places.partition_point(|&place| place < first);
            for (&place, terms) in places.iter().zip(update.chunks(places.len() + 1)).skip(skipped)
            {
                let Some(row) = strip.chunks_mut(width).nth((place - first) as usize) else {
                    break;
                };
                for (&column, &term) in places.iter().zip(terms) {
                    row[column as usize] = row[column as usize] + term;
                }
                row[width - 1] = row[width - 1] + terms[places.len()];
            }
        });
    }
    let entries = analysis.entries.host();
    let places = &analysis.entry_places[entries.entries(number..number + 1)];
    let moves = entries.row(number).iter().zip(places).map(|(&entry, &[row, column])| {
        (row as usize * width + column as usize, jumps.moves[entry as usize])
    });
    let pivots = front.states[..layout.pivots.len()].iter().enumerate();
    let exits = pivots.map(|(row, &state)| ((row + 1) * width - 1, jumps.exits[state as usize]));
    for (place, probability) in moves.chain(exits) {
        front.rows[place] = front.rows[place] + probability;
    }
    Ok(front)
}
