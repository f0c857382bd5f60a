// From slices back to CSR, a warp to a slice.
#include "sliced.cuh"

template <typename S>
__global__ void measure_rows(Sliced<S> a, u64* lengths) {
  const u64 row = global_thread();
  if (row >= a.rows) return;
  const Slice slice = a.slices[row / WARP];
  const Step long_lanes = a.long_lanes(slice);
  u32 length = has_this_lane(long_lanes.lanes) ? a.long_row(long_lanes, lane()).length : 0;
  for (u32 step = 0; step < slice.steps(); ++step)
    length += has_this_lane(a.words[slice.first_word + step].lanes);
  lengths[row] = length;
}

template <typename S, typename T>
__global__ void unpack_rows(Sliced<S> a, const u64* offsets, u32* columns, T* values) {
  const u64 row = global_thread(), first_row = row - lane();
  if (first_row >= a.rows) return;
  const Slice slice = a.slices[row / WARP];

  u64 target = row < a.rows ? offsets[row] : 0;
  for_each_short_entry(a, slice, [&](u32 column, S value) {
    columns[target] = column;
    values[target++] = T(value);
  });
  for_each_long_row(a, slice, ALL_LANES, [&](u32 owner, Run run) {
    const u64 first = offsets[first_row + owner];
    for (u32 k = lane(); k < run.length; k += WARP) {
      columns[first + k] = a.long_columns[run.first_entry + k];
      values[first + k] = T(a.long_values[run.first_entry + k]);
    }
  });
}
