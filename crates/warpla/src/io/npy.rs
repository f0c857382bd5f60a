//! Vectors in NumPy's `.npy` format.

use std::io::{BufWriter, Write};
use std::path::Path;

use npyz::{AutoSerialize, DType, Deserialize, NpyFile, NpyHeader, TypeChar, WriterBuilder};

use super::input::Input;
use super::output::Output;
use crate::scalar::Math;
use crate::{Complex32, Complex64, Result, Scalar};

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
        match self.kind() {
            Some((TypeChar::Float, 4)) => self.convert(input, f32::cast),
            Some((TypeChar::Float, 8)) => self.convert(input, f64::cast),
            Some((TypeChar::Complex, 8)) => self.convert(input, Complex32::cast),
            Some((TypeChar::Complex, 16)) => self.convert(input, Complex64::cast),
            Some((TypeChar::Int, 1)) => self.convert(input, |x: i8| T::real(x.into())),
            Some((TypeChar::Int, 2)) => self.convert(input, |x: i16| T::real(x.into())),
            Some((TypeChar::Int, 4)) => self.convert(input, |x: i32| T::real(x.into())),
            Some((TypeChar::Int, 8)) => self.convert(input, |x: i64| T::real(x as f64)),
            Some((TypeChar::Uint, 1)) => self.convert(input, |x: u8| T::real(x.into())),
            Some((TypeChar::Uint, 2)) => self.convert(input, |x: u16| T::real(x.into())),
            Some((TypeChar::Uint, 4)) => self.convert(input, |x: u32| T::real(x.into())),
            Some((TypeChar::Uint, 8)) => self.convert(input, |x: u64| T::real(x as f64)),
            Some((TypeChar::Bool, _)) => self.convert(input, |x: bool| T::real(x.into())),
            _ => {
                let given = self.0.dtype().descr();
                Err(input.invalid(
                    None,
                    format!("the array's type {given} is not supported: save it as float64"),
                ))
            }
        }
    }

    fn convert<Stored: Deserialize, T>(
        &self,
        input: &mut Input,
        convert: fn(Stored) -> T,
    ) -> Result<Vec<T>> {
        // Collecting results reserves nothing, so a false length in the header costs no memory.
        let elements = NpyFile::with_header(self.0.clone(), &mut input.bytes).data::<Stored>();
        let vector = elements
            .map_err(std::io::Error::other)
            .and_then(|elements| elements.map(|element| element.map(convert)).collect());
        let vector = vector.map_err(|error| input.failed(error))?;
        // Reading to the end also has gzip verify its checksum.
        match input.fill(&mut [0])? {
            0 => Ok(vector),
            _ => Err(input.invalid(None, "there is more data after the array")),
        }
    }
}

pub(super) fn write<T: Scalar>(path: &Path, x: &[T]) -> Result<()> {
    match (T::IS_COMPLEX, T::EPSILON > f64::EPSILON) {
        (false, true) => write_as::<T, f32>(path, x),
        (false, false) => write_as::<T, f64>(path, x),
        (true, true) => write_as::<T, Complex32>(path, x),
        (true, false) => write_as::<T, Complex64>(path, x),
    }
}

fn write_as<T: Scalar, Stored: Scalar + AutoSerialize>(path: &Path, x: &[T]) -> Result<()> {
    let mut output = Output::create(path)?;
    output.write_with(|file| {
        let mut buffered = BufWriter::new(file);
        let options = npyz::WriteOptions::<Stored>::new().default_dtype().shape(&[x.len() as u64]);
        let mut writer = options.writer(&mut buffered).begin_nd()?;
        writer.extend(x.iter().map(|element| element.cast::<Stored>()))?;
        writer.finish()?;
        buffered.flush()
    })?;
    output.finish()
}
