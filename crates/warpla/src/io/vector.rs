//! Files that hold a vector.

use std::ops::Range;
use std::path::Path;

use super::formats::{Body, Opened};
use super::listed::Listed;
use super::output::Output;
use super::system::Wanted;
use super::{ReadOptions, market, npy, table};
use crate::error::require;
use crate::group::Ranks;
use crate::sparse::assemble::{Triplets, require_rows};
use crate::{Error, Result, Scalar, View, cpu};

/// Reads a vector from any format that [`VectorFile`] takes.
pub fn read_vector<T: Scalar>(path: impl AsRef<Path>) -> Result<Vec<T>> {
    VectorFile::open(path)?.read()
}

/// An open file of one row or column: text, CSV, or any format of a [matrix](super::MatrixFile).
pub struct VectorFile {
    opened: Opened,
    rows: Option<Range<usize>>,
    /// The number of vectors, which are the file's columns if there are several.
    count: usize,
}

impl VectorFile {
    /// Opens a file, or standard input for `-`. If the file holds a matrix with a right-hand side,
    /// the vector is that right-hand side.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &ReadOptions::default())
    }

    /// Opens a file with options that settle how to read it, where its contents are ambiguous.
    pub fn open_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        Self::with_shape(opened(path.as_ref(), options)?, options)
    }

    /// Also takes several vectors of this size, as the columns of a matrix or a 2-D array. A square
    /// one is refused, because that is most likely the system's matrix.
    pub fn open_columns(
        path: impl AsRef<Path>,
        options: &ReadOptions,
        size: usize,
    ) -> Result<Self> {
        let mut opened = opened(path.as_ref(), options)?;
        let (rows, count) = match &opened.body {
            Body::Npy(_, header) => match *header.shape() {
                [rows, count] => (rows as usize, count as usize),
                _ => opened.shape(),
            },
            _ => opened.shape(),
        };
        if rows != size || count <= 1 || count == size || options.shape.is_some() {
            return Self::with_shape(opened, options);
        }
        if let Body::Npy(input, header) = &mut opened.body {
            opened.body = Body::Listed(Listed::of_npy(input, header)?);
        }
        Ok(Self { opened, rows: None, count })
    }

    /// Takes the columns of any matrix or dense table as the vectors, such as a mesh's coordinates.
    pub fn open_table(path: impl AsRef<Path>) -> Result<Self> {
        let opened = Opened::dense(path.as_ref())?;
        Ok(Self { count: opened.shape().1, opened, rows: None })
    }

    fn with_shape(opened: Opened, options: &ReadOptions) -> Result<Self> {
        match options.shape {
            Some((rows, columns)) => {
                Self::of(opened)?.of_size(rows.saturating_mul(columns), "the option shape differs")
            }
            None => Self::of(opened),
        }
    }

    /// Fails unless the vector has `size` elements, with `reason` in the message. A matching size
    /// also settles that a first line such as `0` is a value.
    pub fn of_size(mut self, size: usize, reason: &str) -> Result<Self> {
        let own = self.size();
        let cause = match self.opened.first_line.take() {
            _ if own == size => return Ok(self),
            Some(first) if own == size + 1 => format!(
                ". The first, on line {}, seems to be {}: remove it, or set the option shape",
                first.line, first.cause
            ),
            _ => String::new(),
        };
        Err(self.opened.invalid(format!("the vector has {own} elements, but {reason}{cause}")))
    }

    pub(super) fn of(opened: Opened) -> Result<Self> {
        let found = match (&opened.body, opened.shape()) {
            (Body::Npy(_, header), _)
                if header.shape().iter().filter(|&&len| len != 1).count() > 1 =>
            {
                format!("the array's shape is {:?}", header.shape())
            }
            (_, (1, _) | (_, 1)) => return Ok(Self { opened, rows: None, count: 1 }),
            (_, (rows, columns)) => format!("this is a {rows} x {columns} matrix"),
        };
        Err(opened.invalid(format!("expected a vector, but {found}")))
    }

    /// Whether the values need a complex type.
    pub fn is_complex(&self) -> bool {
        self.opened.is_complex()
    }

    /// The number of elements in a vector.
    pub fn size(&self) -> usize {
        let (rows, columns) = self.opened.shape();
        if self.count > 1 { rows } else { rows * columns }
    }

    /// The number of vectors, which [`open`](Self::open) requires to be 1.
    pub fn count(&self) -> usize {
        self.count
    }

    /// Keeps only these elements. The whole file is still read and checked.
    pub fn rows(self, rows: Range<usize>) -> Self {
        Self { rows: Some(rows), ..self }
    }

    /// Reads the elements. Several vectors come interleaved, as the columns of a row-major matrix.
    pub fn read<T: Scalar>(mut self) -> Result<Vec<T>> {
        if let Some(first) = self.opened.first_line.take().filter(|first| first.is_doubtful) {
            let message = format!(
                "this may be {}, or a value: set the option shape to the length",
                first.cause
            );
            return Err(Error::Parse { path: self.opened.path, line: Some(first.line), message });
        }
        let kept = self.rows.take().unwrap_or(0..self.size());
        require_rows(&kept, self.size())?;
        self.opened.check_kind::<T>()?;
        let count = self.count;
        if let (Body::Npy(input, header), 1) = (&mut self.opened.body, count) {
            return header.read_part(input, kept);
        }
        let len = kept.len();
        let is_row = count == 1 && self.opened.shape().1 != 1;
        let Triplets { rows, columns, values, .. } =
            self.opened.into_triplets::<T>((kept, is_row), &mut |_, _| ())?;
        let mut vector = cpu::zeros::<T>(len * count)?;
        for ((&row, &column), &value) in rows.host().iter().zip(columns.host()).zip(values.host()) {
            vector[row as usize * count + column as usize] += value;
        }
        Ok(vector)
    }
}

/// Opens a file for its vector, or for the right-hand side that is stored with its matrix.
fn opened(path: &Path, options: &ReadOptions) -> Result<Opened> {
    let mut opened = Opened::new(path, Wanted::Vector, options)?;
    if let Some(rhs) = opened.rhs.take() {
        opened.body = Body::Listed(rhs?);
    }
    Ok(opened)
}

/// Writes a `.npy`, `.mtx`, `.txt` or `.csv` file. A `.mtx.gz` file is gzipped.
pub fn write_vector<'a, T: Scalar>(
    path: impl AsRef<Path>,
    x: impl Into<View<'a, T>>,
) -> Result<()> {
    write_distributed_vectors(&Ranks::default(), path, &[x.into()])
}

/// Like `write_vector`, for vectors of which each rank has a part. Rank 0 writes the parts as they
/// arrive, and never holds a whole vector. Several vectors become the rows of a `.npy` file.
pub fn write_distributed_vectors<T: Scalar>(
    ranks: &Ranks,
    path: impl AsRef<Path>,
    vectors: &[View<T>],
) -> Result<()> {
    let path = path.as_ref();
    let own = vectors.first().map_or(0, View::len);
    let fill = |write: &mut dyn FnMut(&[T]) -> Result<()>| {
        vectors.iter().try_for_each(|&vector| ranks.collect(vector, &mut *write))
    };
    ranks.together(|| {
        require!(
            vectors.iter().all(|vector| vector.len() == own),
            "the vectors must be equally long"
        );
        ranks.require_alike((vectors.len(), T::NAME), "number and type of vectors")?;
        let len = ranks.count(own)?;
        if ranks.rank() > 0 {
            return fill(&mut |_| Ok(()));
        }
        check_vectors_path(path, vectors.len())?;
        match (Format::named_by(path)?, vectors.len()) {
            (Format::Npy, 1) => npy::write(path, &[len as u64], fill),
            (Format::Npy, count) => npy::write(path, &[count as u64, len as u64], fill),
            (Format::Market, _) => market::write_vector(path, len, fill),
            (Format::Text, _) => table::vector::write_column(path, fill),
        }
    })
}

/// Fails now if `count` vectors could not be written to this path, so that no long solve is wasted.
pub fn check_vectors_path(path: &Path, count: usize) -> Result<()> {
    let fits = Format::named_by(path)? == Format::Npy || count == 1;
    require!(fits, "{}: several vectors need a file name that ends in .npy", path.display());
    Output::check(path)
}

/// Writes `count` interleaved vectors, of which each rank has a part. Several become the columns of
/// a `.npy` file.
pub(crate) fn write_distributed_columns<T: Scalar>(
    ranks: &Ranks,
    path: &Path,
    count: usize,
    vectors: View<T>,
) -> Result<()> {
    if count == 1 {
        return write_distributed_vectors(ranks, path, &[vectors]);
    }
    ranks.together(|| {
        let rows = ranks.count(vectors.len())? / count;
        if ranks.rank() > 0 {
            return ranks.collect(vectors, |_| Ok(()));
        }
        check_vectors_path(path, count)?;
        npy::write(path, &[rows as u64, count as u64], |write| ranks.collect(vectors, write))
    })
}

#[derive(PartialEq)]
enum Format {
    Npy,
    Market,
    Text,
}

impl Format {
    fn named_by(path: &Path) -> Result<Self> {
        let name = path.to_string_lossy().to_lowercase();
        match name.replace(".mtx.gz", ".mtx").rsplit_once('.').unwrap_or_default().1 {
            "npy" => Ok(Self::Npy),
            "mtx" => Ok(Self::Market),
            "txt" | "csv" => Ok(Self::Text),
            _ => Err(Error::InvalidInput(format!(
                "{}: a vector's file name must end in .npy, .mtx, .mtx.gz, .txt or .csv",
                path.display()
            ))),
        }
    }
}
