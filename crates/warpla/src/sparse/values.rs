//! The same pattern with other values, in another scalar type, or on another device.

use std::hash::BuildHasher;
use std::sync::Arc;

use super::assemble::EntryOrder;
use super::csr::Csr;
use super::distributed::{Outside, split};
use super::{SparseMatrix, Storage};
use crate::error::require;
use crate::scalar::Math;
use crate::{Array, Device, Result, Scalar, cpu};

impl<T: Scalar> SparseMatrix<T> {
    /// The same matrix in the format with the fastest product. A solver does this by itself. Other
    /// ranks take no part in it.
    pub fn prepare(&self) -> Result<Self> {
        let order = self.order_on_host()?;
        Ok(Self { is_prepared: true, order, ..self.with_storage(self.prepared_storage()?) })
    }

    /// The same matrix on a device, for free if it is there already. Other ranks take no part in
    /// this.
    pub fn to_device(&self, device: Device) -> Result<Self> {
        if self.device() == device {
            return Ok(self.clone());
        }
        Ok(Self {
            border: self.border.for_entries(&self.outside, device)?.into(),
            order: self.order_on_host()?,
            ..self.with_storage(self.in_own_format(self.own_csr()?.to_device(device)?)?)
        })
    }

    /// A copy in a scalar type that is complex if this one is. Other ranks take no part in this.
    pub(crate) fn cast<U: Scalar>(&self) -> Result<SparseMatrix<U>> {
        let outside =
            self.outside.with_values(cpu::listed(self.outside.iter().map(|it| it.2.cast()))?)?;
        Ok(SparseMatrix {
            storage: self.in_own_format(self.own_csr()?.cast()?)?,
            border: self.border.for_entries(&outside, self.device())?.into(),
            outside: outside.into(),
            group: self.group.clone(),
            column_group: self.column_group.clone(),
            nnz: self.nnz,
            block_size: self.block_size,
            modes: self.modes.clone(),
            fields: self.fields.clone(),
            is_prepared: self.is_prepared,
            was_given_ranks: self.was_given_ranks,
            order: self.order.clone(),
            transposed: Arc::default(),
        })
    }

    /// Replaces the values and keeps the pattern, which is much cheaper than preparing anew.
    ///
    /// They come in the order that the constructor was given, duplicates included. For any other
    /// matrix that is the order of [`to_csr`](Self::to_csr). Clones and solvers keep the old values.
    pub fn update_values(&mut self, values: impl Into<Array<T>>) -> Result<()> {
        let values = values.into();
        *self = self.group.together(|| {
            let given = values.len();
            let needed = self.order.as_ref().map_or(self.local_nnz(), |order| order.given);
            require!(given == needed, "the matrix was built from {needed} values, not {given}");
            let sorted = self.sorted_values(values, self.order.as_deref(), self.local_nnz())?;
            let (inside, outside) = self.split_values(sorted)?;
            self.with_values(inside, self.outside.with_values(outside)?)
        })?;
        Ok(())
    }

    /// Takes the values of a matrix that stores the same entries, zeros included, in whatever order
    /// it was given them. Any other is an error, after which nothing has changed.
    ///
    /// For a matrix on several ranks, `other` may also be just this rank's rows.
    pub fn update_values_from(&mut self, other: &Self) -> Result<()> {
        *self = self.group.together(|| {
            let is_local_part = other.group.is_alone() && !self.group.is_alone();
            let rows = if is_local_part { self.local_rows().len() } else { self.shape().0 };
            let columns = self.shape().1;
            let (new_rows, new_columns) = other.shape();
            require!(
                other.shape() == (rows, columns),
                "the new matrix is {new_rows} x {new_columns}, but the old one is {rows} x {columns}"
            );
            let (inside, outside) = match is_local_part {
                true => split(&other.own_csr()?, self.local_columns(), u64::from)?,
                false => (other.own_csr()?, other.outside.copied()?),
            };
            let has_same_rows = is_local_part || other.local_rows() == self.local_rows();
            require!(
                has_same_rows
                    && fingerprint(&inside, &outside)? == fingerprint(&self.own_csr()?, &self.outside)?,
                "the new matrix has another pattern than the old one: store the same entries, zeros \
                 included, or build a new matrix"
            );
            let nnz = inside.nnz();
            self.with_values(self.sorted_values(inside.values, None, nnz)?, outside)
        })?;
        Ok(())
    }

    /// The addresses of the values that it may share with a caller. A prepared matrix has none.
    pub(crate) fn shared_addresses(&self) -> std::ops::Range<usize> {
        match &self.storage {
            Storage::Plain(plain) if !self.is_prepared => {
                let start = plain.values.view().as_ptr().addr();
                start..start + plain.values.bytes()
            }
            _ => 0..0,
        }
    }

    /// The `nnz` values on this matrix's device, in the order of CSR. Without an `order`, they were
    /// given in that.
    fn sorted_values(
        &self,
        given: Array<T>,
        order: Option<&EntryOrder>,
        nnz: usize,
    ) -> Result<Array<T>> {
        let device = self.device();
        // The array may be another library's, and a prepared matrix owns all that it keeps.
        let must_copy = given.device() == device
            && self.is_prepared
            && matches!(self.storage, Storage::Plain(_));
        let given = given.into_device(device)?;
        match order {
            Some(order) => order.arrange(given.view(), nnz),
            None if must_copy => given.view().to_device(device),
            None => Ok(given),
        }
    }

    fn with_values(&self, inside: Array<T>, outside: Outside<T>) -> Result<Self> {
        Ok(Self {
            storage: self.storage.with_values(inside)?,
            border: self.border.for_entries(&outside, self.device())?.into(),
            outside: outside.into(),
            ..self.clone()
        })
    }

    /// A hash of this rank's rows and their pattern, which all but surely differs for any others.
    pub(crate) fn fingerprint(&self) -> Result<u64> {
        self.fingerprint_given(&self.own_csr()?)
    }

    /// The same, for a caller that has decoded [`own_csr`](Self::own_csr) already.
    pub(in crate::sparse) fn fingerprint_given(&self, inside: &Csr<T>) -> Result<u64> {
        let parts = (self.local_rows(), fingerprint(inside, &self.outside)?);
        Ok(foldhash::quality::FixedState::default().hash_one(parts))
    }

    pub(crate) fn require_pattern(&self, fingerprint: u64) -> Result<()> {
        require!(
            self.fingerprint()? == fingerprint,
            "the new matrix has other rows or another pattern than the old one: store the same \
             entries, zeros included, or set up anew"
        );
        Ok(())
    }
}

fn fingerprint<T: Scalar>(inside: &Csr<T>, outside: &Outside<T>) -> Result<u64> {
    let places = outside.iter().map(|(row, column, _)| (row, column));
    let parts = (inside.pattern().fingerprint()?, cpu::listed(places)?);
    Ok(foldhash::quality::FixedState::default().hash_one(parts))
}
