//! `libwarpla`: the library's `erased` layer as C functions.
//!
//! cbindgen makes `include/warpla.h` from these files, so their doc comments are written for C.
//! `cbindgen.toml` has the C names of the types, and the rules that hold for all functions. Those
//! are the caller's promise that the safety comments rely on.

mod arguments;
mod compressed;
mod layout;
mod matrix;
mod memory;
mod outcome;
mod ranks;
mod solver;
mod status;
/// cbindgen:ignore
mod traps;

use std::ffi::c_char;

use status::{Status, guarded};
use warpla::internal::Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn warpla_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Hands back the freed GPU memory that is kept for reuse, so that other libraries can have it.
#[unsafe(no_mangle)]
pub extern "C" fn warpla_release_memory() -> Status {
    guarded(warpla::internal::release_all_memory)
}
