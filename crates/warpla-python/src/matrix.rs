//! Sparse matrices.

use std::path::PathBuf;

use pyo3::prelude::*;
use warpla::io::{self, Reader, WriteOptions};
use warpla::{Array, Complex64, Device, DeviceChoice, Index, Scalar, SparseMatrix, gallery};

use crate::dtype::{Erased, with_index, with_scalar};
use crate::errors::native;
use crate::open;
use crate::tensor::Tensor;

#[pyclass(frozen, module = "warpla._core")]
pub struct Matrix {
    pub inner: Erased,
    #[pyo3(get)]
    shape: (usize, usize),
    #[pyo3(get)]
    nnz: usize,
    #[pyo3(get)]
    nbytes: usize,
    #[pyo3(get)]
    device: String,
}

impl Matrix {
    pub fn new<T: Scalar>(a: SparseMatrix<T>) -> Self {
        let (shape, nnz, nbytes, device) = (a.shape(), a.nnz(), a.bytes(), a.device().to_string());
        Self { inner: Erased::new::<T>(a), shape, nnz, nbytes, device }
    }

    /// Moves a matrix to where a job of its size should run.
    fn placed<T: Scalar>(a: SparseMatrix<T>, choice: DeviceChoice) -> warpla::Result<Self> {
        a.to_device(choice.resolve(a.device(), a.nnz())?).map(Self::new)
    }
}

fn assemble<T: Scalar, I: Index>(
    format: &str,
    shape: (usize, usize),
    [outer, inner, values]: [&Tensor; 3],
    device: Device,
) -> warpla::Result<Matrix> {
    let (outer, inner) = (outer.array::<I>(outer.dtype)?, inner.array::<I>(outer.dtype)?);
    let values: Array<T> = values.scalars()?.into_device(device)?;
    let a = match format {
        "csr" => SparseMatrix::from_csr(shape, outer, inner, values),
        "csc" => SparseMatrix::from_csc(shape, outer, inner, values),
        _ => SparseMatrix::from_coo(shape, outer, inner, values),
    };
    // The caller may free its arrays as soon as this returns.
    device.synchronize()?;
    a.map(Matrix::new)
}

#[pymethods]
impl Matrix {
    /// `outer` holds the offsets, or for COO the rows.
    #[new]
    fn from_arrays(
        py: Python,
        format: &str,
        shape: (usize, usize),
        outer: &Tensor,
        inner: &Tensor,
        values: &Tensor,
        device: &str,
    ) -> PyResult<Self> {
        let (arrays, device) = ([outer, inner, values], open(py, device)?);
        with_scalar!(values.dtype, T => with_index!(outer.dtype, I => {
            native(py, || assemble::<T, I>(format, shape, arrays, device))
        }))
    }

    #[staticmethod]
    fn read(py: Python, path: PathBuf, device: &str) -> PyResult<Self> {
        open(py, device)?;
        native(py, || match Reader::open(path)? {
            reader if reader.is_complex() => {
                Self::placed(reader.matrix::<Complex64>()?, device.parse()?)
            }
            reader => Self::placed(reader.matrix::<f64>()?, device.parse()?),
        })
    }

    #[staticmethod]
    fn generate(py: Python, name: &str, dtype: &str, device: &str) -> PyResult<Self> {
        with_scalar!(dtype, T => {
            native(py, || Self::placed(gallery::generate::<T>(name)?, device.parse()?))
        })
    }

    #[getter]
    fn dtype(&self) -> &str {
        self.inner.dtype
    }

    fn prepared(&self, py: Python) -> PyResult<Self> {
        with_scalar!(self.inner.dtype, T => {
            let a = self.inner.get::<SparseMatrix<T>>()?;
            native(py, || {
                let prepared = a.prepare()?;
                a.device().synchronize()?;
                Ok(Self::new(prepared))
            })
        })
    }

    fn to_device(&self, py: Python, device: &str) -> PyResult<Self> {
        let device = open(py, device)?;
        with_scalar!(self.inner.dtype, T => {
            let a = self.inner.get::<SparseMatrix<T>>()?;
            native(py, || a.to_device(device).map(Self::new))
        })
    }

    fn transposed(&self, py: Python, conjugate: bool) -> PyResult<Self> {
        with_scalar!(self.inner.dtype, T => {
            let a = self.inner.get::<SparseMatrix<T>>()?;
            native(py, || {
                let transposed = if conjugate { a.adjoint() } else { a.transpose() }?;
                a.device().synchronize()?;
                Ok(Self::new(transposed))
            })
        })
    }

    /// y = α A x + β y, with each factor as its real and imaginary parts.
    fn multiply_add(
        &self,
        py: Python,
        alpha: (f64, f64),
        x: &Tensor,
        beta: (f64, f64),
        y: &Tensor,
    ) -> PyResult<()> {
        with_scalar!(self.inner.dtype, T => {
            let a = self.inner.get::<SparseMatrix<T>>()?;
            let [alpha, beta] = [alpha, beta].map(|(re, im)| T::from_parts(re, im));
            native(py, || a.multiply_add(alpha, x.scalars()?.view(), beta, y.scalars()?.view_mut()))
        })
    }

    /// Fills host arrays of the right lengths: int64 offsets, int32 columns and the values.
    fn export_csr(
        &self,
        py: Python,
        offsets: &Tensor,
        columns: &Tensor,
        values: &Tensor,
    ) -> PyResult<()> {
        with_scalar!(self.inner.dtype, T => {
            let a = self.inner.get::<SparseMatrix<T>>()?;
            native(py, || {
                let csr = a.to_csr()?;
                offsets.array::<u64>("int64")?.view_mut().copy_from((&csr.offsets).into())?;
                columns.array::<u32>("int32")?.view_mut().copy_from((&csr.columns).into())?;
                values.scalars::<T>()?.view_mut().copy_from((&csr.values).into())
            })
        })
    }

    fn write(
        &self,
        py: Python,
        path: PathBuf,
        layout: &str,
        field: Option<&str>,
        symmetry: &str,
    ) -> PyResult<()> {
        let options = native(py, || {
            let options = WriteOptions::new().layout(layout.parse()?).symmetry(symmetry.parse()?);
            field.map_or(Ok(options), |field| Ok(options.field(field.parse()?)))
        })?;
        with_scalar!(self.inner.dtype, T => {
            let a = self.inner.get::<SparseMatrix<T>>()?;
            native(py, || io::write_matrix(path, a, options))
        })
    }
}
