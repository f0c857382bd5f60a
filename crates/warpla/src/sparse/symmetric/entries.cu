// Moving entries between CSR and the symmetric format. A warp takes a node, whose rows are
// consecutive in CSR.
#include "symmetric.cuh"

// Calls visit(number in CSR, column, place of the value, whether it is in a mirror) for the entries
// of this warp's node.
template <u32 SIDE, typename S, typename Visit>
__device__ void for_each_entry(const Symmetric<S>& a, Visit visit) {
  if (global_warp() >= a.nodes) return;
  const u64 first = a.offsets[global_warp()];
  const u32 length = u32(a.offsets[global_warp() + 1] - first) * SIDE;
  for (u32 number = lane(); number < SIDE * length; number += WARP) {
    const u64 block = first + number % length / SIDE;
    const u32 i = number / length, j = number % SIDE;
    visit(first * SIDE * SIDE + number, a.columns[block] * SIDE + j,
          a.template place_of<SIDE>(block, i, j), a.places[block] >= MIRROR);
  }
}

template <u32 SIDE, typename T, typename S>
__global__ void store_blocks(Symmetric<S> a, const T* given, S* values) {
  for_each_entry<SIDE>(a, [=](u64 entry, u32, u64 place, bool is_mirror) {
    if (!is_mirror) values[place] = S(given[entry]);
  });
}

// Raises `differs` unless the mirrors are what was given.
template <u32 SIDE, typename T, typename S>
__global__ void check_mirrors(Symmetric<S> a, const T* given, u32* differs) {
  for_each_entry<SIDE>(a, [=](u64 entry, u32, u64 place, bool is_mirror) {
    if (is_mirror && !is_identical(a.values[place], S(given[entry]))) *differs = 1;
  });
}

template <u32 SIDE, typename S, typename T>
__global__ void unpack_nodes(Symmetric<S> a, u64* row_ends, u32* columns, T* values) {
  for_each_entry<SIDE>(a, [=](u64 entry, u32 column, u64 place, bool) {
    columns[entry] = column;
    values[entry] = T(a.values[place]);
  });
  const u32 node = global_warp();
  if (node >= a.nodes || lane() >= SIDE) return;
  const u64 first = a.offsets[node], blocks = a.offsets[node + 1] - first;
  row_ends[u64(node) * SIDE + lane()] = (first * SIDE + blocks * (lane() + 1)) * SIDE;
}
