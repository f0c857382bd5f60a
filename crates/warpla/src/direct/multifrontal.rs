//! The numeric factorisation: assembling each front, eliminating in it, and passing the rest on.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use super::analysis::Analysis;
use super::factors::{Factors, Piece};
use super::forecast::{over_budget, trapezoid};
use super::front::{Front, Pivot, Symmetry, in_strips};
use crate::{Result, Scalar, cpu, interrupt};

/// The columns of a front that one task assembles or copies.
const STRIP: usize = 128;

/// What a front leaves for its parent: the Schur complement, in column-major order. Of a Hermitian
/// one, each column starts at the diagonal.
struct Update<W> {
    /// The unknowns that were delayed, which come before those of the border.
    rows: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<W>,
}

/// The buffers of one front, which the next one reuses.
struct Workspace<W> {
    values: Vec<W>,
    rows: Vec<u32>,
    columns: Vec<u32>,
    pivots: Vec<Pivot<W>>,
    /// Where the rows of the children's updates go, one child after the other.
    places: Vec<u32>,
}

struct Job<'a, W> {
    analysis: &'a Analysis,
    values: &'a [W],
    symmetry: Symmetry,
    negligible: f64,
    updates: Vec<Mutex<Update<W>>>,
    spare: Mutex<Vec<Workspace<W>>>,
    budget: usize,
    /// What the delayed pivots have added to the forecast.
    extra_bytes: AtomicUsize,
}

/// Factors the matrix with these scaled values. A column counts as zero once all that is left of it
/// is `negligible`.
pub(super) fn factor<W: Scalar>(
    analysis: &Analysis,
    values: &[W],
    (has_unit_diagonal, negligible): (bool, f64),
    budget: usize,
) -> Result<Factors<W>> {
    let job = Job {
        analysis,
        values,
        symmetry: match (analysis.is_hermitian, has_unit_diagonal) {
            (false, _) => Symmetry::General,
            (true, false) => Symmetry::Hermitian,
            (true, true) => Symmetry::UnitDiagonal,
        },
        negligible,
        updates: cpu::listed(analysis.fronts.iter().map(|_| Mutex::new(Update::empty())))?,
        spare: Mutex::default(),
        budget,
        extra_bytes: 0.into(),
    };
    let mut pieces = Vec::new();
    let threads = cpu::threads();
    for (height, wave) in analysis.waves.iter().enumerate() {
        let tasks = wave.iter().cloned();
        // Where there are few fronts, all threads work on each.
        let done = match height == 0 || wave.len() >= 2 * threads {
            true => cpu::try_map(tasks, |fronts| job.run(fronts))?,
            false => cpu::collect(tasks.map(|fronts| job.run(fronts)))?,
        };
        cpu::extend(&mut pieces, wave.iter().map(|fronts| fronts.start).zip(done))?;
    }
    // In postorder, the sums of a solve do not depend on the schedule.
    pieces.sort_unstable_by_key(|&(first, _)| first);
    let pieces = cpu::listed(pieces.into_iter().map(|(_, piece)| piece))?;
    Ok(Factors::new(pieces, analysis.is_hermitian))
}

fn locked<T>(mutex: &Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<W> Update<W> {
    fn empty() -> Self {
        Self { rows: Vec::new(), columns: Vec::new(), values: Vec::new() }
    }
}

impl<W: Scalar> Job<'_, W> {
    fn run(&self, fronts: Range<usize>) -> Result<Piece<W>> {
        let mut own = locked(&self.spare).pop().unwrap_or(Workspace {
            values: Vec::new(),
            rows: Vec::new(),
            columns: Vec::new(),
            pivots: Vec::new(),
            places: Vec::new(),
        });
        let mut piece = Piece::for_fronts(&self.analysis.fronts[fronts.clone()], self.symmetry)?;
        for number in fronts {
            interrupt::check()?;
            let mut front = self.assemble(number, &mut own)?;
            front.eliminate().map_err(|error| {
                error.with_rows(|unknown| self.analysis.row_order[unknown] as usize)
            })?;
            piece.push(&front)?;
            *locked(&self.updates[number]) = self.update_from(&front)?;
        }
        locked(&self.spare).push(own);
        Ok(piece)
    }

    /// The first row of a column that is stored, and where that column starts in an update.
    #[inline(always)]
    fn stored_from(&self, column: usize, size: usize) -> (usize, usize) {
        match self.symmetry {
            Symmetry::General => (0, column * size),
            _ => (column, trapezoid(column, size)),
        }
    }

    /// Sums the matrix's entries and the children's updates. The delayed unknowns come first.
    fn assemble<'w>(&self, number: usize, own: &'w mut Workspace<W>) -> Result<Front<'w, W>> {
        let Analysis { fronts, borders, places_in_parent, entries, entry_places, .. } =
            self.analysis;
        let layout = &fronts[number];
        let children =
            self.analysis.children.host().row(number).iter().map(|&child| child as usize);
        let take =
            |child: usize| std::mem::replace(&mut *locked(&self.updates[child]), Update::empty());
        let updates = cpu::listed(children.clone().map(take))?;
        let delayed: usize = updates.iter().map(|update| update.rows.len()).sum();
        let (summed, size) = (delayed + layout.pivots.len(), delayed + layout.size());
        if delayed > 0 {
            self.account_for(trapezoid(summed, size) - layout.entries(), size)?;
        }

        let Workspace { values, rows, columns, pivots, places } = own;
        [&mut *rows, columns, places].into_iter().for_each(Vec::clear);
        let mut ends = cpu::with_capacity(updates.len())?;
        for (child, update) in children.zip(&updates) {
            let border = places_in_parent[fronts[child].border.clone()].iter();
            cpu::extend(places, rows.len() as u32..(rows.len() + update.rows.len()) as u32)?;
            cpu::extend(places, border.map(|place| place + delayed as u32))?;
            cpu::extend(rows, update.rows.iter().copied())?;
            cpu::extend(columns, update.columns.iter().copied())?;
            ends.push(places.len());
        }
        let unknowns = layout.pivots.clone().chain(borders[layout.border.clone()].iter().copied());
        cpu::extend(rows, unknowns.clone())?;
        if self.symmetry == Symmetry::General {
            cpu::extend(columns, unknowns)?;
        }
        pivots.clear();
        cpu::reserve(pivots, summed)?;
        if values.len() < size * size {
            *values = Vec::new();
            *values = cpu::zeros(size * size + size * size / 4)?;
        }

        let values = &mut values[..size * size];
        in_strips(values.chunks_mut(STRIP * size).zip((0..).step_by(STRIP)), |(strip, first)| {
            for (values, column) in strip.chunks_mut(size).zip(first..) {
                values[self.stored_from(column, size).0..].fill(W::zero());
            }
            let mut start = 0;
            for (update, &end) in updates.iter().zip(&ends) {
                self.extend_add(&update.values, &places[start..end], strip, (first, size));
                start = end;
            }
        });
        let own_entries = entries.host().entries(number..number + 1);
        for (&entry, &[row, column]) in
            entries.host().row(number).iter().zip(&entry_places[own_entries])
        {
            values[(delayed + column as usize) * size + delayed + row as usize] +=
                self.values[entry as usize];
        }
        let Self { symmetry, negligible, .. } = *self;
        Ok(Front { symmetry, negligible, size, summed, values, rows, columns, pivots, tried: 0 })
    }

    /// Adds an update's columns to those of a strip, which starts at the column `first`.
    #[inline(always)]
    fn extend_add(
        &self,
        update: &[W],
        places: &[u32],
        strip: &mut [W],
        (first, size): (usize, usize),
    ) {
        let skipped = places.partition_point(|&place| (place as usize) < first);
        for (column, &place) in places.iter().enumerate().skip(skipped) {
            let Some(target) = strip.chunks_mut(size).nth(place as usize - first) else { break };
            let (first_row, start) = self.stored_from(column, places.len());
            for (&row, &value) in places[first_row..].iter().zip(&update[start..]) {
                target[row as usize] += value;
            }
        }
    }

    fn update_from(&self, front: &Front<W>) -> Result<Update<W>> {
        let done = front.done();
        let size = front.size - done;
        let start_of = |column| self.stored_from(column, size).1;
        let mut values = cpu::zeros(start_of(size))?;
        let mut rest = &mut values[..];
        let strips = cpu::ranges(0..size, STRIP)
            .map(|own| (cpu::take(&mut rest, start_of(own.end) - start_of(own.start)), own));
        in_strips(strips, |(mut target, columns)| {
            for column in columns {
                let rows = done + self.stored_from(column, size).0..front.size;
                cpu::take(&mut target, rows.len())
                    .copy_from_slice(front.column(done + column, rows));
            }
        });
        Ok(Update {
            rows: cpu::copied(&front.rows[done..front.summed])?,
            columns: cpu::copied(front.columns.get(done..front.summed).unwrap_or_default())?,
            values,
        })
    }

    /// Holds a front that delays have enlarged to the budget. Until it is known how many of them
    /// it passes on again, its extra entries count once.
    fn account_for(&self, extra_entries: usize, size: usize) -> Result<()> {
        let extra = extra_entries * size_of::<W>();
        let planned = self.analysis.forecast.bytes + self.extra_bytes.fetch_add(extra, Relaxed);
        match planned.max(size * size * size_of::<W>()) <= self.budget {
            true => Ok(()),
            false => Err(over_budget(self.budget)),
        }
    }
}
