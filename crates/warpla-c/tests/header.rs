//! The committed header is the one that cbindgen makes of the sources.

use std::fs;
use std::path::Path;

use cbindgen::{Builder, Config};

#[test]
fn the_header_is_up_to_date() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = Config::from_file(root.join("cbindgen.toml")).unwrap();
    let bindings = Builder::new().with_config(config).with_src(root.join("src/lib.rs")).generate();
    let mut generated = Vec::new();
    bindings.unwrap().write(&mut generated);

    let header = root.join("include/warpla.h");
    if std::env::var_os("WARPLA_WRITE_HEADER").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(
        fs::read(&header).unwrap() == generated,
        "warpla.h is stale: run `WARPLA_WRITE_HEADER=1 cargo test --package warpla-c`"
    );
}
