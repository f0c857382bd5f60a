// The compact format of mod.rs, and its product. A warp takes a slice, and a lane a row.
// Traffic: the records, which slices that look alike share, and x and y once each.
#pragma once
#include "prelude.cuh"

struct alignas(8) Slice {
  u32 start, len;
};

// A head, a stencil step or a packed step.
struct alignas(16) Unit {
  u32 lanes, base_column, base_rate, forms;

  __device__ bool has_lane() const { return lanes & 1u << lane(); }
  __device__ u32 stencils() const { return base_column & 0xffff; }
  __device__ u32 packed() const { return base_column >> 16; }
  __device__ double stencil_rate() const { return __hiloint2double(forms, base_rate); }

  __device__ u32 column(const Unit* record, u32 own = lane()) const {
    return base_column + number<true>(forms, numbers(record), own);
  }

  __device__ u32 code(const Unit* record, u32 column_bytes, u32 own = lane()) const {
    return base_rate + number<false>(forms >> 8, numbers(record) + WARP * column_bytes, own);
  }

  __device__ u32 column_bytes() const { return forms & 7; }
  __device__ bool has_local_rates() const { return forms & 128 << 8; }

 private:
  __device__ const u8* numbers(const Unit* record) const {
    return reinterpret_cast<const u8*>(record + (forms >> 16));
  }

  // What a lane adds to a base, by the form in the low byte.
  template <bool MAY_BE_WORDS> __device__ static u32 number(u32 form, const u8* numbers, u32 of) {
    const u8* own = numbers + of * (form & 7);
    u32 number = form & 8 ? of : 0;
    if (form & 1) number = *own;
    if (form & 2) number = *reinterpret_cast<const u16*>(own);
    if (MAY_BE_WORDS && form & 4) number = *reinterpret_cast<const u32*>(own);
    return number;
  }
};

// The steps whose loads are in flight together.
constexpr int STENCILS = 6, PACKED = 4, STENCILS_BESIDE_PACKED = 2;
// The resident blocks that leave each thread enough registers for those loads.
constexpr int BLOCKS_AT_ONCE = 4;

// One lane's sum over a record. The kernel is bound by its instructions, so each number of steps
// has straight code of its own.
template <bool HAS_LOCAL_RATES> struct RowSum {
  const Unit* record;
  // The same in global memory.
  const Unit* original;
  const double *table, *x;
  u32 first_row;
  double sum = 0;

  __device__ const double* rates_of(Unit step) const {
    return step.has_local_rates() ? reinterpret_cast<const double*>(original) : table;
  }

  template <u32 COUNT> __device__ void add_stencils(const Unit* steps, u32 count) {
    if constexpr (COUNT > 1)
      if (count < COUNT) return add_stencils<COUNT - 1>(steps, count);
    const double* own = as_computed(x + (first_row + lane()));
    double loaded[COUNT];
    for (u32 k = 0; k < COUNT; ++k) {
      const Unit step = steps[k];
      const double* element = as_computed(own + i32(step.base_column));
      loaded[k] = step.has_lane() ? __ldg(element) : 0.0;
    }
    for (u32 k = 0; k < COUNT; ++k) sum = fma(steps[k].stencil_rate(), loaded[k], sum);
  }

  template <u32 COUNT> __device__ void add_packed(const Unit* steps, u32 count) {
    if constexpr (COUNT > 1)
      if (count < COUNT) return add_packed<COUNT - 1>(steps, count);
    double rates[COUNT], loaded[COUNT];
    for (u32 k = 0; k < COUNT; ++k) {
      const Unit step = steps[k];
      const double* element = as_computed(x + (first_row + step.column(record)));
      const double* known = HAS_LOCAL_RATES ? rates_of(step) : table;
      const double* rate = as_computed(known + step.code(record, step.column_bytes()));
      loaded[k] = step.has_lane() ? __ldg(element) : 0.0;
      rates[k] = step.has_lane() ? __ldg(rate) : 0.0;
    }
    for (u32 k = 0; k < COUNT; ++k) sum = fma(rates[k], loaded[k], sum);
  }

  __device__ double off_diagonal(Unit head) {
    const Unit* stencils = record + 1;
    int left = head.stencils();
    if (head.packed() > 0) {
      double loaded[STENCILS_BESIDE_PACKED] = {};
      for (int k = 0; k < STENCILS_BESIDE_PACKED; ++k)
        if (k < left && stencils[k].has_lane())
          loaded[k] = __ldg(x + (first_row + lane() + stencils[k].base_column));
      const Unit* packed = stencils + left;
#pragma unroll 1
      for (int count = head.packed(); count > 0; count -= PACKED, packed += PACKED)
        add_packed<PACKED>(packed, count);
      for (int k = 0; k < STENCILS_BESIDE_PACKED; ++k)
        if (k < left) sum = fma(stencils[k].stencil_rate(), loaded[k], sum);
      left -= STENCILS_BESIDE_PACKED, stencils += STENCILS_BESIDE_PACKED;
    }
#pragma unroll 1
    for (; left > 0; left -= STENCILS, stencils += STENCILS) add_stencils<STENCILS>(stencils, left);
    return sum;
  }
};

// scale (M + shift I) x. Mirrors product.rs.
struct Product {
  const Slice* slices;
  const Unit* records;
  const u32 *first_overflow, *first_piece;
  const double *table, *piece_sums, *x;
  double shift, scale;
  // The rows of this pass.
  u32 first_slice, end;

  __device__ double overflow(u32 number, u32 lanes) const {
    const u32 row = first_overflow[number] + __popc(lanes & lanes_below());
    double sum = 0;
#pragma unroll 1
    for (u32 piece = first_piece[row]; piece < first_piece[row + 1]; ++piece)
      sum += piece_sums[piece];
    return sum;
  }

  template <bool HAS_LOCAL_RATES>
  __device__ double row_of(const Unit* record, const Unit* original, u32 number, double own) const {
    const Unit head = *record;
    RowSum<HAS_LOCAL_RATES> row{record, original, table, x, number * WARP};
    const double diagonal = __ldg(row.rates_of(head) + head.code(record, 0));
    double total = row.off_diagonal(head);
    if (head.has_lane()) total += overflow(number, head.lanes);
    return scale * fma(shift + diagonal, own, total);
  }

  // Calls `take(row, x[row], y[row])` for the rows, over the grid. While a warp works on one slice,
  // the next one's record is on its way to shared memory, so that it waits for nothing but x.
  // A record of more than STAGED units is read where it is.
  template <u32 STAGED, bool HAS_LOCAL_RATES, typename Take>
  __device__ void for_each_row(Take take) const {
    __shared__ Unit staged[2 * WARPS_PER_BLOCK * STAGED];
    const u32 count = (end + WARP - 1) / WARP;
    const u32 stride = grid_warps();
    u32 number = first_slice + global_warp();
    const auto slice_of = [&](u32 number) { return number < count ? slices[number] : Slice{}; };
    const auto stage = [&](Slice slice, u32 place) {
      for (u32 unit = lane(), k = 0; k < STAGED / WARP; ++k, unit += WARP)
        if (unit < slice.len) copy_soon(staged + place + unit, records + (slice.start + unit));
    };

    u32 place = 2 * STAGED * warp_in_block();
    Slice slice = slice_of(number), next = slice_of(number + stride);
    stage(slice, place);
#pragma unroll 1
    for (; number < count; number += stride, place ^= STAGED) {
      const u32 row = number * WARP + lane();
      const Unit* original = records + slice.start;
      const bool is_staged = slice.len <= STAGED;
      finish_copies();
      __syncwarp();
      stage(next, place ^ STAGED);
      slice = next;
      next = slice_of(number + 2 * stride);
      const double own = row < end ? __ldg(x + row) : 0.0;
      const double value = is_staged
                               ? row_of<HAS_LOCAL_RATES>(staged + place, original, number, own)
                               : row_of<HAS_LOCAL_RATES>(original, original, number, own);
      if (row < end) take(row, own, value);
    }
  }
};
