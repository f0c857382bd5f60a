//! The caller's arrays, on the host or on a GPU.

use std::ffi::c_void;
use std::ptr::null_mut;

use warpla::erased::{DType, Vectors};
use warpla::{Array, Complex32, Complex64, Device, Element, Result, interop};

use crate::arguments::{Choice, length, require, size};

/// The kinds of memory.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum Location {
    /// The host's.
    Host = 0,
    /// A GPU's, in its primary context, which is the one that the CUDA runtime uses.
    Cuda = 1,
}

impl Choice for Location {
    const NAME: &str = "warpla_location";
    const ALL: &[Self] = &[Self::Host, Self::Cuda];
}

/// Where some arrays are. With zeros throughout, they are on the host.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Memory {
    /// A `warpla_location`.
    pub location: i32,
    /// The GPU's number, as for `cudaSetDevice`.
    pub gpu: i32,
    /// The `cudaStream_t` whose work warpla waits for before it touches the arrays. Null is the
    /// legacy default stream.
    pub stream: *mut c_void,
}

impl Default for Memory {
    fn default() -> Self {
        Self { location: Location::Host as i32, gpu: 0, stream: null_mut() }
    }
}

impl Memory {
    /// Runs `work`, which may use arrays here, and waits until it has done with them.
    ///
    /// # Safety
    /// The stream must be a live one of the GPU.
    pub(crate) unsafe fn lend<R>(&self, work: impl FnOnce(Arrays) -> Result<R>) -> Result<R> {
        // SAFETY: the caller's promise.
        let device = unsafe { self.after_callers_work() }?;
        let result = work(Arrays(device));
        let waited = device.synchronize();
        result.and_then(|result| waited.map(|()| result))
    }

    /// The same, but it is the caller's stream that waits, and not the host.
    ///
    /// # Safety
    /// The stream must be a live one of the GPU.
    pub(crate) unsafe fn lend_in_stream_order(
        &self,
        work: impl FnOnce(Arrays) -> Result<()>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let device = unsafe { self.after_callers_work() }?;
        let result = work(Arrays(device));
        let Some(own) = interop::stream(device) else { return result };
        // SAFETY: the caller's promise.
        result.and(unsafe { interop::order_streams(device, own, self.stream.addr()) })
    }

    /// The device, whose later work waits for what the caller has given to the stream.
    unsafe fn after_callers_work(&self) -> Result<Device> {
        let device = match Location::decode(self.location, "location")? {
            Location::Host => Device::CPU,
            Location::Cuda => Device::cuda(size(self.gpu, "gpu")?)?,
        };
        if let Some(own) = interop::stream(device) {
            // SAFETY: the caller's promise.
            unsafe { interop::order_streams(device, self.stream.addr(), own) }?;
        }
        Ok(device)
    }
}

/// Wraps the caller's arrays on one device, without a copy.
#[derive(Clone, Copy)]
pub(crate) struct Arrays(Device);

impl Arrays {
    /// # Safety
    /// Unless it is null, `start` must point to `len` elements on the device, which outlive the result.
    pub unsafe fn array<E: Element>(
        self,
        start: *const c_void,
        len: usize,
        name: &str,
    ) -> Result<Array<E>> {
        let Self(device) = self;
        length(&[len, size_of::<E>()], name)?;
        // A GPU loads a complex number in one instruction, which needs it aligned to its size.
        let alignment = if device == Device::CPU { align_of::<E>() } else { size_of::<E>() };
        if len > 0 {
            require!(!start.is_null(), "{name} is null");
            require!(
                start.addr().is_multiple_of(alignment),
                "{name} is not aligned to {alignment} bytes"
            );
        }
        // SAFETY: the caller's promise, and the checks above.
        Ok(unsafe { Array::from_foreign(device, start.cast_mut().cast(), len, ()) })
    }

    /// `count` interleaved vectors.
    ///
    /// # Safety
    /// As for [`array`](Self::array), with `rows * count` elements.
    pub unsafe fn vectors(
        self,
        dtype: DType,
        start: *const c_void,
        (rows, count): (usize, usize),
        name: &str,
    ) -> Result<Vectors> {
        let len = length(&[rows, count], name)?;
        // SAFETY: the caller's promise.
        Ok(unsafe {
            match dtype {
                DType::Float32 => Vectors::new(self.array::<f32>(start, len, name)?, count),
                DType::Float64 => Vectors::new(self.array::<f64>(start, len, name)?, count),
                DType::Complex64 => Vectors::new(self.array::<Complex32>(start, len, name)?, count),
                DType::Complex128 => {
                    Vectors::new(self.array::<Complex64>(start, len, name)?, count)
                }
            }
        })
    }
}
