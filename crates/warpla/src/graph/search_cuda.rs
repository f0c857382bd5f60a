//! Breadth-first search on a GPU, with a launch for each frontier.

use super::VertexSet;
use crate::cuda::{Gpu, Grid, Source, source};
use crate::sparse::Pattern;
use crate::sparse::csr::{self, TEAM};
use crate::{Array, Result, View, interrupt};

static KERNELS: Source = source!("search_cuda.cu", csr::HEADER);

/// The frontiers that are enqueued between two waits. The first batches are shorter.
const LONGEST_BATCH: usize = 256;
/// A launch takes as long as the CPU takes for about so many vertices. A search gives up once it has
/// taken `FREE_FRONTIERS` more launches than its vertices justify.
const VERTICES_PER_LAUNCH: usize = 64;
const FREE_FRONTIERS: usize = 2048;

/// The vertices outside `barred` that can be reached from the seeds by one edge or more, through such
/// vertices. Loops do not count. `None` if the frontiers are so narrow that the CPU would be faster.
pub(crate) fn successors_on_gpu(
    gpu: &'static Gpu,
    graph: &Pattern,
    seeds: &[u32],
    barred: &VertexSet,
) -> Result<Option<VertexSet>> {
    let mut visited = View::from(&barred.words).to_device(gpu.into())?;
    // Each frontier follows the one before it, and the seeds are the first.
    let mut queue = Array::<u32>::unfilled(gpu.into(), seeds.len() + graph.rows())?;
    queue.view_mut().part(0..seeds.len()).copy_from(seeds.into())?;
    let mut frontier = [0, seeds.len() as u32];
    let mut launches = 0;
    while frontier[1] > 0 {
        interrupt::check()?;
        if launches > FREE_FRONTIERS + frontier[0] as usize / VERTICES_PER_LAUNCH {
            return Ok(None);
        }
        let batch = launches.clamp(8, LONGEST_BATCH);
        let mut spans = vec![0; 2 * (batch + 1)];
        spans[..2].copy_from_slice(&frontier);
        let mut spans = Array::from(spans).into_device(gpu.into())?;
        for step in 0..batch {
            let own = spans.view_mut().part(2 * step..2 * step + 4);
            let grid = Grid::Resident(graph.rows() * TEAM);
            gpu.launch(&KERNELS, "expand_frontier", grid, (graph, own, &mut queue, &mut visited))?;
        }
        frontier.copy_from_slice(&spans.view().part(2 * batch..2 * batch + 2).to_vec()?);
        launches += batch;
    }
    Ok(Some(VertexSet { words: visited.to_vec()?, limit: barred.limit }.without(barred)))
}
