//! Building the symmetric format: pair the blocks, decide whether that pays, then place them.

use super::{GROUP, HEADER, Symmetric};
use crate::cuda::{Gpu, Grid, Source, WARP, source};
use crate::primitives::exclusive_scan;
use crate::sparse::csr::Csr;
use crate::{Array, Result, Scalar};

static KERNELS: Source = source!("build.cu", HEADER);

/// With fewer groups for each multiprocessor, a thread for each node leaves a GPU idle.
const LEAST_GROUPS: usize = 4;
/// The least share of mirrors among the blocks. For the same bytes, slices are about a tenth faster.
const LEAST_MIRRORED: f64 = 0.2;
/// The inboxes of so many groups must fit in a multiprocessor's shared memory.
const RESIDENT_GROUPS: usize = 2;
/// A block's number leaves one bit for a mark.
const MOST_BLOCKS: usize = i32::MAX as usize;

impl<S: Scalar> Symmetric<S> {
    /// The matrix rounded to `S`, if it is on a GPU, is large, and has many mirrors.
    pub fn if_faster<T: Scalar>(a: &Csr<T>) -> Result<Option<Self>> {
        let Some(gpu) = a.device().gpu() else { return Ok(None) };
        for side in [3, 2] {
            let may_fit = a.shape.0 == a.shape.1
                && a.rows().is_multiple_of(side)
                && a.nnz().is_multiple_of(side * side)
                && a.nnz() / (side * side) < MOST_BLOCKS
                && a.rows() / side >= LEAST_GROUPS * GROUP * gpu.multiprocessors;
            if may_fit && let Some(symmetric) = Self::with_side(gpu, a, side)? {
                return Ok(Some(symmetric));
            }
        }
        Ok(None)
    }

    fn with_side<T: Scalar>(gpu: &'static Gpu, a: &Csr<T>, side: usize) -> Result<Option<Self>> {
        let device = a.device();
        let nodes = a.rows() / side;
        let blocks = a.nnz() / (side * side);
        let warps = Grid::Threads(nodes * WARP);
        let mut is_refused = Array::<u32>::zeros(device, 1)?;
        gpu.launch_for(&KERNELS, "check_nodes", &[side], warps, (&a.pattern(), &mut is_refused))?;
        if is_refused.get(0)? > 0 {
            return Ok(None);
        }

        let mut offsets = Array::<u64>::zeros(device, nodes + 1)?;
        let mut columns = Array::<u32>::unfilled(device, blocks)?;
        let mut partners = Array::<u32>::unfilled(device, blocks)?;
        let mut starts = Array::<u64>::zeros(device, nodes + 1)?;
        let mut mirrors = Array::<u32>::zeros(device, nodes.div_ceil(GROUP))?;
        let arguments = (
            a.spans(),
            &mut offsets,
            &mut columns,
            &mut partners,
            &mut starts,
            &mut mirrors,
            S::zero(),
        );
        gpu.launch_for(&KERNELS, "pair_blocks", &[side], warps, arguments)?;
        let mirrors = mirrors.to_vec()?;
        let all_mirrors: usize = mirrors.iter().map(|&count| count as usize).sum();
        let most_mirrors = mirrors.into_iter().max().unwrap_or(0) as usize;
        let inbox_bytes = most_mirrors * side * size_of::<S>();
        if all_mirrors as f64 <= LEAST_MIRRORED * blocks as f64
            || RESIDENT_GROUPS * inbox_bytes > gpu.shared_bytes
        {
            return Ok(None);
        }

        exclusive_scan(starts.view_mut())?;
        let unplaced = Self {
            shape: a.shape,
            gpu,
            side,
            offsets,
            columns,
            places: Array::empty(device),
            starts,
            targets: Array::empty(device),
            values: Array::empty(device),
            most_mirrors,
        };
        let mut places = Array::unfilled(device, blocks)?;
        let mut targets = Array::unfilled(device, blocks - all_mirrors)?;
        let arguments = (&unplaced, &partners, &mut places, &mut targets);
        gpu.launch(&KERNELS, "place_blocks", Grid::Threads(nodes), arguments)?;
        Self { places, targets, ..unplaced }.with_stored_values(a.values.view()).map(Some)
    }
}
