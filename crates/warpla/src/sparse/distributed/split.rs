//! Cutting a rank's rows into the entries in its own columns and those outside, and joining them again.

use std::ops::Range;

use super::rows::{Rows, entries};
use super::{Border, Outside};
use crate::error::require;
use crate::group::{Group, Numbering, Ranks};
use crate::sparse::assemble::{Blocks, Major};
use crate::sparse::csr::Csr;
use crate::{Array, Device, Error, Index, Result, Scalar, SparseMatrix, cpu};

impl<T: Scalar> SparseMatrix<T> {
    /// A square matrix that is spread over ranks. Each gives its rows with all the columns, and the
    /// ranks' rows follow each other. A rank may have none. Its work runs on the device of its rows.
    pub fn new(ranks: &Ranks, rows: &Self) -> Result<Self> {
        ranks.together(|| {
            let (len, width) = rows.shape();
            let group = Group::new(ranks, len)?;
            let all = group.all_rows(len);
            require!(
                width == all,
                "the matrix must be square, but the ranks have {all} rows in all and {width} \
                 columns: for another shape, give each rank its local columns"
            );
            let own = group.own_rows();
            Self::distributed(rows, [group.clone(), group], own, u64::from)
        })
    }

    /// [`new`](Self::new) for a matrix of any shape. Each rank also names the columns that it owns,
    /// which are its part of x in a product. The ranks' columns follow each other.
    pub fn with_local_columns(ranks: &Ranks, rows: &Self, columns: Range<usize>) -> Result<Self> {
        ranks.together(|| {
            let (len, width) = rows.shape();
            require!(columns.end <= width, "the local columns {columns:?} go beyond all {width}");
            let groups = [Group::new(ranks, len)?, Group::new(ranks, columns.len())?];
            let own = groups[1].own_rows();
            let all = groups[1].all_rows(own.len());
            require!(
                own.is_empty() || own == columns,
                "the ranks' columns must follow each other, so the local ones should start at {}, \
                 not {}",
                own.start,
                columns.start
            );
            require!(
                all == width,
                "the ranks own {all} columns in all, but the matrix has {width}"
            );
            Self::distributed(rows, groups, own, u64::from)
        })
    }

    /// A matrix of any shape that is spread over ranks, from each rank's rows in CSR on the host.
    ///
    /// `local_shape` is the number of this rank's rows, and of the columns that it owns: those are
    /// its part of x in a product. `columns` are numbered across the ranks, in up to 64 bits.
    pub fn from_local_csr<O: Index, I: Index>(
        ranks: &Ranks,
        local_shape: (usize, usize),
        offsets: impl Into<Array<O>>,
        columns: &[I],
        values: impl Into<Array<T>>,
    ) -> Result<Self> {
        let entries = Blocks { size: 1, major: Major::Rows };
        Self::from_local_blocks(ranks, local_shape, entries, offsets.into(), columns, values.into())
    }

    /// [`from_local_csr`](Self::from_local_csr) for BSR. `local_shape` counts single rows and
    /// columns, and `columns` counts blocks.
    pub(crate) fn from_local_blocks<O: Index, I: Index>(
        ranks: &Ranks,
        (height, width): (usize, usize),
        blocks: Blocks,
        offsets: Array<O>,
        columns: &[I],
        values: Array<T>,
    ) -> Result<Self> {
        ranks.together(|| {
            let size = blocks.size;
            ranks.require_alike(size, "block_size")?;
            require!(
                height.is_multiple_of(size) && width.is_multiple_of(size),
                "{height} rows and {width} columns cannot be cut into blocks of {size}: each rank \
                 must own whole blocks"
            );
            let groups = [Group::new(ranks, height)?, Group::new(ranks, width)?];
            let block_columns = groups[1].rescaled([size, 1]);
            require_columns_within(&block_columns, columns)?;
            let number = |&column: &I| column.into() as u64;
            let numbering = Numbering::new(&block_columns, columns.iter().map(number))?;
            let compact = cpu::tabulate(columns.len(), |at| numbering.place(number(&columns[at])))?;
            let numbering = numbering.in_blocks(size)?;
            let shape = (height, numbering.len());
            let rows = Self::from_blocks(shape, blocks, offsets, compact.into(), values)?;
            Self::distributed(&rows, groups, numbering.own_places(), |place| {
                numbering.number(place)
            })
        })
    }

    /// `given` holds this rank's rows, and `own` says which of its columns are this rank's.
    /// `number` gives each of the others its number across the ranks, in the same order.
    pub(super) fn distributed(
        given: &Self,
        [group, column_group]: [Group; 2],
        own: Range<usize>,
        number: impl Fn(u32) -> u64,
    ) -> Result<Self> {
        given.require_whole()?;
        group.require_alike(T::NAME, "type of values")?;
        if group.is_alone() {
            return Ok(Self { group, column_group, was_given_ranks: true, ..given.clone() });
        }
        let (inside, outside) = split(&given.own_csr()?, own, number)?;
        let block_sizes = group.gather(&[given.block_size()])?;
        let are_alike = block_sizes.iter().all(|&size| size == given.block_size());
        Ok(Self {
            border: Border::new(&column_group, &outside, given.device())?.into(),
            outside: outside.into(),
            nnz: group.count(given.nnz())?,
            block_size: given.block_size.filter(|_| are_alike),
            modes: given.modes.clone(),
            fields: given.fields.clone(),
            order: given.order_on_host()?,
            was_given_ranks: true,
            group,
            column_group,
            ..Self::plain(inside)?
        })
    }

    /// This rank's rows with all the columns, on the CPU. The other ranks take no part in this.
    ///
    /// [`update_values`](Self::update_values) on them takes the order that they were first built in.
    pub fn local_part(&self) -> Result<Self> {
        let width = self.shape().1;
        crate::sparse::assemble::check_shape((self.local_rows().len(), width))?;
        let inside = self.own_csr()?.on(Device::CPU)?;
        let mut rows = Rows::with_room(inside.rows(), self.local_nnz())?;
        for row in 0..inside.rows() {
            rows.push(self.row(&inside, row).map(|(column, value)| (column as u32, value)))?;
        }
        let plain = Self::plain(rows.into_csr(width, Device::CPU)?)?;
        Ok(Self { order: self.order_on_host()?, block_size: self.block_size, ..plain })
    }

    /// An own row, counted from the first, with columns numbered across the ranks. `inside` is
    /// [`own_csr`](Self::own_csr), on the CPU.
    pub(crate) fn row<'a>(
        &'a self,
        inside: &'a Csr<T>,
        row: usize,
    ) -> impl Iterator<Item = (u64, T)> + 'a {
        let first = self.local_columns().start as u64;
        let outside = self.outside.row(row as u32);
        let own =
            entries(inside, row).map(move |(column, value)| (first + u64::from(column), value));
        let before = outside.clone().take_while(move |&(column, _)| column < first);
        before.chain(own).chain(outside.skip_while(move |&(column, _)| column < first))
    }

    /// Cuts values that are in the order of this rank's whole rows into those in its own columns,
    /// on its device, and those outside.
    pub(in crate::sparse) fn split_values(&self, values: Array<T>) -> Result<(Array<T>, Vec<T>)> {
        if self.outside.rows.is_empty() {
            return Ok((values, Vec::new()));
        }
        let own = self.local_columns();
        let pattern = self.own_csr()?.on(Device::CPU)?;
        let columns = (0..pattern.rows()).flat_map(|row| self.row(&pattern, row));
        let mut inside = cpu::with_capacity(pattern.nnz())?;
        let mut outside = cpu::with_capacity(self.outside.columns().len())?;
        for ((column, _), &value) in columns.zip(values.into_device(Device::CPU)?.host()) {
            if own.contains(&(column as usize)) { &mut inside } else { &mut outside }.push(value);
        }
        Ok((Array::from(inside).into_device(self.device())?, outside))
    }
}

/// The entries in the columns `own`, which then count from 0, and the others under their `number`.
pub(in crate::sparse) fn split<T: Scalar>(
    rows: &Csr<T>,
    own: Range<usize>,
    number: impl Fn(u32) -> u64,
) -> Result<(Csr<T>, Outside<T>)> {
    let csr = rows.on(Device::CPU)?;
    let is_own = |column: u32| own.contains(&(column as usize));
    // The columns of a row ascend, so its two ends tell whether all are own.
    let is_on_border = |&row: &usize| {
        let (columns, _) = csr.spans().host().row(row);
        !columns.first().into_iter().chain(columns.last()).all(|&column| is_own(column))
    };
    let outside = Outside::of_entries((0..csr.rows()).filter(is_on_border).flat_map(|row| {
        let number = &number;
        let outside = entries(&csr, row).filter(|&(column, _)| !is_own(column));
        outside.map(move |(column, value)| (row as u32, number(column), value))
    }))?;
    let mut inside = Rows::with_room(csr.rows(), csr.nnz() - outside.columns().len())?;
    let shift = |column: u32| column - own.start as u32;
    for row in outside.rows.iter().map(|&row| row as usize) {
        inside.append(&csr, inside.len()..row, shift)?;
        let entries = entries(&csr, row).filter(|&(column, _)| is_own(column));
        inside.push(entries.map(|(column, value)| (shift(column), value)))?;
    }
    inside.append(&csr, inside.len()..csr.rows(), shift)?;
    drop(csr);
    Ok((inside.into_csr(own.len(), rows.device())?, outside))
}

fn require_columns_within<I: Index>(layout: &Group, columns: &[I]) -> Result<()> {
    let all = layout.numbers();
    let is_wrong =
        |entry: usize| !(all.start as i128..all.end as i128).contains(&columns[entry].into());
    let Some(entry) = cpu::find(columns.len(), is_wrong) else { return Ok(()) };
    let index: i128 = columns[entry].into();
    Err(Error::InvalidInput(format!(
        "column index {index} is out of range for {} columns (entry {entry}, counting from 0)",
        all.len()
    )))
}
