//! Arrays in NumPy's `.npy` format.

use std::path::Path;

use npyz::{DType, Deserialize, NpyFile, NpyHeader, TypeChar};

use super::input::Input;
use super::output::Output;
use crate::scalar::Math;
use crate::{Complex32, Complex64, Error, Result, Scalar};

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

pub(super) struct Header(NpyHeader);

impl Header {
    pub fn read(input: &mut Input) -> Result<Self> {
        NpyHeader::from_reader(&mut input.bytes).map(Self).map_err(|error| input.failed(error))
    }

    fn kind(&self) -> Option<(TypeChar, u64)> {
        match self.0.dtype() {
            DType::Plain(kind) => Some((kind.type_char(), kind.size_field())),
            _ => None,
        }
    }

    pub fn is_complex(&self) -> bool {
        matches!(self.kind(), Some((TypeChar::Complex, _)))
    }

    pub fn read_vector<T: Scalar>(&self, input: &mut Input) -> Result<Vec<T>> {
        let shape = self.0.shape();
        if shape.iter().filter(|&&length| length != 1).count() > 1 {
            return Err(input
                .invalid(None, format!("expected a vector, but the array's shape is {shape:?}")));
        }
        let vector = self.read_elements(input, shape.iter().product())?;
        self.finish(input).map(|()| vector)
    }

    pub fn shape(&self) -> &[u64] {
        self.0.shape()
    }

    pub fn is_single(&self) -> bool {
        matches!(self.kind(), Some((TypeChar::Float, 4) | (TypeChar::Complex, 8)))
    }

    pub fn is_column_major(&self) -> bool {
        self.0.order() == npyz::Order::Fortran
    }

    /// The next elements, in the order in which they are stored.
    pub fn read_elements<T: Scalar>(&self, input: &mut Input, count: u64) -> Result<Vec<T>> {
        match self.kind() {
            Some((TypeChar::Float, 4)) => self.convert(input, count, f32::cast),
            Some((TypeChar::Float, 8)) => self.convert(input, count, f64::cast),
            Some((TypeChar::Complex, 8)) => self.convert(input, count, Complex32::cast),
            Some((TypeChar::Complex, 16)) => self.convert(input, count, Complex64::cast),
            Some((TypeChar::Int, 1)) => self.convert(input, count, |x: i8| T::real(x.into())),
            Some((TypeChar::Int, 2)) => self.convert(input, count, |x: i16| T::real(x.into())),
            Some((TypeChar::Int, 4)) => self.convert(input, count, |x: i32| T::real(x.into())),
            Some((TypeChar::Int, 8)) => self.convert(input, count, |x: i64| T::real(x as f64)),
            Some((TypeChar::Uint, 1)) => self.convert(input, count, |x: u8| T::real(x.into())),
            Some((TypeChar::Uint, 2)) => self.convert(input, count, |x: u16| T::real(x.into())),
            Some((TypeChar::Uint, 4)) => self.convert(input, count, |x: u32| T::real(x.into())),
            Some((TypeChar::Uint, 8)) => self.convert(input, count, |x: u64| T::real(x as f64)),
            Some((TypeChar::Bool, _)) => self.convert(input, count, |x: bool| T::real(x.into())),
            _ => Err(self.unsupported(input)),
        }
    }

    pub fn unsupported(&self, input: &Input) -> Error {
        let given = self.0.dtype().descr();
        input
            .invalid(None, format!("the array's type {given} is not supported: save it as float64"))
    }

    pub fn holds<Stored: Deserialize>(&self) -> bool {
        Stored::reader(&self.0.dtype()).is_ok()
    }

    /// The whole array, in C order.
    pub fn read_all<Stored: Deserialize, T: Copy>(
        &self,
        input: &mut Input,
        convert: fn(Stored) -> T,
    ) -> Result<Vec<T>> {
        let stored = self.convert(input, u64::MAX, convert)?;
        self.finish(input)?;
        Ok(match self.is_column_major() {
            true => {
                (0..stored.len()).map(|number| stored[column_major(number, self.shape())]).collect()
            }
            false => stored,
        })
    }

    fn convert<Stored: Deserialize, T>(
        &self,
        input: &mut Input,
        count: u64,
        convert: fn(Stored) -> T,
    ) -> Result<Vec<T>> {
        // Collecting results reserves nothing, so a false length in the header costs no memory.
        let elements = NpyFile::with_header(self.0.clone(), &mut input.bytes).data::<Stored>();
        let vector = elements.map_err(std::io::Error::other).and_then(|elements| {
            elements.take(count as usize).map(|element| element.map(convert)).collect()
        });
        vector.map_err(|error| input.failed(error))
    }

    /// Reading to the end also has gzip verify its checksum.
    pub fn finish(&self, input: &mut Input) -> Result<()> {
        match input.fill(&mut [0])? {
            0 => Ok(()),
            _ => Err(input.invalid(None, "there is more data after the array")),
        }
    }
}

/// Writes an array of this shape, from the pieces that `fill` passes on in C order.
pub(super) fn write<T: Scalar>(
    path: &Path,
    shape: &[u64],
    fill: impl FnOnce(&mut dyn FnMut(&[T]) -> Result<()>) -> Result<()>,
) -> Result<()> {
    let mut output = create(path, (if T::IS_COMPLEX { 'c' } else { 'f' }, size_of::<T>()), shape)?;
    fill(&mut |piece| output.write(bytemuck::cast_slice(piece)))?;
    output.finish()
}

/// Starts a file for an array of NumPy's type with this letter and size.
pub(super) fn create(path: &Path, (kind, size): (char, usize), shape: &[u64]) -> Result<Output> {
    let order = if cfg!(target_endian = "little") { '<' } else { '>' };
    let shape: String = shape.iter().map(|length| format!("{length}, ")).collect();
    let header =
        format!("{{'descr': '{order}{kind}{size}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The version and the header's length follow the magic, and the data is aligned to 64 bytes.
    let length = (MAGIC.len() + 4 + header.len() + 1).next_multiple_of(64) - MAGIC.len() - 4;
    let header = format!("{header:width$}\n", width = length - 1);

    let mut output = Output::create(path)?;
    output.write(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes(), header.as_bytes()].concat())?;
    Ok(output)
}

/// Where Fortran order puts the element that has this number in C order.
pub(super) fn column_major(mut number: usize, shape: &[u64]) -> usize {
    shape.iter().rev().fold(0, |place, &length| {
        let index = number % length as usize;
        number /= length as usize;
        place * length as usize + index
    })
}
