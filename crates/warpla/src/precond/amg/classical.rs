//! Classical coarsening: PMIS picks the coarse points, and extended+i interpolates from them (De
//! Sterck, Falgout, Nolting and Yang, 2008).
//!
//! The interpolation is one sparse product, after Li, Sjögreen and Yang (2021). For a fine point i
//! with the strong fine neighbours k, and with βₖ the sum of k's strong entries at coarse points,
//!
//! ```text
//! wᵢⱼ = −(aᵢⱼ + Σₖ aᵢₖ aₖⱼ / (βₖ + aₖᵢ)) / ãᵢᵢ
//! ãᵢᵢ = aᵢᵢ + the weak entries of row i + Σₖ aᵢₖ aₖᵢ / (βₖ + aₖᵢ)
//! ```
//!
//! The right factor holds the strong aₖⱼ, and the left one a 1 for i itself and the aᵢₖ / (βₖ + aₖᵢ).

use std::ops::Range;

use super::classical_cpu;
use super::diagonal::{Diagonal, Nature};
use super::splitting::{Splitting, pull};
use crate::cuda::{Argument, Gpu, Grid, In, Source, source};
use crate::graph::{SharedLabels, pmis};
use crate::primitives::exclusive_scan;
use crate::sparse::csr::{Csr, RowSpans};
use crate::sparse::distributed::Ghosted;
use crate::sparse::ops::{Factor, Order, product};
use crate::sparse::teams::{self, Selection};
use crate::{Array, Result, Scalar};

static KERNELS: Source = source!("classical.cu", teams::HEADER);

/// P. An entry is strong if its pull is above `threshold` times the greatest in its row.
///
/// A rank needs the rows of its ghosts too, for their aₖⱼ. Those of the ghosts beyond are empty.
pub(super) fn prolongation<W: Scalar>(
    level: &Ghosted<W>,
    diagonal: &Diagonal<W>,
    threshold: f64,
    nature: Nature,
) -> Result<Ghosted<W>> {
    let (a, window) = &level.grown()?;
    let diagonal = &diagonal.widened(window)?;
    let (strong, least_pulls) = select_strong(a, diagonal, threshold)?;
    let SharedLabels { labels: coarse, numbering, layout } = pmis(&strong, window)?;
    drop(strong);
    let split = Splitting { a, diagonal, least_pulls, coarse };
    let p = match a.device().gpu() {
        Some(gpu) => {
            let (weights, row_sums) =
                split.weights(gpu, window.own_places(), nature.is_hermitian)?;
            truncated(gpu, &weights, &window.narrowed(row_sums)?)?
        }
        None => classical_cpu::interpolation(&split, window.own_places(), nature.is_hermitian)?,
    };
    Ghosted::new(p, &numbering, [&level.rows, &layout])
}

/// The graph of strong entries, and the pull that each row's must exceed.
fn select_strong<W: Scalar>(
    a: &Csr<W>,
    Diagonal { inverses, sizes, .. }: &Diagonal<W>,
    threshold: f64,
) -> Result<(Selection, Array<f64>)> {
    let mut strong = Selection::within(a)?;
    let mut least_pulls = Array::unfilled(a.device(), a.rows())?;
    if let Some(gpu) = a.device().gpu() {
        let (lanes, grid) = a.teams();
        let arguments =
            (a.spans(), lanes, inverses, sizes, threshold, &mut least_pulls, &mut strong);
        gpu.launch(&KERNELS, "select_strong", grid, arguments)?;
        return Ok((strong, least_pulls));
    }
    let rows = a.spans().host();
    let inverses = inverses.host();
    let sizes = sizes.host();
    strong.fill(
        &mut vec![(); a.nnz()],
        least_pulls.host_mut(),
        #[inline(always)]
        |row, writer| {
            let inverse = if sizes[row] > 0.0 { inverses[row] } else { W::zero() };
            let (columns, values) = rows.row(row);
            let pulls = columns.iter().zip(values).map(|(&column, &value)| {
                (column, if column as usize == row { 0.0 } else { pull(value, inverse) })
            });
            let greatest =
                pulls.clone().fold(0.0, |most, (_, pull)| if pull > most { pull } else { most });
            let least = threshold * greatest;
            for (column, pull) in pulls {
                writer.push_if((pull > least) & (sizes[column as usize] > 0.0), column, ());
            }
            least
        },
    )?;
    Ok((strong, least_pulls))
}

impl<W: Scalar> Splitting<'_, W> {
    /// The weights of some rows up to a factor for each, and what every row must add up to.
    fn weights(
        &self,
        gpu: &'static Gpu,
        rows: Range<usize>,
        is_hermitian: bool,
    ) -> Result<(Csr<W>, Array<W>)> {
        let a = self.a;
        let mut right = Selection::within(a)?;
        let mut values = Array::<W>::unfilled(a.device(), a.nnz())?;
        let mut sums = Array::<W>::unfilled(a.device(), a.rows())?;
        let mut row_sums = Array::<W>::unfilled(a.device(), a.rows())?;
        let (lanes, grid) = a.teams();
        let arguments = (a.spans(), lanes, self, &mut right, &mut values, &mut sums);
        gpu.launch(&KERNELS, "select_coarse", grid, arguments)?;
        let mut left = right.followed()?;
        let is_hermitian = u32::from(is_hermitian);
        let arguments =
            (a.spans(), lanes, self, is_hermitian, &sums, &mut left, &mut values, &mut row_sums);
        gpu.launch(&KERNELS, "select_fine", grid, arguments)?;
        drop(sums);

        let left_rows = left.with_values(values.view());
        let right_rows = RowSpans { begin: a.spans().begin, end: left_rows.begin, ..left_rows };
        // On meshes, about half of a row is strong, and a quarter of that is coarse.
        let strong = 1.0 + a.mean_row_length() / 2.0;
        let weights = product(
            Factor { rows: left_rows.part(rows), columns: a.rows(), mean_row_length: strong },
            Factor {
                rows: right_rows,
                columns: self.coarse.count,
                mean_row_length: strong.min(3.0),
            },
            Order::Any,
        )?;
        Ok((weights, row_sums))
    }
}

#[repr(C)]
pub(super) struct RawSplitting<W>(In<W>, In<f64>, In<f64>, In<u32>);

impl<W: Scalar> Argument for &Splitting<'_, W> {
    type Raw = RawSplitting<W>;
    fn raw(self) -> RawSplitting<W> {
        let Diagonal { inverses, sizes, .. } = self.diagonal;
        let labels = &self.coarse.of_vertices;
        RawSplitting(inverses.raw(), sizes.raw(), self.least_pulls.raw(), labels.raw())
    }
    fn cuda_type() -> String {
        format!("Splitting<{}>", W::CUDA_TYPE)
    }
}

/// Each row's largest weights, scaled to that row's sum. Of equal ones the first columns win.
fn truncated<W: Scalar>(
    gpu: &'static Gpu,
    weights: &Csr<W>,
    row_sums: &Array<W>,
) -> Result<Csr<W>> {
    let device = weights.device();
    let rows = weights.rows();
    let mut offsets = Array::<u64>::unfilled(device, rows + 1)?;
    gpu.launch(&KERNELS, "count_kept", Grid::Threads(rows), (weights.spans(), &mut offsets))?;
    exclusive_scan(offsets.view_mut())?;
    let nnz = offsets.get(rows)? as usize;
    let mut columns = Array::<u32>::unfilled(device, nnz)?;
    let mut values = Array::<W>::unfilled(device, nnz)?;
    let arguments = (weights.spans(), row_sums, &offsets, &mut columns, &mut values);
    gpu.launch(&KERNELS, "keep_largest", Grid::Threads(rows), arguments)?;
    Ok(Csr { shape: weights.shape, offsets, columns, values })
}
