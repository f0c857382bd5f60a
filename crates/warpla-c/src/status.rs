//! Errors and panics, as codes with a message for each thread.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Once;

use warpla::distributed::Ranks;
use warpla::internal::Allocator;
use warpla::{Error, Result};

use crate::traps::without_traps;

/// How a call has ended. `warpla_last_error` explains any status but the first.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    /// It has succeeded.
    Ok = 0,
    /// A solve has missed its tolerance. It has still stored its result and its best iterate.
    NotConverged = 1,
    /// A pointer, size, index or option cannot be right.
    InvalidInput = 2,
    /// The matrix or a vector holds NaN or infinity.
    NotFinite = 3,
    /// A preconditioner has met a zero pivot, or the direct solver a singular matrix.
    Singular = 4,
    /// An allocation has failed, or the preconditioner would outgrow its memory budget.
    OutOfMemory = 5,
    /// A GPU cannot be used, or CUDA has reported a failure.
    DeviceError = 6,
    /// A function of the caller's has failed, or warpla has a bug.
    Failed = 7,
}

impl From<&Error> for Status {
    fn from(error: &Error) -> Self {
        match error {
            Error::NotConverged(_) => Self::NotConverged,
            Error::InvalidInput(_) | Error::Overflow(_) => Self::InvalidInput,
            Error::NotFinite { .. } => Self::NotFinite,
            Error::ZeroPivot { .. } | Error::Singular { .. } => Self::Singular,
            Error::OutOfMemory { .. } | Error::TooMuchFill { .. } => Self::OutOfMemory,
            Error::DeviceUnavailable(_) | Error::Cuda(_) => Self::DeviceError,
            _ => Self::Failed,
        }
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// The message of this thread's latest call that failed, in UTF-8, or "" if none has. It is valid
/// until another call fails on this thread.
#[unsafe(no_mangle)]
pub extern "C" fn warpla_last_error() -> *const c_char {
    // A thread that is ending has no storage left.
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Text for C, in which a null character would end it early.
pub(crate) fn c_string(text: impl ToString) -> CString {
    CString::new(text.to_string().replace('\0', "\\0")).unwrap_or_default()
}

/// Runs the body of an exported function.
pub(crate) fn guarded(work: impl FnOnce() -> Result<()>) -> Status {
    static HEADROOM: Once = Once::new();
    HEADROOM.call_once(Allocator::keep_headroom);
    let Err(error) = without_traps(|| without_panic(work)) else { return Status::Ok };
    let _ = LAST_ERROR.try_with(|message| message.replace(c_string(&error)));
    Status::from(&error)
}

/// Runs `work` on all ranks. If it fails or panics on one, it fails on all.
pub(crate) fn together<R>(ranks: &Ranks, work: impl FnOnce() -> Result<R>) -> Result<R> {
    ranks.together(|| without_panic(work))
}

/// The error for a function of the caller's that has returned `code`, unless that is 0.
pub(crate) fn callback_result(name: &str, code: i32) -> Result<()> {
    match code {
        0 => Ok(()),
        _ => Err(Error::Operator(format!("{name} has failed with the code {code}").into())),
    }
}

fn without_panic<R>(work: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let formatted = panic.downcast_ref::<String>().map(String::as_str);
        let cause = formatted.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Error::Operator(format!("this is a bug in warpla: {cause}").into()))
    })
}

#[cfg(test)]
mod tests {
    use std::ffi::CStr;

    use super::*;

    #[test]
    fn a_panic_becomes_a_status_with_its_message() {
        assert_eq!(guarded(|| panic!("row {} is lost\0", 7)), Status::Failed);
        // SAFETY: no other call fails on this thread meanwhile.
        let message = unsafe { CStr::from_ptr(warpla_last_error()) };
        assert_eq!(message, c"this is a bug in warpla: row 7 is lost\\0");
    }
}
