//! Compiled kernels on disk. A missing, damaged or read-only cache only costs time.

use std::env::var_os;
use std::ffi::CStr;
use std::io::Write;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::Source;
use super::nvrtc::Compiled;

const CHECKSUM: usize = 32;

/// A kernel's file, named after everything that decides its contents.
pub(super) struct Key(Option<PathBuf>);

impl Key {
    pub fn new(source: &Source, expression: &str, compiler: &str) -> Self {
        let mut hash = Sha256::new();
        let headers = source.all_headers().into_iter().map(|header| header.text);
        for part in [source.text, expression, compiler].into_iter().chain(headers) {
            hash.update(part);
            hash.update([0]);
        }
        let name: String = hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Self(folder().map(|folder| folder.join(name + ".kernel")))
    }

    /// The file holds a checksum of the rest, the kernel's symbol and a zero byte, then the cubin.
    pub fn load(&self) -> Option<Compiled> {
        let file = std::fs::read(self.0.as_ref()?).ok()?;
        let (checksum, contents) = file.split_at_checked(CHECKSUM)?;
        if checksum != Sha256::digest(contents).as_slice() {
            return None;
        }
        let symbol = CStr::from_bytes_until_nul(contents).ok()?;
        let cubin = contents[symbol.count_bytes() + 1..].to_vec();
        Some(Compiled { symbol: symbol.into(), cubin })
    }

    pub fn store(&self, compiled: &Compiled) -> Option<()> {
        let path = self.0.as_ref()?;
        let contents = [compiled.symbol.as_bytes_with_nul(), &compiled.cubin].concat();
        std::fs::create_dir_all(path.parent()?).ok()?;
        let mut file = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
        file.write_all(&Sha256::digest(&contents)).and_then(|()| file.write_all(&contents)).ok()?;
        file.persist(path).ok().map(drop)
    }
}

fn folder() -> Option<PathBuf> {
    let named = |variable| var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from);
    named("WARPLA_CACHE_DIR").or_else(|| {
        let caches = named("XDG_CACHE_HOME").or_else(|| named("LOCALAPPDATA"));
        Some(caches.or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("warpla"))
    })
}
