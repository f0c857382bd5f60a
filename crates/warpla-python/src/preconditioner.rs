//! Built preconditioners, and operators that are written in Python.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyDict;
use warpla::{
    Device, Error, Ilu, IluOptions, IluSummary, Jacobi, Operator, Scalar, SparseMatrix, View,
    ViewMut,
};

use crate::dtype::{Erased, with_scalar};
use crate::errors::native;
use crate::matrix::Matrix;
use crate::open;
use crate::tensor::Tensor;

pub enum Built<T: Scalar> {
    Jacobi(Jacobi<T>),
    Ilu(Ilu<T>),
}

#[pyclass(frozen, module = "warpla._core")]
pub struct Preconditioner {
    pub inner: Erased,
    summary: Option<IluSummary>,
}

#[pymethods]
impl Preconditioner {
    #[staticmethod]
    fn jacobi(py: Python, a: &Matrix, block_size: usize) -> PyResult<Self> {
        with_scalar!(a.inner.dtype, T => {
            let a = a.inner.get::<SparseMatrix<T>>()?;
            let jacobi = native(py, || Jacobi::with_blocks(a, block_size))?;
            Ok(Self { inner: Erased::new::<T>(Built::Jacobi(jacobi)), summary: None })
        })
    }

    #[staticmethod]
    fn ilu(
        py: Python,
        a: &Matrix,
        ordering: &str,
        precision: &str,
        safeguards: bool,
    ) -> PyResult<Self> {
        let options = native(py, || {
            Ok(IluOptions::new()
                .ordering(ordering.parse()?)
                .precision(precision.parse()?)
                .safeguards(safeguards))
        })?;
        with_scalar!(a.inner.dtype, T => {
            let a = a.inner.get::<SparseMatrix<T>>()?;
            let ilu = native(py, || Ilu::new(a, options))?;
            Ok(Self { summary: Some(ilu.summary()), inner: Erased::new::<T>(Built::Ilu(ilu)) })
        })
    }

    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        self.summary.map(|summary| describe(py, summary)).transpose()
    }

    fn apply(&self, py: Python, r: &Tensor, z: &Tensor) -> PyResult<()> {
        with_scalar!(self.inner.dtype, T => {
            let operator: &dyn Operator<T> = match self.inner.get::<Built<T>>()? {
                Built::Jacobi(jacobi) => jacobi,
                Built::Ilu(ilu) => ilu,
            };
            native(py, || operator.apply(r.scalars()?.view(), z.scalars()?.view_mut()))
        })
    }

    /// L and U, with the order of elimination written into an int32 host array.
    fn factors(&self, py: Python, order: &Tensor) -> PyResult<(Matrix, Matrix)> {
        with_scalar!(self.inner.dtype, T => {
            let built = self.inner.get::<Built<T>>()?;
            native(py, || {
                let Built::Ilu(ilu) = built else {
                    return Err(Error::InvalidInput("Jacobi has no factors".into()));
                };
                let factors = ilu.factors()?;
                order.array::<u32>("int32")?.view_mut().copy_from((&factors.order).into())?;
                Ok((Matrix::new(factors.lower)?, Matrix::new(factors.upper)?))
            })
        })
    }
}

pub fn describe(py: Python<'_>, summary: IluSummary) -> PyResult<Bound<'_, PyDict>> {
    let facts = PyDict::new(py);
    facts.set_item("ordering", summary.ordering.to_string())?;
    facts.set_item("precision", summary.precision.to_string())?;
    facts.set_item("nnz", summary.nnz)?;
    facts.set_item("colors", summary.colors)?;
    facts.set_item("added_diagonals", summary.added_diagonals)?;
    facts.set_item("shifted_pivots", summary.shifted_pivots)?;
    facts.set_item("diagonal_shift", summary.diagonal_shift)?;
    Ok(facts)
}

/// An operator whose `function(x, y)` fills the tensor `y`, and keeps neither.
#[pyclass(frozen, from_py_object, module = "warpla._core")]
#[derive(Clone)]
pub struct Callable {
    function: Arc<Py<PyAny>>,
    shape: (usize, usize),
    device: Device,
}

#[pymethods]
impl Callable {
    #[new]
    fn new(py: Python, function: Py<PyAny>, shape: (usize, usize), device: &str) -> PyResult<Self> {
        Ok(Self { function: Arc::new(function), shape, device: open(py, device)? })
    }
}

impl<T: Scalar> Operator<T> for Callable {
    fn shape(&self) -> (usize, usize) {
        self.shape
    }

    fn device(&self) -> Device {
        self.device
    }

    fn apply(&self, x: View<T>, y: ViewMut<T>) -> warpla::Result<()> {
        let tensors = (Tensor::borrowing(x), Tensor::borrowing(y.view()));
        Python::attach(|py| self.function.call1(py, tensors).map(drop))
            .map_err(|error| Error::Operator(error.into()))
    }
}
