//! Sparse matrices.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;
use warpla::erased::{self, DType};
use warpla::io::{MatrixFile, WriteOptions};
use warpla::{Array, Complex64, Device, Index, Scalar, SparseMatrix, ViewMut};

use crate::dtype::{with_index, with_scalar};
use crate::errors::{native, raise};
use crate::ranks::{Ranks, or_alone};
use crate::shortcut::Shortcut;
use crate::tensor::Tensor;
use crate::{open, vectors, wait_for_callers};

#[pyclass(frozen, module = "warpla._core")]
pub struct Matrix {
    pub inner: erased::Matrix,
    ran_on_callers_stream: AtomicBool,
}

impl From<erased::Matrix> for Matrix {
    fn from(inner: erased::Matrix) -> Self {
        Self { inner, ran_on_callers_stream: false.into() }
    }
}

impl Drop for Matrix {
    fn drop(&mut self) {
        if self.ran_on_callers_stream.load(Relaxed) && !wait_for_callers(self.inner.facts().device)
        {
            std::mem::forget(self.inner.clone());
        }
    }
}

/// Makes a matrix with the GIL released.
fn build(
    py: Python,
    work: impl FnOnce() -> warpla::Result<erased::Matrix> + Send,
) -> PyResult<Matrix> {
    native(py, work).map(Matrix::from)
}

/// α and β, each as its real and imaginary parts.
type Factors = ((f64, f64), (f64, f64));

fn scalars<T: Scalar>((alpha, beta): Factors) -> [T; 2] {
    [alpha, beta].map(|(re, im)| T::from_parts(re, im))
}

fn assemble<T: Scalar, O: Index, I: Index>(
    format: &str,
    shape: (usize, usize),
    [outer, inner, given]: [&Tensor; 3],
    device: Device,
) -> warpla::Result<erased::Matrix> {
    let first = outer.array::<O>(outer.dtype)?;
    let second = inner.array::<I>(inner.dtype)?;
    let values: Array<T> = given.scalars()?.into_device(device)?;
    erased::Matrix::new(match (format, &given.shape[..]) {
        ("csr", _) => SparseMatrix::from_csr(shape, first, second, values),
        ("csc", _) => SparseMatrix::from_csc(shape, first, second, values),
        ("bsr", &[_, height, width]) => {
            SparseMatrix::from_bsr(shape, (height, width), first, second, values)
        }
        _ => SparseMatrix::from_coo(shape, first, inner.array(outer.dtype)?, values),
    }?)
}

#[pymethods]
impl Matrix {
    /// `outer` holds the offsets, or for COO the rows, which have the type of the columns.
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
        let arrays = [outer, inner, values];
        let device = open(py, device)?;
        with_scalar!(values.dtype, T => with_index!(outer.dtype, O => with_index!(inner.dtype, I => {
            build(py, || assemble::<T, O, I>(format, shape, arrays, device))
        })))
    }

    /// With this rank's part of the right-hand side that has the number `rhs`, if one is wanted.
    #[staticmethod]
    fn read(
        py: Python,
        path: PathBuf,
        device: &str,
        ranks: Option<Ranks>,
        rhs: Option<usize>,
        options: vectors::Options,
    ) -> PyResult<(Self, Option<Tensor>)> {
        let all = or_alone(ranks.clone());
        native(py, || {
            // A missing GPU should not be discovered after a long read.
            all.device(device.parse()?, 0)?;
            warpla::internal::check_shared(&all, &path)?;
            let file = MatrixFile::open_with(path, &options.parse()?)?;
            let rows = all.share(file.shape().0);
            let b = rhs.map(|number| vectors::read(file.rhs(number)?.rows(rows.clone())));
            let b = b.transpose()?;
            let dtype = DType::new(file.is_complex(), true);
            let own = erased::Matrix::read(file.rows(rows), dtype)?;
            Ok((own.placed(device.parse()?, ranks.is_some().then_some(&all))?.into(), b))
        })
    }

    #[staticmethod]
    fn generate(
        py: Python,
        name: &str,
        dtype: &str,
        device: &str,
        ranks: Option<Ranks>,
    ) -> PyResult<Self> {
        let all = or_alone(ranks.clone());
        build(py, || {
            let own = erased::Matrix::generate(name, dtype.parse()?, &mut |rows| all.share(rows))?;
            own.placed(device.parse()?, ranks.is_some().then_some(&all))
        })
    }

    #[getter]
    fn dtype(&self) -> &'static str {
        self.inner.facts().dtype.as_str()
    }

    #[getter]
    fn device(&self) -> String {
        self.inner.facts().device.to_string()
    }

    #[getter]
    fn shape(&self) -> (usize, usize) {
        self.inner.facts().shape
    }

    #[getter]
    fn nnz(&self) -> usize {
        self.inner.facts().nnz
    }

    #[getter]
    fn block_size(&self) -> usize {
        self.inner.facts().block_size
    }

    #[getter]
    fn ranks(&self) -> Option<Ranks> {
        self.inner.facts().ranks.clone().map(Ranks)
    }

    /// The ends of this rank's rows.
    #[getter]
    fn rows(&self) -> (usize, usize) {
        let rows = &self.inner.facts().local_rows;
        (rows.start, rows.end)
    }

    /// The ends of this rank's columns.
    #[getter]
    fn columns(&self) -> (usize, usize) {
        let columns = &self.inner.facts().local_columns;
        (columns.start, columns.end)
    }

    #[getter]
    fn local_nnz(&self) -> usize {
        self.inner.facts().local_nnz
    }

    #[getter]
    fn nbytes(&self) -> usize {
        self.inner.facts().bytes
    }

    #[getter]
    fn is_prepared(&self) -> bool {
        self.inner.facts().is_prepared
    }

    #[getter]
    fn was_reordered(&self) -> bool {
        self.inner.facts().was_reordered
    }

    fn is_same(&self, other: &Self) -> bool {
        self.inner.is_same(&other.inner)
    }

    /// Takes the ends of the addresses that a result would be written to.
    fn require_apart(&self, py: Python, start: usize, end: usize) -> PyResult<()> {
        self.inner.require_apart(start..end).map_err(|error| raise(py, error))
    }

    fn distributed(
        &self,
        py: Python,
        ranks: Ranks,
        columns: Option<(usize, usize)>,
    ) -> PyResult<Self> {
        build(py, || self.inner.distributed(&ranks.0, columns.map(|(start, end)| start..end)))
    }

    fn local_part(&self, py: Python) -> PyResult<Self> {
        build(py, || self.inner.local_part())
    }

    fn prepared(&self, py: Python) -> PyResult<Self> {
        build(py, || self.inner.prepared())
    }

    fn promoted(&self, py: Python, dtype: &str) -> PyResult<Self> {
        build(py, || self.inner.promoted(dtype.parse()?))
    }

    fn to_device(&self, py: Python, device: &str) -> PyResult<Self> {
        let device = open(py, device)?;
        build(py, || self.inner.to_device(device))
    }

    fn transposed(&self, py: Python, conjugate: bool) -> PyResult<Self> {
        build(py, || self.inner.transposed(conjugate))
    }

    fn with_values(&self, py: Python, values: &Tensor) -> PyResult<Self> {
        build(py, || self.inner.with_values(values.vectors()?))
    }

    fn with_values_of(&self, py: Python, other: &Self) -> PyResult<Self> {
        build(py, || self.inner.with_values_of(&other.inner))
    }

    fn with_nodes(
        &self,
        py: Python,
        block_size: Option<usize>,
        coordinates: Option<&Tensor>,
        near_nullspace: Option<&Tensor>,
    ) -> PyResult<Self> {
        build(py, || {
            let coordinates = coordinates.map(Tensor::vectors).transpose()?;
            let near_nullspace = near_nullspace.map(Tensor::vectors).transpose()?;
            self.inner.with_nodes(block_size, coordinates.as_ref(), near_nullspace.as_ref())
        })
    }

    fn with_fields(&self, py: Python, labels: &Tensor) -> PyResult<Self> {
        build(py, || self.inner.with_fields(&labels.vectors()?))
    }

    fn multiply_matrix(&self, py: Python, other: &Self) -> PyResult<Self> {
        build(py, || self.inner.multiply_matrix(&other.inner))
    }

    /// y = α A x + β y, where x is a vector or a matrix.
    fn multiply_add(&self, py: Python, factors: Factors, x: &Tensor, y: &Tensor) -> PyResult<()> {
        native(py, || {
            self.inner.multiply_add(scalars::<Complex64>(factors), &x.vectors()?, &mut y.vectors()?)
        })
    }

    /// The same on the caller's stream, by default with α = 1 and β = 0, into `out` or a new vector.
    /// Returns `None`, and does nothing, unless the vectors are just what the matrix needs.
    fn multiply_directly<'py>(
        &self,
        shortcut: &Shortcut,
        factors: Option<Factors>,
        x: &Bound<'py, PyAny>,
        out: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let facts = self.inner.facts();
        with_scalar!(facts.dtype.as_str(), T => {
            let a = self.inner.typed::<T>().map_err(|error| raise(x.py(), error))?;
            let [alpha, beta] = scalars(factors.unwrap_or(((1.0, 0.0), (0.0, 0.0))));
            // SAFETY: the matrix was waited for when it was built, and `drop` waits on its behalf.
            unsafe {
                shortcut.product(facts.device, facts.shape, x, out, |x, y: ViewMut<T>| {
                    let start = y.view().as_ptr().addr();
                    self.inner.require_apart(start..start + y.len() * size_of::<T>())?;
                    self.ran_on_callers_stream.store(true, Relaxed);
                    a.multiply_add(alpha, x, beta, y)
                })
            }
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
        native(py, || {
            let (own_offsets, own_columns, own_values) = self.inner.to_csr()?;
            offsets.array::<u64>("int64")?.view_mut().copy_from((&own_offsets).into())?;
            columns.array::<u32>("int32")?.view_mut().copy_from((&own_columns).into())?;
            values.vectors()?.copy_from(&own_values)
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
        native(py, || {
            let options = WriteOptions::new().layout(layout.parse()?).symmetry(symmetry.parse()?);
            let options =
                field.map_or(Ok(options), |field| field.parse().map(|it| options.field(it)))?;
            self.inner.write(&path, options)
        })
    }
}
