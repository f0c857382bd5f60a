//! Large host allocations.

use crate::{Error, Result};

/// A vector of zeros, or an error where `vec!` would abort. Pages are mapped on first use.
pub(crate) fn zeros<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    let mut vector = bytemuck::try_zeroed_vec(len).map_err(|()| no_room_for::<T>(len))?;
    prefer_huge_pages(&mut vector);
    Ok(vector)
}

/// `Vec::reserve`, with an error where that would abort.
#[inline]
pub(crate) fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    let len = vector.len().saturating_add(more).max(2 * vector.capacity());
    vector.try_reserve(more).map_err(|_| no_room_for::<T>(len))
}

/// The same for `Vec::push`.
#[inline]
pub(crate) fn push<T>(vector: &mut Vec<T>, element: T) -> Result<()> {
    reserve(vector, 1).map(|()| vector.push(element))
}

/// The same for `collect`. It takes memory only as elements arrive, whatever was promised.
pub(crate) fn collect<T>(elements: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    elements.into_iter().try_for_each(|element| push(&mut vector, element?)).map(|()| vector)
}

#[cold]
fn no_room_for<T>(len: usize) -> Error {
    Error::OutOfMemory { device: "cpu".into(), bytes: len.saturating_mul(size_of::<T>()) }
}

/// Faulting memory in 4 KiB at a time costs more than filling it.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<T>(memory: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = (memory.as_mut_ptr() as usize).next_multiple_of(HUGE_PAGE);
    let end = memory.as_mut_ptr_range().end as usize / HUGE_PAGE * HUGE_PAGE;
    if start < end {
        // SAFETY: the range lies within `memory`, and the advice changes no contents.
        unsafe { libc::madvise(start as *mut _, end - start, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<T>(_: &mut [T]) {}

/// Asks for an element that will be read soon. It need not exist.
#[inline(always)]
pub(crate) fn prefetch<E>(elements: &[E], position: usize) {
    prefetch_address(elements.as_ptr().wrapping_add(position).cast());
}

#[inline(always)]
pub(crate) fn prefetch_address(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and never faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast())
    };
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// For a stream that is being read `N` elements at a time. The hardware alone looks too little
/// ahead for a few cores to use the memory's bandwidth.
#[inline(always)]
pub(crate) fn prefetch_ahead<const N: usize, E>(elements: &[E], position: usize) {
    const AHEAD: usize = 768;
    const LINE: usize = 64;
    for offset in (0..N).step_by(LINE / size_of::<E>()) {
        prefetch(elements, position + AHEAD + offset);
    }
}
