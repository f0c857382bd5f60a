// Products with the vector updates of a cycle fused in. See level_matrix.rs.
// Traffic: the matrix, x from the cache, and one element of each vector in the update.
#include "csr.cuh"
#include "sliced.cuh"
#include "symmetric.cuh"

// For the product p: v = b − p, or just p. Then plain = v, and stepped = base + weight scales v.
// Any pointer may be null.
template <typename S> struct Update {
  const S *b, *scales, *base;
  S *plain, *stepped;
  double weight;

  // These are loaded before the product, so that they wait for memory together with it.
  struct Inputs {
    S b, scale, base;
  };

  __device__ Inputs load(bool exists, u64 place, u32 row) const {
    return {exists && b ? b[place] : S{}, exists && scales ? scales[row] : S(1),
            exists && base ? base[place] : S{}};
  }

  __device__ void store(u64 place, Inputs own, S product) const {
    const S value = b ? own.b - product : product;
    if (plain) plain[place] = value;
    if (stepped) stepped[place] = own.base + S(weight) * own.scale * value;
  }
};

template <bool HAS_BLOCKS, typename S>
__global__ SLICE_KERNEL void update_by_slices(Sliced<S> a, const S* x, Update<S> update) {
  for_each_slice(a, 0, a.rows, [&](OpenSlice open, u32 row) {
    const auto own = update.load(row < a.rows, row, row);
    const S product =
        row_product<S, HAS_BLOCKS>(a, open, true, [=](u32 column) { return x[column]; });
    if (row < a.rows) update.store(row, own, product);
  });
}

template <u32 SIDE, typename S>
__global__ GROUP_KERNEL(S) void update_by_groups(Symmetric<S> a, const S* x, Update<S> update) {
  for_each_product<SIDE>(
      a, [=](u32 column) { return x[column]; },
      [&](u32 row, S product) { update.store(row, update.load(true, row, row), product); });
}

// A team of 2^lane_bits lanes takes each row. Its first entries are loaded while the previous
// kernel is still running, which on a small level is most of the time.
template <typename S>
__global__ __launch_bounds__(
    BLOCK, resident_blocks(BLOCK, sizeof(S) > 4 ? 4 : 8)) void update_by_rows(Rows<S> a,
                                                                              u32 lane_bits,
                                                                              const S* x,
                                                                              Update<S> update) {
  const u32 lanes = 1u << lane_bits, member = lane() & (lanes - 1);
  const bool exists = global_thread() >> lane_bits < a.count;
  const u32 row = u32(global_thread() >> lane_bits);
  const u64 begin = exists ? a.begins[row] : 0;
  const u32 length = exists ? u32(a.ends[row] - begin) : 0;
  const u32* columns = a.columns + begin;
  const S* values = a.values + begin;
  u32 column[TEAM_LOADS];
  S value[TEAM_LOADS];
  const auto load_entries = [&](u32 first) {
#pragma unroll
    for (u32 k = 0; k < TEAM_LOADS; ++k) {
      const u32 entry = first + k * lanes;
      column[k] = entry < length ? columns[entry] : NONE;
      value[k] = entry < length ? values[entry] : S{};
    }
  };
  load_entries(member);
  follow_previous_kernel();
  const auto own = update.load(exists && member == 0, row, row);
  S product{};
#pragma unroll 1
  for (u32 first = member; first < length;) {
    S factor[TEAM_LOADS];
#pragma unroll
    for (u32 k = 0; k < TEAM_LOADS; ++k) factor[k] = column[k] != NONE ? x[column[k]] : S{};
#pragma unroll
    for (u32 k = 0; k < TEAM_LOADS; ++k) product += value[k] * factor[k];
    first += TEAM_LOADS * lanes;
    if (first < length) load_entries(first);
  }
  product = lanes_sum(product, 1, lanes);
  if (exists && member == 0) update.store(row, own, product);
}

// For the products with `count` interleaved vectors, which another kernel has taken.
template <typename S>
__global__ void update_by_products(u64 n, u32 count, const S* products, Update<S> update) {
  const u64 place = global_thread();
  follow_previous_kernel();
  if (place < n) update.store(place, update.load(true, place, u32(place / count)), products[place]);
}
