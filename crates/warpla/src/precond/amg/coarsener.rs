//! Finding each level from the one before, until that no longer pays.

use std::sync::Arc;

use super::diagonal::{Diagonal, Nature};
use super::level_matrix::LevelMatrix;
use super::tentative::NearNullspace;
use super::{aggregation, classical};
use crate::precond::budget::Account;
use crate::sparse::csr::Csr;
use crate::sparse::ops::{Galerkin, counting_adjoint};
use crate::{Result, Scalar};

/// Coarsening has stalled if it keeps more than this share of the rows.
const SLOWEST: f64 = 0.8;
/// On a mesh, A P has up to three times the entries of A, and Pᴴ A P up to 1.5 times. Far more show
/// a graph in which all nodes are near each other, which smoothing alone solves well.
const MOST_FILL_OF_HALF: usize = 12;
const MOST_FILL: usize = 3;
/// The most entries of all coarse levels, over those of the finest.
const MOST_COMPLEXITY: usize = 5;

/// What leads from one level to the next. It serves for any values on the same pattern.
pub(super) struct Transfer<S> {
    pub prolongation: LevelMatrix<S>,
    pub restriction: LevelMatrix<S>,
    /// Given levels have none, and take no new values.
    pub galerkin: Option<Galerkin>,
}

/// The next level, while it is being set up.
pub(super) struct Coarser<W, S> {
    pub transfer: Arc<Transfer<S>>,
    pub matrix: Csr<W>,
    pub diagonal: Diagonal<W>,
}

impl<S: Scalar> Transfer<S> {
    pub fn bytes(&self) -> usize {
        let plans = self.galerkin.as_ref().map_or(0, Galerkin::bytes);
        self.prolongation.bytes() + self.restriction.bytes() + plans
    }

    /// The next level for new values of this one.
    pub fn reused<W: Scalar>(
        self: &Arc<Self>,
        a: &Csr<W>,
        diagonal: &Diagonal<W>,
        nature: Nature,
    ) -> Result<Coarser<W, S>> {
        let r = self.restriction.to_csr()?;
        let p = self.prolongation.to_csr()?;
        let galerkin = self.galerkin.as_ref().expect("a coarsener has made it");
        let matrix = match nature.is_hermitian {
            true => galerkin.multiply_hermitian([&r, a, &p])?,
            false => galerkin.multiply([&r, a, &p])?,
        };
        let diagonal = diagonal.coarser(&matrix, &r, nature)?;
        Ok(Coarser { transfer: self.clone(), matrix, diagonal })
    }
}

pub(super) struct Coarsener<W> {
    /// That of the current level. Classical coarsening has none.
    pub modes: Option<NearNullspace<W>>,
    pub threshold: f64,
    pub nature: Nature,
    pub account: Account,
    /// The entries that further levels may have.
    pub entries_left: usize,
}

impl<W: Scalar> Coarsener<W> {
    pub fn new(
        finest: &Csr<W>,
        modes: Option<NearNullspace<W>>,
        (threshold, nature): (f64, Nature),
        account: Account,
    ) -> Self {
        Self { modes, threshold, nature, account, entries_left: MOST_COMPLEXITY * finest.nnz() }
    }

    /// The next level, unless this one is better left to its smoother.
    pub fn coarsen<S: Scalar>(
        &mut self,
        a: &Csr<W>,
        diagonal: &Diagonal<W>,
    ) -> Result<Option<Coarser<W, S>>> {
        let p = match &mut self.modes {
            None => classical::prolongation(a, diagonal, self.threshold, self.nature)?,
            Some(modes) => {
                let (p, coarse_modes) =
                    aggregation::prolongation(a, diagonal, modes, self.threshold)?;
                *modes = coarse_modes;
                p
            }
        };
        if p.nnz() == 0 || p.shape.1 as f64 > SLOWEST * a.rows() as f64 {
            return Ok(None);
        }
        self.account.spend(p.nnz(), 0)?;
        let r = counting_adjoint(&p)?;
        let admits_half = |nnz: usize| {
            let is_sparse = nnz <= MOST_FILL_OF_HALF * a.nnz();
            self.account.require_room_for(if is_sparse { nnz } else { 0 }).map(|()| is_sparse)
        };
        let admits_whole = |nnz: usize| {
            let is_sparse = nnz <= (MOST_FILL * a.nnz()).min(self.entries_left);
            self.account.spend(if is_sparse { nnz } else { 0 }, 0).map(|()| is_sparse)
        };
        let Some((mut galerkin, matrix)) =
            Galerkin::new([&r, a, &p], [&admits_half, &admits_whole])?
        else {
            return Ok(None);
        };
        if self.nature.is_hermitian {
            galerkin.expect_hermitian();
        }
        self.entries_left -= matrix.nnz();
        let transfer = Transfer {
            prolongation: LevelMatrix::new(&p, false)?,
            restriction: LevelMatrix::new(&r, false)?,
            galerkin: Some(galerkin),
        };
        let diagonal = diagonal.coarser(&matrix, &r, self.nature)?;
        Ok(Some(Coarser { transfer: transfer.into(), matrix, diagonal }))
    }
}
