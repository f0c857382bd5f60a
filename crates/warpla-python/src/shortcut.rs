//! The short way to a product: vectors that need no conversion, on the caller's own stream.
//!
//! A small product takes a few microseconds, so every attribute that is read here counts.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::tensor::Tensor;

/// One library's vectors of one type on one device, each in that library's own terms.
#[pyclass(frozen, module = "warpla._core")]
pub struct Shortcut {
    library: Library,
    dtype: Py<PyAny>,
    device: Py<PyAny>,
    empty: Py<PyAny>,
    stream_of: Py<PyAny>,
}

enum Library {
    Numpy,
    Cupy,
    Torch { strided: Py<PyAny> },
}

#[pymethods]
impl Shortcut {
    /// `empty` maps a length to a new vector, and `stream_of` a GPU's number to its current stream.
    #[new]
    fn new(
        module: &Bound<PyModule>,
        dtype: Py<PyAny>,
        device: Py<PyAny>,
        empty: Py<PyAny>,
        stream_of: Py<PyAny>,
    ) -> PyResult<Self> {
        let library = match &*module.name()?.to_cow()? {
            "numpy" => Library::Numpy,
            "cupy" => Library::Cupy,
            _ => Library::Torch { strided: module.getattr("strided")?.unbind() },
        };
        Ok(Self { library, dtype, device, empty, stream_of })
    }
}

fn equal(found: Bound<PyAny>, wanted: &Py<PyAny>) -> PyResult<bool> {
    Ok(found.is(wanted) || found.eq(wanted)?)
}

impl Shortcut {
    /// Where an array of this library is, if it is such a vector, with `len` adjacent elements of
    /// `size` bytes.
    pub fn address(
        &self,
        array: &Bound<PyAny>,
        len: usize,
        size: usize,
    ) -> PyResult<Option<usize>> {
        let py = array.py();
        macro_rules! get {
            ($object:ident $(.$name:ident)+) => {
                $object$(.getattr(intern!(py, stringify!($name)))?)+
            };
        }
        if !equal(get!(array.dtype), &self.dtype)? {
            return Ok(None);
        }
        let is_vector = || -> PyResult<bool> {
            let strides = get!(array.strides).cast_into::<PyTuple>()?;
            let is_flat =
                strides.len() == 1 && strides.get_item(0)?.extract::<isize>()? == size as isize;
            Ok(is_flat && array.len()? == len)
        };
        match &self.library {
            Library::Numpy if is_vector()? && get!(array.flags.carray).is_truthy()? => {
                Ok(Some(Tensor::new(py, &get!(array.__dlpack__).call0()?)?.address))
            }
            Library::Cupy if is_vector()? => {
                let memory = get!(array.data);
                let is_here = equal(get!(memory.device_id), &self.device)?;
                is_here.then(|| get!(memory.ptr).extract()).transpose()
            }
            Library::Torch { strided } if get!(array.layout).is(strided) => {
                let fits = get!(array.shape).eq((len,))?
                    && equal(get!(array.device), &self.device)?
                    && get!(array.is_contiguous).call0()?.is_truthy()?
                    && !get!(array.requires_grad).is_truthy()?
                    && !get!(array.is_conj).call0()?.is_truthy()?
                    && !get!(array.is_neg).call0()?.is_truthy()?;
                fits.then(|| get!(array.data_ptr).call0()?.extract()).transpose()
            }
            _ => Ok(None),
        }
    }

    pub fn empty<'py>(&self, py: Python<'py>, len: usize) -> PyResult<Bound<'py, PyAny>> {
        self.empty.bind(py).call1((len,))
    }

    pub fn current_stream(&self, py: Python, ordinal: usize) -> PyResult<usize> {
        let stream = self.stream_of.bind(py).call1((ordinal,))?;
        match self.library {
            Library::Cupy => stream.getattr(intern!(py, "ptr"))?.extract(),
            _ => stream.extract(),
        }
    }
}
