//! Additive Schwarz across ranks: each factors its own rows and some rings of its neighbours'.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Matrix;
use super::halo::{Halo, by_owner};
use super::rows::{Rows, distinct};
use crate::operator::FusedOperator;
use crate::precond::Purpose;
use crate::primitives::vector;
use crate::scalar::Math;
use crate::sparse::csr::Csr;
use crate::{
    Array, Device, Error, Ilu, IluOptions, IluSummary, Properties, Result, Scalar, View, ViewMut,
};

pub(crate) struct Schwarz<T: Scalar> {
    /// None on a rank without rows.
    factors: Option<Ilu<T>>,
    halo: Halo,
    /// Where the own rows are among the factors', which keep the order of the whole.
    own: Range<usize>,
    /// In the symmetric form: the own rows that others hold too, and one over the root of their holders.
    weights: Option<(Array<u32>, Vec<T>)>,
}

type Borrowed<T> = BTreeMap<u32, Vec<(u32, T)>>;

/// Other ranks' rows within so many rings of the own, in whole blocks.
fn borrow_rows<T: Scalar>(
    a: &Matrix<T>,
    square: &Csr<T>,
    rings: usize,
    block: u32,
) -> Result<Borrowed<T>> {
    let (group, own, mut borrowed) = (&a.group, a.rows(), Borrowed::new());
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
            group.all_to_all(&by_owner(group, &ring))?.iter().map(answer).unzip();
        let (places, values) = (group.all_to_all(&places)?, group.all_to_all(&values)?);
        borrowed.extend(ring.into_iter().map(|row| (row, Vec::new())));
        for (&[row, column], &value) in places.iter().flatten().zip(values.iter().flatten()) {
            borrowed.entry(row).or_default().push((column, value));
            reached.push(column);
        }
    }
    Ok(borrowed)
}

impl<T: Scalar> Schwarz<T> {
    /// `is_symmetric` asks for the form that suits CG, in which all holders add to a row.
    pub fn new(a: &Matrix<T>, options: IluOptions, is_symmetric: bool) -> Result<Self> {
        let (square, rows, device) = (a.square.csr()?.on(Device::CPU)?, a.rows(), a.device());
        let borrowed = borrow_rows(a, &square, options.overlap, options.block_size.max(1) as u32)?;
        let ghosts: Vec<_> = borrowed.keys().copied().collect();
        let before = ghosts.partition_point(|&row| (row as usize) < rows.start);
        let place = |(column, value): (u32, T)| match rows.contains(&(column as usize)) {
            true => Some(((before + column as usize - rows.start) as u32, value)),
            false => ghosts
                .binary_search(&column)
                .ok()
                .map(|at| ((at + if at < before { 0 } else { rows.len() }) as u32, value)),
        };
        let mut all = Rows::new();
        borrowed
            .values()
            .take(before)
            .for_each(|row| all.push(row.iter().copied().filter_map(place)));
        (0..rows.len()).for_each(|row| all.push(a.row(&square, row).filter_map(place)));
        borrowed
            .values()
            .skip(before)
            .for_each(|row| all.push(row.iter().copied().filter_map(place)));
        drop((square, borrowed));

        let (halo, own) = (Halo::new(&a.group, &ghosts, device)?, before..before + rows.len());
        let weights = is_symmetric.then(|| Self::weights(&halo, rows.len(), device)).transpose()?;
        let all = all.into_csr(ghosts.len() + rows.len(), device)?;
        let factor = || {
            Ilu::of_checked(
                &all,
                Properties::of_system(&all)?,
                options.on_one_rank(),
                Purpose::OneMatrix,
            )
        };
        let factors = (!rows.is_empty()).then(factor).transpose().map_err(|error: Error| {
            error.with_rows(|at| match own.contains(&at) {
                true => rows.start + at - before,
                false => ghosts[if at < before { at } else { at - rows.len() }] as usize,
            })
        })?;
        Ok(Self { factors, halo, own, weights })
    }

    fn weights(halo: &Halo, rows: usize, device: Device) -> Result<(Array<u32>, Vec<T>)> {
        let mut others = Array::<f64>::zeros(device, rows)?;
        halo.add_back(&vec![1.0; halo.ghosts], others.view_mut())?;
        let shared = (0u32..).zip(others.to_vec()?).filter(|&(_, others)| others > 0.0);
        let (rows, weights): (Vec<_>, _) =
            shared.map(|(row, others)| (row, T::real((1.0 + others).sqrt().recip()))).unzip();
        Ok((Array::from(rows).into_device(device)?, weights))
    }

    pub fn summary(&self) -> Option<IluSummary> {
        self.factors.as_ref().map(Ilu::summary)
    }

    /// Only rows near the border have a weight, and they pass through the host anyway.
    fn weigh(&self, x: ViewMut<T>) -> Result<()> {
        let Some((rows, weights)) = &self.weights else { return Ok(()) };
        let mut shared = vector::gather(x.view(), rows.view())?.into_device(Device::CPU)?;
        shared.host_mut().iter_mut().zip(weights).for_each(|(x, &weight)| *x *= weight);
        vector::scatter(shared.into_device(x.device())?.view(), rows.view(), x)
    }
}

impl<T: Scalar> FusedOperator<T> for Schwarz<T> {
    fn apply(&self, r: View<T>, mut z: ViewMut<T>) -> Result<()> {
        let (own, len) = (self.own.clone(), self.own.len() + self.halo.ghosts);
        let (mut right, mut solved) =
            (Array::unfilled(r.device(), len)?, Array::unfilled(r.device(), len)?);
        right.view_mut().part(own.clone()).copy_from(r)?;
        self.weigh(right.view_mut().part(own.clone()))?;
        let ghosts = self.halo.fetch(right.view().part(own.clone()), || Ok(()))?;
        right.view_mut().part(0..own.start).copy_from(ghosts.view().part(0..own.start))?;
        right
            .view_mut()
            .part(own.end..len)
            .copy_from(ghosts.view().part(own.start..ghosts.len()))?;
        if let Some(factors) = &self.factors {
            FusedOperator::apply(factors, right.view(), solved.view_mut())?;
        }
        z.copy_from(solved.view().part(own.clone()))?;
        if self.weights.is_some() {
            let ghosts = [
                solved.view().part(0..own.start).to_vec()?,
                solved.view().part(own.end..len).to_vec()?,
            ];
            self.halo.add_back(&ghosts.concat(), z.view_mut())?;
        }
        self.weigh(z)
    }

    fn is_native(&self) -> bool {
        false
    }
}
