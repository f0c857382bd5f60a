// Building the symmetric format from CSR.
#include "symmetric.cuh"

// Raises `is_refused` unless each node's rows are made of the same few whole blocks. A warp takes a
// node.
template <u32 SIDE> __global__ void check_nodes(Pattern a, u32* is_refused) {
  // A product gives all blocks of a node to one thread, so more would hold up its group.
  constexpr u32 MOST_BLOCKS = 128;
  const u64 row = u64(global_warp()) * SIDE;
  if (row >= a.rows) return;
  const u64 begin = a.offsets[row], length = a.offsets[row + 1] - begin;
  bool fits = length % SIDE == 0 && length <= MOST_BLOCKS * SIDE;
  for (u32 i = 2; i <= SIDE; ++i) fits &= a.offsets[row + i] == begin + i * length;
  const u32* const columns = a.columns + begin;
  for (u32 number = lane(); fits && number < SIDE * length; number += WARP) {
    const u32 j = number % SIDE, first = columns[number % u32(length) - j];
    fits = first % SIDE == 0 && columns[number] == first + j;
  }
  if (!fits) *is_refused = 1;
}

// The number of the block of `other` that is the exact transpose of the one at `entry`, or NONE.
template <u32 SIDE, typename S, typename T>
__device__ u32 find_transpose(const Rows<T>& a, u32 node, u64 entry, u32 other) {
  const u64 found = a.find(other * SIDE, node * SIDE), begin = a.begin(other * SIDE);
  if (found == ABSENT) return NONE;
  const u64 down = a.end(node * SIDE) - a.begin(node * SIDE), across = a.end(other * SIDE) - begin;
  for (u32 i = 0; i < SIDE; ++i)
    for (u32 j = 0; j < SIDE; ++j)
      if (!is_identical(S(a.values[entry + i * down + j]), S(a.values[found + j * across + i])))
        return NONE;
  return u32(begin / (SIDE * SIDE) + (found - begin) / SIDE);
}

// Writes the pattern of the blocks, and each one's `partner`: its transpose, marked if the block is
// the mirror, or NONE. Counts the stored blocks of each node and the mirrors of each group. A warp
// takes a node. The last argument only names the type that the values are compared in.
template <u32 SIDE, typename T, typename S>
__global__ void pair_blocks(Rows<T> a, u64* offsets, u32* columns, u32* partners, u64* stored,
                            u32* mirrors, S) {
  const u32 node = global_warp();
  if (node >= a.count / SIDE) return;
  const u64 begin = a.begin(node * SIDE), first = begin / (SIDE * SIDE);
  const u32 blocks = u32(a.end(node * SIDE) - begin) / SIDE;
  u32 own_mirrors = 0;
  for (u32 k = lane(); k < blocks; k += WARP) {
    const u32 other = a.columns[begin + k * SIDE] / SIDE;
    const bool may_pair = other != node && other / GROUP == node / GROUP;
    const u32 partner = may_pair ? find_transpose<SIDE, S>(a, node, begin + k * SIDE, other) : NONE;
    // A checkerboard gives every node about half of its pairs, wherever it is in its group.
    const bool is_mirror = partner != NONE && (node < other) == ((node + other) % 2 == 1);
    columns[first + k] = other;
    partners[first + k] = is_mirror ? partner | MIRROR : partner;
    own_mirrors += is_mirror;
  }
  own_mirrors = warp_sum(own_mirrors);
  if (lane() > 0) return;
  offsets[node + 1] = first + blocks;
  stored[node] = blocks - own_mirrors;
  if (own_mirrors > 0) atomicAdd(mirrors + node / GROUP, own_mirrors);
}

__device__ inline bool marks_mirror(u32 partner) { return partner != NONE && partner >= MIRROR; }

// Gives each stored block its place and its target. A thread takes a node.
template <typename S>
__global__ void place_blocks(Symmetric<S> a, const u32* partners, u32* places, u32* targets) {
  const u32 node = u32(global_thread());
  Steps steps(a, node);
  u64 next = a.offsets[smaller(node, a.nodes)];
  while (lanes_where(steps.left > 0)) {
    const u32 place = steps.take();
    if (place == NONE) continue;
    while (marks_mirror(partners[next])) ++next;
    const u32 other = a.columns[next], mirror = partners[next];
    places[next++] = place;
    targets[place] = other;
    if (mirror == NONE) continue;
    u32 slot = a.mirrors_before(other) - a.mirrors_before(other / GROUP * GROUP);
    for (u64 block = a.offsets[other]; block < mirror; ++block)
      slot += marks_mirror(partners[block]);
    places[mirror] = place | MIRROR;
    targets[place] = target_with_mirror(slot, other);
  }
}
