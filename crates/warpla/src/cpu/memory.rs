//! Host allocations that grow with the input. Each gives an error where `Vec`'s own would abort.

use crate::headroom::{fallibly, require_room};
use crate::{Error, Result, interrupt};

/// An allocation of at least this size checks for Ctrl-C, since a long pass is likely to follow.
const LARGE_BYTES: usize = 1 << 20;

fn before_allocating<T>(len: usize) -> Result<()> {
    if len.saturating_mul(size_of::<T>()) >= LARGE_BYTES { interrupt::check() } else { Ok(()) }
}

/// A vector of zeros. Pages are mapped on first use.
pub fn zeros<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    before_allocating::<T>(len)?;
    let mut vector =
        fallibly(|| bytemuck::try_zeroed_vec(len)).map_err(|()| Error::no_room_for::<T>(len))?;
    prefer_huge_pages(&mut vector);
    Ok(vector)
}

/// A fallible `Vec::with_capacity`.
pub(crate) fn with_capacity<T>(len: usize) -> Result<Vec<T>> {
    before_allocating::<T>(len)?;
    let mut vector = Vec::new();
    fallibly(|| vector.try_reserve_exact(len)).map_err(|_| Error::no_room_for::<T>(len))?;
    prefer_huge_pages(vector.spare_capacity_mut());
    Ok(vector)
}

/// A fallible `vec![value; len]`.
pub(crate) fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>> {
    let mut vector = with_capacity(len)?;
    vector.resize(len, value);
    Ok(vector)
}

/// A fallible `slice::to_vec`.
pub(crate) fn copied<T: Clone>(elements: &[T]) -> Result<Vec<T>> {
    let mut vector = with_capacity(elements.len())?;
    vector.extend_from_slice(elements);
    Ok(vector)
}

/// A fallible `slice::concat`.
pub(crate) fn concat<T: Clone>(lists: &[Vec<T>]) -> Result<Vec<T>> {
    let mut vector = with_capacity(lists.iter().map(Vec::len).sum())?;
    lists.iter().for_each(|list| vector.extend_from_slice(list));
    Ok(vector)
}

/// A fallible `Vec::reserve`.
#[inline]
pub(crate) fn reserve<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
    #[cold]
    fn grow<T>(vector: &mut Vec<T>, more: usize) -> Result<()> {
        let len = vector.len().saturating_add(more).max(2 * vector.capacity());
        before_allocating::<T>(len)?;
        fallibly(|| vector.try_reserve(more)).map_err(|_| Error::no_room_for::<T>(len))
    }
    if vector.capacity() - vector.len() >= more { Ok(()) } else { grow(vector, more) }
}

/// A fallible `Vec::push`.
#[inline]
pub(crate) fn push<T>(vector: &mut Vec<T>, element: T) -> Result<()> {
    reserve(vector, 1).map(|()| vector.push(element))
}

/// A fallible `Vec::extend`.
#[inline]
pub fn extend<T>(vector: &mut Vec<T>, elements: impl IntoIterator<Item = T>) -> Result<()> {
    let mut elements = elements.into_iter();
    let (least, most) = elements.size_hint();
    reserve(vector, least)?;
    if most.is_some_and(|most| most <= vector.capacity() - vector.len()) {
        vector.extend(elements);
        return Ok(());
    }
    elements.try_for_each(|element| push(vector, element))
}

/// Collects the elements, and returns an error instead of aborting if memory runs out.
pub fn listed<T>(elements: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    extend(&mut vector, elements).map(|()| vector)
}

/// Collects results up to the first error, and returns an error if memory runs out. It ignores the
/// iterator's size hint, and allocates only as elements arrive.
pub fn collect<T>(elements: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut vector = Vec::new();
    elements.into_iter().try_for_each(|element| push(&mut vector, element?)).map(|()| vector)
}

/// A fallible `slice::sort_by_key`, whose scratch space is at most a copy of the elements.
///
/// A long slice is sorted in runs of doubling length, with checks for Ctrl-C in between. The
/// standard sort detects the sorted halves, and only has to merge them.
#[inline]
pub(crate) fn sort_stably<T, K: Ord>(elements: &mut [T], key: impl Fn(&T) -> K) -> Result<()> {
    const SHORTEST_RUN: usize = 1 << 17;
    require_room(size_of_val(elements))?;
    let mut run = SHORTEST_RUN;
    while run < elements.len() {
        for part in elements.chunks_mut(run) {
            part.sort_by_key(&key);
            interrupt::check()?;
        }
        run *= 2;
    }
    elements.sort_by_key(key);
    Ok(())
}

/// Asks for huge pages, because faulting memory in 4 KiB at a time costs more than filling it.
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

/// Prefetches an element that will be read soon. The position may be out of bounds.
#[inline(always)]
pub fn prefetch<E>(elements: &[E], position: usize) {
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

/// Prefetches for an array that is read in order, `N` elements at a time. The hardware prefetcher
/// looks too little ahead for a few cores to saturate the memory's bandwidth.
#[inline(always)]
pub(crate) fn prefetch_ahead<const N: usize, E>(elements: &[E], position: usize) {
    const AHEAD: usize = 768;
    const LINE: usize = 64;
    for offset in (0..N).step_by(LINE / size_of::<E>()) {
        prefetch(elements, position + AHEAD + offset);
    }
}

/// Copies with stores that bypass the caches. A device reads such memory faster than lines that a
/// core has just written.
pub(crate) fn copy_past_caches(source: &[u8], target: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};

        let (head, words, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(target);
        let (source_head, rest) = source.split_at(head.len());
        let (source_words, source_tail) = rest.split_at(size_of_val(words));
        head.copy_from_slice(source_head);
        tail.copy_from_slice(source_tail);
        // SAFETY: each word is aligned and borrowed, and the fence comes before any other access.
        unsafe {
            for (word, bytes) in words.iter_mut().zip(source_words.chunks_exact(16)) {
                _mm_stream_si128(word, bytemuck::pod_read_unaligned(bytes));
            }
            _mm_sfence();
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    target.copy_from_slice(source);
}
