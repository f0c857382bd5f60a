// r = b − A x with compensated sums, a warp to a slice. Leaves out the long rows.
#include "compensated.cuh"
#include "sliced.cuh"

template <typename T>
__global__ void slices_residual(Sliced<T> a, const T* b, const T* x, T* r) {
  const u64 row = global_thread();
  if (row >= a.rows) return;
  const Slice slice = a.slices[row / WARP];
  RowTotal total{};
  for_each_short_entry(
      a, slice, [&](u32 column, u64 place) { total.add_product(a.values[place], x[column]); });
  if (!a.is_long(slice, lane())) r[row] = total.subtracted_from(b[row]);
}
