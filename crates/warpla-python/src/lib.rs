//! `warpla._core`: the library's `erased` layer and its other jobs, as Python objects.
//!
//! The Python half recognises the caller's array libraries and converts their arguments. This half
//! sees only contiguous DLPack tensors of the right type.

mod batched;
mod callable;
mod dtype;
mod errors;
mod markov;
mod matrix;
mod model;
mod preconditioner;
mod ranks;
mod shortcut;
mod solver;
mod spectral;
mod tensor;
mod vectors;

use std::ffi::OsString;
use std::path::PathBuf;

use errors::{native, raise};
use pyo3::prelude::*;
use ranks::{Ranks, or_alone};
use warpla::internal::Allocator;
use warpla::{Device, DeviceChoice, Error, interop};

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Opens a device by its full name.
fn open(py: Python, name: &str) -> PyResult<Device> {
    native(py, || name.parse::<DeviceChoice>()?.resolve(Device::CPU, 0))
}

/// Before memory that a caller's stream has used is freed: warpla's own stream knows of no other.
/// If this fails, the memory must be leaked.
fn wait_for_callers(device: Device) -> bool {
    let wait = |py: Python| py.detach(|| interop::synchronize_all_streams(device));
    device == Device::CPU || matches!(Python::try_attach(wait), Some(Ok(())))
}

/// Each device's name, model, memory and problem.
#[pyfunction]
fn devices(py: Python) -> Vec<(String, String, u64, Option<String>)> {
    let all = py.detach(warpla::devices);
    all.into_iter().map(|info| (info.device, info.name, info.memory, info.problem)).collect()
}

#[pyfunction]
#[pyo3(signature = (choice, data, entries, ranks=None))]
fn choose_device(
    py: Python,
    choice: &str,
    data: &str,
    entries: usize,
    ranks: Option<Ranks>,
) -> PyResult<String> {
    let data = open(py, data)?;
    native(py, || match choice.parse::<DeviceChoice>()? {
        choice if data == Device::CPU => or_alone(ranks).device(choice, entries),
        choice => choice.resolve(data, entries),
    })
    .map(|device| device.to_string())
}

#[pyfunction]
fn stream(py: Python, device: &str) -> PyResult<Option<usize>> {
    open(py, device).map(interop::stream)
}

/// Makes later work on one stream wait for the work already given to another.
#[pyfunction]
fn order_streams(py: Python, device: &str, earlier: usize, later: usize) -> PyResult<()> {
    // SAFETY: the Python half passes warpla's stream and the caller's current one.
    unsafe { interop::order_streams(open(py, device)?, earlier, later) }
        .map_err(|error| raise(py, error))
}

#[pyfunction]
fn synchronize(py: Python, device: &str) -> PyResult<()> {
    let device = open(py, device)?;
    native(py, || device.synchronize())
}

#[pyfunction]
fn release_memory(py: Python, device: &str) -> PyResult<()> {
    if device == "auto" {
        return native(py, warpla::internal::release_all_memory);
    }
    let device = open(py, device)?;
    native(py, || device.release_memory())
}

#[pyfunction]
fn add_nvrtc_folder(folder: PathBuf) {
    interop::add_nvrtc_folder(folder);
}

#[pyfunction]
fn run_command(py: Python, arguments: Vec<OsString>, start_mpi: Py<PyAny>) -> u8 {
    let start_mpi = || {
        Python::attach(|py| {
            let ranks = start_mpi.call0(py).and_then(|ranks| Ok(ranks.extract::<Ranks>(py)?.0));
            ranks.map_err(|exception| Error::InvalidInput(exception.value(py).to_string()))
        })
    };
    py.detach(|| warpla_commands::run(arguments, start_mpi))
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::{
        add_nvrtc_folder, batched::invert_directly, batched::run_batch, batched::saturation_curve,
        callable::Callable, choose_device, devices, markov::Chain, markov::ChainBuilder,
        matrix::Matrix, model::Model, order_streams, preconditioner::Preconditioner, ranks::Ranks,
        release_memory, run_command, shortcut::Shortcut, solver::Solver, spectral::DirectTransform,
        spectral::Transform, spectral::analyze, spectral::analyze_sbox, spectral::best_polarity,
        stream, synchronize, tensor::Tensor, vectors::read_vector,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::Allocator::keep_headroom();
        Ok(())
    }
}
