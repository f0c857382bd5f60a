//! Adding the rows that other ranks have sent to a rank's own.

use std::iter::once;

use super::rows::Rows;
use crate::group::Window;
use crate::sparse::csr::{Csr, ROWS_PER_TASK};
use crate::sparse::ops::{Accumulator, Order, appended, product, stack};
use crate::{Device, Result, Scalar, cpu};

/// The own rows among `terms`, which has one for each place of the window, plus the rows that have
/// come with these numbers. All are sorted, and have the same columns.
pub(super) fn own_rows_plus<T: Scalar>(
    terms: &Csr<T>,
    window: &Window,
    (numbers, received): (&[u64], &Csr<T>),
) -> Result<Csr<T>> {
    let adder = adder::<T>(window, numbers)?;
    if terms.device() != Device::CPU {
        let adder = adder.on(terms.device())?;
        return product((&adder).into(), (&stack(&[terms, received])?).into(), Order::Ascending);
    }
    // The CPU reads both matrices where they are, and copies the rows to which nothing is added.
    let [sources, own, others] = [&adder, terms, received].map(|matrix| matrix.spans().host());
    let sums = appended(
        (adder.rows(), terms.shape.1),
        (terms.nnz() + received.nnz(), ROWS_PER_TASK),
        || Accumulator::<T, 1>::new(terms.shape.1),
        #[inline(always)]
        |sum, rows, piece| {
            for row in rows {
                let (&place, added) = sources.row(row).0.split_first().expect("it has its own");
                let (columns, values) = own.row(place as usize);
                if added.is_empty() {
                    piece.push_row(columns, values)?;
                    continue;
                }
                sum.add([T::one()], (columns, values));
                for &source in added {
                    sum.add([T::one()], others.row(source as usize - own.rows()));
                }
                piece.push_sorted(sum, 1)?;
            }
            Ok(true)
        },
    )?;
    Ok(sums.expect("a sum has no more entries than its terms"))
}

/// The matrix that adds up each own row. It multiplies a row for each place of the window, followed by the
/// rows that have come with these numbers.
fn adder<T: Scalar>(window: &Window, numbers: &[u64]) -> Result<Csr<T>> {
    let own = window.own_places();
    let places = numbers.iter().map(|&number| window.numbering.place(number));
    let mut received = cpu::listed(places.zip(window.len() as u32..))?;
    received.sort_unstable();
    let mut received = received.into_iter().peekable();
    let mut rows = Rows::with_room(own.len(), own.len() + numbers.len())?;
    for place in own.start as u32..own.end as u32 {
        let others = std::iter::from_fn(|| received.next_if(|it| it.0 == place).map(|it| it.1));
        rows.push(once(place).chain(others).map(|row| (row, T::one())))?;
    }
    rows.into_csr(window.len() + numbers.len(), Device::CPU)
}
