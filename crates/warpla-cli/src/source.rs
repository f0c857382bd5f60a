//! The `MATRIX` argument: a file or a generated problem.

use std::path::Path;

use warpla::io::Reader;
use warpla::{Device, DeviceChoice, Result, Scalar, SparseMatrix, gallery};

use crate::output::count;
use crate::progress::Progress;

pub enum Source<'a> {
    File(Box<Reader<'static>>),
    Gallery(&'a str),
}

impl<'a> Source<'a> {
    pub fn open(argument: &'a Path, device: DeviceChoice) -> Result<Self> {
        // A missing GPU should not be discovered after a long read.
        device.resolve(Device::CPU, 0)?;
        match argument.to_str().and_then(|name| name.strip_prefix("gallery:")) {
            Some(name) => Ok(Self::Gallery(name)),
            None => Ok(Self::File(Box::new(Reader::open(argument)?))),
        }
    }

    pub fn is_complex(&self) -> bool {
        matches!(self, Self::File(reader) if reader.is_complex())
    }

    /// The matrix, on the CPU.
    pub fn load<T: Scalar>(self) -> Result<SparseMatrix<T>> {
        match self {
            Self::Gallery(name) => Progress::show("generating", |_| gallery::generate(name)),
            Self::File(reader) => Progress::show("reading", |progress| {
                let report = |read: u64, all: u64| {
                    progress.advance_to(read as f64 / all as f64, || {
                        format!("{} entries", count(read as usize))
                    });
                };
                reader.on_progress(report).matrix()
            }),
        }
    }
}

/// Such as `A.mtx: 100 x 100, 460 float64 entries`.
pub fn describe<T: Scalar>(name: &Path, a: &SparseMatrix<T>) -> String {
    let (rows, columns) = a.shape();
    format!(
        "{}: {} x {}, {} {} entries",
        name.display(),
        count(rows),
        count(columns),
        count(a.nnz()),
        T::NAME
    )
}
