//! A rank's rows, grown by some rings of its neighbours', and the way of a vector there and back.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Matrix;
use super::rows::{Rows, distinct};
use crate::group::Halo;
use crate::operator::FusedOperator;
use crate::primitives::vector;
use crate::scalar::Math;
use crate::sparse::csr::Csr;
use crate::{Array, Device, Jacobi, Result, Scalar, View, ViewMut};

pub(super) struct Overlap<T> {
    halo: Halo,
    /// Where the own rows are among the grown ones, which keep the order of the whole.
    own: Range<usize>,
    weights: Option<Weights<T>>,
}

/// For the symmetric form, in which all holders of a row add to it.
struct Weights<T> {
    /// The own rows that others hold too.
    rows: Array<u32>,
    /// One over the root of their holders.
    factors: Option<Jacobi<T>>,
}

type Borrowed<T> = BTreeMap<u32, Vec<(u32, T)>>;

/// Other ranks' rows within so many rings of the own, in whole blocks.
fn borrow_rows<T: Scalar>(
    a: &Matrix<T>,
    square: &Csr<T>,
    rings: usize,
    block: u32,
) -> Result<Borrowed<T>> {
    let (group, own, mut borrowed) = (&a.group, a.local_rows(), Borrowed::new());
    let mut reached = a.outside_columns().to_vec();
    for _ in 0..rings {
        let whole =
            reached.drain(..).flat_map(|row| row / block * block..(row / block + 1) * block);
        let is_new = |row: &u32| {
            !own.contains(&(*row as usize))
                && (*row as usize) < a.size()
                && !borrowed.contains_key(row)
        };
        let ring = distinct(whole.filter(is_new));
        if !group.any(!ring.is_empty())? {
            break;
        }
        let answer = |rows: &Vec<u32>| -> (Vec<[u32; 2]>, Vec<T>) {
            let entries = |row: u32| {
                a.row(square, row as usize - own.start)
                    .map(move |(column, value)| ([row, column], value))
            };
            rows.iter().copied().flat_map(entries).unzip()
        };
        let (places, values): (Vec<_>, Vec<_>) =
            group.all_to_all(&group.by_owner(&ring))?.iter().map(answer).unzip();
        let (places, values) = (group.all_to_all(&places)?, group.all_to_all(&values)?);
        borrowed.extend(ring.into_iter().map(|row| (row, Vec::new())));
        for (&[row, column], &value) in places.iter().flatten().zip(values.iter().flatten()) {
            borrowed.entry(row).or_default().push((column, value));
            reached.push(column);
        }
    }
    Ok(borrowed)
}

impl<T: Scalar> Overlap<T> {
    /// With it comes the square matrix of the grown rows.
    pub fn new(
        a: &Matrix<T>,
        rings: usize,
        block: usize,
        is_symmetric: bool,
    ) -> Result<(Self, Csr<T>)> {
        let (square, rows, device) = (a.square.csr()?.on(Device::CPU)?, a.local_rows(), a.device());
        let borrowed = borrow_rows(a, &square, rings, block as u32)?;
        let halo = Halo::new(&a.group, borrowed.keys().copied().collect(), device)?;
        let (ghosts, before) = (&halo.ghosts, halo.position(rows.start as u32));
        let place = |(column, value): (u32, T)| {
            let at = match rows.contains(&(column as usize)) {
                true => before + column as usize - rows.start,
                false => match ghosts.binary_search(&column).ok()? {
                    at if at < before => at,
                    at => at + rows.len(),
                },
            };
            Some((at as u32, value))
        };
        let len = ghosts.len() + rows.len();
        let others = a.outside_columns().len() + borrowed.values().map(Vec::len).sum::<usize>();
        let (mut grown, mut borrowed) =
            (Rows::with_room(len, square.nnz() + others), borrowed.into_values());
        let placed = |row: Vec<_>| row.into_iter().filter_map(place);
        borrowed.by_ref().take(before).for_each(|row| grown.push(placed(row)));
        (0..rows.len()).for_each(|row| grown.push(a.row(&square, row).filter_map(place)));
        borrowed.for_each(|row| grown.push(placed(row)));
        drop(square);

        let weights = is_symmetric.then(|| Weights::new(&halo, rows.len(), device)).transpose()?;
        Ok((Self { halo, own: before..before + rows.len(), weights }, grown.into_csr(len, device)?))
    }

    /// A grown row's number across the ranks.
    pub fn row(&self, at: usize) -> usize {
        match at.checked_sub(self.own.end) {
            None if at >= self.own.start => self.halo.group.own_rows().start + at - self.own.start,
            None => self.halo.ghosts[at] as usize,
            Some(beyond) => self.halo.ghosts[self.own.start + beyond] as usize,
        }
    }

    /// Applies an operator on the grown rows to a vector of the own.
    pub fn around(
        &self,
        inner: &dyn FusedOperator<T>,
        r: View<T>,
        mut z: ViewMut<T>,
    ) -> Result<()> {
        let (device, ghosts) = (r.device(), self.halo.ghosts.len());
        let Range { start, end } = self.own;
        let (mut right, mut solved) = (
            Array::unfilled(device, r.len() + ghosts)?,
            Array::unfilled(device, r.len() + ghosts)?,
        );
        let (rest, mut last) = right.view_mut().split_at(end);
        let (mut first, mut own) = rest.split_at(start);
        own.copy_from(r)?;
        self.weights.iter().try_for_each(|weights| weights.apply(own.view_mut()))?;
        let mut theirs = self.halo.fetch(own.view(), || Ok(()))?;
        first.copy_from(theirs.view().part(0..start))?;
        last.copy_from(theirs.view().part(start..ghosts))?;

        inner.apply(right.view(), solved.view_mut())?;
        z.copy_from(solved.view().part(start..end))?;
        let Some(weights) = &self.weights else { return Ok(()) };
        let (mut first, mut last) = theirs.view_mut().split_at(start);
        first.copy_from(solved.view().part(0..start))?;
        last.copy_from(solved.view().part(end..solved.len()))?;
        self.halo.add_back(theirs.view(), z.view_mut())?;
        weights.apply(z)
    }
}

impl<T: Scalar> Weights<T> {
    fn new(halo: &Halo, rows: usize, device: Device) -> Result<Self> {
        let (ones, mut others) = (vec![1.0f32; halo.ghosts.len()], Array::zeros(device, rows)?);
        halo.add_back(Array::from(ones).into_device(device)?.view(), others.view_mut())?;
        let shared = (0u32..).zip(others.to_vec()?).filter(|&(_, others)| others > 0.0);
        let (rows, roots): (Vec<_>, Vec<_>) =
            shared.map(|(row, others)| (row, T::real(f64::from(1.0 + others).sqrt()))).unzip();
        let factors = || Jacobi::of_blocks(Array::from(roots).into_device(device)?, 1);
        let factors = (!rows.is_empty()).then(factors).transpose()?;
        Ok(Self { rows: Array::from(rows).into_device(device)?, factors })
    }

    fn apply(&self, x: ViewMut<T>) -> Result<()> {
        let Some(factors) = &self.factors else { return Ok(()) };
        let (shared, mut weighted) = (
            vector::gather(x.view(), self.rows.view())?,
            Array::unfilled(x.device(), self.rows.len())?,
        );
        factors.apply(shared.view(), weighted.view_mut())?;
        vector::scatter(weighted.view(), self.rows.view(), x)
    }
}
