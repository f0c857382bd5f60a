// The rows of C = A B that are too long for a hash table, with a block for each.
//
// A block marks the row's columns in a bitmap. The marks before a column give its place, so the row
// comes out sorted. The terms are then added in the order of A's row.
#include "csr.cuh"

// Some rows, and for each block two arrays of `words`: its marks, and the marks before each word.
struct LongRows {
  const u32* rows;
  u32* memory;
  u32 count, words;

  __device__ u32* marks() const { return memory + 2 * u64(words) * blockIdx.x; }
};

// Other warps change the marks in the second-level cache, so they are read from there.
template <typename T>
__device__ void mark_columns(const Rows<T>& a, const Rows<T>& b, u32 row, LongRows all) {
  u32* marks = all.marks();
  __syncthreads();
  for (u32 word = threadIdx.x; word < all.words; word += BLOCK) marks[word] = 0;
  __syncthreads();
  for (u64 entry = a.begin(row) + warp_in_block(); entry < a.end(row); entry += WARPS_PER_BLOCK) {
    const u32 middle = a.columns[entry];
    for (u64 other = b.begin(middle) + lane(); other < b.end(middle); other += WARP)
      atomicOr(marks + b.columns[other] / 32, 1u << b.columns[other] % 32);
  }
  __syncthreads();
}

template <typename T>
__global__ void count_long_rows(Rows<T> a, Rows<T> b, LongRows all, u64* lengths) {
  for (u32 index = blockIdx.x; index < all.count; index += gridDim.x) {
    mark_columns(a, b, all.rows[index], all);
    u32 found = 0;
    for (u32 word = threadIdx.x; word < all.words; word += BLOCK)
      found += __popc(load_volatile(all.marks() + word));
    found = block_sum(found);
    if (threadIdx.x == 0) lengths[all.rows[index]] = found;
  }
}

template <typename T>
__global__ void fill_long_rows(Rows<T> a, Rows<T> b, LongRows all, u32 writes_columns,
                               const u64* offsets, u32* all_columns, T* all_values) {
  __shared__ u32 of_warps[WARPS_PER_BLOCK];
  const u32* marks = all.marks();
  u32* places = all.marks() + all.words;
  for (u32 index = blockIdx.x; index < all.count; index += gridDim.x) {
    const u32 row = all.rows[index];
    u32* columns = all_columns + offsets[row];
    T* values = all_values + offsets[row];
    mark_columns(a, b, row, all);
    for (u32 first = 0, done = 0; first < all.words; first += BLOCK) {
      const u32 word = first + threadIdx.x;
      u32 bits = word < all.words ? load_volatile(marks + word) : 0;
      u32 place = warp_sum_below(u32(__popc(bits)));
      if (lane() == WARP - 1) of_warps[warp_in_block()] = place + __popc(bits);
      __syncthreads();
      place += done;
      for (u32 warp = 0; warp < WARPS_PER_BLOCK; ++warp) {
        place += warp < warp_in_block() ? of_warps[warp] : 0;
        done += of_warps[warp];
      }
      if (bits) places[word] = place;
      for (; bits; bits &= bits - 1, ++place) {
        if (writes_columns) columns[place] = 32 * word + __ffs(bits) - 1;
        values[place] = T{};
      }
      __syncthreads();
    }
    for (u64 entry = a.begin(row); entry < a.end(row); ++entry) {
      const u32 middle = a.columns[entry];
      const T factor = a.values[entry];
      for (u64 other = b.begin(middle) + threadIdx.x; other < b.end(middle); other += BLOCK) {
        const u32 column = b.columns[other];
        const u32 below = load_volatile(marks + column / 32) & ((1u << column % 32) - 1);
        values[places[column / 32] + __popc(below)] += factor * b.values[other];
      }
      __syncthreads();
    }
  }
}
