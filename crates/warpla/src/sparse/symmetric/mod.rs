//! A GPU's format for symmetric matrices of dense blocks, as in elasticity. Most pairs of blocks
//! are stored once, and the product needs no atomics.
//!
//! A *node* is the two or three rows of a block, and has one thread. A *group* is the 256 nodes of
//! one block of threads. Where two nodes of a group are coupled by B and its exact transpose, only
//! one of them stores B. The other block is its *mirror*. The owner's thread multiplies by both, and
//! leaves the mirror's product in shared memory, in the other node's *inbox*. Each inbox is added up
//! in a fixed order. All other blocks are stored as they are, so a few unsymmetric rows do no harm.
//!
//! Single entries gain nothing from this. Their products are bound by the reads of x.

mod build;
mod entries;
mod product;

use super::csr;
use crate::cuda::{Argument, BLOCK, Gpu, In, Source, WARP, source};
use crate::{Array, Device, Result, Scalar};

pub(crate) static HEADER: Source = source!("symmetric.cuh", csr::HEADER);

/// The nodes in a group.
const GROUP: usize = BLOCK;

/// A symmetric matrix of blocks, with values of type `S`.
pub(crate) struct Symmetric<S> {
    pub shape: (usize, usize),
    pub gpu: &'static Gpu,
    /// The rows of a node.
    side: usize,
    /// The pattern of all blocks, as CSR over the nodes, and where each block is stored.
    offsets: Array<u64>,
    columns: Array<u32>,
    places: Array<u32>,
    /// The number of stored blocks before each node's.
    starts: Array<u64>,
    /// For each stored block: its column, and where its mirror's product goes.
    targets: Array<u32>,
    values: Array<S>,
    /// The most mirrors in one group.
    most_mirrors: usize,
}

impl<S: Scalar> Symmetric<S> {
    pub fn device(&self) -> Device {
        self.gpu.into()
    }

    /// What each kernel is compiled for.
    pub fn kernel_constants(&self) -> [usize; 1] {
        [self.side]
    }

    pub fn nnz(&self) -> usize {
        self.columns.len() * self.side.pow(2)
    }

    pub fn bytes(&self) -> usize {
        let pattern = self.offsets.bytes() + self.columns.bytes() + self.places.bytes();
        pattern + self.starts.bytes() + self.targets.bytes() + self.values.bytes()
    }

    /// The name and the number of entries of each encoding in use.
    pub fn encodings(&self) -> Result<Vec<(&'static str, usize)>> {
        let stored = self.targets.len() * self.side.pow(2);
        let name = if self.side == 2 { "2 x 2 blocks" } else { "3 x 3 blocks" };
        Ok(vec![(name, stored), ("mirrored blocks", self.nnz() - stored)])
    }

    fn nodes(&self) -> usize {
        self.shape.0 / self.side
    }
}

/// The values of so many stored blocks, which come in sets of one for each lane.
fn value_count(blocks: usize, side: usize) -> usize {
    blocks.next_multiple_of(WARP) * side.pow(2)
}

#[repr(C)]
pub(crate) struct RawSymmetric<S> {
    offsets: In<u64>,
    columns: In<u32>,
    places: In<u32>,
    starts: In<u64>,
    targets: In<u32>,
    values: In<S>,
    nodes: u32,
}

impl<S: Scalar> Argument for &Symmetric<S> {
    type Raw = RawSymmetric<S>;
    fn raw(self) -> RawSymmetric<S> {
        RawSymmetric {
            offsets: self.offsets.view().raw(),
            columns: self.columns.view().raw(),
            places: self.places.view().raw(),
            starts: self.starts.view().raw(),
            targets: self.targets.view().raw(),
            values: self.values.view().raw(),
            nodes: self.nodes() as u32,
        }
    }
    fn cuda_type() -> String {
        format!("Symmetric<{}>", S::CUDA_TYPE)
    }
}
