//! Choosing and building the pieces of a solver.

use std::sync::Arc;

use super::options::Choice;
use crate::error::require;
use crate::krylov::{Scaling, System};
use crate::operator::{Foreign, FusedOperator};
use crate::primitives::vector;
use crate::sparse::{Permutation, Storage};
use crate::{
    Device, Error, Ilu, IluOptions, IluSummary, Jacobi, Operator, Properties, Result, Scalar,
    SparseMatrix,
};

/// A system in the numbering that is fastest to iterate in.
pub(super) struct Setup<T> {
    pub system: System<T>,
    /// That numbering, unless it is the caller's.
    pub permutation: Option<Arc<Permutation>>,
    pub suits_cg: bool,
    pub preconditioner: &'static str,
    pub ilu: Option<IluSummary>,
}

impl<T: Scalar> Setup<T> {
    pub fn of_matrix(a: &SparseMatrix<T>, choice: &Choice<T>) -> Result<Self> {
        let (csr, device) = (a.csr()?, a.device());
        let properties = Properties::of_system(&csr)?;
        let ilu = |options| Ilu::of_checked(&csr, properties, options).map(Choice::BuiltIlu);
        let built = match choice {
            Choice::Auto => ilu(IluOptions::new())?,
            Choice::Ilu(options) => ilu(*options)?,
            Choice::Jacobi => Choice::BuiltJacobi(Jacobi::of_checked(&csr)?),
            built => built.clone(),
        };
        let mut described = Described::new(&built, csr.rows(), device)?;

        if let Choice::None = built {
            let scale = vector::power_of_two_near(vector::norm(csr.values.view())?);
            if !(1e-100..1e100).contains(&scale) {
                described.operator = Arc::new(Scaling(1.0 / scale));
            }
        }

        // Staying in the factors' numbering saves two permutations in every step.
        let mut permutation = None;
        if let Choice::BuiltIlu(ilu) = &built
            && ilu.device() == device
        {
            (permutation, described.operator) = ilu.renumbered();
        }
        let matrix = match &permutation {
            Some(permutation) => {
                let renumbered = permutation.renumber_matrix(&csr)?;
                drop(csr);
                Storage::prepared(&renumbered)?
            }
            None => {
                drop(csr);
                a.prepared_storage()?
            }
        };
        Ok(Self {
            permutation,
            ..described.with(
                matrix.into_operator(),
                a.shape().0,
                device,
                properties.may_be_definite(),
            )
        })
    }

    pub fn of_operator(a: Arc<dyn Operator<T>>, choice: &Choice<T>) -> Result<Self> {
        let ((rows, columns), device) = (a.shape(), a.device());
        require!(rows == columns, "the operator must be square, but it is {rows} x {columns}");
        Ok(Described::new(choice, rows, device)?.with(Arc::new(Foreign(a)), rows, device, false))
    }
}

/// A finished preconditioner, working in the caller's numbering.
struct Described<T> {
    operator: Arc<dyn FusedOperator<T>>,
    name: &'static str,
    hermitian: bool,
    ilu: Option<IluSummary>,
}

impl<T: Scalar> Described<T> {
    fn new(choice: &Choice<T>, size: usize, device: Device) -> Result<Self> {
        let foreign = |operator: Arc<dyn Operator<T>>| -> Result<Arc<dyn FusedOperator<T>>> {
            let (rows, columns) = operator.shape();
            require!(
                (rows, columns) == (size, size),
                "the preconditioner is {rows} x {columns}, but the matrix is {size} x {size}"
            );
            Ok(Arc::new(Foreign(operator)))
        };
        let described = |operator, name, hermitian| Self { operator, name, hermitian, ilu: None };
        Ok(match choice {
            Choice::Auto | Choice::None => described(Arc::new(Scaling(1.0)), "none", true),
            Choice::BuiltJacobi(jacobi)
                if jacobi.device() == device && jacobi.shape().0 == size =>
            {
                described(Arc::new(jacobi.clone()), "jacobi", true)
            }
            Choice::BuiltJacobi(jacobi) => {
                described(foreign(Arc::new(jacobi.clone()))?, "jacobi", true)
            }
            Choice::BuiltIlu(ilu) => Self {
                ilu: Some(ilu.summary()),
                ..described(foreign(Arc::new(ilu.clone()))?, "ilu", ilu.is_hermitian())
            },
            Choice::Custom(operator) => described(foreign(operator.clone())?, "custom", false),
            Choice::Jacobi | Choice::Ilu(_) => {
                return Err(Error::InvalidInput(
                    "jacobi and ilu need a matrix's entries, which an operator does not show: \
                     build the preconditioner from a matrix and pass it in"
                        .into(),
                ));
            }
        })
    }

    fn with(
        self,
        matrix: Arc<dyn FusedOperator<T>>,
        size: usize,
        device: Device,
        definite: bool,
    ) -> Setup<T> {
        Setup {
            system: System { matrix, preconditioner: self.operator, size, device },
            permutation: None,
            suits_cg: definite && self.hermitian,
            preconditioner: self.name,
            ilu: self.ilu,
        }
    }
}
