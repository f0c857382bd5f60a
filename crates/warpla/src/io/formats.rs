//! Telling the format of a matrix or vector by the file's contents.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::input::Input;
use super::lines::Lines;
use super::listed::Listed;
use super::system::{FirstLine, System, Wanted};
use super::{
    Format, ReadOptions, boeing, collection, hypre, market, matlab, npy, npz, octave, petsc, table,
};
use crate::sparse::assemble::Triplets;
use crate::{Error, Result, Scalar};

pub(super) enum Body {
    /// A Matrix Market file of which only the header has been read.
    Market(Input, market::Header),
    /// A NumPy vector of which only the header has been read.
    Npy(Input, npy::Header),
    Listed(Listed),
}

pub(super) struct Opened {
    pub path: PathBuf,
    pub body: Body,
    pub rhs: Option<Result<Listed>>,
    pub format: String,
    pub first_line: Option<FirstLine>,
}

impl Opened {
    pub fn new(path: &Path, wanted: Wanted, options: &ReadOptions) -> Result<Self> {
        let (opened, used) = Self::by_contents(path, wanted, options)?;
        match options.given().find(|name| !used.contains(name)) {
            Some(name) => {
                Err(opened
                    .invalid(format!("the option {name} does not apply to {}", opened.format)))
            }
            None => Ok(opened),
        }
    }

    /// Opens a matrix of any format, which if it is a table is a dense one.
    pub fn dense(path: &Path) -> Result<Self> {
        let options = ReadOptions { format: Some(Format::Dense), ..ReadOptions::default() };
        Ok(Self::by_contents(path, Wanted::Matrix, &options)?.0)
    }

    /// Also gives the names of the options that its format has used.
    fn by_contents(
        path: &Path,
        wanted: Wanted,
        options: &ReadOptions,
    ) -> Result<(Self, &'static [&'static str])> {
        let mut input = Input::open(path)?;
        let start = input.peek(4096)?;
        let path = PathBuf::from(input.path());
        let begun = |body, format: &str| Self {
            path: path.clone(),
            body,
            rhs: None,
            format: format.into(),
            first_line: None,
        };
        let whole = |System { matrix, rhs, format, first_line }| Self {
            rhs,
            first_line,
            ..begun(Body::Listed(matrix), &format)
        };
        let is_table =
            matches!(options.format, Some(Format::Triplets | Format::Dense | Format::DecimalComma));
        Ok(if start.starts_with(npy::MAGIC) {
            let header = npy::Header::read(&mut input)?;
            match wanted {
                Wanted::Vector => (begun(Body::Npy(input, header), "NumPy"), &[]),
                Wanted::Matrix => {
                    (whole(System::alone(Listed::of_npy(&mut input, &header)?, "NumPy")), &[])
                }
            }
        } else if start.starts_with(npz::MAGIC) {
            (whole(npz::read(input)?), &[])
        } else if let Some(size) = petsc::integer_size(&start) {
            (whole(petsc::read(input, size, wanted, options)?), &["variable", "format"])
        } else if matlab::is_one(&start) {
            (whole(matlab::read(input, wanted, options)?), &["variable"])
        } else if collection::is_tar(&start) {
            (whole(collection::read(input)?), &[])
        } else if market::Header::is_near(&start) {
            let header = market::Header::read(&mut input)?;
            match header.extension {
                Some(extension) => (whole(extension.read(&mut input, &header)?), &[]),
                None => (begun(Body::Market(input, header), "Matrix Market"), &[]),
            }
        } else if start.contains(&0) {
            let message = match path.extension().is_some_and(|it| it.eq_ignore_ascii_case("mat")) {
                true => "this is no MAT-file, or one of version 4: save it again with -v7",
                false => "this is neither text nor a binary format that can be read",
            };
            return Err(input.invalid(None, message));
        } else if octave::is_one(&start) {
            (whole(octave::read(input, wanted, options)?), &["variable"])
        } else if boeing::is_one(&start) {
            (whole(boeing::read(&mut input)?), &[])
        } else if !is_table && options.columns.is_empty() && hypre::is_one(&start, &path, wanted) {
            (whole(hypre::read(input)?), &[])
        } else {
            let file = Lines::new(input)?;
            let system = match wanted {
                Wanted::Matrix => table::matrix::read(file, options, octave::stated_shape(&start))?,
                Wanted::Vector => table::vector::read(file, options)?,
            };
            let used: &[_] = match wanted {
                Wanted::Matrix if is_table => &["columns", "index_base", "format"],
                Wanted::Matrix => &["columns", "index_base"],
                Wanted::Vector if options.format == Some(Format::DecimalComma) => {
                    &["columns", "format"]
                }
                Wanted::Vector => &["columns"],
            };
            (whole(system), used)
        })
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

    /// Reads a range of rows, of the transpose if `transposes`, and renumbers them from 0.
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
