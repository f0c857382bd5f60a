// Products with a sliced matrix.
// Traffic: one value and 0, 2 or 4 bytes of column per entry, and 8 bytes per step; x is expected
// to stay in cache.
#include "blend.cuh"
#include "sliced.cuh"

// A warp to each chunk of the long rows.
template <typename T>
__global__ void sum_chunks(Sliced<T> a, u32 count, const Run* chunks, const T* __restrict__ x,
                           T* chunk_sums) {
  const u32 chunk = global_warp();
  if (chunk >= count) return;
  const T total = run_product<T>(a, chunks[chunk], [=](u32 column) { return x[column]; });
  if (lane() == 0) chunk_sums[chunk] = total;
}

template <typename T>
__device__ T product_from_chunks(const Sliced<T>& a, OpenSlice open, const T* chunk_sums,
                                 const T* x) {
  T total = short_row_product<T>(a, open, true, [=](u32 column) { return x[column]; });
  if (const Step long_lanes = a.long_lanes(open.slice); has_this_lane(long_lanes.lanes)) {
    const Run run = a.long_row(long_lanes, lane());
    for (u32 chunk = 0; chunk < chunks_of(run.length); ++chunk)
      total += chunk_sums[run.first_chunk + chunk];
  }
  return total;
}

// y = α A x + β y
template <typename T>
__global__ SLICE_KERNEL void multiply(Sliced<T> a, const T* chunk_sums, const T* x, Blend<T> blend,
                                      T* y) {
  for_each_slice(a, 0, a.rows, [&](OpenSlice open, u32 row) {
    const T total = product_from_chunks(a, open, chunk_sums, x);
    if (row < a.rows) blend.store(total, y + row);
  });
}

// y = A x, and sum += weightᴴ y
template <typename T>
__global__ SLICE_KERNEL void multiply_and_dot(Sliced<T> a, const T* chunk_sums, const T* x, T* y,
                                              const T* weight, Sum<Wide<T>> sum) {
  Wide<T> mine{};
  for_each_slice(a, 0, a.rows, [&](OpenSlice open, u32 row) {
    const T my_weight = row < a.rows ? weight[row] : T{};
    const T total = product_from_chunks(a, open, chunk_sums, x);
    if (row < a.rows) y[row] = total;
    mine += conj(widen(my_weight)) * widen(total);
  });
  sum.add(mine);
}
