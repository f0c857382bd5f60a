//! The CPU's product with rows of few and varying entries, such as those of a prolongation.
//!
//! A loop over each row would end in a mispredicted branch, which also cancels the reads in flight.
//! So one loop takes the terms of many rows, and each row then adds up its own, a group at a time.

use std::ops::Range;

use crate::sparse::csr::HostRows;
use crate::sparse::run_product;
use crate::sparse::sliced::SLICE;
use crate::{Scalar, cpu};

/// Rows with more terms than this together are long enough for a loop each.
const MOST_TERMS: usize = 16 * SLICE;
/// It covers a row of a classical prolongation.
const GROUP: usize = 4;

/// The products with x of one to `SLICE` rows of a CSR matrix.
#[inline(always)]
pub(super) fn row_products<S: Scalar>(a: HostRows<S>, rows: Range<usize>, x: &[S]) -> [S; SLICE] {
    let mut products = [S::zero(); SLICE];
    let entries = a.span(rows.start).start..a.span(rows.end - 1).end;
    if entries.len() > MOST_TERMS {
        for (product, row) in products.iter_mut().zip(rows) {
            *product = run_product(a.row(row), x, 0);
        }
        return products;
    }
    for entry in entries.clone().step_by(SLICE) {
        cpu::prefetch_ahead::<SLICE, _>(a.columns, entry);
        cpu::prefetch_ahead::<SLICE, _>(a.values, entry);
    }
    let mut terms = [S::zero(); MOST_TERMS + GROUP];
    let factors = a.columns[entries.clone()].iter().zip(&a.values[entries.clone()]);
    for (term, (&column, &value)) in terms.iter_mut().zip(factors) {
        *term = value * x[column as usize];
    }
    // Row k of the table keeps the first k terms of a group.
    let masks: [[S; GROUP]; GROUP + 1] = std::array::from_fn(|kept| {
        std::array::from_fn(|k| if k < kept { S::one() } else { S::zero() })
    });
    for (product, row) in products.iter_mut().zip(rows) {
        let span = a.span(row);
        let mut sums = [S::zero(); GROUP];
        for first in span.clone().step_by(GROUP) {
            let group = &terms[first - entries.start..][..GROUP];
            let mask = &masks[GROUP.min(span.end - first)];
            (0..GROUP).for_each(|k| sums[k] += mask[k] * group[k]);
        }
        *product = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    }
    products
}
