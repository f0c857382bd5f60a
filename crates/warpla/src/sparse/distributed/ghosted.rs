//! A rank's rows of a matrix as one CSR, with a column for each place of a [`Window`].
//!
//! Set-ups work on this form. Its products borrow the rows that they need from other ranks, and then
//! run the same kernels as a whole matrix does. For a process on its own it is that matrix, at no cost.

use std::sync::Arc;

use super::rows::{Rows, entries};
use super::split::split;
use super::sums::own_rows_plus;
use super::{Border, Product};
use crate::group::{Group, Numbering, Window};
use crate::operator::FusedOperator;
use crate::primitives::vector;
use crate::sparse::Storage;
use crate::sparse::csr::Csr;
use crate::sparse::ops::{Order, counting_adjoint, product, select_rows, stack};
use crate::{Array, Device, Result, Scalar, SparseMatrix, cpu};

pub(crate) struct Ghosted<T> {
    pub local: Csr<T>,
    pub rows: Group,
    pub columns: Arc<Window>,
}

/// The same entries with their columns in other places. Those that are in use must all be there.
fn renumbered<T: Scalar>(a: &Csr<T>, old: &Numbering, new: &Numbering) -> Result<Csr<T>> {
    if old == new {
        return Ok(a.share());
    }
    let places = cpu::tabulate(old.len(), |place| new.place(old.number(place as u32)))?;
    let places = Array::from(places).into_device(a.device())?;
    let columns = vector::gather(places.view(), a.columns.view())?;
    Ok(Csr { shape: (a.rows(), new.len()), columns, ..a.share() })
}

impl<T: Scalar> Ghosted<T> {
    /// The matrix of a process that is on its own.
    pub fn whole(a: Csr<T>) -> Self {
        let layouts = [a.shape.0, a.shape.1].map(Group::alone);
        Self::block_diagonal(a, layouts.each_ref())
    }

    /// For these layouts of the rows and the columns, if no rank has entries in another's columns.
    pub fn block_diagonal(local: Csr<T>, [rows, columns]: [&Group; 2]) -> Self {
        Self { local, rows: rows.clone(), columns: Window::own_alone(columns).into() }
    }

    /// From rows whose columns have any numbering. It keeps only the ghosts that are in use.
    pub fn new(local: Csr<T>, numbering: &Numbering, [rows, columns]: [&Group; 2]) -> Result<Self> {
        if rows.is_alone() {
            return Ok(Self::block_diagonal(local, [rows, columns]));
        }
        let mut is_used = Array::<u8>::zeros(local.device(), numbering.len())?;
        let mut marks = Array::<u8>::unfilled(local.device(), local.nnz())?;
        marks.view_mut().set_bytes(1)?;
        vector::scatter(marks.view(), local.columns.view(), is_used.view_mut())?;
        let used = (0..).zip(is_used.to_vec()?).filter(|&(_, mark)| mark == 1);
        let used = Numbering::new(columns, used.map(|(place, _)| numbering.number(place)))?;
        Ok(Self {
            local: renumbered(&local, numbering, &used)?,
            rows: rows.clone(),
            columns: Window::new(columns, used)?.into(),
        })
    }

    /// `own` is the matrix's [`own_csr`](SparseMatrix::own_csr).
    pub fn of(a: &SparseMatrix<T>, own: Csr<T>) -> Result<Self> {
        if a.group.is_alone() {
            return Ok(Self::whole(own));
        }
        let numbering = Numbering::new(&a.column_group, a.border.halo.ghosts.iter().copied())?;
        let inside = own.on(Device::CPU)?;
        let first = numbering.own_places().start as u32;
        let mut rows = Rows::with_room(own.rows(), a.local_nnz())?;
        for row in a.outside.rows.iter().map(|&row| row as usize) {
            rows.append(&inside, rows.len()..row, |column| first + column)?;
            rows.push(a.row(&inside, row).map(|(column, value)| (numbering.place(column), value)))?;
        }
        rows.append(&inside, rows.len()..own.rows(), |column| first + column)?;
        let local = rows.into_csr(numbering.len(), own.device())?;
        let halo = a.border.halo.renumbered(|row| row)?;
        Ok(Self { local, rows: a.group.clone(), columns: Window { numbering, halo }.into() })
    }

    /// The same layout for other entries, whose columns have the same places.
    pub fn with_local<U>(&self, local: Csr<U>) -> Ghosted<U> {
        Ghosted { local, rows: self.rows.clone(), columns: self.columns.clone() }
    }

    /// See [`Csr::cast`].
    pub fn cast<U: Scalar>(&self) -> Result<Ghosted<U>> {
        Ok(self.with_local(self.local.cast()?))
    }

    pub fn device(&self) -> Device {
        self.local.device()
    }

    /// The rows of all ranks.
    pub fn size(&self) -> usize {
        self.rows.all_rows(self.local.rows())
    }

    /// The same matrix, for vectors that are laid out otherwise.
    pub fn with_column_layout(self, columns: &Group) -> Result<Self> {
        if columns.has_same_rows(self.columns.group()) {
            return Ok(self);
        }
        Self::new(self.local, &self.columns.numbering, [&self.rows, columns])
    }

    /// The same matrix, with a window that holds whole blocks of this size.
    pub fn with_whole_blocks(&self, size: usize) -> Result<Self> {
        if size == 1 || self.rows.is_alone() {
            return Ok(self.with_local(self.local.share()));
        }
        let (layout, old) = (self.columns.group(), &self.columns.numbering);
        let blocks = old.ghosts.iter().map(|ghost| ghost / size as u64);
        let new = Numbering::new(&layout.rescaled([size, 1]), blocks)?.in_blocks(size)?;
        let local = renumbered(&self.local, old, &new)?;
        Ok(Self { local, rows: self.rows.clone(), columns: Window::new(layout, new)?.into() })
    }

    /// A square matrix with a row for each place too. Those of the ghosts are empty.
    pub fn square(&self) -> Result<Csr<T>> {
        let numbering = &self.columns.numbering;
        self.among(&Rows::default(), (&[], numbering), numbering)
    }

    /// A square matrix that also holds the rows of the ghosts, and the window that their columns need. The
    /// rows of its further ghosts are empty.
    pub fn grown(&self) -> Result<(Csr<T>, Arc<Window>)> {
        if self.rows.is_alone() {
            return Ok((self.local.share(), self.columns.clone()));
        }
        let (rows, wider) = self.borrow(&self.columns)?;
        let square = self.among(&rows, (&self.columns.numbering.ghosts, &wider), &wider)?;
        Ok((square, Window::new(self.columns.group(), wider)?.into()))
    }

    /// Its rows at all places of a window, and the numbering of their columns.
    pub fn rows_at(&self, window: &Window) -> Result<(Csr<T>, Numbering)> {
        if self.rows.is_alone() {
            return Ok((self.local.share(), self.columns.numbering.clone()));
        }
        let (rows, columns) = self.borrow(window)?;
        Ok((self.among(&rows, (&window.numbering.ghosts, &window.numbering), &columns)?, columns))
    }

    /// The rows of a window's ghosts, and a numbering that holds their columns as well as its own.
    fn borrow(&self, window: &Window) -> Result<(Rows<T, u64>, Numbering)> {
        let (lent, borrowers) = window.halo.lent();
        let lent = &select_rows(&self.local, lent)?.on(Device::CPU)?;
        let own = &self.columns.numbering;
        let outgoing = borrowers.enumerate().map(|(row, rank)| {
            (rank, 0, entries(lent, row).map(|(place, value)| (own.number(place), value)))
        });
        let (_, rows) = Rows::exchange(&self.rows, outgoing)?;
        let columns = own.ghosts.iter().chain(&rows.columns).copied();
        let numbering = Numbering::new(self.columns.group(), columns)?;
        Ok((rows, numbering))
    }

    /// The own rows among borrowed ones, which have these `numbers`. Other ghosts get empty rows.
    fn among(
        &self,
        borrowed: &Rows<T, u64>,
        (numbers, rows): (&[u64], &Numbering),
        columns: &Numbering,
    ) -> Result<Csr<T>> {
        let own = renumbered(&self.local, &self.columns.numbering, columns)?;
        if rows.ghosts.is_empty() {
            return Ok(own);
        }
        let part = |ghosts: &[u64]| {
            let chosen = ghosts.iter().map(|ghost| numbers.binary_search(ghost).ok());
            borrowed.placed(chosen, columns, self.device())
        };
        let (before, after) = rows.ghosts.split_at(rows.own_places().start);
        stack(&[&part(before)?, &own, &part(after)?])
    }

    /// The sum of all ranks' terms. Each has a row for every place of `rows`, and sends those of its ghosts
    /// to their owners.
    pub fn assembled(
        terms: Csr<T>,
        rows: &Window,
        (numbering, columns): (&Numbering, &Group),
    ) -> Result<Self> {
        let layout = rows.group();
        if layout.is_alone() {
            return Ok(Self::block_diagonal(terms, [layout, columns]));
        }
        let ghosts = &rows.numbering.ghosts;
        let places = cpu::listed(ghosts.iter().map(|&ghost| rows.numbering.place(ghost)))?;
        let foreign = &select_rows(&terms, &places)?.on(Device::CPU)?;
        let outgoing = ghosts.iter().enumerate().map(|(row, &ghost)| {
            let own = entries(foreign, row).map(|(place, value)| (numbering.number(place), value));
            (layout.owner_of(ghost as usize), ghost, own)
        });
        let (numbers, received) = Rows::exchange(layout, outgoing)?;
        let all = (0..numbering.len() as u32).map(|place| numbering.number(place));
        let wider = Numbering::new(columns, all.chain(received.columns.iter().copied()))?;
        let mut sums = renumbered(&terms, numbering, &wider)?;
        if !ghosts.is_empty() || !numbers.is_empty() {
            let received = received.placed((0..numbers.len()).map(Some), &wider, terms.device())?;
            sums = own_rows_plus(&sums, rows, (&numbers, &received))?;
        }
        Self::new(sums, &wider, [layout, columns])
    }

    /// A B
    pub fn times(&self, b: &Self) -> Result<Self> {
        let (right, numbering) = b.rows_at(&self.columns)?;
        let local = product((&self.local).into(), (&right).into(), Order::Ascending)?;
        Self::new(local, &numbering, [&self.rows, b.columns.group()])
    }

    /// Aᴴ for a matrix with short columns, and this rank's terms of it.
    pub fn adjoint(&self) -> Result<(Self, Csr<T>)> {
        let terms = counting_adjoint(&self.local)?;
        let columns = (&Numbering::own_alone(&self.rows), &self.rows);
        Ok((Self::assembled(terms.share(), &self.columns, columns)?, terms))
    }

    pub fn into_matrix(self) -> Result<SparseMatrix<T>> {
        let given = SparseMatrix::plain(self.local)?;
        if self.rows.is_alone() {
            return Ok(given);
        }
        let numbering = &self.columns.numbering;
        let layouts = [self.rows, self.columns.group().clone()];
        SparseMatrix::distributed(&given, layouts, numbering.own_places(), |at| {
            numbering.number(at)
        })
    }

    /// Its fastest product.
    pub fn prepared(&self) -> Result<Arc<dyn FusedOperator<T>>> {
        if self.rows.is_alone() {
            return Storage::prepared(&self.local).map(Storage::into_operator);
        }
        let numbering = &self.columns.numbering;
        let (inside, outside) =
            split(&self.local, numbering.own_places(), |at| numbering.number(at))?;
        let border = Border::new(self.columns.group(), &outside, self.device())?.into();
        let square = (inside.rows() > 0).then(|| Storage::prepared(&inside)).transpose()?;
        Ok(Arc::new(Product { square, border }))
    }
}
