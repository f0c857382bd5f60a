// The inverse of the coarsest matrix. See dense.rs.
#include "csr.cuh"

// Gauss-Jordan elimination in place, by one block. `inverse` starts out as zeros. Shared memory
// holds the pivot's row and column.
template <typename W>
__global__ __launch_bounds__(1024, 1) void invert_coarsest(Rows<W> a, const double* masses,
                                                           double noise, u32 is_definite,
                                                           W* inverse, u32* is_singular) {
  const u32 n = a.count, warps = blockDim.x / WARP;
  W* pivot_row = dynamic_shared<W>();
  W* pivot_column = pivot_row + n;
  for (u32 row = warp_in_block(); row < n; row += warps)
    for (u64 entry = a.begin(row) + lane(); entry < a.end(row); entry += WARP)
      inverse[row * n + a.columns[entry]] = a.values[entry];
  for (u32 k = 0; k < n; ++k) {
    __syncthreads();
    for (u32 i = threadIdx.x; i < n; i += blockDim.x)
      pivot_row[i] = inverse[k * n + i], pivot_column[i] = inverse[i * n + k];
    __syncthreads();
    double mass = 0;
    for (u32 i = lane(); i < k; i += WARP) mass += squared_magnitude(pivot_column[i]) * masses[i];
    mass = warp_sum(mass) + masses[k];
    const W pivot = pivot_row[k];
    const bool is_null = !((is_definite ? re(pivot) : magnitude(pivot)) > noise * mass);
    const W reciprocal = is_null ? W{} : over(W(1), pivot);
    if (is_null && masses[k] > 0 && threadIdx.x == 0) *is_singular = true;
    const W corner = is_null && masses[k] > 0 ? W(1 / masses[k]) : reciprocal;
    for (u32 column = lane(); column < n; column += WARP) {
      const W scaled_entry = column == k ? reciprocal : reciprocal * pivot_row[column];
#pragma unroll 4
      for (u32 row = warp_in_block(); row < n; row += warps) {
        W& entry = inverse[row * n + column];
        const W kept = column == k ? W{} : entry;
        entry = row != k ? kept - pivot_column[row] * scaled_entry
                         : (column == k ? corner : scaled_entry);
      }
    }
  }
}

// x = inverse b for `count` interleaved vectors, with a warp for each element.
template <typename S>
__global__ void solve_coarsest(u32 n, u32 count, const Wide<S>* inverse, const S* b, S* x) {
  const u32 row = global_warp() / count, vector = global_warp() % count;
  follow_previous_kernel();
  if (row >= n) return;
  Wide<S> sum{};
#pragma unroll 4
  for (u32 column = lane(); column < n; column += WARP)
    sum += inverse[row * n + column] * widen(b[column * count + vector]);
  sum = warp_sum(sum);
  if (lane() == 0) x[global_warp()] = S(sum);
}
