//! A matrix that is fit to solve with, and what its inspection has found.

use std::ops::Deref;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::csr::Csr;
use super::distributed::{Ghosted, Product};
use super::properties::is_mirrored;
use super::{Permutation, SparseMatrix, Storage};
use crate::error::require;
use crate::operator::FusedOperator;
use crate::scalar::Math;
use crate::{Device, Error, Properties, Result, Scalar};

/// It is square and finite, on all ranks.
pub(crate) struct CheckedMatrix<T> {
    matrix: SparseMatrix<T>,
    /// Of this rank's own rows and columns.
    pub properties: Properties,
    /// Of all ranks' rows, but for the symmetry of the pattern.
    pub whole: Properties,
    /// The CPU if any rank is on it, and otherwise this rank's GPU. Choices that all ranks must make
    /// alike go by this.
    pub slowest_device: Device,
    /// Whether the whole passes the cheap tests for being positive definite.
    pub suits_cg: bool,
    /// Decoding a prepared matrix takes a pass, so the steps of one set-up share the result.
    csr: Mutex<Option<Csr<T>>>,
    /// A method and the preconditioners within it share one product, for as long as any needs it.
    product: Mutex<Option<Weak<dyn FusedOperator<T>>>>,
}

impl<T> Deref for CheckedMatrix<T> {
    type Target = SparseMatrix<T>;

    fn deref(&self) -> &SparseMatrix<T> {
        &self.matrix
    }
}

impl<T: Scalar> CheckedMatrix<T> {
    pub fn new(matrix: SparseMatrix<T>) -> Result<Self> {
        matrix.require_square()?;
        let csr = matrix.own_csr()?;
        let properties = Properties::of_system(&csr).map_err(|error| matrix.across(error))?;
        if let Some((row, column, _)) = matrix.outside.iter().find(|entry| !entry.2.is_finite()) {
            let row = matrix.local_rows().start + row as usize;
            return Err(Error::NotFinite {
                what: "the matrix",
                row,
                column: Some(column as usize),
            });
        }
        let [is_on_cpu, flaws @ ..] = matrix.group.any_each([
            matrix.device() == Device::CPU,
            !(is_border_hermitian(&matrix, &csr)? && properties.hermitian),
            !properties.full_diagonal,
            !properties.positive_diagonal,
            properties.weak_diagonal
                || !properties.positive_diagonal && has_empty_pivot(&matrix, &csr)?,
            properties.dense_row,
        ])?;
        let [unsymmetric, missing, not_positive, weak_diagonal, dense_row] = flaws;
        let whole = Properties {
            hermitian: !unsymmetric,
            full_diagonal: !missing,
            positive_diagonal: !not_positive,
            weak_diagonal,
            dense_row,
            ..properties
        };
        Ok(Self {
            slowest_device: if is_on_cpu { Device::CPU } else { matrix.device() },
            matrix,
            properties,
            whole,
            suits_cg: whole.suits_cg(),
            csr: Mutex::new(Some(csr)),
            product: Mutex::new(None),
        })
    }

    /// This rank's own rows and columns. The arrays may be shared, and must not be written.
    pub fn csr(&self) -> Result<Csr<T>> {
        let mut kept = self.csr.lock().unwrap_or_else(PoisonError::into_inner);
        let csr = kept.take().map_or_else(|| self.own_csr(), Ok)?;
        Ok(kept.insert(csr).share())
    }

    /// This rank's rows with all their columns, for a set-up.
    pub fn ghosted(&self) -> Result<Ghosted<T>> {
        Ghosted::of(self, self.csr()?)
    }

    /// A hash of this rank's pattern, for [`require_same_pattern`](Self::require_same_pattern).
    pub fn pattern_hash(&self) -> Result<u64> {
        let csr = self.csr()?;
        match self.group.is_alone() {
            true => csr.pattern().fingerprint(),
            false => self.fingerprint_given(&csr),
        }
    }

    /// Fails unless it stores the same entries as a matrix with so many own rows and this hash.
    pub fn require_same_pattern(&self, rows: usize, hash: u64) -> Result<()> {
        match self.group.is_alone() {
            true => self.csr()?.require_pattern(rows, hash),
            false => self.require_pattern(hash),
        }
    }

    /// Frees what [`csr`](Self::csr) has kept.
    pub fn forget_csr(&self) {
        self.csr.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// The fastest product, in a new numbering if one is given.
    pub fn prepared_product(
        &self,
        order: Option<&Permutation>,
    ) -> Result<Arc<dyn FusedOperator<T>>> {
        let mut kept = self.product.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(product) = kept.as_ref().filter(|_| order.is_none()).and_then(Weak::upgrade) {
            return Ok(product);
        }
        let square = || {
            let renumbered = order.map(|order| order.renumber_matrix(&self.csr()?)).transpose()?;
            self.forget_csr();
            renumbered.map_or_else(|| self.prepared_storage(), |csr| Storage::prepared(&csr))
        };
        let product = self.product(square, order)?;
        if order.is_none() {
            *kept = Some(Arc::downgrade(&product));
        }
        Ok(product)
    }

    /// A product that is too small a part of the work to be worth preparing.
    pub fn plain_product(&self) -> Result<Arc<dyn FusedOperator<T>>> {
        let square = || match self.is_prepared {
            true => Ok(self.storage.clone()),
            false => Storage::plain(self.csr()?),
        };
        self.product(square, None)
    }

    /// The product with this form of the rank's own rows and columns.
    fn product(
        &self,
        square: impl FnOnce() -> Result<Storage<T>>,
        order: Option<&Permutation>,
    ) -> Result<Arc<dyn FusedOperator<T>>> {
        if self.group.is_alone() {
            return square().map(Storage::into_operator);
        }
        let square = (!self.local_rows().is_empty()).then(square).transpose()?;
        let border = match order.map(|order| order.new_of_old.on(Device::CPU)).transpose()? {
            Some(places) => self.border.renumbered(|row| places.host()[row as usize])?.into(),
            None => self.border.clone(),
        };
        Ok(Arc::new(Product { square, border }))
    }

    /// Fails unless it stores the same entries as the old one.
    pub fn require_pattern_of(&self, old: &SparseMatrix<T>) -> Result<()> {
        if !self.group.is_alone() {
            return self.require_pattern(old.fingerprint()?);
        }
        self.csr()?.require_pattern(old.size(), old.csr()?.pattern().fingerprint()?)
    }
}

impl<T: Scalar> SparseMatrix<T> {
    /// Fails unless each rank owns the same columns as rows.
    pub(crate) fn require_square(&self) -> Result<()> {
        let (rows, columns) = self.shape();
        require!(rows == columns, "the matrix must be square, but it is {rows} x {columns}");
        require!(
            self.local_rows() == self.local_columns(),
            "a rank must own the same columns as rows, but it has the rows {:?} and the columns {:?}",
            self.local_rows(),
            self.local_columns()
        );
        Ok(())
    }
}

/// Whether a row with entries in other ranks' columns has a zero on the diagonal.
fn has_empty_pivot<T: Scalar>(a: &SparseMatrix<T>, square: &Csr<T>) -> Result<bool> {
    if a.outside.rows.is_empty() {
        return Ok(false);
    }
    let square = square.on(Device::CPU)?;
    let square = square.spans().host();
    Ok(a.outside.rows.iter().any(|&row| square.at(row as usize, row as usize).is_zero()))
}

/// Whether this rank's entries in other ranks' columns are the conjugates of theirs in its own.
fn is_border_hermitian<T: Scalar>(a: &SparseMatrix<T>, square: &Csr<T>) -> Result<bool> {
    let mirrors = a.outside.mirrored([&a.group; 2], |value| value)?;
    let is_within = |(row, column, _): (u32, u64, T), diagonal: f64| {
        is_mirrored(a.outside.at(row, column), mirrors.at(row, column), || diagonal)
    };
    let entries = a.outside.iter().chain(mirrors.iter());
    let mut unequal = entries.filter(|&entry| !is_within(entry, 0.0)).peekable();
    if unequal.peek().is_none() {
        return Ok(true);
    }
    // Each of the two ranks holds the gap to its own diagonal entry, so the smaller decides.
    let square = square.on(Device::CPU)?;
    let diagonal = |row: u32| square.spans().host().at(row as usize, row as usize).magnitude();
    Ok(unequal.all(|entry| is_within(entry, diagonal(entry.0))))
}
