//! What kind of matrix this is, judged from some hundreds of its rows.

use crate::scalar::Math;
use crate::sparse::csr::Csr;
use crate::sparse::ops::{Order, ProductPlan, csr_of_rows, product};
use crate::{Array, Device, Result, Scalar, cpu};

const LARGEST_BLOCK: usize = 6;
/// The rows come in runs, each of which holds a whole block of any size.
const RUN: usize = 2 * LARGEST_BLOCK;
const RUNS: usize = 48;

/// Blocks must be this full. Those of a scalar stencil or mesh are at most half full.
const FULL: f64 = 0.85;
/// The share of the rows that counts as all of them, apart from boundaries.
const NEARLY_ALL: f64 = 0.95;
/// The share of the rows that are not at a wall, in the smallest grid that multigrid is for.
const MOST: f64 = 0.75;
/// A coupling that is this share of the diagonal entry changes little.
const NEGLIGIBLE: f64 = 0.01;

/// No row of a mesh is this many times as long as the median one.
const MOST_SKEW: usize = 8;
/// For one, two and three dimensions, the most unknowns within two steps of a node, over those
/// within one. The grids have 1.7; 2.6 to 2.8; and 3.6 to 4.6, and tetrahedra have 4.5.
const MOST_GROWTH: [f64; 3] = [2.1, 3.2, 7.0];

pub(crate) struct Sample<T> {
    /// Each sampled row's number in the matrix.
    numbers: Vec<u32>,
    /// On the CPU.
    rows: Csr<T>,
}

/// The rows with these numbers, on the matrix's device.
fn select<T: Scalar>(a: &Csr<T>, numbers: &[u32]) -> Result<Csr<T>> {
    if a.device() == Device::CPU {
        let rows = a.spans().host();
        return csr_of_rows((numbers.len(), a.shape.1), |row, entries| {
            let (columns, values) = rows.row(numbers[row] as usize);
            entries.extend(columns.iter().copied().zip(values.iter().copied()));
        });
    }
    let selector = Csr {
        shape: (numbers.len(), a.rows()),
        offsets: Array::from(cpu::listed(0..=numbers.len() as u64)?),
        columns: Array::from(cpu::copied(numbers)?),
        values: Array::from(cpu::filled(numbers.len(), T::one())?),
    };
    product((&selector.on(a.device())?).into(), a.into(), Order::Ascending)
}

/// The value below which this share of them lie, or `default` if there are none.
fn quantile(values: impl Iterator<Item = f64>, share: f64, default: f64) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    values.get((share * values.len() as f64) as usize).copied().unwrap_or(default)
}

impl<T: Scalar> Sample<T> {
    pub fn of(a: &Csr<T>) -> Result<Self> {
        let run = RUN.min(a.rows());
        // Multiples of the golden ratio cover the rows evenly, and follow no grid's stride.
        let places = (0..RUNS).map(|k| (0.5 + k as f64 * 0.618_033_988_749_895).fract());
        let starts = places.map(|place| (place * (a.rows() - run + 1) as f64) as u32);
        let numbers: Vec<u32> = starts.flat_map(|start| start..start + run as u32).collect();
        Ok(Self { rows: select(a, &numbers)?.on(Device::CPU)?, numbers })
    }

    /// The place in the sample of each run's first row.
    fn runs(&self) -> impl Iterator<Item = usize> + Clone {
        (0..self.numbers.len()).step_by((self.numbers.len() / RUNS).max(1))
    }

    /// The largest size of which the pattern consists of nearly full blocks, or 1.
    pub fn block_size(&self) -> usize {
        let divides = |&size: &usize| self.rows.shape.1.is_multiple_of(size);
        let mut sizes = (2..=LARGEST_BLOCK).rev().filter(divides);
        sizes.find(|&size| self.fullness_of_blocks(size) >= FULL).unwrap_or(1)
    }

    /// Of the blocks off the diagonal, which hold a node's couplings to others.
    fn fullness_of_blocks(&self, size: usize) -> f64 {
        let rows = self.rows.spans().host();
        let mut entries = 0;
        let mut blocks = 0;
        for start in self.runs() {
            let own = self.numbers[start].div_ceil(size as u32);
            let first = start + own as usize * size - self.numbers[start] as usize;
            let columns = (first..first + size).flat_map(|row| rows.row(row).0);
            let mut nodes: Vec<u32> = columns.map(|column| column / size as u32).collect();
            nodes.retain(|&node| node != own);
            entries += nodes.len();
            nodes.sort_unstable();
            nodes.dedup();
            blocks += nodes.len();
        }
        entries as f64 / (blocks * size * size).max(1) as f64
    }

    /// Each row's entries off the diagonal, as shares of minus the diagonal entry.
    fn pulls(&self) -> impl Iterator<Item = impl Iterator<Item = f64> + Clone> {
        let rows = self.rows.spans().host();
        self.numbers.iter().enumerate().map(move |(row, &number)| {
            let diagonal = rows.at(row, number as usize).widen();
            let (columns, values) = rows.row(row);
            let others = columns.iter().zip(values).filter(move |entry| *entry.0 != number);
            others.map(move |(_, value)| -value.widen().over(diagonal).re())
        })
    }

    /// Each row's greatest coupling over its least, by magnitude.
    fn spreads(&self) -> impl Iterator<Item = f64> {
        self.pulls().map(|pulls| {
            let sizes = pulls.map(f64::abs).filter(|&size| size > T::EPSILON.sqrt());
            let greatest = sizes.clone().fold(0.0, f64::max);
            sizes.map(|size| greatest / size).fold(1.0, f64::max)
        })
    }

    /// A typical row's greatest coupling over its least. Uneven materials and cells raise it.
    pub fn spread(&self) -> f64 {
        quantile(self.spreads(), 0.5, 1.0)
    }

    /// The same for nearly all rows, and not only for a typical one.
    pub fn widest_spread(&self) -> f64 {
        quantile(self.spreads(), NEARLY_ALL, 1.0)
    }

    /// What most rows' sums stay below, as a share of their diagonal entries. It is zero for
    /// diffusion and for elasticity, and a mass term raises it.
    pub fn excess(&self) -> f64 {
        quantile(self.pulls().map(|pulls| (1.0 - pulls.sum::<f64>()).abs()), MOST, 1.0)
    }

    /// Whether a typical row has couplings of the same sign as its diagonal entry.
    pub fn has_positive_couplings(&self) -> bool {
        quantile(self.pulls().map(|pulls| pulls.fold(0.0, f64::min)), 0.5, 0.0) < -NEGLIGIBLE
    }

    /// The dimension of the mesh that `a` lives on, unless its graph is no mesh.
    pub fn dimension(&self, a: &Csr<T>) -> Result<Option<usize>> {
        let rows = self.rows.spans().host();
        let lengths = (0..rows.rows()).map(|row| rows.span(row).len());
        let median = quantile(lengths.clone().map(|length| length as f64), 0.5, 0.0) as usize;
        let mut neighbours: Vec<u32> =
            self.runs().flat_map(|row| rows.row(row).0).copied().collect();
        neighbours.sort_unstable();
        // The runs are far apart, so only a hub is next to a quarter of them.
        let has_hub = neighbours.chunk_by(u32::eq).any(|same| same.len() >= RUNS / 4);
        if has_hub || lengths.max().is_none_or(|longest| longest > MOST_SKEW * median) {
            return Ok(None);
        }
        let first_rows = select(&self.rows, &cpu::listed(self.runs().map(|row| row as u32))?)?;
        let two_steps = ProductPlan::new((&first_rows.on(a.device())?).into(), a.into())?;
        let growth = two_steps.nnz() as f64 / neighbours.len() as f64;
        Ok(MOST_GROWTH.iter().position(|&most| growth <= most).map(|place| place + 1))
    }
}
