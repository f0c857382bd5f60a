//! `warpla spmv`

use serde_json::json;
use warpla::io::{self, Reader};
use warpla::{Complex64, Device, DeviceChoice, Result, Scalar};

use crate::arguments::Spmv;
use crate::output::Output;
use crate::progress::Progress;
use crate::source::{Source, describe};

pub fn run(arguments: &Spmv, choice: DeviceChoice) -> Result<Output> {
    io::check_vector_path(&arguments.output)?;
    let (matrix, vector) =
        (Source::open(&arguments.matrix, choice)?, Reader::open(&arguments.vector)?);
    // One product never repays starting a GPU, or preparing the matrix.
    let device = choice.resolve(Device::CPU, 0)?;
    match matrix.is_complex() || vector.is_complex() {
        true => multiply::<Complex64>(arguments, matrix, vector, device),
        false => multiply::<f64>(arguments, matrix, vector, device),
    }
}

fn multiply<T: Scalar>(
    arguments: &Spmv,
    matrix: Source,
    vector: Reader,
    device: Device,
) -> Result<Output> {
    let (x, a) = (vector.vector::<T>()?, matrix.load::<T>()?.to_device(device)?);
    let (product, y) = match arguments {
        Spmv { transpose: true, .. } => ("transpose(A) x", a.transpose()?.multiply(&x)?),
        Spmv { adjoint: true, .. } => ("adjoint(A) x", a.adjoint()?.multiply(&x)?),
        _ => ("A x", a.multiply(&x)?),
    };
    Progress::show("writing", |_| io::write_vector(&arguments.output, &y))?;

    let mut output = Output::new(json!({
        "matrix": arguments.matrix.to_string_lossy(),
        "rows": a.shape().0,
        "columns": a.shape().1,
        "nnz": a.nnz(),
        "dtype": T::NAME,
        "device": device.to_string(),
        "output": arguments.output.to_string_lossy(),
    }));
    output.line("matrix", describe(&arguments.matrix, &a));
    output.line("device", device);
    output.line("output", format!("{}: {product}", arguments.output.display()));
    Ok(output)
}
