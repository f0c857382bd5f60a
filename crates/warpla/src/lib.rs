//! Fast, verified sparse linear algebra, Markov chains and spectral transforms on NVIDIA GPUs and CPUs.
//!
//! Data knows its [`Device`], and work runs where the data is. Building needs no CUDA: the driver
//! and NVRTC are found at run time.
//!
//! ```
//! use warpla::{Device, DeviceChoice, gallery};
//!
//! let a = gallery::generate::<f64>("poisson3d:20")?;
//! let a = a.to_device(DeviceChoice::Auto.resolve(Device::CPU, a.nnz())?)?;
//! let b = vec![1.0; a.shape().0];
//!
//! let solution = warpla::solve(&a, &b)?;
//! assert!(solution.report.residual <= 1e-8);
//! let x: Vec<f64> = solution.x.to_vec()?;
//! # Ok::<(), warpla::Error>(())
//! ```

// Each group uses only the groups above it.
mod error;
mod headroom;
mod interrupt;
mod named;
mod options;
mod process;
mod scalar;

mod cpu;
mod cuda;

mod array;
mod device;
pub mod interop;

mod primitives;

mod group;
mod operator;

pub mod batched;
mod sparse;
pub mod spectral;

mod graph;
mod krylov;

mod direct;

mod precond;

pub mod distributed;

mod solve;

pub mod markov;

pub mod gallery;
pub mod io;

/// For warpla's own crates. It is no part of the interface, and may change in any release.
#[doc(hidden)]
pub mod erased;

/// For warpla's own crates. It is no part of the interface, and may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::batched::saturation::saturation_curve;
    pub use crate::cpu::{available_memory, collect, extend, listed, prefetch, try_map, zeros};
    pub use crate::device::release_all_memory;
    pub use crate::group::wants_cuda_aware_mpi;
    pub use crate::headroom::Allocator;
    pub use crate::interrupt::check as check_interrupt;
    pub use crate::io::internal::*;
}

pub use array::{Array, View, ViewMut};
pub use device::{Device, DeviceChoice, DeviceInfo, devices};
pub use direct::Forecast;
pub use error::{Error, Result};
pub use graph::Ordering;
pub use interrupt::interruptible;
pub use krylov::{Method, Reason};
pub use num_complex::{Complex, Complex32, Complex64};
pub use operator::Operator;
pub use precond::{
    Amg, AmgOptions, Coarsening, Cpr, CprOptions, Direct, DirectOptions, Factors, FieldSplit,
    FieldSplitOptions, Form, Ilu, IluOptions, IluSummary, Jacobi, Precision, PreconditionerConfig,
    Summary,
};
pub use scalar::{Element, Index, Scalar};
pub use solve::{
    Attempt, Config, Controls, Preconditioner, Report, Solution, SolveOptions, Solver, Transpose,
    solve,
};
pub use sparse::{CsrArrays, Properties, SparseMatrix};
