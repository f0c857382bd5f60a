//! R A P in one pass on the CPU. Each row of R A is multiplied by P at once, and is never stored.
//!
//! That saves two counts, and the memory of a product that is larger than A or the result.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::Factor;
use super::cpu::{TERMS_PER_TASK, TWINS, add_rows, check_after, twins};
use crate::sparse::csr::{Csr, HostRows};
use crate::sparse::ops::{Accumulator, Piece, appended};
use crate::{Result, Scalar, cpu};

/// The most entries of R A and of the result, over those of A. Meshes stay well below these.
const MOST_FILL_OF_HALF: usize = 6;
const MOST_FILL: usize = 2;

/// The rows of R A and of the result, for `K` twins.
struct Sums<T, const K: usize> {
    half: Accumulator<T, K>,
    whole: Accumulator<T, K>,
}

impl<T: Scalar, const K: usize> Sums<T, K> {
    fn new(a: Factor<T>, p: Factor<T>) -> Result<Self> {
        Ok(Self { half: Accumulator::new(a.columns)?, whole: Accumulator::new(p.columns)? })
    }

    /// Writes the result's rows for some twins of R. Returns their entries in R A.
    #[inline(always)]
    fn write(
        &mut self,
        [r, a, p]: [HostRows<T>; 3],
        rows: Range<usize>,
        piece: &mut Piece<T>,
    ) -> Result<usize> {
        let Self { half, whole } = self;
        if rows.end < r.rows() {
            prefetch_rows(a, r.row(rows.end).0);
        }
        add_rows(half, [r, a], rows.clone());
        prefetch_rows(p, half.columns());
        let half_length = half.columns().len();
        half.drain(
            #[inline(always)]
            |_, middle, factors| whole.add(factors, p.row(middle as usize)),
        );
        piece.push_sorted(whole, rows.len())?;
        check_after(half_length).map(|()| rows.len() * half_length)
    }
}

/// R A P with sorted rows, and the entries of R A. There is none if either fills in far more than on
/// a mesh, because such a product should be counted before it is stored.
pub(in crate::sparse::ops) fn triple_product<T: Scalar>(
    factors: [&Csr<T>; 3],
) -> Result<Option<(Csr<T>, usize)>> {
    let most_of_half = MOST_FILL_OF_HALF * factors[1].nnz();
    let most = MOST_FILL * factors[1].nnz();
    let [r, a, p] = factors.map(Factor::from);
    let host = [r, a, p].map(|factor| factor.rows.host());
    let terms_per_row = r.mean_row_length * a.mean_row_length * (1.0 + p.mean_row_length / 2.0);
    let rows_per_task = (TERMS_PER_TASK / (terms_per_row + 1.0)).ceil() as usize;
    let half_entries = AtomicUsize::new(0);
    let result = appended(
        (r.rows.rows(), p.columns),
        (most, rows_per_task.next_multiple_of(TWINS)),
        || Ok((Sums::<T, 1>::new(a, p)?, None)),
        #[inline(always)]
        |(single, shared), rows, piece| {
            let mut own = 0;
            for rows in twins(host[0], rows) {
                own += if rows.len() == 1 {
                    single.write(host, rows, piece)?
                } else {
                    let sums = match &mut *shared {
                        Some(sums) => sums,
                        none => none.insert(Sums::<T, TWINS>::new(a, p)?),
                    };
                    sums.write(host, rows, piece)?
                };
                if own > most_of_half || piece.len() > most {
                    return Ok(false);
                }
            }
            Ok(half_entries.fetch_add(own, Relaxed) + own <= most_of_half)
        },
    )?;
    Ok(result.map(|result| (result, half_entries.into_inner())))
}

/// Scattered short rows would otherwise miss the cache one after another.
#[inline(always)]
fn prefetch_rows<T>(matrix: HostRows<T>, rows: &[u32]) {
    for &row in rows {
        let span = matrix.span(row as usize);
        for entry in [span.start, span.end.wrapping_sub(1)] {
            cpu::prefetch(matrix.columns, entry);
            cpu::prefetch(matrix.values, entry);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sparse::ops::{Order, counting_adjoint, csr_of_rows, product};

    const ROWS: usize = 30_000;

    /// Small integers, so that no sum is rounded.
    fn matrix(width: usize, columns: impl Fn(usize) -> Vec<usize> + Sync) -> Csr<f64> {
        let entry = |row: usize, column: usize| (column as u32, ((row + 3 * column) % 7) as f64);
        csr_of_rows((ROWS, width), |row, entries| {
            entries.extend(columns(row).into_iter().map(|column| entry(row, column % width)))
        })
        .unwrap()
    }

    #[test]
    fn one_pass_gives_what_two_products_do() {
        let a = matrix(ROWS, |row| (0..row % 40).map(|k| row + k * k).collect());
        // Restricting to nodes of several unknowns makes twins.
        for unknowns in [1, 2, 6] {
            let of_node = |node: usize| (0..unknowns).map(move |k| node * unknowns + k);
            let nodes = |row: usize| row / 60..row / 60 + row % 3;
            let p = matrix(500 * unknowns, |row| nodes(row).flat_map(of_node).collect());
            let r = counting_adjoint(&p).unwrap();
            let half = product((&r).into(), (&a).into(), Order::Any).unwrap();
            let wanted = product((&half).into(), (&p).into(), Order::Ascending).unwrap();

            let (found, half_entries) = triple_product([&r, &a, &p]).unwrap().unwrap();
            assert_eq!(half_entries, half.nnz());
            assert_eq!(found.offsets.host(), wanted.offsets.host());
            assert_eq!(found.columns.host(), wanted.columns.host());
            assert_eq!(found.values.host(), wanted.values.host());
        }
    }

    #[test]
    fn a_product_that_fills_in_is_given_up() {
        let a = matrix(ROWS, |row| vec![row, row * 7919, row * 104_729]);
        let p = matrix(ROWS / 2, |row| vec![row, row * 31, row * 977, row * 5003]);
        let r = counting_adjoint(&p).unwrap();
        assert!(triple_product([&r, &a, &p]).unwrap().is_none());
    }
}
