//! The Galerkin product for an aggregation, on the CPU.

use super::csr_of_rows;
use crate::primitives::group_by_label;
use crate::sparse::csr::Csr;
use crate::{Array, Result, Scalar, cpu};

/// A partition of the rows. It defines the prolongation P, with P(i, I) = 1 if row i is in
/// aggregate I.
pub(crate) struct Aggregates {
    labels: Array<u32>,
    /// The rows in order of their aggregates, and where each aggregate starts among them.
    members: Array<u32>,
    starts: Vec<u32>,
}

impl Aggregates {
    /// From each row's aggregate, which is below `count`.
    pub fn new(labels: Vec<u32>, count: usize) -> Result<Self> {
        let labels = Array::from(labels);
        let (members, starts) = group_by_label(&labels, count)?;
        Ok(Self { labels, members, starts })
    }

    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Each row's aggregate.
    pub fn labels(&self) -> &[u32] {
        self.labels.host()
    }

    #[inline(always)]
    pub fn members(&self, aggregate: usize) -> impl Iterator<Item = usize> {
        let range = self.starts[aggregate] as usize..self.starts[aggregate + 1] as usize;
        self.members.host()[range].iter().map(|&row| row as usize)
    }

    /// Pᵀx, which is the sum of x over each aggregate.
    pub fn sums(&self, x: &[f64]) -> Result<Vec<f64>> {
        cpu::tabulate(self.len(), |aggregate| self.members(aggregate).map(|row| x[row]).sum())
    }
}

/// Pᵀ B P without its diagonal, where B(i, j) = weight(i, j) A(i, j).
pub(crate) fn galerkin_off_diagonal<T: Scalar>(
    a: &Csr<T>,
    aggregates: &Aggregates,
    weight: impl Fn(usize, usize) -> T + Sync,
) -> Result<Csr<T>> {
    let rows = a.spans().host();
    let labels = aggregates.labels();
    csr_of_rows((aggregates.len(), aggregates.len()), |aggregate, entries| {
        for row in aggregates.members(aggregate) {
            let (columns, values) = rows.row(row);
            for (&column, &value) in columns.iter().zip(values) {
                let label = labels[column as usize];
                if label != aggregate as u32 {
                    entries.push((label, weight(row, column as usize) * value));
                }
            }
        }
    })
}
