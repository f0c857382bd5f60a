//! A rank's rows, cut into the square that its own elements multiply and a border for the ghosts.

use std::ops::Range;
use std::sync::Arc;

use super::halo::{Halo, add_at};
use super::rows::{Rows, distinct, entries};
use crate::error::require;
use crate::group::{Communicator, Group};
use crate::operator::FusedOperator;
use crate::primitives::{Sum, vector};
use crate::scalar::Math;
use crate::sparse::csr::Csr;
use crate::sparse::{HERMITIAN_ROUNDINGS, Permutation, Storage};
use crate::{Array, Device, Error, Properties, Result, Scalar, SparseMatrix, View, ViewMut};

/// A square matrix of which each rank holds some rows, on its own device. Clones share the storage.
///
/// [`Solver::distributed`](crate::Solver::distributed) solves with it.
#[derive(Clone)]
pub struct Matrix<T> {
    pub(crate) group: Group,
    /// The own rows and columns.
    pub(crate) square: SparseMatrix<T>,
    border: Arc<Border<T>>,
    product: Arc<Product<T>>,
    nnz: usize,
}

/// The entries in other ranks' columns, on the host.
struct Border<T> {
    /// The own rows that have some, counted from the first.
    rows: Vec<u32>,
    /// Those rows, with columns numbered across the ranks.
    entries: Rows<T>,
}

/// The border waits for the ghosts, which travel while the square is multiplied.
pub(crate) struct Product<T> {
    square: Option<Arc<dyn FusedOperator<T>>>,
    border: Option<Arc<dyn FusedOperator<T>>>,
    border_rows: Array<u32>,
    halo: Halo,
}

fn operator<T: Scalar>(csr: &Csr<T>) -> Result<Option<Arc<dyn FusedOperator<T>>>> {
    (csr.rows() > 0).then(|| Ok(Storage::prepared(csr)?.into_operator())).transpose()
}

impl<T: Scalar> Matrix<T> {
    /// Each rank gives its rows with all the columns, and the ranks' rows follow each other.
    /// A rank may have none. Its work runs on the device of its rows.
    pub fn new(communicator: Arc<dyn Communicator>, rows: &SparseMatrix<T>) -> Result<Self> {
        let group = Group::new(communicator, rows.shape().0)?;
        group.together(|| Self::of_rows(group.clone(), rows))
    }

    fn of_rows(group: Group, given: &SparseMatrix<T>) -> Result<Self> {
        let (device, own, (len, width)) = (given.device(), group.own_rows(), given.shape());
        let all = group.all_rows(len);
        require!(
            width == all,
            "the ranks have {all} rows in all, so each needs as many columns, not {width}"
        );
        let (csr, is_own) =
            (given.csr()?.on(Device::CPU)?, |column: u32| own.contains(&(column as usize)));
        let (mut square, mut border) =
            (Rows::new(), Border { rows: Vec::new(), entries: Rows::new() });
        for row in 0..len {
            let inside = entries(&csr, row).filter(|&(column, _)| is_own(column));
            square.push(inside.map(|(column, value)| (column - own.start as u32, value)));
            let outside = entries(&csr, row).filter(|&(column, _)| !is_own(column));
            if outside.clone().next().is_some() {
                border.rows.push(row as u32);
                border.entries.push(outside);
            }
        }
        drop(csr);
        let square = SparseMatrix::plain(square.into_csr(len, device)?)?;
        let square = if len > 0 { square.prepare()? } else { square };

        let (ghosts, mut on_ghosts) =
            (distinct(border.entries.columns.iter().copied()), Rows::new());
        for row in 0..border.rows.len() {
            let ghost = |column| ghosts.partition_point(|&other| other < column) as u32;
            on_ghosts.push(border.entries.row(row).map(|(column, value)| (ghost(column), value)));
        }
        let product = Product {
            square: (len > 0)
                .then(|| square.prepared_storage().map(Storage::into_operator))
                .transpose()?,
            border: operator(&on_ghosts.into_csr(ghosts.len(), device)?)?,
            border_rows: View::from(&border.rows).to_device(device)?,
            halo: Halo::new(&group, &ghosts, device)?,
        };
        let nnz = group.gather(&[given.nnz() as u64])?.iter().sum::<u64>() as usize;
        Ok(Self { group, square, border: border.into(), product: product.into(), nnz })
    }

    /// The rows of all ranks.
    pub fn size(&self) -> usize {
        self.group.all_rows(0)
    }

    /// The entries of all ranks.
    pub fn nnz(&self) -> usize {
        self.nnz
    }

    /// This rank's rows, and so its part of each vector.
    pub fn rows(&self) -> Range<usize> {
        self.group.own_rows()
    }

    /// Where this rank works.
    pub fn device(&self) -> Device {
        self.square.device()
    }

    /// This rank's part of A x, from its part of `x` and on that part's device.
    pub fn multiply<'a>(&self, x: impl Into<View<'a, T>>) -> Result<Array<T>> {
        let (x, len) = (x.into(), self.rows().len());
        self.group.together(|| {
            require!(x.len() == len, "x has {} elements, but the rank has {len} rows", x.len());
            let moved =
                (x.device() != self.device()).then(|| x.to_device(self.device())).transpose()?;
            let mut y = Array::unfilled(self.device(), len)?;
            self.product.apply(moved.as_ref().map_or(x, Array::view), y.view_mut())?;
            y.into_device(x.device())
        })
    }

    /// The product for vectors in this order. `square` is this matrix's.
    pub(crate) fn product(
        &self,
        square: &Csr<T>,
        order: Option<&Permutation>,
    ) -> Result<Arc<dyn FusedOperator<T>>> {
        let (Some(order), plain) = (order, &*self.product) else { return Ok(self.product.clone()) };
        Ok(Arc::new(Product {
            square: operator(&order.renumber_matrix(square)?)?,
            border: plain.border.clone(),
            border_rows: vector::gather(order.new_of_old.view(), plain.border_rows.view())?,
            halo: plain.halo.renumbered(order)?,
        }))
    }

    /// An own row, counted from the first, with columns numbered across the ranks. `square` is this
    /// matrix's, on the CPU.
    pub(super) fn row<'a>(
        &'a self,
        square: &'a Csr<T>,
        row: usize,
    ) -> impl Iterator<Item = (u32, T)> + 'a {
        let (first, Border { rows, entries: outside }) = (self.rows().start as u32, &*self.border);
        let outside = rows.binary_search(&(row as u32)).into_iter().flat_map(|at| outside.row(at));
        let inside = entries(square, row).map(move |(column, value)| (first + column, value));
        let before = outside.clone().take_while(move |&(column, _)| column < first);
        before.chain(inside).chain(outside.skip_while(move |&(column, _)| column < first))
    }

    pub(super) fn outside_columns(&self) -> &[u32] {
        &self.border.entries.columns
    }

    /// Whether the whole may be positive definite. It fails unless all entries are finite.
    pub(crate) fn may_be_definite(&self) -> Result<bool> {
        let (first, Border { rows, entries }) = (self.rows().start, &*self.border);
        let across = |row: usize, column: usize| Error::NotFinite {
            what: "the matrix",
            row: first + row,
            column: Some(column),
        };
        let own = Properties::of_system(&self.square.csr()?).map_err(|error| match error {
            Error::NotFinite { row, column: Some(column), .. } => across(row, first + column),
            other => other,
        })?;
        let (mut places, mut values) =
            (vec![Vec::new(); self.group.size()], vec![Vec::new(); self.group.size()]);
        for (at, &row) in rows.iter().enumerate() {
            for (column, value) in entries.row(at) {
                if !value.is_finite() {
                    return Err(across(row as usize, column as usize));
                }
                let owner = self.group.owner_of(column as usize);
                places[owner].push([column, first as u32 + row]);
                values[owner].push(value.conj());
            }
        }
        let (places, values) = (self.group.all_to_all(&places)?, self.group.all_to_all(&values)?);
        let is_mirrored = places.iter().flatten().zip(values.iter().flatten()).all(
            |(&[row, column], &mirror)| {
                let mut own = rows
                    .binary_search(&(row - first as u32))
                    .into_iter()
                    .flat_map(|at| entries.row(at));
                let value = own.find(|entry| entry.0 == column).map_or(T::zero(), |entry| entry.1);
                (value - mirror).magnitude()
                    <= HERMITIAN_ROUNDINGS * T::EPSILON * mirror.magnitude()
            },
        );
        Ok(!self.group.any(!(is_mirrored && own.may_be_definite()))?)
    }
}

impl<T: Scalar> Product<T> {
    /// The border's part of the product, for its rows. `interior` gets the square, if there is one.
    fn of_border(
        &self,
        x: View<T>,
        interior: impl FnOnce(&dyn FusedOperator<T>) -> Result<()>,
    ) -> Result<Array<T>> {
        let ghosts = self.halo.fetch(x, || self.square.as_deref().map_or(Ok(()), interior))?;
        let mut terms = Array::unfilled(x.device(), self.border_rows.len())?;
        self.border
            .as_ref()
            .map_or(Ok(()), |border| border.apply(ghosts.view(), terms.view_mut()))?;
        Ok(terms)
    }
}

impl<T: Scalar> FusedOperator<T> for Product<T> {
    fn apply(&self, x: View<T>, mut y: ViewMut<T>) -> Result<()> {
        let terms = self.of_border(x, |square| square.apply(x, y.view_mut()))?;
        add_at(terms.view(), self.border_rows.view(), y)
    }

    fn apply_and_dot(
        &self,
        x: View<T>,
        mut y: ViewMut<T>,
        weight: View<T>,
        sum: &mut Sum<T::Wide>,
    ) -> Result<()> {
        let terms =
            self.of_border(x, |square| square.apply_and_dot(x, y.view_mut(), weight, sum))?;
        vector::dot(vector::gather(weight, self.border_rows.view())?.view(), terms.view(), sum)?;
        add_at(terms.view(), self.border_rows.view(), y)
    }

    fn residual(&self, b: View<T>, x: View<T>, mut r: ViewMut<T>) -> Result<()> {
        let terms = self.of_border(x, |square| square.residual(b, x, r.view_mut()))?;
        let mut negated = Array::unfilled(x.device(), terms.len())?;
        vector::scale(terms.view(), -1.0, negated.view_mut())?;
        add_at(negated.view(), self.border_rows.view(), r)
    }

    fn is_native(&self) -> bool {
        false
    }
}

impl<T: Scalar> std::fmt::Debug for Matrix<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "Matrix(rows {:?} of {}, {}, on {})",
            self.rows(),
            self.size(),
            T::NAME,
            self.device()
        )
    }
}
