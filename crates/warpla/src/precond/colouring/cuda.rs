//! Colouring on a GPU: by parity if two colours suffice, and otherwise greedily, in one launch
//! whose threads wait for the rows before them.

use super::Rule;
use crate::cuda::{Argument, Gpu, Grid, In, Source, source};
use crate::primitives::{bucket_starts, exclusive_scan, sort_by_key, vector};
use crate::sparse::csr::{HEADER, TEAM};
use crate::{Array, Result};

static KERNELS: Source = source!("colouring.cu", HEADER);

/// Rows in each of the runs that are coloured side by side when one pass would be too serial.
const RUN: u32 = 64;

/// The rows in order of colour, and where each colour starts.
pub(super) fn colour(
    gpu: &'static Gpu,
    offsets: &Array<u64>,
    columns: &Array<u32>,
    symmetric: bool,
    rule: Rule,
) -> Result<(Array<u32>, Vec<u32>)> {
    let (n, pattern) = (offsets.len() - 1, Pattern(offsets, columns));
    let mut colours = Array::<u32>::unfilled(gpu.into(), n)?;
    let kind = match rule {
        Rule::FirstFit if columns.len() > n => try_two_colours(gpu, pattern, &mut colours)?,
        _ => Kind::Regular,
    };
    let count = if kind == Kind::Bipartite {
        2
    } else {
        let mirror = (!symmetric).then(|| transpose(gpu, pattern)).transpose()?;
        let mirror = mirror.as_ref().map(|(offsets, columns)| Pattern(offsets, columns));
        let mut greedily = |run, deepest| {
            colour_greedily(gpu, pattern, mirror, rule, (run, deepest), &mut colours)
        };
        // A grid's chains of dependent rows are a few times √n long, and a narrow band's n. An
        // irregular pattern has nothing to gain from one pass, so it gets less patience.
        let deepest = match (rule, kind) {
            (Rule::Levels, _) => u32::MAX,
            (_, Kind::Regular) => 1024 + 8 * n.isqrt() as u32,
            _ => 256,
        };
        match greedily(1, deepest)? {
            Some(count) => count,
            None => greedily(RUN, u32::MAX)?.expect("no chain is too long"),
        }
    };

    let mut rows = Array::<u32>::unfilled(gpu.into(), n)?;
    vector::count_up(rows.view_mut())?;
    let (colours, old_of_new) = sort_by_key(gpu, colours, rows, count)?;
    let starts = bucket_starts(gpu, &colours, count)?.to_vec()?;
    Ok((old_of_new, starts.into_iter().map(|start| start as u32).collect()))
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The two colours that were tried are valid.
    Bipartite,
    /// Most rows are as long as the one before, as in a grid.
    Regular,
    Irregular,
}

fn try_two_colours(gpu: &'static Gpu, pattern: Pattern, colours: &mut Array<u32>) -> Result<Kind> {
    let n = colours.len();
    let (mut links, mut survey) =
        (Array::<u32>::unfilled(gpu.into(), n)?, Array::<u32>::zeros(gpu.into(), 2)?);
    gpu.launch(
        &KERNELS,
        "link_rows",
        Grid::Resident(n),
        (n as u32, pattern, &mut links, &mut survey),
    )?;
    gpu.launch(&KERNELS, "find_parities", Grid::Threads(n), (n as u32, &mut links, &mut *colours))?;
    gpu.launch(
        &KERNELS,
        "find_conflict",
        Grid::Threads(n * TEAM),
        (n as u32, pattern, &*colours, &mut survey),
    )?;
    Ok(match survey.to_vec()?[..] {
        [_, 0] => Kind::Bipartite,
        [even_rows, _] if even_rows as usize > n / 2 => Kind::Regular,
        _ => Kind::Irregular,
    })
}

/// The number of colours, unless a chain of dependent rows is longer than `deepest`.
fn colour_greedily(
    gpu: &'static Gpu,
    pattern: Pattern,
    mirror: Option<Pattern>,
    rule: Rule,
    (run, deepest): (u32, u32),
    colours: &mut Array<u32>,
) -> Result<Option<usize>> {
    let n = colours.len();
    let (mut states, mut outcome) =
        (Array::<u64>::unfilled(gpu.into(), n)?, Array::<u32>::zeros(gpu.into(), 3)?);
    states.view_mut().set_bytes(0xff)?;
    let (has_mirror, first_fit) = (u32::from(mirror.is_some()), u32::from(rule == Rule::FirstFit));
    let mirror = mirror.unwrap_or(pattern);
    let arguments = (
        n as u32,
        pattern,
        mirror,
        has_mirror,
        first_fit,
        run,
        deepest,
        &mut states,
        colours,
        &mut outcome,
    );
    gpu.launch(
        &KERNELS,
        "colour_rows",
        Grid::Threads(n.next_multiple_of(run as usize)),
        arguments,
    )?;
    Ok(match outcome.to_vec()?[..] {
        [_, count, 0] => Some((count as usize).max(1)),
        _ => None,
    })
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
