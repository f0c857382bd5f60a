// Reading the sliced format, which mod.rs describes. A warp owns a slice, and a lane one row.
#pragma once
#include "prelude.cuh"

constexpr u32 CHUNK = 1024;

// Bytes stored per entry for its column.
enum Encoding : u32 { DIAGONAL = 0, NEAR = 2, FAR = 4 };

struct alignas(16) Slice {
  u64 first_value;
  u32 first_word;
  u32 layout;

  __device__ static u32 pack(u32 steps, Encoding encoding, bool has_long_rows) {
    return steps | encoding << 16 | u32(has_long_rows) << 24;
  }
  __device__ u32 steps() const { return layout & 0xffff; }
  __device__ Encoding encoding() const { return Encoding(layout >> 16 & 0xff); }
  __device__ u32 has_long_rows() const { return layout >> 24; }
};

struct alignas(8) Step {
  u32 base;
  u32 lanes;
};

struct alignas(16) Run {
  u64 first_entry;
  u32 length;
  u32 first_chunk;
};

__device__ inline u32 chunks_of(u32 length) { return (length + CHUNK - 1) / CHUNK; }
__device__ inline bool has_this_lane(u32 lanes) { return lanes >> lane() & 1; }

template <typename S> struct Sliced {
  const Slice* slices;
  const Step* words;
  const S* values;
  const Run* long_rows;
  const u32* long_columns;
  const S* long_values;
  u32 rows;

  // Step `first + lane()` of a slice, or an empty one.
  __device__ Step step_of_lane(Slice slice, u32 first) const {
    return first + lane() < slice.steps() ? words[slice.first_word + first + lane()] : Step{};
  }
  // The lanes that hold a long row, and as `base` the number of the first such row.
  __device__ Step long_lanes(Slice slice) const {
    return slice.has_long_rows() ? words[slice.first_word + slice.steps()] : Step{};
  }
  __device__ Run long_row(Step long_lanes, u32 of_lane) const {
    return long_rows[long_lanes.base + __popc(long_lanes.lanes & ((1u << of_lane) - 1))];
  }
  __device__ const void* deltas(Slice slice) const {
    return words + slice.first_word + slice.steps() + slice.has_long_rows();
  }
};

// A slice with its first 32 steps already loaded, one in each lane.
struct OpenSlice {
  Slice slice;
  Step step;
};

// Calls visit(open slice, this lane's row) for the slices that touch rows [begin, end), sharing
// them among the grid's warps. Slices and steps are loaded ahead, so that a visit waits only for
// values and vectors.
template <typename S, typename Visit>
__device__ void for_each_slice(const Sliced<S>& a, u32 begin, u32 end, Visit visit) {
  const u32 stride = grid_warps(), limit = (end + WARP - 1) / WARP;
  const auto slice_at = [&](u32 index) { return index < limit ? a.slices[index] : Slice{}; };
  u32 index = begin / WARP + global_warp();
  Slice next = slice_at(index), after_next = slice_at(index + stride);
  Step next_step = a.step_of_lane(next, 0);
  for (; index < limit; index += stride) {
    const OpenSlice open{next, next_step};
    next = after_next;
    next_step = a.step_of_lane(next, 0);
    after_next = slice_at(index + 2 * stride);
    visit(open, index * WARP + lane());
  }
}

// Steps whose loads are all issued before the first is used.
#ifndef STEPS_IN_FLIGHT
#define STEPS_IN_FLIGHT 4
#endif

template <Encoding ENCODING, typename Total, typename S, typename Vector>
__device__ Total product_in_steps(const Sliced<S>& a, OpenSlice open, bool wanted, Vector x) {
  const S* values = a.values + open.slice.first_value;
  const void* deltas = a.deltas(open.slice);
  const u32 my_bit = u32(wanted) << lane();
  Total total{};
  u32 done = 0;
  for (u32 first = 0; first < open.slice.steps(); first += STEPS_IN_FLIGHT) {
    if (first > 0 && first % WARP == 0) open.step = a.step_of_lane(open.slice, first);
    S value[STEPS_IN_FLIGHT];
    u32 column[STEPS_IN_FLIGHT];
    bool present[STEPS_IN_FLIGHT];
#pragma unroll
    for (u32 k = 0; k < STEPS_IN_FLIGHT; ++k) {
      const u32 lanes = from_lane(open.step.lanes, (first + k) % WARP);
      const u32 entry = done + __popc(lanes & lanes_below());
      done += __popc(lanes);
      present[k] = lanes & my_bit;
      value[k] = present[k] ? load_once(values + entry) : S{};
      column[k] = ENCODING == FAR ? 0 : from_lane(open.step.base, (first + k) % WARP);
      if (ENCODING == DIAGONAL) column[k] += lane();
      if (ENCODING == NEAR && present[k]) column[k] += load_once(static_cast<const u16*>(deltas) + entry);
      if (ENCODING == FAR && present[k]) column[k] = load_once(static_cast<const u32*>(deltas) + entry);
    }
    decltype(x(0)) factor[STEPS_IN_FLIGHT];
#pragma unroll
    for (u32 k = 0; k < STEPS_IN_FLIGHT; ++k) factor[k] = present[k] ? x(column[k]) : decltype(x(0)){};
#pragma unroll
    for (u32 k = 0; k < STEPS_IN_FLIGHT; ++k) total += Total(value[k]) * Total(factor[k]);
  }
  return total;
}

// This lane's row times the vector x(column), or zero if the row is long or not wanted.
// The whole warp calls this.
template <typename Total, typename S, typename Vector>
__device__ Total short_row_product(const Sliced<S>& a, OpenSlice open, bool wanted, Vector x) {
  switch (open.slice.encoding()) {
    case DIAGONAL: return product_in_steps<DIAGONAL, Total>(a, open, wanted, x);
    case NEAR: return product_in_steps<NEAR, Total>(a, open, wanted, x);
    default: return product_in_steps<FAR, Total>(a, open, wanted, x);
  }
}

// A run of entries times the vector x(column), by the whole warp.
template <typename Total, typename S, typename Vector>
__device__ Total run_product(const Sliced<S>& a, Run run, Vector x) {
  const S* values = a.long_values + run.first_entry;
  const u32* columns = a.long_columns + run.first_entry;
  Total total{};
#pragma unroll 4
  for (u32 entry = lane(); entry < run.length; entry += WARP)
    total += Total(load_once(values + entry)) * Total(x(load_once(columns + entry)));
  return warp_sum(total);
}

// This lane's row times the vector x(column), with no help from other warps on long rows.
template <typename Total, typename S, typename Vector>
__device__ Total row_product(const Sliced<S>& a, OpenSlice open, bool wanted, Vector x) {
  Total total = short_row_product<Total>(a, open, wanted, x);
  if (!open.slice.has_long_rows()) return total;
  const Step long_lanes = a.long_lanes(open.slice);
  for (u32 left = long_lanes.lanes & lanes_where(wanted); left; left &= left - 1) {
    const u32 owner = __ffs(left) - 1;
    const Total of_row = run_product<Total>(a, a.long_row(long_lanes, owner), x);
    if (lane() == owner) total = of_row;
  }
  return total;
}
