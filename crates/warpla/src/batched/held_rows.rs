//! Solves, determinants and Cholesky factors with each matrix's rows in registers.
//!
//! These kernels take the usual member quickly, and list the others as *doubts*.

use bytemuck::{Pod, Zeroable};

use super::job::{Job, Members};
use super::layout::{GAUSS_JORDAN, Layout};
use super::team::{DOUBTS, PIVOT, RESIDENT_BLOCKS};
use crate::cuda::{Gpu, Grid, Source, WARP, source};
use crate::scalar::element;
use crate::{Array, Result, Scalar};

static HELD_ROWS: Source = source!("held_rows.cuh", PIVOT);
static PANELS: Source = source!("panels.cuh", HELD_ROWS, DOUBTS);
static HELD_LU: Source = source!("held_lu.cuh", HELD_ROWS);
static LU: Source = source!("held_lu.cu", HELD_LU, PANELS);
static CHOLESKY: Source = source!("held_cholesky.cu", PANELS);
static JUDGE: Source = source!("judge.cu", GAUSS_JORDAN, DOUBTS);

/// The most members of a launch, which numbers its teams in 32 bits.
pub(super) const MOST_MEMBERS: usize = 1 << 28;
/// The largest n, and the most bytes of a row that a thread's registers can hold.
const LARGEST: (usize, usize) = (128, 768);
/// The shared memory that a block needs at most, beside its tiles.
const NOTES_BYTES: usize = 12 << 10;
/// The right-hand sides that are solved for together. Mirrors `held_rows.cuh`.
const PANEL: usize = 4;
/// Right-hand sides are shared out until each multiprocessor has so many threads.
const THREADS_WANTED: usize = 2048;

/// How a matrix's rows are divided among threads. Fewer lanes spend less on finding and broadcasting
/// pivots, but each needs more registers. The limits for real types were measured on an H200.
#[derive(Clone, Copy)]
pub(super) struct RowLayout {
    n: usize,
    lanes: usize,
    warps: usize,
    loading: Loading,
    tile_bytes: usize,
}

/// How a team reads its matrix. Mirrors `held_rows.cuh`.
#[derive(Clone, Copy, PartialEq)]
enum Loading {
    /// In order, and then sorted out in shared memory.
    Tiles,
    Rows,
    /// This gives the transpose.
    Columns,
}

/// Mirrors `panels.cuh`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Sides {
    each: u64,
    matrices: u32,
    repeats: u32,
    columns: u32,
    shares: u32,
}

element!(Sides => "Sides");

impl RowLayout {
    /// The layout for n x n matrices, or `None` if they are empty or too large for registers.
    pub fn of<T: Scalar>(gpu: &Gpu, job: Job, members: &Members<T>) -> Option<Self> {
        let n = members.n;
        let is_determinant = matches!(job, Job::Determinant | Job::LogDeterminant);
        let is_one_solve = matches!(job, Job::Solve { columns: 1 }) && members.repeats == 1;
        // A thread alone exchanges its rows if it need not keep L, which makes it the fastest for longer.
        let (alone_in_single, alone_in_double) =
            if is_determinant || is_one_solve { (11, 9) } else { (8, 7) };
        // With its right-hand side, a larger matrix would spill from the registers of one warp.
        let in_one_warp = if is_one_solve { 61 } else { 64 };
        // Each pair is a number of lanes and the largest n for which it is fastest. The first match wins.
        let largest: &[(usize, usize)] = match (size_of::<T>(), job == Job::Cholesky) {
            (4, false) => &[
                (1, alone_in_single),
                (2, 10),
                (4, 14),
                (8, 16),
                (4, 20),
                (8, 30),
                (16, 38),
                (32, in_one_warp),
            ],
            (4, true) => &[(1, 2), (2, 6), (4, 20), (8, 40), (16, 48), (32, 64)],
            (8, false) => &[(1, alone_in_double), (2, 10), (4, 14), (8, 24), (16, 32), (32, 48)],
            (8, true) => &[(2, 4), (4, 18), (8, 24), (16, 32), (32, 48)],
            _ => &[(1, 3), (4, 8), (8, 16)],
        };
        let usual = largest.iter().find(|&&(_, largest)| n <= largest);
        let lanes = usual.map_or(n.next_multiple_of(WARP), |pair| pair.0);
        let warps = if lanes > WARP {
            lanes / WARP
        } else if n <= 4 {
            8
        } else {
            2
        };
        let tile_bytes = warps * WARP * (n | 1) * size_of::<T>();
        let fits = (1..=LARGEST.0).contains(&n)
            && n * size_of::<T>() <= LARGEST.1
            && tile_bytes + NOTES_BYTES <= gpu.shared_bytes;
        // In float32, wide loads of whole rows are up to a fifth faster, except for rows of one cache line.
        let has_wide_rows = size_of::<T>() == 4
            && n.is_multiple_of(2)
            && n != 32
            && members.a.as_ptr().addr().is_multiple_of(16);
        let loading = if is_determinant && lanes >= 8 {
            Loading::Columns
        } else if (is_determinant || is_one_solve) && has_wide_rows {
            Loading::Rows
        } else {
            Loading::Tiles
        };
        let tile_bytes = if loading == Loading::Tiles { tile_bytes } else { 0 };
        fits.then_some(Self { n, lanes, warps, loading, tile_bytes })
    }

    /// Does a job for the usual members, and returns the doubts.
    pub fn run<T: Scalar>(
        self,
        gpu: &'static Gpu,
        job: Job,
        members: &mut Members<T>,
    ) -> Result<Array<u32>> {
        let mut doubts = Array::<u32>::unfilled(gpu.into(), 1 + members.count)?;
        doubts.view_mut().part(0..1).set_bytes(0)?;
        let Self { n, lanes, warps, loading, .. } = self;
        let Members { count, a, b, repeats, .. } = *members;
        let (results, mut statuses) = (members.results.view_mut(), members.statuses.view_mut());
        let has_one_side = job.columns() * repeats == 1;
        let grid = self.grid(count);
        match job {
            Job::Solve { .. } if has_one_side => {
                let arguments = (count as u32, a, b, results, statuses, &mut doubts);
                let constants = [n, lanes, warps, loading as usize];
                gpu.launch_for(&LU, "solve_for_one", &constants, grid, arguments)?
            }
            Job::Solve { columns } | Job::CholeskySolve { columns } => {
                let width = if has_one_side { 1 } else { PANEL };
                let sides = self.sides(gpu, count / repeats, [repeats, columns], width);
                let grid = self.grid((sides.matrices * sides.shares) as usize);
                statuses.set_bytes(0)?;
                let arguments = (sides, a, b, results, statuses, &mut doubts);
                if let Job::Solve { .. } = job {
                    gpu.launch_for(&LU, "solve_for_many", &[n, lanes, warps], grid, arguments)?
                } else {
                    let constants = [n, lanes, warps, width];
                    gpu.launch_for(&CHOLESKY, "solve_by_factors", &constants, grid, arguments)?
                }
            }
            Job::Cholesky => {
                let arguments = (count as u32, a, results, statuses, &mut doubts);
                gpu.launch_for(&CHOLESKY, "factor_definite", &[n, lanes, warps], grid, arguments)?
            }
            _ => {
                let logarithms = (job == Job::LogDeterminant).then(|| members.reals.view_mut());
                let arguments = (count as u32, a, results, logarithms, &mut doubts);
                let constants = [n, lanes, warps, loading as usize];
                gpu.launch_for(&LU, "multiply_pivots", &constants, grid, arguments)?
            }
        }
        if !matches!(job, Job::Cholesky | Job::CholeskySolve { .. }) {
            self.judge(gpu, job, members, &mut doubts)?;
        }
        Ok(doubts)
    }

    fn grid(self, teams: usize) -> Grid {
        let threads = self.warps * WARP;
        let count = teams.div_ceil(threads / self.lanes);
        Grid::Blocks { count, threads, shared_bytes: self.tile_bytes }
    }

    /// A team takes at least n columns, which cost more than factoring their matrix.
    fn sides(
        self,
        gpu: &Gpu,
        matrices: usize,
        [repeats, columns]: [usize; 2],
        width: usize,
    ) -> Sides {
        let all = repeats * columns;
        let shares = (THREADS_WANTED * gpu.multiprocessors / self.lanes).div_ceil(matrices);
        let each = all.div_ceil(shares).max(self.n).min(all).next_multiple_of(width);
        Sides {
            each: each as u64,
            matrices: matrices as u32,
            repeats: repeats as u32,
            columns: columns as u32,
            shares: all.div_ceil(each) as u32,
        }
    }

    /// Decides the doubts that need no scaling.
    fn judge<T: Scalar>(
        self,
        gpu: &'static Gpu,
        job: Job,
        members: &mut Members<T>,
        doubts: &mut Array<u32>,
    ) -> Result<()> {
        let Layout { lanes, segments, warps, .. } =
            Layout::of::<T>(self.n).expect("an inverse fits where rows do");
        let threads = warps * WARP;
        let needed = members.count.div_ceil(threads / (lanes * segments));
        let count = needed.min(RESIDENT_BLOCKS * gpu.multiprocessors);
        let each = (members.results.len() / members.count) as u32;
        let arguments = (
            doubts,
            members.a,
            members.repeats as u32,
            u32::from(self.loading == Loading::Columns),
            members.results.view_mut(),
            each,
            (job == Job::LogDeterminant).then(|| members.reals.view_mut()),
            matches!(job, Job::Solve { .. }).then(|| members.statuses.view_mut()),
        );
        let grid = Grid::Blocks { count, threads, shared_bytes: 0 };
        gpu.launch_early_for(
            &JUDGE,
            "judge_doubts",
            &[self.n, lanes, segments, warps],
            grid,
            arguments,
        )
    }
}
