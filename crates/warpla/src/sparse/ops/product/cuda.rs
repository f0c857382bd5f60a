//! Launching the sparse product on a GPU.
//!
//! Small hash tables let many rows be in flight, so all rows start with the table that suits most of
//! them. The few that need more are listed, and taken by further launches with larger tables. The
//! longest have a bitmap instead.

use std::ops::RangeInclusive;

use super::{Factor, Order};
use crate::cuda::{Argument, BLOCK, Gpu, Grid, In, Out, Source, WARP, source};
use crate::sparse::csr::{self, Csr};
use crate::sparse::teams;
use crate::{Array, Result, Scalar, View, interrupt};

static HASHED: Source = source!("hashed.cu", teams::HEADER);
static MARKED: Source = source!("marked.cu", csr::HEADER);

/// A row's class is the number of bits of the table that it needs. These mirror `hashed.cu`.
const CLASSES: usize = 34;
const UNCOUNTED: u32 = CLASSES as u32 - 1;
const LEAST_LANES: usize = 4;

/// The largest table of the widest type just fits the 48 KiB that every GPU gives a block.
const SLOT_BITS: RangeInclusive<u32> = 3..=11;
const BLOCK_BYTES: usize = 48 << 10;
const WARPS_PER_BLOCK: usize = 4;
/// Teams are widened until a warp's tables take no more than this, which leaves room for 20 warps on
/// a multiprocessor of Hopper.
const USUAL_WARP_BYTES: usize = 10 << 10;
/// The first tier may leave this share of the rows to the later ones.
const LEFT_OVER: f64 = 0.03;
/// The memory for the bitmaps of all blocks, unless a single one needs more.
const BITMAP_BYTES: usize = 64 << 20;

/// The launches that fill a product.
#[derive(Default)]
pub(super) struct Tiers {
    /// The table that all rows try first.
    usual_bits: u32,
    /// The longer rows, each list with the table that holds them all.
    longer: Vec<(Array<u32>, u32)>,
    /// The rows that no table holds.
    longest: Option<Array<u32>>,
}

/// The rows that one launch takes, and the table that each gets.
#[derive(Clone, Copy)]
struct Tier<'a> {
    /// `None` for all rows.
    rows: Option<View<'a, u32>>,
    count: usize,
    lanes: usize,
    slot_bits: u32,
    table_bytes: usize,
}

impl<'a> Tier<'a> {
    fn new<T: Scalar>(
        [a, b]: [Factor<T>; 2],
        rows: Option<&'a Array<u32>>,
        slot_bits: u32,
        bytes_per_slot: usize,
    ) -> Self {
        let slot_bytes = bytes_per_slot << slot_bits;
        let for_room = (WARP * slot_bytes).div_ceil(USUAL_WARP_BYTES);
        // A second round for the longer rows of B costs less than idle lanes in all the others.
        let for_rows = (0.6 * b.mean_row_length).ceil() as usize;
        let lanes = for_room.max(for_rows).next_power_of_two().clamp(LEAST_LANES, WARP);
        // Each team's table starts in the banks after those of the team before.
        let table_bytes = slot_bytes.next_multiple_of(128) + lanes % WARP * size_of::<u32>();
        let count = rows.map_or(a.rows.rows(), Array::len);
        Self { rows: rows.map(Array::view), count, lanes, slot_bits, table_bytes }
    }

    fn grid(&self) -> Grid {
        let warp_bytes = WARP / self.lanes * self.table_bytes;
        let warps = (BLOCK_BYTES / warp_bytes).min(WARPS_PER_BLOCK);
        let count = (self.count * self.lanes).div_ceil(warps * WARP).max(1);
        Grid::Blocks { count, threads: warps * WARP, shared_bytes: warps * warp_bytes }
    }
}

#[repr(C)]
struct RawTier(In<u32>, [u32; 4]);

impl Argument for Tier<'_> {
    type Raw = RawTier;
    fn raw(self) -> RawTier {
        RawTier(self.rows.raw(), [self.count as u32, self.slot_bits, self.table_bytes as u32, 0])
    }
    fn cuda_type() -> String {
        "Tier".into()
    }
}

/// Rows that each get a block, with the blocks' bitmaps.
struct LongRows<'a> {
    rows: &'a Array<u32>,
    memory: Array<u32>,
    words: usize,
}

impl<'a> LongRows<'a> {
    fn new(gpu: &'static Gpu, rows: &'a Array<u32>, columns: usize) -> Result<(Self, Grid)> {
        let words = columns.div_ceil(32);
        let fitting = (BITMAP_BYTES / (2 * words * size_of::<u32>())).max(1);
        let blocks = rows.len().min(fitting).min(gpu.max_resident_blocks());
        let memory = Array::unfilled(gpu.into(), 2 * words * blocks)?;
        Ok((Self { rows, memory, words }, Grid::Threads(blocks * BLOCK)))
    }
}

#[repr(C)]
struct RawLongRows(In<u32>, Out<u32>, u32, u32);

impl Argument for &mut LongRows<'_> {
    type Raw = RawLongRows;
    fn raw(self) -> RawLongRows {
        let memory = self.memory.view_mut();
        RawLongRows(self.rows.raw(), memory.raw(), self.rows.len() as u32, self.words as u32)
    }
    fn cuda_type() -> String {
        "LongRows".into()
    }
}

/// How many rows each class has, and how many entries all have.
struct Census<'a> {
    gpu: &'static Gpu,
    lengths: View<'a, u64>,
    counts: Vec<u64>,
}

impl<'a> Census<'a> {
    fn new(gpu: &'static Gpu, lengths: View<'a, u64>) -> Result<Self> {
        let mut counts = Array::<u64>::zeros(gpu.into(), CLASSES + 1)?;
        let arguments = (lengths.len() as u32, lengths, &mut counts);
        gpu.launch(&HASHED, "take_census", Grid::Resident(lengths.len()), arguments)?;
        Ok(Self { gpu, lengths, counts: counts.to_vec()? })
    }

    fn rows_in(&self, classes: RangeInclusive<u32>) -> usize {
        classes.map(|class| self.counts[class as usize] as usize).sum()
    }

    /// The rows in these classes, unless there are none.
    fn list(&self, classes: RangeInclusive<u32>) -> Result<Option<Array<u32>>> {
        let listed = self.rows_in(classes.clone());
        if listed == 0 {
            return Ok(None);
        }
        let rows = self.lengths.len();
        let mut list = Array::unfilled(self.gpu.into(), listed)?;
        let mut count = Array::<u32>::zeros(self.gpu.into(), 1)?;
        let (least, most) = classes.into_inner();
        let arguments = (rows as u32, self.lengths, least, most, &mut list, &mut count);
        self.gpu.launch(&HASHED, "list_rows", Grid::Threads(rows), arguments).map(|()| Some(list))
    }

    fn tiers(&self) -> Result<Tiers> {
        let (least, most) = SLOT_BITS.into_inner();
        let few = (LEFT_OVER * self.lengths.len() as f64) as usize;
        let usual_bits =
            (least..most).find(|&bits| self.rows_in(bits + 1..=most) <= few).unwrap_or(most);
        // Each further tier spans two classes.
        let mut longer = Vec::new();
        for first in (usual_bits + 1..=most).step_by(2) {
            let has_next = first < most && self.rows_in(first + 1..=first + 1) > 0;
            let last = first + u32::from(has_next);
            longer.extend(self.list(first..=last)?.map(|rows| (rows, last)));
        }
        Ok(Tiers { usual_bits, longer, longest: self.list(most + 1..=UNCOUNTED)? })
    }
}

/// The table with which to count first. On meshes, a row of the result has up to three times the
/// entries of B's, and one more for every two of A's.
fn guess_slot_bits<T>(a: Factor<T>, b: Factor<T>) -> u32 {
    let terms = a.mean_row_length * b.mean_row_length;
    let length = terms.min(3.0 * b.mean_row_length + a.mean_row_length / 2.0).min(b.columns as f64);
    let bits = ((2.0 * length).ceil() as usize).next_power_of_two().ilog2();
    bits.clamp(*SLOT_BITS.start() + 1, *SLOT_BITS.end())
}

/// Finds the length of each row of A B. Returns their sum, and the launches that fill them.
pub(super) fn count<T: Scalar>(
    gpu: &'static Gpu,
    a: Factor<T>,
    b: Factor<T>,
    lengths: &mut Array<u64>,
) -> Result<(usize, Tiers)> {
    let rows = a.rows.rows();
    let mut slot_bits = guess_slot_bits(a, b);
    let mut uncounted = None;
    loop {
        match &uncounted {
            _ if rows == 0 => {}
            // Keys alone take so little room that counting can use one class more.
            Some(listed) if slot_bits > SLOT_BITS.end() + 1 => {
                let (mut listed, grid) = LongRows::new(gpu, listed, b.columns)?;
                gpu.launch(
                    &MARKED,
                    "count_long_rows",
                    grid,
                    (a.rows, b.rows, &mut listed, &mut *lengths),
                )?;
            }
            listed => {
                let tier = Tier::new([a, b], listed.as_ref(), slot_bits, size_of::<u32>());
                let arguments = (a.rows, b.rows, tier, &mut *lengths);
                gpu.launch_for(&HASHED, "count_rows", &[tier.lanes], tier.grid(), arguments)?;
            }
        }
        let census = Census::new(gpu, lengths.view().part(0..rows))?;
        uncounted = census.list(UNCOUNTED..=UNCOUNTED)?;
        if uncounted.is_none() {
            return Ok((census.counts[CLASSES] as usize, census.tiers()?));
        }
        interrupt::check()?;
        slot_bits += 2;
    }
}

/// Fills C = A B, whose offsets are set.
pub(super) fn fill<T: Scalar>(
    gpu: &'static Gpu,
    a: Factor<T>,
    b: Factor<T>,
    (tiers, order): (&Tiers, Order),
    c: &mut Csr<T>,
) -> Result<()> {
    if c.nnz() == 0 {
        return Ok(());
    }
    let bytes_per_slot = size_of::<u32>() + size_of::<T>() + size_of::<u32>() / 2;
    let longer = tiers.longer.iter().map(|(rows, bits)| (Some(rows), *bits));
    for (rows, slot_bits) in [(None, tiers.usual_bits)].into_iter().chain(longer) {
        let tier = Tier::new([a, b], rows, slot_bits, bytes_per_slot);
        let arguments =
            (a.rows, b.rows, tier, order as u32, &c.offsets, &mut c.columns, &mut c.values);
        gpu.launch_for(&HASHED, "fill_rows", &[tier.lanes], tier.grid(), arguments)?;
    }
    let Some(rows) = &tiers.longest else { return Ok(()) };
    let (mut rows, grid) = LongRows::new(gpu, rows, b.columns)?;
    let writes_columns = u32::from(order != Order::Known);
    let arguments =
        (a.rows, b.rows, &mut rows, writes_columns, &c.offsets, &mut c.columns, &mut c.values);
    gpu.launch(&MARKED, "fill_long_rows", grid, arguments)
}
