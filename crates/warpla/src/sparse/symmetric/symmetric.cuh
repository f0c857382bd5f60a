// Reading the symmetric format, which mod.rs describes.
#pragma once
#include "csr.cuh"

constexpr u32 GROUP = BLOCK;
// Marks the place of a block that is stored as its transpose.
constexpr u32 MIRROR = 1u << 31;

// A stored block's target is its column, or if it has a mirror: this mark, the mirror's slot among
// the group's inboxes, and the column within the group.
constexpr u32 HAS_MIRROR = 1u << 31;

__device__ inline u32 target_with_mirror(u32 slot, u32 column) {
  return HAS_MIRROR | (slot * GROUP + column % GROUP);
}

// Where element (i, j) of a stored block is. The same element of 32 blocks lies side by side.
template <u32 SIDE> __device__ u64 value_place(u32 block, u32 i, u32 j) {
  return u64(block / WARP) * (WARP * SIDE * SIDE) + block % WARP + (i * SIDE + j) * WARP;
}

template <typename S> struct Symmetric {
  const u64* offsets;
  const u32 *columns, *places;
  const u64* starts;
  const u32* targets;
  const S* values;
  u32 nodes;

  // The mirrors of all earlier nodes.
  __device__ u32 mirrors_before(u32 node) const { return u32(offsets[node] - starts[node]); }

  // Where element (i, j) of a block of the pattern is, whether that is stored or a mirror.
  template <u32 SIDE> __device__ u64 place_of(u64 block, u32 i, u32 j) const {
    const u32 place = places[block];
    return place < MIRROR ? value_place<SIDE>(place, i, j)
                          : value_place<SIDE>(place - MIRROR, j, i);
  }
};

// A warp stores its nodes' blocks in steps, each with the next block of every node that has one
// left.
struct Steps {
  u32 next, left;

  template <typename S> __device__ Steps(const Symmetric<S>& a, u32 node) {
    const u32 start = u32(a.starts[smaller(node, a.nodes)]);
    next = from_lane(start, 0);
    left = node < a.nodes ? u32(a.starts[node + 1]) - start : 0;
  }

  // The place of this lane's block in the next step, or NONE. The whole warp calls this.
  __device__ u32 take() {
    const u32 lanes = lanes_where(left > 0), place = next + __popc(lanes & lanes_below());
    next += __popc(lanes);
    return left > 0 ? (--left, place) : NONE;
  }
};

// Four blocks leave 64 registers a thread, which hold a block of doubles with its vectors.
#define GROUP_KERNEL(T) __launch_bounds__(BLOCK, sizeof(T) > 8 ? 2 : 4)

// Calls visit(row, its product with the vector x(column)) for all rows, whose groups the grid's
// blocks share. Traffic: each stored block with 4 bytes, and 16 bytes a node; x is expected to stay
// in cache.
template <u32 SIDE, typename T, typename Vector, typename Visit>
__device__ void for_each_product(const Symmetric<T>& a, Vector x, Visit visit) {
  T* const inboxes = dynamic_shared<T>();
  follow_previous_kernel();
  for (u32 first = blockIdx.x * GROUP; first < a.nodes; first += gridDim.x * GROUP) {
    const u32 node = first + threadIdx.x;
    const bool exists = node < a.nodes;
    Steps steps(a, node);
    const u32 inbox = a.mirrors_before(smaller(node, a.nodes)) - a.mirrors_before(first);
    const u32 inbox_end = a.mirrors_before(smaller(node + 1, a.nodes)) - a.mirrors_before(first);
    T own[SIDE], totals[SIDE] = {};
#pragma unroll
    for (u32 i = 0; i < SIDE; ++i) own[i] = exists ? x(node * SIDE + i) : T{};

    // A target is loaded one step ahead, so that a block and its part of x arrive together.
    u32 next = steps.take(), next_target = next != NONE ? load_once(a.targets + next) : 0;
#pragma unroll 1
    while (lanes_where(next != NONE)) {
      const u32 place = next, target = next_target;
      next = steps.take(), next_target = next != NONE ? load_once(a.targets + next) : 0;
      if (place == NONE) continue;
      const u32 column = target >= HAS_MIRROR ? first + target % GROUP : target;
      const T* const values = as_computed(a.values + value_place<SIDE>(place, 0, 0));
      T block[SIDE][SIDE], other[SIDE], mirrored[SIDE] = {};
#pragma unroll
      for (u32 i = 0; i < SIDE; ++i) {
        other[i] = x(column * SIDE + i);
#pragma unroll
        for (u32 j = 0; j < SIDE; ++j) block[i][j] = load_once(values + value_place<SIDE>(0, i, j));
      }
#pragma unroll
      for (u32 i = 0; i < SIDE; ++i)
#pragma unroll
        for (u32 j = 0; j < SIDE; ++j) {
          totals[i] += block[i][j] * other[j];
          mirrored[j] += block[i][j] * own[i];
        }
      if (target >= HAS_MIRROR)
#pragma unroll
        for (u32 j = 0; j < SIDE; ++j)
          inboxes[(target - HAS_MIRROR) / GROUP * SIDE + j] = mirrored[j];
    }

    __syncthreads();
    for (u32 slot = inbox; slot < inbox_end; ++slot)
#pragma unroll
      for (u32 i = 0; i < SIDE; ++i) totals[i] += inboxes[slot * SIDE + i];
    if (exists)
#pragma unroll
      for (u32 i = 0; i < SIDE; ++i) visit(node * SIDE + i, totals[i]);
    __syncthreads();
  }
}
