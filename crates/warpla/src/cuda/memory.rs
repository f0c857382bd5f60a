//! Pooled device memory, and copies within it.

use std::ptr::null_mut;

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED;
use cudarc::driver::sys::{self, CUresult};

use super::driver::{call, check};
use super::recording::{self, Spare};
use super::{Gpu, Hardware};
use crate::{Error, Result};

/// A pool that keeps what is freed, because mapping fresh memory would dominate a set-up.
pub(super) fn create_pool(hardware: &Hardware) -> Result<Option<sys::CUmemoryPool>> {
    if hardware.attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED)? == 0 {
        return Ok(None);
    }
    // The leading fields of `CUmemPoolProps`, whose Rust spelling changes between CUDA versions.
    let mut properties = [0u64; size_of::<sys::CUmemPoolProps>() / 8];
    bytemuck::cast_slice_mut(&mut properties)[..4].copy_from_slice(&[
        sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED as i32,
        0, // not exportable
        sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32,
        hardware.handle,
    ]);
    let mut pool = null_mut();
    let mut keep_all = u64::MAX;
    call!(cuMemPoolCreate(&mut pool, properties.as_ptr().cast()))?;
    let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
    call!(cuMemPoolSetAttribute(pool, threshold, (&raw mut keep_all).cast()))?;
    Ok(Some(pool))
}

/// Device memory that is freed, in stream order, when dropped.
pub(crate) struct Allocation {
    gpu: &'static Gpu,
    pub address: u64,
    pub(super) bytes: usize,
}

impl Allocation {
    pub(super) fn of_spare(gpu: &'static Gpu, Spare { address, bytes }: Spare) -> Self {
        Self { gpu, address, bytes }
    }

    pub(super) fn into_spare(self) -> Spare {
        let kept = std::mem::ManuallyDrop::new(self);
        Spare { address: kept.address, bytes: kept.bytes }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if recording::is_recording(self.gpu) {
            // A graph has fixed addresses, so memory that is freed while recording goes to its
            // scratch.
            recording::keep(Spare { address: self.address, bytes: self.bytes });
        } else if let Ok(_entered) = self.gpu.enter() {
            let _ = match self.gpu.pool {
                Some(_) => call!(cuMemFreeAsync(self.address, self.gpu.stream())),
                None => self.gpu.synchronize().and_then(|()| call!(cuMemFree_v2(self.address))),
            };
        }
    }
}

impl Gpu {
    pub fn allocate(&'static self, bytes: usize) -> Result<Allocation> {
        if let Some(spare) =
            recording::is_recording(self).then(|| recording::reuse(bytes)).flatten()
        {
            return Ok(Allocation::of_spare(self, spare));
        }
        let _entered = self.enter()?;
        let out_of_memory =
            || Error::OutOfMemory { device: format!("cuda:{}", self.ordinal), bytes };
        if bytes as u64 > self.hardware.memory {
            return Err(out_of_memory());
        }
        let mut address = 0;
        // SAFETY: the pool and the stream live as long as the process.
        let status = unsafe {
            match self.pool {
                Some(pool) => {
                    sys::cuMemAllocFromPoolAsync(&mut address, bytes, pool, self.stream())
                }
                None => sys::cuMemAlloc_v2(&mut address, bytes),
            }
        };
        if status as u32 == CUresult::CUDA_ERROR_OUT_OF_MEMORY as u32 {
            return Err(out_of_memory());
        }
        check(status, "allocating device memory")?;
        Ok(Allocation { gpu: self, address, bytes })
    }

    /// Hands the pool's unused memory back to the driver, and the pinned memory too.
    pub fn release_memory(&self) -> Result<()> {
        super::lock(&self.idle_lanes).clear();
        self.synchronize()?;
        let _entered = self.enter()?;
        self.pool.map_or(Ok(()), |pool| call!(cuMemPoolTrimTo(pool, 0)))
    }

    /// # Safety
    /// `target` must start `bytes` writable bytes on this GPU.
    pub unsafe fn set_bytes(&self, target: u64, value: u8, bytes: usize) -> Result<()> {
        let _entered = self.enter()?;
        recording::if_recording(self, |chain| chain.set_bytes(target, value, bytes))
            .unwrap_or_else(|| call!(cuMemsetD8Async(target, value, bytes, self.stream())))
    }

    /// # Safety
    /// Both addresses must start `bytes` bytes on this GPU, not overlapping.
    pub unsafe fn copy(&self, source: u64, target: u64, bytes: usize) -> Result<()> {
        let _entered = self.enter()?;
        recording::if_recording(self, |chain| chain.copy(source, target, bytes))
            .unwrap_or_else(|| call!(cuMemcpyDtoDAsync_v2(target, source, bytes, self.stream())))
    }
}
