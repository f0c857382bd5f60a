//! Solvers.

use std::sync::{Arc, Mutex, MutexGuard};

use pyo3::prelude::*;
use warpla::erased::{self, Given, System};
use warpla::{Controls, Error, Report};

use crate::callable::Callable;
use crate::errors::native;
use crate::matrix::Matrix;
use crate::preconditioner::Preconditioner;
use crate::tensor::Tensor;

#[derive(FromPyObject)]
enum AnySystem<'py> {
    Matrix(Bound<'py, Matrix>),
    /// With the choice of a device.
    Callable(Callable, String),
}

#[derive(FromPyObject)]
enum AnyPreconditioner<'py> {
    Built(Bound<'py, Preconditioner>),
    Callable(Callable),
}

/// The attributes of `_setups.Stopping`.
#[derive(FromPyObject)]
struct Stopping {
    rtol: Option<f64>,
    default_rtol: Option<f64>,
    atol: f64,
    maxiter: Option<usize>,
    trans: String,
    callback: Option<Py<PyAny>>,
    /// Gets a tensor that it must not keep.
    observer: Option<Py<PyAny>>,
    last_iterate: bool,
}

#[pyclass(frozen, module = "warpla._core")]
pub struct Solver {
    inner: Mutex<erased::Solver>,
    /// The narrowest type that a solve can run in.
    #[pyo3(get)]
    dtype: String,
}

impl Solver {
    /// The Python half makes other threads wait, so only a callback can find the solver busy.
    fn unless_busy(&self) -> warpla::Result<MutexGuard<'_, erased::Solver>> {
        self.inner.try_lock().map_err(|_| {
            Error::InvalidInput("a Solver cannot be used from within its own solve".into())
        })
    }

    fn attempt(
        &self,
        b: &Tensor,
        x0: Option<&Tensor>,
        x: &Tensor,
        held: &str,
        stopping: &Stopping,
    ) -> warpla::Result<Report> {
        let mut solver = self.unless_busy()?;
        let b = b.vectors()?;
        let x0 = x0.map(Tensor::vectors).transpose()?;
        let mut raised = None;
        let mut controls = Controls::new()
            .rtol(stopping.rtol)
            .atol(stopping.atol)
            .maxiter(stopping.maxiter)
            .trans(stopping.trans.parse()?)
            .last_iterate(stopping.last_iterate);
        if let Some(rtol) = stopping.default_rtol {
            controls = controls.default_rtol(rtol);
        }
        if let Some(callback) = &stopping.callback {
            controls = controls.callback(|iteration, estimate| {
                let wants_to_stop =
                    Python::attach(|py| callback.call1(py, (iteration, estimate))?.is_truthy(py));
                wants_to_stop.map_err(|exception| raised = Some(exception)).unwrap_or(true)
            });
        }
        if let Some(observer) = &stopping.observer {
            controls = controls.observer(|x| {
                Python::attach(|py| {
                    observer.call1(py, (Tensor::borrowing(b.dtype(), x),)).map(drop)
                })
                .map_err(|exception| Error::Operator(exception.into()))
            });
        }
        let (solution, report) = solver.attempt_for(held.parse()?, &b, x0.as_ref(), controls)?;
        if let Some(exception) = raised {
            return Err(Error::Operator(exception.into()));
        }
        x.vectors()?.copy_from(&solution).map(|()| report)
    }
}

#[pymethods]
impl Solver {
    /// `config` is JSON. A `preconditioner` takes the place of the one that it names.
    #[new]
    fn new(
        py: Python,
        a: AnySystem,
        preconditioner: Option<AnyPreconditioner>,
        config: &str,
    ) -> PyResult<Self> {
        let system = match a {
            AnySystem::Matrix(a) => Ok(System::Matrix(a.get().inner.clone())),
            AnySystem::Callable(a, device) => {
                device.parse().map(|choice| System::Operator(Arc::new(a), choice))
            }
        };
        let given = preconditioner.map(|given| match given {
            AnyPreconditioner::Built(built) => Given::Built(built.get().0.clone()),
            AnyPreconditioner::Callable(own) => Given::Operator(Arc::new(own)),
        });
        let solver = native(py, || erased::Solver::new(system?, config.parse()?, given))?;
        Ok(Self { dtype: solver.dtype().to_string(), inner: Mutex::new(solver) })
    }

    fn prepare(&self, py: Python) -> PyResult<()> {
        native(py, || self.unless_busy()?.prepare())
    }

    fn dtype_for(&self, py: Python, b: &str, x0: Option<&str>) -> PyResult<String> {
        native(py, || {
            let dtype =
                self.unless_busy()?.dtype_for(b.parse()?, x0.map(str::parse).transpose()?)?;
            Ok(dtype.to_string())
        })
    }

    /// None before the first set-up, and within the solver's own callback.
    fn summary(&self) -> Option<String> {
        self.unless_busy().ok()?.summary().map(|summary| summary.to_string())
    }

    fn update(&self, py: Python, a: &Matrix, refactor: bool) -> PyResult<()> {
        native(py, || self.unless_busy()?.update(&a.inner, refactor))
    }

    /// Writes the best iterate into `x`, and returns the report as JSON, its history, and any failure.
    /// `held` is the type that the caller will hold `x` in.
    fn solve(
        &self,
        py: Python,
        b: &Tensor,
        x0: Option<&Tensor>,
        x: &Tensor,
        held: &str,
        stopping: Stopping,
    ) -> PyResult<(String, Vec<f64>, Option<String>)> {
        let report = native(py, || self.attempt(b, x0, x, held, &stopping))?;
        let failure = report.failure();
        Ok((report.to_json().to_string(), report.history, failure))
    }
}
