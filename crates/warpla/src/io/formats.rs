//! Telling the format of a matrix or vector by the file's contents.

use std::ops::Range;
use std::path::PathBuf;

use super::input::Input;
use super::listed::Listed;
use super::{boeing, collection, market, matlab, npy, npz, table};
use crate::sparse::assemble::Triplets;
use crate::{Error, Result, Scalar};

/// What the caller looks for, which decides how a table is read and which variable is taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wanted {
    Matrix,
    Vector,
}

/// What a format gives that must be read whole.
pub(super) struct System {
    pub matrix: Listed,
    /// Right-hand sides, as columns. A fault in them matters only to one who wants them.
    pub rhs: Option<Result<Listed>>,
    pub format: String,
}

impl System {
    pub fn alone(matrix: Listed, format: impl Into<String>) -> Self {
        Self { matrix, rhs: None, format: format.into() }
    }
}

pub(super) enum Body {
    /// Only the header has been read.
    Market(Input, market::Header),
    /// The same, and it is a vector's.
    Npy(Input, npy::Header),
    Listed(Listed),
}

pub(super) struct Opened {
    pub path: PathBuf,
    pub body: Body,
    pub rhs: Option<Result<Listed>>,
    pub format: String,
}

impl Opened {
    pub fn new(mut input: Input, wanted: Wanted) -> Result<Self> {
        let (start, path) = (input.peek(4096)?, PathBuf::from(input.path()));
        let begun = |body, format: &str| Self {
            path: path.clone(),
            body,
            rhs: None,
            format: format.into(),
        };
        let system = if start.starts_with(npy::MAGIC) {
            let header = npy::Header::read(&mut input)?;
            match wanted {
                Wanted::Vector => return Ok(begun(Body::Npy(input, header), "NumPy")),
                Wanted::Matrix => System::alone(Listed::of_npy(&mut input, &header)?, "NumPy"),
            }
        } else if start.starts_with(npz::MAGIC) {
            npz::read(input)?
        } else if matlab::is_one(&start) {
            matlab::read(input, wanted)?
        } else if collection::is_tar(&start) {
            collection::read(input)?
        } else if market::Header::is_near(&start) {
            let header = market::Header::read(&mut input)?;
            return Ok(begun(Body::Market(input, header), "Matrix Market"));
        } else if start.contains(&0) {
            let message = match path.extension().is_some_and(|it| it.eq_ignore_ascii_case("mat")) {
                true => "this is no MAT-file, or one of version 4: save it again with -v7",
                false => "this is neither text nor a binary format that can be read",
            };
            return Err(input.invalid(None, message));
        } else if boeing::is_one(&start) {
            boeing::read(&mut input)?
        } else {
            table::read(input, wanted)?
        };
        Ok(Self { rhs: system.rhs, ..begun(Body::Listed(system.matrix), &system.format) })
    }

    pub fn is_complex(&self) -> bool {
        match &self.body {
            Body::Market(_, header) => header.field == market::Field::Complex,
            Body::Npy(_, header) => header.is_complex(),
            Body::Listed(listed) => listed.is_complex(),
        }
    }

    pub fn shape(&self) -> (usize, usize) {
        match &self.body {
            Body::Market(_, header) => header.shape,
            Body::Npy(_, header) => (header.len() as usize, 1),
            Body::Listed(listed) => listed.shape,
        }
    }

    pub fn invalid(&self, message: String) -> Error {
        Error::Parse { path: self.path.clone(), line: None, message }
    }

    pub fn check_kind<T: Scalar>(&self) -> Result<()> {
        match self.is_complex() && !T::IS_COMPLEX {
            true => {
                Err(self
                    .invalid(format!("the values are complex, and cannot be read as {}", T::NAME)))
            }
            false => Ok(()),
        }
    }

    /// Some rows, of the transpose if that is wanted, counted from 0.
    pub fn into_triplets<T: Scalar>(
        self,
        (rows, transposes): (Range<usize>, bool),
        progress: &mut dyn FnMut(u64, u64),
    ) -> Result<Triplets<T>> {
        match self.body {
            Body::Market(mut input, header) => {
                let shape = (rows.len(), if transposes { header.shape.0 } else { header.shape.1 });
                let (rows, columns, values) =
                    market::read_entries(&mut input, &header, (rows, transposes), progress)?;
                Ok(Triplets {
                    shape,
                    rows: rows.into(),
                    columns: columns.into(),
                    values: values.into(),
                })
            }
            Body::Npy(mut input, header) => {
                Listed::of_npy(&mut input, &header)?.into_triplets(rows)
            }
            Body::Listed(listed) if transposes => listed.transposed().into_triplets(rows),
            Body::Listed(listed) => listed.into_triplets(rows),
        }
    }
}
