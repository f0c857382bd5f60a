//! Stable sorts by small integer keys.

use super::{exclusive_scan, vector};
use crate::cuda::{Gpu, Grid, Source, WARP, source};
use crate::{Array, Element, Result, cpu};

static KERNELS: Source = source!("sort.cu");

/// These two mirror `sort.cu`.
const DIGIT_BITS: u32 = 8;
const TILE: usize = 1024;

/// Sorts keys below `limit`, and a payload with them. Equal keys keep their order.
pub(crate) fn sort_by_key<P: Element>(
    gpu: &'static Gpu,
    mut keys: Array<u32>,
    mut payload: Array<P>,
    limit: usize,
) -> Result<(Array<u32>, Array<P>)> {
    let len = keys.len();
    let tiles = keys.len().div_ceil(TILE);
    let mut next_keys = Array::unfilled(gpu.into(), len)?;
    let mut next_payload = Array::unfilled(gpu.into(), len)?;
    let mut starts = Array::<u64>::unfilled(gpu.into(), tiles << DIGIT_BITS)?;
    let grid = Grid::Threads(tiles * WARP);
    for shift in (0..limit.next_power_of_two().ilog2()).step_by(DIGIT_BITS as usize) {
        gpu.launch(&KERNELS, "count_digits", grid, (len as u64, &keys, shift, &mut starts))?;
        exclusive_scan(starts.view_mut())?;
        let arguments =
            (len as u64, &keys, &payload, shift, &starts, &mut next_keys, &mut next_payload);
        gpu.launch(&KERNELS, "place_by_digit", grid, arguments)?;
        std::mem::swap(&mut keys, &mut next_keys);
        std::mem::swap(&mut payload, &mut next_payload);
    }
    Ok((keys, payload))
}

/// For each key below `limit`, its first position in `sorted`. A last element holds the length.
pub(crate) fn bucket_starts(
    gpu: &'static Gpu,
    sorted: &Array<u32>,
    limit: usize,
) -> Result<Array<u64>> {
    let mut starts = Array::unfilled(gpu.into(), limit + 1)?;
    let arguments = (sorted.len() as u64, sorted, limit as u32, &mut starts);
    gpu.launch(&KERNELS, "find_bucket_starts", Grid::Threads(limit + 1), arguments)?;
    Ok(starts)
}

/// Sorts the positions stably by their labels, which are below `count` or else `u32::MAX`. Returns
/// that order, and the offset in it of each label and of the unlabelled positions.
pub(crate) fn group_by_label(labels: &Array<u32>, count: usize) -> Result<(Array<u32>, Vec<u32>)> {
    let device = labels.device();
    if let Some(gpu) = device.gpu() {
        let positions = vector::counting(device, labels.len())?;
        let (sorted, order) =
            sort_by_key(gpu, labels.view().to_device(device)?, positions, count + 1)?;
        let starts = bucket_starts(gpu, &sorted, count)?.to_vec()?;
        return Ok((order, cpu::listed(starts.into_iter().map(|start| start as u32))?));
    }
    let mut starts = cpu::zeros::<u32>(count + 1)?;
    let labelled = labels.host().iter().filter(|&&label| label != u32::MAX);
    labelled.for_each(|&label| starts[label as usize + 1] += 1);
    (0..count).for_each(|label| starts[label + 1] += starts[label]);
    let mut next = cpu::copied(&starts)?;
    let mut order = cpu::zeros::<u32>(labels.len())?;
    for (position, &label) in (0..).zip(labels.host()) {
        let place = &mut next[count.min(label as usize)];
        order[*place as usize] = position;
        *place += 1;
    }
    Ok((order.into(), starts))
}
