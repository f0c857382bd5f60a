//! Colouring on a GPU, in one launch whose threads wait for the rows before them.

use super::Rule;
use crate::cuda::{Argument, Gpu, Grid, In, Source, source};
use crate::primitives::{bucket_starts, exclusive_scan, sort_by_key, vector};
use crate::sparse::csr::{HEADER, TEAM};
use crate::{Array, Result};

static KERNELS: Source = source!("colouring.cu", HEADER);

/// Rows in each of the runs that are coloured side by side when one pass would be too serial.
const RUN: u32 = 256;

/// The words of the kernel's `Outcome`.
const COLOURS: usize = 1;
const GAVE_UP: usize = 2;

/// The rows in order of colour, and where each colour starts.
pub(super) fn colour(
    gpu: &'static Gpu,
    offsets: &Array<u64>,
    columns: &Array<u32>,
    symmetric: bool,
    rule: Rule,
) -> Result<(Array<u32>, Vec<u32>)> {
    let (device, n) = (gpu.into(), offsets.len() - 1);
    let own = Pattern(offsets, columns);
    let mirror = (!symmetric).then(|| transpose(gpu, own)).transpose()?;
    let mirror = mirror.as_ref().map(|(offsets, columns)| Pattern(offsets, columns));

    let mut colours = Array::<u32>::unfilled(device, n)?;
    let mut attempt = |run: u32, deepest: u32| {
        let mut states = Array::<u64>::unfilled(device, n)?;
        states.view_mut().set_bytes(0xff)?;
        let mut outcome = Array::<u32>::zeros(device, 3)?;
        let flags = (u32::from(mirror.is_some()), u32::from(rule == Rule::FirstFit));
        let arguments = (
            n as u32,
            own,
            mirror.unwrap_or(own),
            flags.0,
            flags.1,
            run,
            deepest,
            &mut states,
            &mut colours,
            &mut outcome,
        );
        gpu.launch(
            &KERNELS,
            "colour_rows",
            Grid::Threads(n.next_multiple_of(run as usize)),
            arguments,
        )?;
        outcome.to_vec()
    };
    // Grids and meshes have chains of dependent rows about √n long. A narrow band has one of n.
    let deepest = if rule == Rule::FirstFit { 1024 + 8 * n.isqrt() as u32 } else { u32::MAX };
    let mut outcome = attempt(1, deepest)?;
    if outcome[GAVE_UP] != 0 {
        outcome = attempt(RUN, u32::MAX)?;
    }

    let count = (outcome[COLOURS] as usize).max(1);
    let mut rows = Array::<u32>::unfilled(device, n)?;
    vector::count_up(rows.view_mut())?;
    let (colours, old_of_new) = sort_by_key(gpu, colours, rows, count)?;
    let starts = bucket_starts(gpu, &colours, count)?.to_vec()?;
    Ok((old_of_new, starts.into_iter().map(|start| start as u32).collect()))
}

/// The transposed pattern. Its rows are in no fixed order, on which no colour depends.
fn transpose(gpu: &'static Gpu, pattern: Pattern) -> Result<(Array<u64>, Array<u32>)> {
    let (n, nnz) = (pattern.0.len() - 1, pattern.1.len());
    let mut offsets = Array::<u64>::zeros(gpu.into(), n + 1)?;
    gpu.launch(
        &KERNELS,
        "count_columns",
        Grid::Threads(nnz),
        (nnz as u64, pattern.1, &mut offsets),
    )?;
    exclusive_scan(offsets.view_mut())?;
    let mut next = offsets.view().to_device(gpu.into())?;
    let mut rows = Array::unfilled(gpu.into(), nnz)?;
    let arguments = (n as u32, pattern, &mut next, &mut rows);
    gpu.launch(&KERNELS, "list_rows_by_column", Grid::Threads(n * TEAM), arguments)?;
    Ok((offsets, rows))
}

/// CSR offsets and columns.
#[derive(Clone, Copy)]
struct Pattern<'a>(&'a Array<u64>, &'a Array<u32>);

#[repr(C)]
struct RawPattern(In<u64>, In<u32>);

impl Argument for Pattern<'_> {
    type Raw = RawPattern;
    fn raw(self) -> RawPattern {
        RawPattern(self.0.raw(), self.1.raw())
    }
    fn cuda_type() -> String {
        "Pattern".into()
    }
}
