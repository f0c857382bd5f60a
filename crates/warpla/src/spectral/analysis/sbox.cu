// Tables from an S-box of 2^input_bits values. See sbox.rs.
#include "prelude.cuh"

__global__ void components(const u32* sbox, u32 input_bits, u32 first_mask, u64 total, u8* to) {
  const u64 at = global_thread();
  if (at >= total) return;
  to[at] = __popc(sbox[at & ((1u << input_bits) - 1)] & (first_mask + u32(at >> input_bits))) & 1;
}

__global__ void mark_graph(const u32* sbox, u32 len, u32 output_bits, u8* graph) {
  if (global_thread() < len) graph[global_thread() << output_bits | sbox[global_thread()]] = 1;
}

__global__ void count_differences(const u32* sbox, u32 input_bits, u32 output_bits, u32 first_row,
                                  u64 pairs, i32* rows) {
  const u64 at = global_thread(), row = at >> input_bits;
  const u32 x = at & ((1u << input_bits) - 1);
  if (at < pairs)
    atomicAdd(rows + (row << output_bits | (sbox[x] ^ sbox[x ^ (first_row + row)])), 1);
}
