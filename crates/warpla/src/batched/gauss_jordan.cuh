// Inverting a matrix that is held in registers: Gauss-Jordan in place, with partial pivoting.
//
// The matrix has N *lines* of N *places*. Either may be its rows, because the inverse of the
// transpose is the transpose of the inverse. LANES lanes share the lines, and SEGMENTS warps the
// places; with several of those, the block holds one matrix. Three things keep the loop short:
// - No line moves. Each remembers the step at which it was the pivot, and goes there in the end.
// - A pivot's line is not scaled until the end.
// - Each step turns the places by one, so that the pivot is always in the same register.
#pragma once
#include "pivot.cuh"

template <typename T, u32 N, u32 LANES, u32 SEGMENTS> struct GaussJordan {
  static constexpr u32 LINES = (N + LANES - 1) / LANES, PLACES = (N + SEGMENTS - 1) / SEGMENTS;
  static_assert(N <= 128 && (SEGMENTS == 1 || LANES == WARP) && (SEGMENTS - 1) * PLACES < N);

  struct alignas(16) Segment {
    T at[PLACES];
  };

  // What the warp that holds a step's place tells the others.
  struct Step {
    T multipliers[SEGMENTS > 1 ? LINES * LANES : 1];
    T reciprocal;
    u32 pivot;
  };

  // One for each matrix, in shared memory.
  struct Shared {
    Segment pivot_line[LANES > 1 ? SEGMENTS : 1];
    Step steps[SEGMENTS > 1 ? 2 : 1];
    unsigned char pivots[N];
  };

  Shared& shared;
  const u32 member = lane() % LANES, segment = SEGMENTS > 1 ? from_lane(warp_in_block(), 0) : 0;
  Segment lines[LINES];
  T scales[LINES];
  u32 step_of[LINES];
  i32 status = FINE;

  __device__ explicit GaussJordan(Shared& shared) : shared(shared) {}

  // Takes element(line, place) for all of the matrix.
  template <typename Read> __device__ void load(Read element) {
#pragma unroll
    for (u32 place = 0; place < PLACES; ++place)
#pragma unroll
      for (u32 k = 0; k < LINES; ++k) {
        const bool exists = has_line(k) && (N % SEGMENTS == 0 || first_place() + place < N);
        lines[k].at[place] = exists ? element(line(k), first_place() + place) : T{};
      }
    if (!all_finite()) status = NOT_FINITE;
  }

  // All threads of the matrix call this, and get its status.
  __device__ void invert() {
#pragma unroll
    for (u32 k = 0; k < LINES; ++k) step_of[k] = has_line(k) ? NONE : N, scales[k] = T{};
#pragma unroll 1
    for (u32 step = 0; step < N; ++step) eliminate(step);
#pragma unroll
    for (u32 k = 0; k < LINES; ++k)
#pragma unroll
      for (u32 place = 0; place < PLACES; ++place)
        lines[k].at[place] = lines[k].at[place] * scales[k];
    // An inverse that overflows counts as singular.
    if (!all_finite() && status == FINE) status = N;
  }

  // Calls write(line, place, value) for all of the inverse, which is NaN unless the status is fine.
  template <typename Write> __device__ void store(Write write) const {
    const u32 turns = smaller(PLACES, N - first_place());
#pragma unroll
    for (u32 place = 0; place < PLACES; ++place) {
      const u32 step = first_place() + (N % SEGMENTS ? (place + turns) % PLACES : place);
      if (step >= N) continue;
      const u32 target = shared.pivots[step];
#pragma unroll
      for (u32 k = 0; k < LINES; ++k)
        if (has_line(k))
          write(step_of[k], target, status == FINE ? lines[k].at[place] : not_a_number<T>());
    }
  }

 private:
  __device__ u32 line(u32 k) const { return k * LANES + member; }
  __device__ bool has_line(u32 k) const { return (k + 1) * LANES <= N || line(k) < N; }
  __device__ u32 first_place() const { return segment * PLACES; }

  // It is also a barrier among the matrix's threads.
  __device__ bool all_finite() const {
    Finiteness<T> mine;
#pragma unroll
    for (u32 k = 0; k < LINES; ++k)
#pragma unroll
      for (u32 place = 0; place < PLACES; ++place) mine.add(lines[k].at[place]);
    if (SEGMENTS > 1) return __syncthreads_and(mine.holds());
    __syncwarp();
    return (lanes_where(!mine.holds()) >> (lane() - member) & (ALL_LANES >> (WARP - LANES))) == 0;
  }

  // The line with the largest first element among those left. Its number rides in the lowest bits.
  __device__ u32 find_pivot() const {
    constexpr u32 NUMBER = 127;
    u32 best = 0;
#pragma unroll
    for (u32 k = 0; k < LINES; ++k) {
      const u32 key = (leading_bits(lines[k].at[0]) | 1u << 31 | NUMBER) - line(k);
      best = larger(best, step_of[k] == NONE ? key : 0);
    }
    return ~lanes_max<LANES>(best) & NUMBER;
  }

  __device__ Segment pivot_segment(u32 pivot) const {
    if (LANES == 1) {
      Segment chosen = lines[0];
#pragma unroll
      for (u32 k = 1; k < LINES; ++k)
#pragma unroll
        for (u32 place = 0; place < PLACES; ++place)
          chosen.at[place] = k == pivot ? lines[k].at[place] : chosen.at[place];
      return chosen;
    }
    __syncwarp();
#pragma unroll
    for (u32 k = 0; k < LINES; ++k)
      if (line(k) == pivot) shared.pivot_line[segment] = lines[k];
    __syncwarp();
    return shared.pivot_line[segment];
  }

  __device__ void eliminate(u32 step) {
    const bool holds_place = step / PLACES == segment || SEGMENTS == 1;
    Step& told = shared.steps[SEGMENTS > 1 ? step % 2 : 0];
    T multipliers[LINES], reciprocal;
    Segment of_pivot;
    u32 pivot;
    if (holds_place) {
      pivot = find_pivot();
      of_pivot = pivot_segment(pivot);
      reciprocal = over(T(1), of_pivot.at[0]);
#pragma unroll
      for (u32 k = 0; k < LINES; ++k) {
        multipliers[k] = line(k) == pivot ? T{} : -(lines[k].at[0] * reciprocal);
        if (SEGMENTS > 1) told.multipliers[line(k)] = multipliers[k];
      }
      if (member == 0) shared.pivots[step] = pivot;
      if (SEGMENTS > 1 && member == 0) told.reciprocal = reciprocal, told.pivot = pivot;
    }
    if (SEGMENTS > 1) __syncthreads();

    if (holds_place) {
#pragma unroll
      for (u32 k = 0; k < LINES; ++k) {
#pragma unroll
        for (u32 place = 1; place < PLACES; ++place)
          lines[k].at[place - 1] = lines[k].at[place] + multipliers[k] * of_pivot.at[place];
        lines[k].at[PLACES - 1] = line(k) == pivot ? T(1) : multipliers[k];
      }
    } else {
      pivot = told.pivot, reciprocal = told.reciprocal;
      of_pivot = pivot_segment(pivot);
#pragma unroll
      for (u32 k = 0; k < LINES; ++k) {
        const T multiplier = told.multipliers[line(k)];
#pragma unroll
        for (u32 place = 0; place < PLACES; ++place)
          lines[k].at[place] += multiplier * of_pivot.at[place];
      }
    }
#pragma unroll
    for (u32 k = 0; k < LINES; ++k)
      if (line(k) == pivot) step_of[k] = step, scales[k] = reciprocal;
    if (status == FINE && !(is_finite(reciprocal) && !(reciprocal == T{}))) status = step + 1;
  }
};
