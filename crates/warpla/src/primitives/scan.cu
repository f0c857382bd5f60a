// An exclusive prefix sum: a block sums each tile, the sums are scanned, a block scans each tile.
#include "prelude.cuh"

constexpr u32 PER_THREAD = 4;

__device__ inline u64 load_share(u64 n, const u64* counts, u64 (&share)[PER_THREAD]) {
  u64 sum = 0;
  for (u32 k = 0; k < PER_THREAD; ++k) {
    const u64 i = global_thread() * PER_THREAD + k;
    sum += share[k] = i < n ? counts[i] : 0;
  }
  return sum;
}

__global__ void sum_tiles(u64 n, const u64* counts, u64* tile_sums) {
  u64 share[PER_THREAD];
  const u64 sum = block_sum(load_share(n, counts, share));
  if (threadIdx.x == 0) tile_sums[blockIdx.x] = sum;
}

__global__ void scan_tiles(u64 n, const u64* tile_starts, u64* counts) {
  __shared__ u64 of_warp[WARPS_PER_BLOCK];
  u64 share[PER_THREAD];
  const u64 mine = load_share(n, counts, share);
  u64 before = warp_sum_below(mine);
  if (lane() == WARP - 1) of_warp[warp_in_block()] = before + mine;
  __syncthreads();

  before += tile_starts[blockIdx.x];
  for (u32 warp = 0; warp < warp_in_block(); ++warp) before += of_warp[warp];
  for (u32 k = 0; k < PER_THREAD; ++k) {
    if (const u64 i = global_thread() * PER_THREAD + k; i < n) counts[i] = before;
    before += share[k];
  }
}
