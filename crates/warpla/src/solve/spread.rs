//! Setting up a solve whose rows are spread over ranks.

use std::sync::Arc;
use std::time::Instant;

use super::auto::{Rung, method_for};
use super::options::Choice;
use super::setup::{Setup, Subject, in_callers_numbering};
use super::{SolveOptions, Solver};
use crate::distributed::{Matrix, Schwarz};
use crate::error::require;
use crate::krylov::{Scaling, System};
use crate::operator::FusedOperator;
use crate::precond::Purpose;
use crate::{Ilu, IluSummary, Jacobi, Method, Properties, Result, Scalar};

impl<T: Scalar> Solver<T> {
    /// A solver for a matrix whose rows are spread over ranks, which all pass the same options.
    ///
    /// Vectors are each rank's own part. Each rank factors its own rows, and with
    /// [`overlap`](crate::IluOptions::overlap) that many rings of its neighbours'. A preconditioner that is
    /// already built acts on the rank's part alone. A callback stops all ranks, one step later.
    pub fn distributed(a: &Matrix<T>, options: &SolveOptions<T>) -> Result<Self> {
        let (started, mut options) = (Instant::now(), options.clone());
        if a.group.is_alone() {
            if let Choice::Ilu(ilu) = &mut options.preconditioner.0 {
                *ilu = ilu.on_one_rank();
            }
            return Self::new(&a.square, &options);
        }
        a.group.together(|| {
            let preconditioner = match &options.preconditioner.0 {
                Choice::Auto => [0, 0, 0],
                Choice::Ilu(ilu) => [1, ilu.overlap, usize::from(ilu.symmetric == Some(false))],
                Choice::Custom(_) => [2, 0, 0],
                _ => [3, 0, 0],
            };
            let own = (
                [options.method as usize, options.restart, size_of::<T>(), T::IS_COMPLEX.into()],
                preconditioner,
            );
            let own: Vec<_> = own.0.into_iter().chain(own.1).map(|number| number as u64).collect();
            let is_alike = a.group.gather(&own)?.chunks(own.len()).all(|other| other == own);
            require!(
                is_alike,
                "all ranks must have the same type, method, restart and kind of preconditioner"
            );
            let subject =
                Subject::Spread { matrix: a.clone(), may_be_definite: a.may_be_definite()? };
            Self::set_up(subject, None, &options, None, started)
        })
    }
}

impl<T: Scalar> Setup<T> {
    /// Whatever decides a message depends only on what all ranks know.
    pub(super) fn of_spread(
        a: &Matrix<T>,
        may_be_definite: bool,
        rung: &Rung<T>,
        restart: usize,
    ) -> Result<Self> {
        let (square, rows, device) = (a.square.csr()?, a.rows(), a.device());
        let across = |error: crate::Error| error.with_rows(|row| rows.start + row);
        let is_lopsided = match &rung.preconditioner {
            Choice::Ilu(options) => options.symmetric == Some(false),
            built => built.summary().is_some_and(|ilu| !ilu.symmetric),
        };
        let is_symmetric = !a.group.any(is_lopsided)? && may_be_definite;
        let method = method_for(rung.method, is_symmetric);
        let (mut built, mut permutation, mut ilu) = (rung.preconditioner.clone(), None, None);
        let preconditioner: Arc<dyn FusedOperator<T>> = match &rung.preconditioner {
            Choice::Ilu(options) if options.overlap > 0 => {
                let schwarz = Schwarz::new(a, *options, method == Method::Cg)?;
                ilu = schwarz
                    .summary()
                    .map(|summary| IluSummary { overlap: options.overlap, ..summary });
                Arc::new(schwarz)
            }
            _ if rows.is_empty() => Arc::new(Scaling(1.0)),
            Choice::Ilu(options) => {
                let factors = Ilu::of_checked(
                    &square,
                    Properties::of_system(&square)?,
                    *options,
                    Purpose::OneMatrix,
                )
                .map_err(across)?;
                let (order, triangles) = factors.renumbered();
                (permutation, ilu) = (order, Some(factors.summary()));
                triangles
            }
            Choice::Jacobi => {
                built = Choice::BuiltJacobi(Jacobi::of_checked(&square, 1).map_err(across)?);
                in_callers_numbering(&built, rows.len(), device)?
            }
            _ => in_callers_numbering(&built, rows.len(), device)?,
        };
        let (matrix, group) = (a.product(&square, permutation.as_deref())?, a.group.clone());
        drop(square);
        let system =
            System { matrix, preconditioner, size: rows.len(), device, reduction: None, group };
        let setup = Self::with(system, method, restart, built)?;
        Ok(Self { permutation, ilu: ilu.or(setup.ilu), ..setup })
    }
}
