//! A preconditioner of any kind and scalar type, which a caller builds and refactors.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use super::dtype::{DType, Erased, with_scalar};
use super::retyping::apply_to_bytes;
use super::{Matrix, Vectors};
use crate::error::require;
use crate::group::Ranks;
use crate::operator::{Operands, on_device};
use crate::precond::{Built, Schwarz, build_alone};
use crate::primitives::vector;
use crate::{
    Array, Device, Direct, Error, Factors, Ilu, Operator, PreconditionerConfig, Result, Scalar,
    SparseMatrix, Summary, Transpose, View, ViewMut,
};

/// Clones stand for the same preconditioner, and all of them see it refactored.
#[derive(Clone)]
pub struct Preconditioner(Arc<Mutex<Arc<Version>>>);

/// A preconditioner for one set of values. A solve or a product holds on to one from start to end.
pub(super) struct Version {
    typed: Erased,
    summary: Summary,
    rows: std::ops::Range<usize>,
    size: usize,
    device: Device,
    ranks: Ranks,
    /// The preconditioner for Aᴴ, once it has been needed.
    adjoint: OnceLock<Erased>,
}

/// The ILUs are built to last, and remember the pattern that new values must have.
enum Typed<T: Scalar> {
    Ilu(Ilu<T>),
    AcrossRanks(Box<Schwarz<T>>),
    Other(Built<T>),
}

impl<T: Scalar> Typed<T> {
    fn new(a: &SparseMatrix<T>, config: &PreconditionerConfig) -> Result<Self> {
        match config.ilu_options() {
            Some(options) if a.was_given_ranks => {
                Schwarz::new(a, options).map(|schwarz| Self::AcrossRanks(schwarz.into()))
            }
            Some(options) => Ilu::new(a, options).map(Self::Ilu),
            None => build_alone(a, |a, context| config.build(a, context)).map(Self::Other),
        }
    }

    fn refactored(&self, a: &SparseMatrix<T>) -> Result<Self> {
        match self {
            Self::Ilu(ilu) => {
                let mut ilu = ilu.clone();
                ilu.refactor(a).map(|()| Self::Ilu(ilu))
            }
            Self::AcrossRanks(schwarz) => {
                let mut schwarz = schwarz.clone();
                schwarz.refactor(a).map(|()| Self::AcrossRanks(schwarz))
            }
            Self::Other(built) => {
                build_alone(a, |a, context| built.refactored(a, context)).map(Self::Other)
            }
        }
    }

    fn built(&self) -> Built<T> {
        match self {
            Self::Ilu(ilu) => Arc::new(ilu.clone()),
            Self::AcrossRanks(schwarz) => Schwarz::clone(schwarz).into_built(),
            Self::Other(built) => built.clone(),
        }
    }
}

/// For a request that only factors can meet.
fn without_factors() -> Error {
    Error::InvalidInput("only the direct solver and an ILU without `comm` have factors".into())
}

impl Preconditioner {
    /// Builds it in the matrix's type, on its device and its ranks.
    pub fn new(a: &Matrix, config: &PreconditionerConfig) -> Result<Self> {
        let facts = a.facts();
        with_scalar!(facts.dtype, T => {
            let typed = Typed::new(a.typed::<T>()?, config)?;
            // The caller may free the matrix's arrays as soon as this returns.
            facts.device.synchronize()?;
            Ok(Self(Arc::new(Mutex::new(Arc::new(Version {
                summary: typed.built().summary(),
                typed: Erased::new::<T>(typed),
                rows: facts.local_rows.clone(),
                size: facts.shape.0,
                device: facts.device,
                ranks: a.ranks(),
                adjoint: OnceLock::new(),
            })))))
        })
    }

    /// What the direct solver's factors of a matrix would cost, as JSON.
    pub fn forecast(a: &Matrix) -> Result<serde_json::Value> {
        let forecast = with_scalar!(a.facts().dtype, T => Direct::forecast(a.typed::<T>()?))?;
        Ok(serde_json::json!(forecast))
    }

    pub(super) fn latest(&self) -> Arc<Version> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    fn replace<T: Scalar>(&self, old: &Version, typed: Typed<T>) -> Result<()> {
        old.device.synchronize()?;
        let new = Arc::new(Version {
            summary: typed.built().summary(),
            typed: Erased::new::<T>(typed),
            rows: old.rows.clone(),
            ranks: old.ranks.clone(),
            adjoint: OnceLock::new(),
            ..*old
        });
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = new;
        Ok(())
    }

    /// Takes new values of its own type on the same pattern. After an error nothing has changed.
    pub fn refactor(&self, a: &Matrix) -> Result<()> {
        let old = self.latest();
        let (rows, columns) = a.facts().shape;
        with_scalar!(old.dtype(), T => {
            let typed = old.typed.get::<Typed<T>>()?;
            let fits = (rows, columns) == (old.size, old.size) && a.facts().local_rows == old.rows;
            require!(
                fits || !matches!(typed, Typed::Other(_)),
                "the new matrix has the shape ({rows}, {columns}), not ({0}, {0})",
                old.size
            );
            self.replace(&old, typed.refactored(a.typed()?)?)
        })
    }

    /// Refactors an ILU without assembling the matrix, which needs no checks if its indices are
    /// those that were factored. Returns false, and changes nothing, if they are not.
    pub fn refactor_same_csr(&self, indices: [Array<i32>; 2], values: Vectors) -> Result<bool> {
        let old = self.latest();
        values.require_type(old.dtype())?;
        with_scalar!(old.dtype(), T => {
            let Typed::Ilu(ilu) = old.typed.get::<Typed<T>>()? else { return Ok(false) };
            match ilu.with_same_csr(indices, values.into_bytes().reinterpret())? {
                Some(ilu) => self.replace(&old, Typed::Ilu(ilu)).map(|()| true),
                None => Ok(false),
            }
        })
    }

    /// What was built.
    pub fn summary(&self) -> Summary {
        self.latest().summary.clone()
    }

    /// The factors L and U, with the orders and then the scales of the rows and of the columns.
    #[expect(clippy::type_complexity)]
    pub fn factors(&self) -> Result<([Matrix; 2], [Vec<u32>; 2], [Vec<f64>; 2])> {
        let version = self.latest();
        with_scalar!(version.dtype(), T => {
            let Factors { lower, upper, row_order, column_order, row_scale, column_scale } =
                version.typed.get::<Typed<T>>()?.built().triangles().ok_or_else(without_factors)??;
            let triangles = [Matrix::new(lower)?, Matrix::new(upper)?];
            Ok((triangles, [row_order, column_order], [row_scale, column_scale]))
        })
    }

    /// z = M⁻¹ r for each vector, in the type of the vectors. Only factors can be transposed.
    pub fn apply(&self, trans: Transpose, r: &Vectors, z: &mut Vectors) -> Result<()> {
        let version = self.latest();
        z.require_type(r.dtype())?;
        version.ranks.together(|| {
            version.ranks.require_alike(r.count(), "number of vectors")?;
            version.apply(trans, (r.dtype(), r.count()), r.bytes(), z.bytes_mut())
        })
    }
}

impl Version {
    pub fn dtype(&self) -> DType {
        self.typed.dtype
    }

    /// For a solver in the type `T`. One of another type counts as the caller's own operator.
    pub fn for_solver<T: Scalar>(self: &Arc<Self>) -> crate::Preconditioner<T> {
        match self.typed.get::<Typed<T>>() {
            Ok(typed) => crate::Preconditioner::of_built(typed.built()),
            Err(_) => crate::Preconditioner::custom(Retyped(self.clone())),
        }
    }

    fn apply(
        &self,
        trans: Transpose,
        (dtype, count): (DType, usize),
        r: View<u8>,
        z: ViewMut<u8>,
    ) -> Result<()> {
        let bytes = self.rows.len() * count * dtype.size();
        require!(
            r.len() == bytes && z.len() == bytes,
            "the vectors must have {} elements each",
            self.rows.len()
        );
        with_scalar!(self.dtype(), T => {
            let built = match trans {
                Transpose::None => self.typed.get::<Typed<T>>()?.built(),
                _ => self.adjoint::<T>()?,
            };
            let apply_each = |each: Vec<Operands<T>>| match T::IS_COMPLEX && trans == Transpose::Plain {
                true => apply_conjugated(&built, each),
                false => built.apply_to_any(each),
            };
            with_scalar!(dtype, V => on_device::<V>(self.device, r.cast(), z.cast(), |r, z| {
                apply_to_bytes(&self.ranks, (dtype, count), r.cast(), z.cast(), &apply_each)
            }))
        })
    }

    fn adjoint<T: Scalar>(&self) -> Result<Built<T>> {
        if self.adjoint.get().is_none() {
            let built = self.typed.get::<Typed<T>>()?.built();
            let adjoint = built.own_adjoint().ok_or_else(without_factors)??;
            self.adjoint.get_or_init(|| Erased::new::<T>(adjoint));
        }
        self.adjoint.get().expect("it has just been set").get().cloned()
    }
}

/// Applies the complex conjugate of an operator: z is the conjugate of M⁻¹ r̄.
fn apply_conjugated<T: Scalar>(built: &Built<T>, each: Vec<Operands<T>>) -> Result<()> {
    each.into_iter().try_for_each(|Operands { x, mut y, .. }| {
        let mut conjugate = x.to_device(x.device())?;
        vector::conjugate(conjugate.view_mut())?;
        built.apply(conjugate.view(), y.view_mut())?;
        vector::conjugate(y)
    })
}

/// A preconditioner, for a solver in another type.
struct Retyped(Arc<Version>);

impl<T: Scalar> Operator<T> for Retyped {
    fn shape(&self) -> (usize, usize) {
        (self.0.rows.len(), self.0.rows.len())
    }

    fn device(&self) -> Device {
        self.0.device
    }

    fn apply(&self, r: View<T>, z: ViewMut<T>) -> Result<()> {
        self.0.apply(Transpose::None, (DType::of::<T>(), 1), r.cast(), z.cast())
    }

    fn ranks(&self) -> Ranks {
        self.0.ranks.clone()
    }
}
