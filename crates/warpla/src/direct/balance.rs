//! Scaling rows and columns so that pivots can be compared, and finding a large entry for each.

use crate::graph::matching;
use crate::scalar::Math;
use crate::sparse::csr::{Csr, HostRows};
use crate::{Properties, Result, Scalar, cpu};

/// No scale has a larger binary exponent, so that each is a normal number.
const LARGEST_EXPONENT: f64 = 1000.0;

/// A longer row is dense.
const DENSE: usize = 1000;
/// So many rows without a match can wait for the root, where their values decide which to drop.
const FEW_UNMATCHED: usize = 200;

/// Powers of two, so scaling rounds nothing. The largest entries become about 1.
#[derive(Default)]
pub(super) struct Scales {
    pub rows: Vec<f64>,
    pub columns: Vec<f64>,
    /// Whether the matrix may be positive definite, and its diagonal entries become about 1.
    pub has_unit_diagonal: bool,
}

impl Scales {
    pub fn entry<W: Scalar>(&self, row: usize, column: usize, value: W) -> W {
        value.scaled(self.rows[row]).scaled(self.columns[column])
    }

    /// Scales the rows and columns that a structurally singular matrix leaves unmatched to zero, if
    /// there are many. Each pair is then a null pivot where it stands.
    fn drop_unmatched<W: Scalar>(&mut self, a: HostRows<W>, matched: &[u32]) {
        let pairs = matched.iter().map(|&row| row as usize).zip(0..);
        let unmatched = pairs.filter(|&(row, column)| a.at(row, column).is_zero());
        if unmatched.clone().count() > FEW_UNMATCHED {
            unmatched.for_each(|(row, column)| (self.rows[row], self.columns[column]) = (0.0, 0.0));
        }
    }

    /// The values of the scaled matrix.
    pub fn applied_to<W: Scalar>(&self, a: &Csr<W>) -> Result<Vec<W>> {
        let rows = a.spans().host();
        let mut scaled = cpu::zeros(a.nnz())?;
        a.fill_rows(&mut scaled, |row, scaled| {
            let (columns, values) = rows.row(row);
            for ((scaled, &column), &value) in scaled.iter_mut().zip(columns).zip(values) {
                *scaled = self.entry(row, column as usize, value);
            }
        })?;
        Ok(scaled)
    }
}

/// The scales, and for a matrix that is plainly not definite the row that is matched to each
/// column. A Hermitian matrix stays so (Duff and Pralet, 2005).
pub(super) fn balance<W: Scalar>(
    a: &Csr<W>,
    properties: Properties,
) -> Result<(Scales, Option<Vec<u32>>)> {
    let rows = a.spans().host();
    let powers = |exponent: &(dyn Fn(usize) -> f64 + Sync)| {
        cpu::tabulate(a.rows(), |row| {
            exponent(row).round().clamp(-LARGEST_EXPONENT, LARGEST_EXPONENT).exp2()
        })
    };
    let symmetric = |scales: Vec<f64>, has_unit_diagonal| -> Result<Scales> {
        Ok(Scales { rows: cpu::copied(&scales)?, columns: scales, has_unit_diagonal })
    };
    if properties.suits_cg() {
        let scales = powers(&|row| -0.5 * rows.at(row, row).re().log2())?;
        return Ok((symmetric(scales, true)?, None));
    }
    let (matched, [of_rows, of_columns]) = matching::heaviest(rows)?;
    let scales = match properties.hermitian {
        true => symmetric(powers(&|row| 0.5 * (of_rows[row] + of_columns[row]))?, false)?,
        false => {
            // A dense row adds up terms from all over the matrix, and would soon outgrow every pivot.
            let damping = |row| match rows.span(row).len() {
                length if length > DENSE && properties.dense_row => (length as f64).log2(),
                _ => 0.0,
            };
            let mut scales = Scales {
                rows: powers(&|row| of_rows[row] - damping(row))?,
                columns: powers(&|column| of_columns[column])?,
                has_unit_diagonal: false,
            };
            scales.drop_unmatched(rows, &matched);
            scales
        }
    };
    Ok((scales, Some(matched)))
}
