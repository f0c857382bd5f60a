// Independent sets by random priorities, with a thread for each vertex. See independent_set.rs.
#include "teams.cuh"

// A vertex's key is one of these, or its priority while it is undecided.
constexpr u32 OUTSIDE = 0, INSIDE = NONE;

__device__ inline bool is_undecided(u32 key) { return key != OUTSIDE && key != INSIDE; }

__device__ inline u32 scrambled(u32 vertex) {
  constexpr u32 LOW_BITS = 0x7fffffff;
  u32 bits = vertex * 0x2c1b3c6du & LOW_BITS;
  bits = (bits ^ bits >> 15) * 0x297a2d39u & LOW_BITS;
  return bits ^ bits >> 15;
}

template <typename Visit>
__device__ void for_each_neighbour(Selection graph, u64 vertex, Visit visit) {
  const u32* neighbours = graph.columns + graph.begins[vertex];
  const u32 count = u32(graph.ends[vertex] - graph.begins[vertex]);
#pragma unroll 4
  for (u32 k = 0; k < count; ++k) visit(neighbours[k]);
}

__global__ void count_dependents(Selection graph, u32* counts) {
  if (const u64 vertex = global_thread(); vertex < graph.rows)
    for_each_neighbour(graph, vertex, [&](u32 other) { atomicAdd(counts + other, 1u); });
}

__global__ void rank_by_dependents(u32 vertices, u32* keys) {
  if (const u64 vertex = global_thread(); vertex < vertices && keys[vertex] > 0)
    keys[vertex] = smaller(keys[vertex], 254u) << 24 | scrambled(u32(vertex)) >> 7;
}

// Marks the lower end of each edge between two undecided vertices.
__global__ void mark_beaten(Selection graph, const u32* __restrict__ keys, u8 round, u8* beaten) {
  const u64 vertex = global_thread();
  if (vertex >= graph.rows || !is_undecided(keys[vertex])) return;
  const u32 key = keys[vertex];
  for_each_neighbour(graph, vertex, [&](u32 other) {
    const u32 rival = keys[other];
    const bool loses = rival > key || (rival == key && other > vertex);
    if (is_undecided(rival)) beaten[loses ? vertex : other] = round;
  });
}

// A neighbour that is decided meanwhile gives the same answer before and after.
__global__ void admit_unbeaten(Selection graph, u8 round, const u8* beaten, u32* keys,
                               u32* is_unfinished) {
  const u64 vertex = global_thread();
  if (vertex >= graph.rows || !is_undecided(keys[vertex])) return;
  if (beaten[vertex] != round) return void(keys[vertex] = INSIDE);
  bool is_covered = false;
  for_each_neighbour(graph, vertex, [&](u32 other) {
    const u32 key = keys[other];
    is_covered |= key == INSIDE || (key != OUTSIDE && beaten[other] != round);
  });
  if (is_covered) keys[vertex] = OUTSIDE;
  if (!is_covered && is_unfinished) *is_unfinished = true;
}

__global__ void rank_at_random(Selection graph, u32* keys, u32* nearest) {
  const u64 vertex = global_thread();
  if (vertex >= graph.rows) return;
  keys[vertex] = graph.ends[vertex] > graph.begins[vertex] ? scrambled(u32(vertex)) + 1 : OUTSIDE;
  nearest[vertex] = 1;
}

// The highest key among a vertex and its neighbours. It is final once it is no priority.
__global__ void spread_keys(Selection graph, const u32* __restrict__ keys, u32* nearest) {
  const u64 vertex = global_thread();
  if (vertex >= graph.rows || !is_undecided(nearest[vertex])) return;
  u32 highest = keys[vertex];
  for_each_neighbour(graph, vertex, [&](u32 other) { highest = larger(highest, keys[other]); });
  nearest[vertex] = highest;
}

__global__ void admit_highest(Selection graph, const u32* __restrict__ nearest, u32* keys,
                              u32* is_unfinished) {
  const u64 vertex = global_thread();
  if (vertex >= graph.rows || !is_undecided(keys[vertex])) return;
  u32 highest = nearest[vertex];
  for_each_neighbour(graph, vertex, [&](u32 other) { highest = larger(highest, nearest[other]); });
  if (highest == INSIDE)
    keys[vertex] = OUTSIDE;
  else if (highest == keys[vertex])
    keys[vertex] = INSIDE;
  else if (is_unfinished)
    *is_unfinished = true;
}

// The members among each 32 vertices.
__global__ void count_members(u32 vertices, const u32* keys, u64* counts) {
  const u64 vertex = global_thread();
  const u32 members = lanes_where(vertex < vertices && keys[vertex] == INSIDE);
  if (vertex < vertices && lane() == 0) counts[vertex / WARP] = __popc(members);
}

__global__ void number_members(u32 vertices, const u64* starts, u32* keys) {
  const u64 vertex = global_thread();
  const bool is_member = vertex < vertices && keys[vertex] == INSIDE;
  const u32 before = __popc(lanes_where(is_member) & lanes_below());
  if (vertex < vertices) keys[vertex] = is_member ? u32(starts[vertex / WARP]) + before : NONE;
}

// Gives each vertex without a label that of its first neighbour with one.
__global__ void join_neighbours(Selection graph, const u32* __restrict__ labels, u32* joined) {
  const u64 vertex = global_thread();
  if (vertex >= graph.rows) return;
  u32 label = labels[vertex];
  if (label == NONE)
    for_each_neighbour(graph, vertex,
                       [&](u32 other) { label = label == NONE ? labels[other] : label; });
  joined[vertex] = label;
}
