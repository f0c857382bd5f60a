//! The ranks of an mpi4py communicator.
//!
//! mpi4py is called from here and not from Python, where Ctrl-C could leave a message in flight.

use pyo3::intern;
use pyo3::prelude::*;
use warpla::distributed::{self, Communicator};
use warpla::internal::wants_cuda_aware_mpi;
use warpla::{Error, View, ViewMut};

use crate::errors::native;

#[derive(FromPyObject)]
struct Mpi4py {
    /// A copy, which keeps warpla's messages apart from the program's own.
    comm: Py<PyAny>,
    /// Makes a buffer of an address and a length.
    buffer_at: Py<PyAny>,
    byte: Py<PyAny>,
    wait_for_all: Py<PyAny>,
    rank: usize,
    size: usize,
    local_rank: usize,
    local_size: usize,
}

struct Adapter {
    mpi: Mpi4py,
    is_cuda_aware: bool,
}

fn calling<R>(call: impl FnOnce(Python) -> PyResult<R>) -> warpla::Result<R> {
    Python::attach(call).map_err(|exception| Error::Operator(exception.into()))
}

impl Adapter {
    fn message(&self, py: Python, bytes: View<u8>) -> PyResult<(Py<PyAny>, &Py<PyAny>)> {
        Ok((self.mpi.buffer_at.call1(py, (bytes.as_ptr() as usize, bytes.len()))?, &self.mpi.byte))
    }
}

impl Communicator for Adapter {
    fn rank(&self) -> usize {
        self.mpi.rank
    }

    fn size(&self) -> usize {
        self.mpi.size
    }

    fn local_rank(&self) -> usize {
        self.mpi.local_rank
    }

    fn local_size(&self) -> usize {
        self.mpi.local_size
    }

    fn is_cuda_aware(&self) -> bool {
        self.is_cuda_aware
    }

    fn all_gather(&self, own: &[u8], all: &mut [u8]) -> warpla::Result<()> {
        calling(|py| {
            let buffers =
                (self.message(py, own.into())?, self.message(py, ViewMut::from(all).view())?);
            self.mpi.comm.call_method1(py, intern!(py, "Allgather"), buffers).map(drop)
        })
    }

    fn exchange(
        &self,
        sends: &[(usize, View<u8>)],
        receives: &mut [(usize, ViewMut<u8>)],
        meanwhile: &mut dyn FnMut(),
    ) -> warpla::Result<()> {
        let mut requests = Vec::new();
        let started = calling(|py| {
            let incoming =
                receives.iter().map(|(rank, bytes)| (intern!(py, "Irecv"), rank, bytes.view()));
            let outgoing = sends.iter().map(|(rank, bytes)| (intern!(py, "Isend"), rank, *bytes));
            for (start, rank, bytes) in incoming.chain(outgoing) {
                requests.push(self.mpi.comm.call_method1(
                    py,
                    start,
                    (self.message(py, bytes)?, rank),
                )?);
            }
            Ok(())
        });
        meanwhile();
        started.and(calling(|py| self.mpi.wait_for_all.call1(py, (requests,)).map(drop)))
    }
}

#[pyclass(frozen, from_py_object, module = "warpla._core")]
#[derive(Clone, Default)]
pub struct Ranks(pub distributed::Ranks);

/// No ranks stand for this process alone.
pub fn or_alone(ranks: Option<Ranks>) -> distributed::Ranks {
    ranks.unwrap_or_default().0
}

#[pymethods]
impl Ranks {
    #[new]
    fn new(py: Python, mpi: Mpi4py) -> PyResult<Self> {
        native(py, || {
            let wanted = wants_cuda_aware_mpi();
            let ranks =
                distributed::Ranks::new(Adapter { mpi, is_cuda_aware: matches!(wanted, Ok(true)) });
            ranks.together(|| wanted).map(|_| Self(ranks.clone()))
        })
    }

    #[getter]
    fn rank(&self) -> usize {
        self.0.rank()
    }

    /// The ends of this rank's part of so many rows, if they are split evenly.
    fn share(&self, rows: usize) -> (usize, usize) {
        let own = self.0.share(rows);
        (own.start, own.end)
    }

    /// Calls `work`. If that raises on one rank, this does on all.
    fn together(&self, py: Python, work: Py<PyAny>) -> PyResult<Py<PyAny>> {
        native(py, || self.0.together(|| calling(|py| work.call0(py))))
    }

    /// Each rank's number. It is for use within `together`.
    fn gather(&self, py: Python, own: usize) -> PyResult<Vec<usize>> {
        native(py, || self.0.gather(&[own]))
    }
}
