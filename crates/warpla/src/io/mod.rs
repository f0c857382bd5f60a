//! Matrix Market, NumPy, Markov chain and truth table files, plain or compressed.
//!
//! A file's format is told by its contents when reading, and by its name when writing. An output
//! file is written whole or not at all.

mod batch;
mod functions;
mod input;
mod market;
mod model;
mod npy;
mod output;

use std::path::Path;

pub use batch::BatchFile;
pub use functions::{
    Content, FunctionFile, FunctionFormat, FunctionOptions, check_table_path, read_functions,
    write_table,
};
use input::Input;
pub use market::{Field, Layout, Symmetry, WriteOptions};
pub use model::read_model;
use output::Output;

use crate::error::require;
use crate::sparse::assemble::Triplets;
use crate::{Device, Result, Scalar, SparseMatrix, View, cpu};

/// Reads a Matrix Market file onto the CPU.
pub fn read_matrix<T: Scalar>(path: impl AsRef<Path>) -> Result<SparseMatrix<T>> {
    Reader::open(path)?.matrix()
}

/// Reads one row or column from a `.npy` or Matrix Market file.
pub fn read_vector<T: Scalar>(path: impl AsRef<Path>) -> Result<Vec<T>> {
    Reader::open(path)?.vector()
}

/// Writes a Matrix Market file, gzipped if its name ends in `.gz`. Every value reads back exactly.
pub fn write_matrix<T: Scalar>(
    path: impl AsRef<Path>,
    a: &SparseMatrix<T>,
    options: WriteOptions,
) -> Result<()> {
    market::write_matrix(path.as_ref(), &a.to_device(Device::CPU)?.csr()?, options)
}

/// Writes a `.npy`, `.mtx` or `.mtx.gz` file.
pub fn write_vector<'a, T: Scalar>(
    path: impl AsRef<Path>,
    x: impl Into<View<'a, T>>,
) -> Result<()> {
    let (path, x) = (path.as_ref(), x.into().to_vec()?);
    if names_npy(path)? {
        npy::write(path, &[x.len() as u64], |write| write(&x))
    } else {
        market::write_vector(path, &x)
    }
}

/// Fails now if [`write_vector`] would refuse this path, so that no long solve is wasted.
pub fn check_vector_path(path: impl AsRef<Path>) -> Result<()> {
    check_rows_path(path, 1)
}

/// Writes equally long vectors as the rows of a `.npy` file, and just one as [`write_vector`] does.
pub fn write_rows<T: Scalar>(path: impl AsRef<Path>, rows: &[View<T>]) -> Result<()> {
    if let [only] = rows {
        return write_vector(path, *only);
    }
    check_rows_path(&path, rows.len())?;
    let len = rows.first().map_or(0, View::len);
    require!(rows.iter().all(|row| row.len() == len), "the rows must be equally long");
    let shape = [rows.len() as u64, len as u64];
    npy::write(path.as_ref(), &shape, |write| rows.iter().try_for_each(|row| write(&row.to_vec()?)))
}

/// Fails now if [`write_rows`] would refuse this path for so many rows.
pub fn check_rows_path(path: impl AsRef<Path>, rows: usize) -> Result<()> {
    let path = path.as_ref();
    let fits = names_npy(path)? || rows == 1;
    require!(fits, "{}: several vectors need a file name that ends in .npy", path.display());
    Output::check(path)
}

/// For the command line's pictures.
#[doc(hidden)]
pub fn write_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut output = Output::create(path)?;
    output.write(bytes)?;
    output.finish()
}

/// Fails now if no file could be written there.
#[doc(hidden)]
pub fn check_path(path: &Path) -> Result<()> {
    Output::check(path)
}

fn names_npy(path: &Path) -> Result<bool> {
    let name = path.to_string_lossy().to_lowercase();
    let known = [".npy", ".mtx", ".mtx.gz"].iter().any(|ending| name.ends_with(ending));
    require!(known, "{}: a vector's file name must end in .npy, .mtx or .mtx.gz", path.display());
    Ok(name.ends_with(".npy"))
}

/// A file whose header has been read, for callers that pick the scalar type from it.
pub struct Reader<'a> {
    input: Input,
    header: Header,
    progress: Box<dyn FnMut(u64, u64) + 'a>,
}

enum Header {
    Market(market::Header),
    Npy(npy::Header),
}

impl<'a> Reader<'a> {
    /// Opens a file and reads its header.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let mut input = Input::open(path.as_ref())?;
        let header = match input.starts_with(npy::MAGIC)? {
            true => Header::Npy(npy::Header::read(&mut input)?),
            false => Header::Market(market::Header::read(&mut input)?),
        };
        Ok(Self { input, header, progress: Box::new(|_, _| ()) })
    }

    /// Whether the values need a complex type.
    pub fn is_complex(&self) -> bool {
        match &self.header {
            Header::Market(header) => header.field == Field::Complex,
            Header::Npy(header) => header.is_complex(),
        }
    }

    /// Sets a function that gets the entries read so far and the entries in all.
    pub fn on_progress(self, progress: impl FnMut(u64, u64) + 'a) -> Self {
        Self { progress: Box::new(progress), ..self }
    }

    /// Reads the rest as a matrix on the CPU. Symmetry is expanded, and pattern entries are 1.
    pub fn matrix<T: Scalar>(self) -> Result<SparseMatrix<T>> {
        self.triplets()?.into_csr().and_then(SparseMatrix::plain)
    }

    /// Reads the rest as a vector: a single row or column.
    pub fn vector<T: Scalar>(mut self) -> Result<Vec<T>> {
        self.check_kind::<T>()?;
        let (rows, columns) = match &self.header {
            Header::Npy(header) => return header.read_vector(&mut self.input),
            Header::Market(header) => header.shape,
        };
        if rows != 1 && columns != 1 {
            return Err(self.input.invalid(
                None,
                format!("expected a vector, but this is a {rows} x {columns} matrix"),
            ));
        }
        let Triplets { rows: row, columns: column, values, .. } = self.triplets::<T>()?;
        let mut vector = cpu::zeros::<T>(rows * columns)?;
        for ((&row, &column), &value) in row.host().iter().zip(column.host()).zip(values.host()) {
            vector[(row + column) as usize] += value;
        }
        Ok(vector)
    }

    fn triplets<T: Scalar>(mut self) -> Result<Triplets<T>> {
        self.check_kind::<T>()?;
        match &self.header {
            Header::Market(header) => {
                market::read_entries(&mut self.input, header, &mut self.progress)
            }
            Header::Npy(_) => Err(self.input.invalid(
                None,
                "this is a NumPy array, and a matrix must be in Matrix Market format",
            )),
        }
    }

    fn check_kind<T: Scalar>(&self) -> Result<()> {
        match self.is_complex() && !T::IS_COMPLEX {
            true => Err(self.input.invalid(
                None,
                format!("the values are complex, and cannot be read as {}", T::NAME),
            )),
            false => Ok(()),
        }
    }
}
