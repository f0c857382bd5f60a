// New values for the slices, from the order of CSR. A thread to a row.
#include "sliced.cuh"

template <typename T>
__global__ void refill_slices(Sliced<T> a, const u64* offsets, const T* given, T* values) {
  const u64 row = global_thread();
  if (row >= a.rows) return;
  const T* next = given + offsets[row];
  for_each_short_entry(a, a.slices[row / WARP], [&](u32, u64 place) { values[place] = *next++; });
}
