//! The fields of a coupled system, such as velocity and pressure.

use std::sync::Arc;

use super::SparseMatrix;
use super::csr::{Csr, HEADER};
use crate::cuda::{Grid, Source, source};
use crate::error::require;
use crate::primitives::group_by_label;
use crate::{Array, Device, Result, Scalar, View, cpu};

static KERNELS: Source = source!("fields.cu", HEADER);

/// Each field costs a pass over the matrix.
const MOST_FIELDS: usize = 32;

/// The signs of diagonal entries, as labels. These mirror `fields.cu`.
const POSITIVE: u32 = 0;
const NEGATIVE: u32 = 1;
const ZERO: u32 = 2;

/// A partition of a rank's rows.
pub(crate) struct Fields {
    /// The rows, field after field.
    rows: Array<u32>,
    /// Where each field starts in `rows`, and where the last one ends.
    starts: Vec<u32>,
}

impl Fields {
    /// The two fields of a saddle point, unless the diagonal has one sign throughout. The
    /// constraints are the rows where it is zero or, if others are positive, negative.
    pub fn of_saddle_point<T: Scalar>(a: &Csr<T>) -> Result<Option<Self>> {
        let mut signs = Array::<u32>::unfilled(a.device(), a.rows())?;
        if let Some(gpu) = a.device().gpu() {
            gpu.launch(
                &KERNELS,
                "label_by_sign",
                Grid::Threads(a.rows()),
                (a.spans(), &mut signs),
            )?;
        } else {
            let a = a.spans().host();
            cpu::fill_with(signs.host_mut(), |row| match a.at(row, row) {
                diagonal if diagonal.is_zero() => ZERO,
                diagonal if diagonal.re() < 0.0 => NEGATIVE,
                _ => POSITIVE,
            });
        }
        let (rows, starts) = group_by_label(&signs, 3)?;
        let size = a.rows() as u32;
        let first = starts.into_iter().find(|&start| start > 0).filter(|&first| first < size);
        Ok(first.map(|first| Self { rows, starts: vec![0, first, size] }))
    }

    pub fn count(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn size_of(&self, field: usize) -> usize {
        (self.starts[field + 1] - self.starts[field]) as usize
    }

    /// A copy of a field's rows.
    pub fn rows_of(&self, field: usize, device: Device) -> Result<Array<u32>> {
        let start = self.starts[field] as usize;
        self.rows.view().part(start..start + self.size_of(field)).to_device(device)
    }
}

impl<T: Scalar> SparseMatrix<T> {
    /// The same matrix, with the field of each of this rank's rows, counting from 0. A
    /// [`FieldSplit`](crate::FieldSplit) takes the last field for the constraints.
    pub fn with_fields<'a>(self, labels: impl Into<View<'a, u32>>) -> Result<Self> {
        let labels = Array::from(labels.into().to_vec()?);
        let size = self.local_rows().len();
        let fields = self.group.together(|| {
            require!(
                labels.len() == size,
                "fields has {} elements, but the matrix has {size} rows",
                labels.len()
            );
            let count = labels.host().iter().max().map_or(0, |&last| last as usize + 1);
            require!(count <= MOST_FIELDS, "fields must be from 0 to {}", MOST_FIELDS - 1);
            let (rows, starts) = group_by_label(&labels, count)?;
            let fields = Fields { rows, starts };
            let unused = (0..count).find(|&field| fields.size_of(field) == 0);
            require!(
                unused.is_none() || !self.group.is_alone(),
                "no row is in the field {}: number them from 0, with no gaps",
                unused.unwrap_or_default()
            );
            Ok(fields)
        })?;
        Ok(Self { fields: Some(Arc::new(fields)), ..self })
    }

    pub(crate) fn fields(&self) -> Option<&Arc<Fields>> {
        self.fields.as_ref()
    }
}
