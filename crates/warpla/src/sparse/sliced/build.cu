// Building slices from CSR, a warp to a slice. build_cpu.rs follows the same rules and explains
// them.
#include "csr.cuh"
#include "sliced.cuh"

constexpr u32 ALWAYS_LONG = 256;
constexpr u32 NEVER_LONG = 24;
constexpr u32 LONG_OVER_MEAN = 3;
constexpr u32 STEP_COST = 128;

enum Size : u32 { VALUES, WORDS, LONG_ROWS, CHUNKS, LONG_ENTRIES };

// This lane's row, split into what goes into steps and what is kept apart. One length is zero.
struct Row {
  u64 begin;
  u32 short_length, long_length;
};

template <typename T> __device__ Row classify_row(const Rows<T>& a) {
  const u64 row = global_thread();
  const u64 begin = row < a.count ? a.begin(row) : 0;
  const u32 length = row < a.count ? u32(a.end(row) - begin) : 0;
  const u32 entries = warp_sum(smaller(length, ALWAYS_LONG));
  const bool is_long =
      length > ALWAYS_LONG || (length > NEVER_LONG && length * WARP > LONG_OVER_MEAN * entries);
  return {begin, is_long ? 0 : length, is_long ? length : 0};
}

// Merges the warp's rows into steps, calling take(step, step number, this lane's next entry).
// Returns the number of steps, or stops and returns NONE if there would be more than `most`.
template <typename Take>
__device__ u32 merge_into_steps(const u32* columns, Row row, Encoding encoding, u32 most,
                                Take take) {
  const u32 bias = encoding == DIAGONAL ? WARP - lane() : 0;
  const u32 reach = encoding == DIAGONAL ? 0 : encoding == NEAR ? 0xffff : NONE;
  for (u32 steps = 0, next = 0;; ++steps) {
    const u32 key = next < row.short_length ? columns[row.begin + next] + bias : NONE;
    const u32 least = warp_min(key);
    if (least == NONE) return steps;
    if (steps == most) return NONE;
    const u32 lanes = lanes_where(key != NONE && key - least <= reach);
    const u32 base = encoding == DIAGONAL ? least - WARP : encoding == NEAR ? least : 0;
    take(Step{base, lanes}, steps, row.begin + next);
    next += has_this_lane(lanes);
  }
}

template <typename T>
__global__ void plan_slices(Rows<T> a, Slice* slices, u64* sizes) {
  const u32 index = global_warp(), count = (a.count + WARP - 1) / WARP;
  if (index >= count) return;
  const Row row = classify_row(a);
  const u32 entries = warp_sum(row.short_length), longest = warp_max(row.short_length);

  Encoding best = FAR;
  u32 best_steps = longest;
  const Encoding narrower[] = {DIAGONAL, NEAR};
  for (const Encoding encoding : narrower) {
    const u32 best_cost = best_steps * STEP_COST + entries * best;
    if (longest * STEP_COST + entries * encoding >= best_cost) continue;
    const u32 most = (best_cost - entries * encoding) / STEP_COST;
    const u32 steps = merge_into_steps(a.columns, row, encoding, most, [](Step, u32, u64) {});
    if (steps != NONE) best = encoding, best_steps = steps;
  }

  const u32 long_rows = __popc(lanes_where(row.long_length > 0));
  const u32 chunks = long_rows ? warp_sum(chunks_of(row.long_length)) : 0;
  const u64 long_entries = long_rows ? warp_sum(u64(row.long_length)) : 0;
  if (lane() > 0) return;
  slices[index] = {0, 0, Slice::pack(best_steps, best, long_rows > 0)};
  sizes[VALUES * u64(count) + index] = entries;
  sizes[WORDS * u64(count) + index] = best_steps + (long_rows > 0) + (entries * best + 7) / 8;
  sizes[LONG_ROWS * u64(count) + index] = long_rows;
  sizes[CHUNKS * u64(count) + index] = chunks;
  sizes[LONG_ENTRIES * u64(count) + index] = long_entries;
}

template <typename T, typename S>
__global__ void fill_slices(Rows<T> a, const u64* starts, Slice* slices, Step* all_words,
                            S* all_values, Run* long_rows, Run* chunks, u32* long_columns,
                            S* long_values) {
  const u32 index = global_warp(), count = (a.count + WARP - 1) / WARP;
  if (index >= count) return;
  const auto start = [&](Size size) {
    return starts[size * u64(count) + index] - starts[size * u64(count)];
  };
  const Slice slice{start(VALUES), u32(start(WORDS)), slices[index].layout};
  const Row row = classify_row(a);
  __syncwarp();
  if (lane() == 0) slices[index] = slice;

  Step* words = all_words + slice.first_word;
  void* deltas = words + slice.steps() + slice.has_long_rows();
  u32 done = 0;
  merge_into_steps(a.columns, row, slice.encoding(), NONE, [&](Step step, u32 number, u64 source) {
    if (lane() == 0) words[number] = step;
    if (has_this_lane(step.lanes)) {
      const u32 entry = done + __popc(step.lanes & lanes_below());
      all_values[slice.first_value + entry] = S(a.values[source]);
      if (slice.encoding() == NEAR)
        static_cast<u16*>(deltas)[entry] = u16(a.columns[source] - step.base);
      if (slice.encoding() == FAR) static_cast<u32*>(deltas)[entry] = a.columns[source];
    }
    done += __popc(step.lanes);
  });
  if (!slice.has_long_rows()) return;

  const Step long_lanes{u32(start(LONG_ROWS)), lanes_where(row.long_length > 0)};
  if (lane() == 0) words[slice.steps()] = long_lanes;
  u32 number = long_lanes.base, chunk = u32(start(CHUNKS));
  u64 first_entry = start(LONG_ENTRIES);
  for (u32 left = long_lanes.lanes; left; left &= left - 1) {
    const u32 owner = __ffs(left) - 1, length = from_lane(row.long_length, owner);
    const u64 source = from_lane(row.begin, owner);
    if (lane() == 0) long_rows[number] = {first_entry, length, chunk};
    for (u32 k = lane(); k < chunks_of(length); k += WARP)
      chunks[chunk + k] = {first_entry + k * CHUNK, smaller(CHUNK, length - k * CHUNK), chunk + k};
#pragma unroll 4
    for (u32 k = lane(); k < length; k += WARP) {
      const u32 column = a.columns[source + k];
      const S value = S(a.values[source + k]);
      long_columns[first_entry + k] = column;
      long_values[first_entry + k] = value;
    }
    number += 1, chunk += chunks_of(length), first_entry += length;
  }
}
