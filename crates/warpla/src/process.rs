//! Noticing a `fork`, which neither threads nor CUDA survive.

/// This process's id. It is remembered, because a system call would be much of a small product.
#[cfg(target_os = "linux")]
pub(crate) fn id() -> u32 {
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::Relaxed;

    static KNOWN: AtomicU32 = AtomicU32::new(0);
    extern "C" fn forget() {
        KNOWN.store(0, Relaxed);
    }
    if let known @ 1.. = KNOWN.load(Relaxed) {
        return known;
    }
    let id = std::process::id();
    // SAFETY: the handler only stores to an atomic, which is allowed in a forked child.
    if unsafe { libc::pthread_atfork(None, None, Some(forget)) } == 0 {
        KNOWN.store(id, Relaxed);
    }
    id
}

#[cfg(not(target_os = "linux"))]
pub(crate) use std::process::id;
