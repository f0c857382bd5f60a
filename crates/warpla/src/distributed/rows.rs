//! Some rows of a matrix on the host, while they are cut up or passed between ranks.

use crate::sparse::csr::Csr;
use crate::{Array, Device, Result, Scalar};

pub(super) struct Rows<T> {
    offsets: Vec<u64>,
    pub columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Scalar> Rows<T> {
    pub fn with_room(rows: usize, entries: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { offsets, columns: Vec::with_capacity(entries), values: Vec::with_capacity(entries) }
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Its columns must ascend.
    pub fn push(&mut self, row: impl IntoIterator<Item = (u32, T)>) {
        for (column, value) in row {
            self.columns.push(column);
            self.values.push(value);
        }
        self.offsets.push(self.columns.len() as u64);
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = (u32, T)> + Clone {
        let entries = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        self.columns[entries.clone()].iter().copied().zip(self.values[entries].iter().copied())
    }

    /// The value there, which is zero if none is stored.
    pub fn at(&self, row: usize, column: u32) -> T {
        let entries = self.offsets[row] as usize..self.offsets[row + 1] as usize;
        let found = self.columns[entries.clone()].binary_search(&column);
        found.map_or(T::zero(), |at| self.values[entries.start + at])
    }

    pub fn into_csr(self, columns: usize, device: Device) -> Result<Csr<T>> {
        let shape = (self.len(), columns);
        let (offsets, columns, values) =
            (self.offsets.into(), self.columns.into(), Array::from(self.values));
        Csr { shape, offsets, columns, values }.on(device)
    }
}

/// The entries of a row of a matrix on the CPU.
pub(super) fn entries<T: Scalar>(a: &Csr<T>, row: usize) -> impl Iterator<Item = (u32, T)> + Clone {
    let (columns, values) = a.spans().host().row(row);
    columns.iter().copied().zip(values.iter().copied())
}

/// Sorted, and each once.
pub(super) fn distinct(numbers: impl Iterator<Item = u32>) -> Vec<u32> {
    let mut numbers: Vec<_> = numbers.collect();
    numbers.sort_unstable();
    numbers.dedup();
    numbers
}
