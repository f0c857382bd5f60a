//! Built preconditioners.

use pyo3::prelude::*;
use warpla::erased;

use crate::errors::native;
use crate::matrix::Matrix;
use crate::tensor::Tensor;

#[pyclass(frozen, module = "warpla._core")]
pub struct Preconditioner(pub erased::Preconditioner);

/// L and U, then the orders and the scales of the rows and the columns.
type Factors = ([Matrix; 2], [Tensor; 2], [Tensor; 2]);

#[pymethods]
impl Preconditioner {
    /// `config` is JSON.
    #[new]
    fn new(py: Python, a: &Matrix, config: &str) -> PyResult<Self> {
        native(py, || erased::Preconditioner::new(&a.inner, &config.parse()?).map(Self))
    }

    #[staticmethod]
    fn spilu(
        py: Python,
        a: &Matrix,
        drop_tol: f64,
        fill_factor: f64,
        pivots: bool,
        ordering: Option<&str>,
    ) -> PyResult<Self> {
        native(py, || {
            let ordering = ordering.map(str::parse).transpose()?;
            erased::Preconditioner::spilu(&a.inner, drop_tol, fill_factor, pivots, ordering)
                .map(Self)
        })
    }

    /// What the direct solver would cost, as JSON.
    #[staticmethod]
    fn forecast(py: Python, a: &Matrix) -> PyResult<String> {
        native(py, || Ok(erased::Preconditioner::forecast(&a.inner)?.to_string()))
    }

    fn refactor(&self, py: Python, a: &Matrix) -> PyResult<()> {
        native(py, || self.0.refactor(&a.inner))
    }

    /// Returns false, and does nothing, unless the int32 indices are those that were factored.
    fn refactor_same_csr(
        &self,
        py: Python,
        offsets: &Tensor,
        columns: &Tensor,
        values: &Tensor,
    ) -> PyResult<bool> {
        native(py, || {
            let indices = [offsets.array("int32")?, columns.array("int32")?];
            self.0.refactor_same_csr(indices, values.vectors()?)
        })
    }

    /// What was built, as JSON.
    fn summary(&self) -> String {
        self.0.summary().to_json().to_string()
    }

    fn apply(&self, py: Python, trans: &str, r: &Tensor, z: &Tensor) -> PyResult<()> {
        native(py, || self.0.apply(trans.parse()?, &r.vectors()?, &mut z.vectors()?))
    }

    fn factors(&self, py: Python) -> PyResult<Factors> {
        let (triangles, orders, scales) = native(py, || self.0.factors())?;
        Ok((
            triangles.map(Matrix::from),
            orders.map(|order| Tensor::flat(order, "int32")),
            scales.map(|scale| Tensor::flat(scale, "float64")),
        ))
    }
}
