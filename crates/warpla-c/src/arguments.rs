//! Checking what C passes: pointers, sizes, text and the values of enums.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use warpla::{Error, Result};

use crate::status::{Status, guarded};

/// Returns [`Error::InvalidInput`] with the message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        match $condition {
            true => {}
            false => return Err(warpla::Error::InvalidInput(format!($($message)+))),
        }
    };
}
pub(crate) use require;

/// An argument that must not be null.
pub(crate) fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::InvalidInput(format!("{name} is null")))
}

/// A number of things.
pub(crate) fn size(value: impl Into<i64>, name: &str) -> Result<usize> {
    let value = value.into();
    usize::try_from(value)
        .map_err(|_| Error::InvalidInput(format!("{name} must be at least 0, not {value}")))
}

/// The product of some sizes, as the length of an array.
pub(crate) fn length(factors: &[usize], name: &str) -> Result<usize> {
    let product = factors.iter().try_fold(1_usize, |product, &factor| product.checked_mul(factor));
    product
        .filter(|&product| isize::try_from(product).is_ok())
        .ok_or_else(|| Error::InvalidInput(format!("{name} would be larger than any array")))
}

/// A C enum. An argument holds it as an integer, because C lets that have any value.
pub(crate) trait Choice: Copy + 'static {
    /// Its name in the header.
    const NAME: &str;
    /// Its variants, in the order of their values.
    const ALL: &[Self];
    /// The value of the first.
    const FIRST: i32 = 0;

    fn decode(value: i32, name: &str) -> Result<Self> {
        let variant = (Self::FIRST..).zip(Self::ALL).find(|&(number, _)| number == value);
        variant.map(|(_, &variant)| variant).ok_or_else(|| {
            Error::InvalidInput(format!("{name} must be a {}, not {value}", Self::NAME))
        })
    }
}

/// Text, or `None` for a null pointer.
///
/// # Safety
/// Any other pointer must be to a C string that lives for `'a`.
pub(crate) unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<Option<&'a str>> {
    if start.is_null() {
        return Ok(None);
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(start) }.to_str();
    text.map(Some).map_err(|_| Error::InvalidInput(format!("{name} is not valid UTF-8")))
}

/// Hands a new object to C through `out`, which is null after a failure.
///
/// `make` gets the error for a null `out`, so that it can fail on all ranks together.
pub(crate) fn hand_over<T>(
    out: Option<&mut *mut T>,
    name: &str,
    make: impl FnOnce(Result<()>) -> Result<T>,
) -> Status {
    guarded(|| {
        let Some(out) = out else { return make(required(None, name)).map(drop) };
        *out = null_mut();
        *out = Box::into_raw(Box::new(make(Ok(()))?));
        Ok(())
    })
}

/// Drops an object that [`hand_over`] has made.
pub(crate) fn take_back<T>(object: Option<Box<T>>) {
    guarded(|| {
        drop(object);
        Ok(())
    });
}
