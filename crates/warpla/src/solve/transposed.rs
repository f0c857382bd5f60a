//! Solving with Aᵀ or Aᴴ, by a second solver whose preconditioner is the adjoint of the first's.

use std::time::Instant;

use super::fallback::RightSide;
use super::options::{Source, Transpose};
use super::problem::Problem;
use super::setup::{self, Installed};
use super::{Controls, Report, Solver};
use crate::primitives::vector;
use crate::sparse::CheckedMatrix;
use crate::{Array, Error, Result, Scalar};

impl<T: Scalar> Solver<T> {
    /// The solutions are on the solver's device.
    pub(super) fn solve_transposed(
        &mut self,
        mut sides: Vec<RightSide<T>>,
        controls: &mut Controls<T>,
    ) -> Result<(Vec<Array<T>>, Report)> {
        // Aᵀ x = b is the conjugate of Aᴴ x̄ = b̄.
        let is_conjugated = T::IS_COMPLEX && controls.trans == Transpose::Plain;
        let conjugate =
            |x: &mut Array<T>| if is_conjugated { vector::conjugate(x.view_mut()) } else { Ok(()) };
        for RightSide { b, x0 } in &mut sides {
            x0.iter_mut().chain([b]).try_for_each(conjugate)?;
        }
        if self.adjoint.is_none() {
            self.adjoint = Some(Box::new(self.problem.group().together(|| self.new_adjoint())?));
        }
        let adjoint = self.adjoint.as_mut().expect("it was just set up");
        let (mut vectors, report) = adjoint.solve_admitted(sides, controls)?;
        vectors.iter_mut().try_for_each(conjugate)?;
        Ok((vectors, report))
    }

    fn new_adjoint(&self) -> Result<Self> {
        let started = Instant::now();
        let a = self.problem.matrix().ok_or_else(|| {
            Error::InvalidInput("an operator has no transpose: pass one that applies it".into())
        })?;
        let adjoint = CheckedMatrix::new(a.plain_adjoint()?)?;
        let preconditioner = match &self.setup.preconditioner {
            Installed::Built(built) if a.whole.hermitian => Source::Built(built.clone()),
            Installed::Built(built) => {
                let method = self.strategies[self.current].method;
                Source::Built(
                    built.adjoint(&adjoint, setup::context(&adjoint, method, &self.options))?,
                )
            }
            // Its factors are the matrix's own entries and one diagonal, so there is nothing to reuse.
            reduced => reduced.source(),
        };
        let resumed = Some((self, preconditioner));
        Self::set_up(Problem::Matrix(adjoint), &self.options, resumed, started)
    }
}
