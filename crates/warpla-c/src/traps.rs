//! The caller's floating-point traps, as from gfortran's `-ffpe-trap` or PETSc's `-fp_trap`.
//!
//! warpla lets infinities and NaN arise and then tests for them, and SIMD lanes that it discards may
//! hold anything. So it runs with no traps. Its threads start within such a call, and inherit that.

use std::ffi::c_int;

/// Room for a `fenv_t`, which has at most 32 bytes on the platforms that warpla supports.
#[repr(C, align(16))]
struct Environment([u8; 64]);

unsafe extern "C" {
    fn feholdexcept(saved: *mut Environment) -> c_int;
    fn fesetenv(saved: *const Environment) -> c_int;
}

/// Runs `work`, which must not unwind. The caller's traps and flags are then as they were.
pub(crate) fn without_traps<R>(work: impl FnOnce() -> R) -> R {
    let mut saved = Environment([0; 64]);
    // SAFETY: there is room for the environment.
    unsafe { feholdexcept(&mut saved) };
    let result = work();
    // SAFETY: it has been saved above.
    unsafe { fesetenv(&saved) };
    result
}
