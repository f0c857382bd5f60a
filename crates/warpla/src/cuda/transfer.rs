//! Copies between the host and a GPU.
//!
//! The bus reads and writes only pinned memory at its full speed. The driver passes other memory
//! through a pinned buffer on one thread, at a seventh of that speed on an H200's host. So a long
//! copy is cut into pieces, and several threads take those through pinned memory of their own.
//! Where none is to be had, the driver does the copy.

use std::ptr::from_mut;
use std::sync::Mutex;

use cudarc::driver::sys;

use super::driver::call;
use super::{Gpu, Lane, lock};
use crate::{Error, Result, cpu};

/// A piece takes the bus some 20 µs, which is long beside a call of the driver.
const PIECE_BYTES: usize = 1 << 20;
/// So many threads copy within host memory faster than the bus can follow.
const MOST_THREADS: usize = 12;
/// A shorter copy is left to the driver.
const LEAST_STAGED_BYTES: usize = 2 << 20;

impl Gpu {
    /// # Safety
    /// `target` must start `source.len()` writable bytes on this GPU.
    pub unsafe fn upload(&'static self, source: &[u8], target: u64) -> Result<()> {
        let _entered = self.enter()?;
        let upload = |source: &[u8], target: u64| {
            let _entered = self.enter()?;
            call!(cuMemcpyHtoDAsync_v2(
                target,
                source.as_ptr().cast(),
                source.len(),
                self.stream()
            ))?;
            // The copy is asynchronous if the source is pinned, and must end before the borrow does.
            self.synchronize()
        };
        if !is_worth_staging(source) {
            return upload(source, target);
        }
        let staged = self.share_out(source.chunks(PIECE_BYTES), |pinned, offset, piece| {
            let pinned = &mut pinned[..piece.len()];
            cpu::copy_past_caches(piece, pinned);
            upload(pinned, target + offset)
        });
        match staged {
            Err(Error::OutOfMemory { .. }) => upload(source, target),
            done => done,
        }
    }

    /// # Safety
    /// `source` must start `target.len()` bytes on this GPU.
    pub unsafe fn download(&'static self, source: u64, target: &mut [u8]) -> Result<()> {
        let _entered = self.enter()?;
        let download = |source: u64, target: &mut [u8]| {
            let _entered = self.enter()?;
            let start = target.as_mut_ptr().cast();
            call!(cuMemcpyDtoHAsync_v2(start, source, target.len(), self.stream()))?;
            self.synchronize()
        };
        if !is_worth_staging(target) {
            return download(source, target);
        }
        let staged = self.share_out(target.chunks_mut(PIECE_BYTES), |pinned, offset, piece| {
            let pinned = &mut pinned[..piece.len()];
            download(source + offset, pinned).map(|()| piece.copy_from_slice(pinned))
        });
        match staged {
            Err(Error::OutOfMemory { .. }) => download(source, target),
            done => done,
        }
    }

    /// Calls `transfer(pinned memory, the piece's offset, piece)` for each piece, on several lanes.
    /// Ctrl-C does not cut it short, so that no array is left half written.
    fn share_out<Piece>(
        &'static self,
        pieces: impl ExactSizeIterator<Item = Piece> + Send,
        transfer: impl Fn(&mut [u8], u64, Piece) -> Result<()> + Sync,
    ) -> Result<()> {
        // The lanes' streams are not ordered with this one, which may still be using the array.
        self.synchronize()?;
        let threads = pieces.len().min(cpu::threads()).min(MOST_THREADS);
        let queue = Mutex::new((0..).step_by(PIECE_BYTES).zip(pieces));
        let next = || lock(&queue).next();
        let take_part = |pinned: &mut [u8]| {
            std::iter::from_fn(next).try_for_each(|(offset, piece)| transfer(pinned, offset, piece))
        };
        cpu::map(0..threads, |_| Lane::with(self, PIECE_BYTES, take_part)).into_iter().collect()
    }
}

/// Whether the memory is long and not pinned.
fn is_worth_staging(memory: &[u8]) -> bool {
    // The driver leaves the type at zero for memory that it does not know.
    let mut memory_type = 0u32;
    let mut wanted = sys::CUpointer_attribute::CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    let mut answer = from_mut(&mut memory_type).cast();
    memory.len() >= LEAST_STAGED_BYTES
        && call!(cuPointerGetAttributes(1, &mut wanted, &mut answer, memory.as_ptr() as u64))
            .is_ok()
        && memory_type == 0
}
