// A thread to each entry of the long rows, so that one huge row is no slower than many.
#include "indices.cuh"

__global__ void place_long_entries(u32 rows, Indices offsets, const u32* numbers, const u64* begins,
                                   u32 skip, u64* places) {
  const u64 entry = global_thread();
  if (entry >= offsets[rows]) return;
  const u64 row = lower_bound(offsets, 0, rows, entry + 1) - 1;
  places[entry] = begins[numbers[row]] + skip + (entry - offsets[row]);
}
