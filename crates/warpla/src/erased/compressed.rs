//! Matrices from CSR and BSR arrays, as programs in C and Fortran hold them.

use super::dtype::{DType, with_scalar};
use super::{Matrix, Vectors};
use crate::error::require;
use crate::group::Ranks;
use crate::sparse::assemble::{Blocks, Major};
use crate::{Array, Device, DeviceChoice, Error, Result, Scalar, SparseMatrix, cpu};

/// Signed indices of either width.
pub enum Indices {
    /// 32 bits
    Narrow(Array<i32>),
    /// 64 bits
    Wide(Array<i64>),
}

/// Evaluates an expression for the array inside [`Indices`], compiling it for both widths.
macro_rules! either_width {
    ($indices:expr, $array:ident => $body:expr) => {
        match $indices {
            Indices::Narrow($array) => $body,
            Indices::Wide($array) => $body,
        }
    };
}

impl Indices {
    /// A copy on the host, with 1 subtracted from each index.
    fn less_one(&self) -> Result<Self> {
        macro_rules! less_one {
            ($indices:expr) => {{
                let indices = $indices.on(Device::CPU)?;
                let indices = indices.host();
                cpu::tabulate(indices.len(), |at| indices[at].saturating_sub(1))?.into()
            }};
        }
        Ok(match self {
            Self::Narrow(narrow) => Self::Narrow(less_one!(narrow)),
            Self::Wide(wide) => Self::Wide(less_one!(wide)),
        })
    }
}

/// Compressed rows of entries, or of square blocks.
pub struct CompressedRows {
    /// The single rows and columns. On ranks, they are those that this rank owns.
    pub shape: (usize, usize),
    /// The side of a block, which is 1 for CSR.
    pub block_size: usize,
    /// Whether a block's values come column by column, and not row by row.
    pub is_column_major: bool,
    /// Whether the offsets and the columns count from 1, as in Fortran.
    pub counts_from_one: bool,
    /// Where each row of blocks starts, and where the last one ends.
    pub offsets: Indices,
    /// Each block's column. On ranks, they are numbered across all.
    pub columns: Indices,
    /// The values, block after block.
    pub values: Vectors,
}

impl CompressedRows {
    /// A prepared matrix on the chosen device, which shares nothing with these arrays.
    /// [`Matrix::with_values`] takes new values in the order of these.
    pub fn assemble(mut self, choice: DeviceChoice, ranks: &Ranks) -> Result<Matrix> {
        ranks.together(|| {
            require!(self.block_size > 0, "block_size must be at least 1");
            let dtype = self.values.dtype();
            let entries = self.values.bytes().len() / dtype.size();
            let device = match self.values.device() {
                host if host == Device::CPU => ranks.device(choice, entries)?,
                gpu => choice.resolve(gpu, entries)?,
            };
            let counts_from_one = self.counts_from_one;
            if counts_from_one {
                self.offsets = self.offsets.less_one()?;
                self.columns = self.columns.less_one()?;
            }
            let assembled = with_scalar!(dtype, T => {
                self.assemble_as::<T>(device, ranks).and_then(|a| Matrix::new(a.prepare()?))
            });
            assembled.map_err(|error| match error {
                Error::InvalidInput(message) if counts_from_one => Error::InvalidInput(format!(
                    "{message}; the index base of 1 has been subtracted from every index"
                )),
                other => other,
            })
        })
    }

    /// From indices that count from 0.
    fn assemble_as<T: Scalar>(self, device: Device, ranks: &Ranks) -> Result<SparseMatrix<T>> {
        let Self { shape, block_size, is_column_major, offsets, columns, values, .. } = self;
        let major = if is_column_major { Major::Columns } else { Major::Rows };
        let blocks = Blocks { size: block_size, major };
        let values = values.into_bytes().reinterpret::<T>();
        either_width!(offsets, offsets => either_width!(columns, columns => {
            if ranks.is_alone() {
                let values = values.into_device(device)?;
                return SparseMatrix::from_blocks(shape, blocks, offsets, columns, values);
            }
            // The entries in other ranks' columns are split off on the host.
            let columns = columns.into_device(Device::CPU)?;
            let values = values.into_device(Device::CPU)?;
            SparseMatrix::from_local_blocks(ranks, shape, blocks, offsets, columns.host(), values)?
                .to_device(device)
        }))
    }
}
