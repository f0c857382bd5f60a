//! `warpla info`

use std::path::Path;

use serde_json::json;
use warpla::{Complex64, Device, DeviceChoice, Result, Scalar, SparseMatrix};

use crate::output::{Output, bytes, count};
use crate::source::{Source, describe};

pub fn run(name: &Path, choice: DeviceChoice) -> Result<Output> {
    let source = Source::open(name, choice)?;
    // One pass over the matrix never repays starting a GPU.
    let device = choice.resolve(Device::CPU, 0)?;
    match source.is_complex() {
        true => report(name, &source.load::<Complex64>()?, device),
        false => report(name, &source.load::<f64>()?, device),
    }
}

fn report<T: Scalar>(name: &Path, on_host: &SparseMatrix<T>, device: Device) -> Result<Output> {
    let offsets = on_host.to_csr()?.offsets;
    let lengths = offsets.windows(2).map(|pair| (pair[1] - pair[0]) as usize);
    let (shortest, longest) = (lengths.clone().min().unwrap_or(0), lengths.max().unwrap_or(0));
    let a = on_host.to_device(device)?;
    let ((rows, columns), nnz) = (a.shape(), a.nnz());
    let (properties, prepared) = (a.properties()?, a.prepare()?);
    let (size, encodings) = (prepared.bytes(), prepared.encodings()?);
    let by_name = encodings.iter().map(|&(name, entries)| (name.into(), entries.into()));
    let (mean, per_entry) = (nnz as f64 / rows.max(1) as f64, size as f64 / nnz.max(1) as f64);

    let mut output = Output::new(json!({
        "matrix": name.to_string_lossy(),
        "rows": rows,
        "columns": columns,
        "nnz": nnz,
        "dtype": T::NAME,
        "row_lengths": {"min": shortest, "mean": mean, "max": longest},
        "finite": properties.finite,
        "hermitian": properties.hermitian,
        "symmetric_pattern": properties.symmetric_pattern,
        "full_diagonal": properties.full_diagonal,
        "positive_diagonal": properties.positive_diagonal,
        "nbytes": size,
        "bytes_per_entry": per_entry,
        "encodings": by_name.collect::<serde_json::Map<_, _>>(),
        "device": device.to_string(),
    }));
    output.line("matrix", describe(name, &a));
    output
        .line("row lengths", format!("{} to {}, mean {mean:.1}", count(shortest), count(longest)));
    if rows == columns {
        output.line(
            "symmetry",
            match (properties.hermitian, properties.symmetric_pattern) {
                (true, _) if T::IS_COMPLEX => "Hermitian",
                (true, _) => "symmetric",
                (false, true) => "in the pattern only",
                (false, false) => "none",
            },
        );
        output.line(
            "diagonal",
            match (properties.positive_diagonal, properties.full_diagonal) {
                (true, _) => "positive",
                (false, true) => "stored, not all positive",
                (false, false) => "has missing entries",
            },
        );
    }
    if !properties.finite {
        output.line("values", "include NaN or infinity, which a solve refuses");
    }
    output.line("prepared", format!("{}, {per_entry:.1} bytes per entry", bytes(size as u64)));
    let share = |&(name, entries)| format!("{:.1}% {name}", 100.0 * entries as f64 / nnz as f64);
    if nnz > 0 {
        output.line("columns as", encodings.iter().map(share).collect::<Vec<_>>().join(", "));
    }
    Ok(output)
}
