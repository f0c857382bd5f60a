// One frontier of a breadth-first search, with a team of lanes for each vertex.
#include "csr.cuh"

// `spans` holds the start and the length of this frontier in the queue, and gets those of the next.
__global__ void expand_frontier(Pattern graph, u32* spans, u32* queue, u32* visited) {
  const u32 next = spans[0] + spans[1];
  if (global_thread() == 0) spans[2] = next;
  for (u64 place = spans[0] + team_index(); place < next; place += grid_threads() / TEAM) {
    const u32 vertex = queue[place];
    const u64 end = graph.offsets[vertex + 1];
    for (u64 entry = graph.offsets[vertex] + team_member(); entry < end; entry += TEAM) {
      const u32 other = graph.columns[entry];
      const u32 bit = 1u << other % WARP;
      u32* word = visited + other / WARP;
      if (other != vertex && !(*word & bit) && !(atomicOr(word, bit) & bit))
        queue[next + atomicAdd(spans + 3, 1u)] = other;
    }
  }
}
