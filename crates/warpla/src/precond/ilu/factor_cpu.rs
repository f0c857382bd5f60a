//! The numeric phase of ILU(0) on the CPU. `factor.cu` follows the same rules.

use std::ops::Range;

use super::factor::{Outcome, Pivoting};
use crate::precond::schedule::Schedule;
use crate::precond::triangular::Ldu;
use crate::scalar::Math;
use crate::sparse::csr::ROWS_PER_TASK;
use crate::{Result, Scalar, cpu, interrupt};

/// Well inside single precision's range.
const SINGLE_RANGE: Range<f64> = 1e-30..1e30;

#[derive(Clone, Copy)]
struct Pattern<'a> {
    offsets: &'a [u64],
    diagonals: &'a [u64],
    columns: &'a [u32],
}

/// The values and inverse pivots of the rows that are already factored.
#[derive(Clone, Copy)]
struct Finished<'a, T> {
    values: &'a [T],
    inverse_pivots: &'a [T],
}

pub(super) fn factor<T: Scalar>(
    ldu: &mut Ldu<T>,
    schedule: Option<&Schedule>,
    pivoting: Pivoting,
) -> Result<Outcome> {
    let Ldu { matrix, diagonals, inverse_pivots } = ldu;
    let pattern = Pattern {
        offsets: matrix.offsets.host(),
        diagonals: diagonals.host(),
        columns: matrix.columns.host(),
    };
    let (values, inverse_pivots) = (matrix.values.host_mut(), inverse_pivots.host_mut());

    let mut outcome = Outcome::CLEAN;
    // Without a schedule, each row is a colour of its own.
    for colour in 0..schedule.map_or(inverse_pivots.len(), Schedule::colours) {
        let rows = schedule.map_or(colour..colour + 1, |schedule| schedule.rows(colour));
        if rows.len() > 1 || colour % ROWS_PER_TASK == 0 {
            interrupt::check()?;
        }
        let (done_values, mut values) = values.split_at_mut(pattern.entries(rows.clone()).start);
        let (done_pivots, mut pivots) = inverse_pivots.split_at_mut(rows.start);
        let finished = Finished { values: done_values, inverse_pivots: done_pivots };
        let mut share = |rows: Range<usize>| {
            (
                cpu::take(&mut values, pattern.entries(rows.clone()).len()),
                cpu::take(&mut pivots, rows.len()),
                rows,
            )
        };
        let factor_share = |(mut values, pivots, rows): (&mut [T], &mut [T], Range<usize>)| {
            rows.zip(pivots).fold(Outcome::CLEAN, |outcome, (row, inverse)| {
                let values = cpu::take(&mut values, pattern.entries(row..row + 1).len());
                outcome.and(pattern.factor_row(row, values, inverse, finished, pivoting))
            })
        };
        outcome = match rows.len() {
            1 => outcome.and(factor_share(share(rows))),
            _ => cpu::map(cpu::ranges(rows, ROWS_PER_TASK).map(share), factor_share)
                .into_iter()
                .fold(outcome, Outcome::and),
        };
        if outcome.failed_row().is_some() {
            break;
        }
    }
    Ok(outcome)
}

impl Pattern<'_> {
    fn entries(self, rows: Range<usize>) -> Range<usize> {
        self.offsets[rows.start] as usize..self.offsets[rows.end] as usize
    }

    fn factor_row<T: Scalar>(
        self,
        row: usize,
        values: &mut [T],
        inverse_pivot: &mut T,
        finished: Finished<T>,
        pivoting: Pivoting,
    ) -> Outcome {
        let entries = self.entries(row..row + 1);
        let (diagonal, columns) =
            (self.diagonals[row] as usize - entries.start, &self.columns[entries]);
        let largest = values.iter().fold(0.0, |largest: f64, value| largest.max(value.magnitude()));
        let given = values[diagonal];
        values[diagonal] = pivoting.shifted(given, largest);

        for entry in 0..diagonal {
            let (earlier, coupling) = (columns[entry] as usize, values[entry]);
            let upper = self.diagonals[earlier] as usize + 1..self.offsets[earlier + 1] as usize;
            let upper_values = &finished.values[upper.clone()];
            for_each_common(&columns[entry + 1..], &self.columns[upper], |mine, theirs| {
                values[entry + 1 + mine] -= coupling * upper_values[theirs];
            });
            values[entry] = coupling * finished.inverse_pivots[earlier];
        }

        let replacement = pivoting.replacement(values[diagonal], given, largest);
        let pivot = replacement.map_or(values[diagonal], T::real);
        *inverse_pivot = T::one().over(pivot);
        values[diagonal] = T::one();
        values[diagonal + 1..].iter_mut().for_each(|value| *value *= *inverse_pivot);

        let usable = pivot.is_finite()
            && inverse_pivot.is_finite()
            && (pivoting.definite == 0 || pivot.re() > 0.0)
            && values.iter().all(|value| value.is_finite());
        let fits_single = |value: &T| value.is_zero() || SINGLE_RANGE.contains(&value.magnitude());
        Outcome {
            first_failure: if usable { u32::MAX } else { row as u32 },
            shifted_pivots: replacement.is_some().into(),
            beyond_single: (!values.iter().all(fits_single)).into(),
        }
    }
}

impl Pivoting {
    /// The diagonal entry moved away from zero: in proportion to itself if it is known to be
    /// positive, and otherwise to its row's largest entry.
    fn shifted<T: Scalar>(self, given: T, largest: f64) -> T {
        let step = if self.definite != 0 { given.re() } else { largest.copysign(given.re()) };
        given + T::real(self.shift * step)
    }

    /// A pivot of the row's own scale, if this one is zero to working precision.
    fn replacement<T: Scalar>(self, pivot: T, given: T, largest: f64) -> Option<f64> {
        let scale = if given.is_zero() { largest } else { given.magnitude() };
        let floor = if self.definite != 0 { 0.0 } else { f64::EPSILON * largest };
        let replacement = if self.definite != 0 {
            scale
        } else if largest > 0.0 {
            largest
        } else {
            1.0
        };
        (self.safeguards != 0 && pivot.magnitude() <= floor.max(self.noise * scale))
            .then_some(replacement)
    }
}

/// Calls `visit` with the positions in both sorted lists of each column that they share.
///
/// It walks the shorter list and searches the longer, so that one dense row costs little.
#[inline(always)]
fn for_each_common(mine: &[u32], theirs: &[u32], mut visit: impl FnMut(usize, usize)) {
    let swapped = theirs.len() < mine.len();
    let (short, long) = if swapped { (theirs, mine) } else { (mine, theirs) };
    let mut at = 0;
    for (position, &column) in short.iter().enumerate() {
        at += match long.len() > 8 * short.len() {
            true => long[at..].partition_point(|&other| other < column),
            false => long[at..].iter().take_while(|&&other| other < column).count(),
        };
        if long.get(at) == Some(&column) {
            if swapped { visit(at, position) } else { visit(position, at) }
        }
    }
}
