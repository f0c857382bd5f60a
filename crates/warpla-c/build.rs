//! Names the shared library as it is installed.

use std::env::var;

fn main() {
    if var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        // Before 1.0, each minor version may change the layout of the structs.
        let version = [env!("CARGO_PKG_VERSION_MAJOR"), env!("CARGO_PKG_VERSION_MINOR")].join(".");
        println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libwarpla.so.{version}");
        // The worker threads outlive a `dlclose`, which PETSc calls as it ends, so their code must stay.
        println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
