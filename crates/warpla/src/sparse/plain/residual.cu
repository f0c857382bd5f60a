// r = b − A x with compensated sums, a warp to a row.
#include "compensated.cuh"
#include "plain.cuh"

template <typename T>
__global__ void rows_residual(Plain<T, u32> a, const T* b, const T* x, T* r) {
  const u32 row = global_warp();
  if (row >= a.rows) return;
  const u64 end = a.offsets[row + 1];
  RowTotal total{};
#pragma unroll 4
  for (u64 entry = a.offsets[row] + lane(); entry < end; entry += WARP)
    total.add_product(a.values[entry], x[a.column(entry)]);
  total.re.add_up_warp(), total.im.add_up_warp();
  if (lane() == 0) r[a.target(row)] = total.subtracted_from(b[a.target(row)]);
}
