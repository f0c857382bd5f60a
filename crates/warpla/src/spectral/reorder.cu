// Gathers each function in another order. Mirrors reorder.rs, which explains the tiles.
#include "prelude.cuh"

template <u32 P> __device__ u64 reversed(u64 k, u32 variables) {
  if (P == 2) return __brevll(k) >> (64 - variables);
  if (P == 4) {
    const u64 bits = reversed<2>(k, 2 * variables), low = 0x5555555555555555;
    return (bits >> 1 & low) | (bits & low) << 1;
  }
  u64 result = 0;
  for (u32 digit = 0; digit < variables; ++digit, k /= P) result = result * P + k % P;
  return result;
}

constexpr u32 OF_SPECTRUM = 1, OF_FUNCTION = 2;

template <u32 P, u32 SEQUENCY> __device__ u64 source_of(u64 k, u32 variables) {
  u64 code = SEQUENCY == OF_SPECTRUM ? k ^ k >> 1 : k;
  for (u32 shift = 1; SEQUENCY == OF_FUNCTION && shift < 64; shift *= 2) code ^= code << shift;
  return reversed<P>(code, variables);
}

template <u32 P, u32 SIDE, u32 SEQUENCY, typename Item>
__global__ void reorder(const Item* from, Item* to, u64 total, u64 len, u32 variables) {
  constexpr u32 ITEMS = SIDE * SIDE;
  if (len < ITEMS) {
    // A tile holds a whole number of functions.
    const u64 start = u64(blockIdx.x) * ITEMS;
    for (u32 item = threadIdx.x; item < ITEMS && start + item < total; item += BLOCK) {
      const u32 k = item % u32(len);
      to[start + item] = from[start + item - k + source_of<P, SEQUENCY>(k, variables)];
    }
    return;
  }
  __shared__ Item tile[SIDE][SIDE + 1];
  __shared__ u64 down[SIDE], across[SIDE];
  const u32 middles = len / ITEMS;
  const u64 start = blockIdx.x / middles * len, corner = u64(blockIdx.x % middles) * SIDE;
  if (threadIdx.x < SIDE) {
    down[threadIdx.x] = source_of<P, SEQUENCY>(threadIdx.x * (len / SIDE) + corner, variables);
    across[threadIdx.x] = source_of<P, SEQUENCY>(threadIdx.x, variables);
  }
  __syncthreads();
#pragma unroll 8
  for (u32 item = threadIdx.x; item < ITEMS; item += BLOCK) {
    const u32 row = item % SIDE, column = item / SIDE;
    tile[row][column] =
        from[start + (P == 2 ? down[row] ^ across[column] : down[row] + across[column])];
  }
  __syncthreads();
  for (u32 item = threadIdx.x; item < ITEMS; item += BLOCK)
    to[start + item / SIDE * (len / SIDE) + corner + item % SIDE] = tile[item / SIDE][item % SIDE];
}
