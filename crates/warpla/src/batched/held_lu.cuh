// LU with partial pivoting of a matrix in registers. No row moves: each remembers its step.
#pragma once
#include "held_rows.cuh"

// RIDERS right-hand sides go through the elimination with the rows. The first is the probe of
// lanes.rs, whose solution estimates the inverse's norm.
template <typename T, u32 N, u32 LANES, u32 WARPS, u32 RIDERS>
struct HeldLu : HeldRows<T, N, LANES, WARPS> {
  using Held = HeldRows<T, N, LANES, WARPS>;
  using Held::LINES, Held::RUN, Held::RUNS, Held::rows, Held::step_of, Held::line, Held::notes;
  using typename Held::Message;
  using typename Held::Real;

  T riders[LINES][RIDERS] = {};
  T pivots[LINES];
  // The parity of the pivots that came before an own line from further down.
  bool is_odd = false;

  // Returns whether the elimination was easy, as pivot.cuh defines it. Each other rider is then its
  // unknown times its pivot. L stays in the rows only if it KEEPS_LOWER.
  template <bool KEEPS_LOWER> __device__ bool factor() {
    Real largest = 0;
#pragma unroll
    for (u32 k = 0; k < LINES; ++k) {
      step_of[k] = this->has_line(k) ? NONE : N, pivots[k] = T(1);
#pragma unroll
      for (u32 column = 0; column < N; ++column) largest = plus_square(largest, rows[k][column]);
    }
#pragma unroll
    for (u32 step = 0; step < N; ++step) eliminate<KEEPS_LOWER>(step);

    Real probed = 0;
    this->template substitute<false>(riders, [&](u32 step, T(&known)[RIDERS]) {
      known[0] = enlarged(known[0]);
#pragma unroll
      for (u32 side = 0; side < RIDERS; ++side)
        known[side] = known[side] * notes().reciprocals[step];
      probed = plus_square(probed, known[0]);
    });

    // A sum that is out of range, as after a zero pivot or NaN, is never easy.
    constexpr i32 END = Format<T>::RANGE * BIT;
    i32 own = rough_level(largest / LINES);
#pragma unroll
    for (u32 k = 0; k < LINES; ++k)
      if (this->has_line(k)) own = larger(own, 2 * rough_level(pivots[k]));
    const i32 norm = rough_level(probed), limit = easy_level<T>(smaller(N, 64u)) + 4 * BIT;
    return !this->anyone(!is_finite(largest) || own >= END || norm >= END || own + norm > limit);
  }

 private:
  static __device__ T enlarged(T x) { return x + T(real_part(x) < 0 ? Real(-1) : Real(1)); }

  // A thread that holds a whole matrix can exchange its rows. Line k is then the pivot of step k,
  // so the compiler knows every line's step, and drops the work on the finished ones.
  __device__ __forceinline__ void eliminate_alone(u32 step) {
#pragma unroll
    for (u32 k = step + 1; k < N; ++k) {
      const bool is_larger = leading_bits(rows[k][step]) > leading_bits(rows[step][step]);
      is_odd ^= is_larger;
#pragma unroll
      for (u32 column = step; column < N; ++column)
        exchange_if(is_larger, rows[step][column], rows[k][column]);
#pragma unroll
      for (u32 side = 0; side < RIDERS; ++side)
        exchange_if(is_larger, riders[step][side], riders[k][side]);
    }
    step_of[step] = step;
    pivots[step] = rows[step][step];
    riders[step][0] = enlarged(riders[step][0]);
    notes().reciprocals[step] = over(T(1), pivots[step]);
#pragma unroll
    for (u32 k = step + 1; k < N; ++k) {
      const T multiplier = rows[k][step] * notes().reciprocals[step];
#pragma unroll
      for (u32 side = 0; side < RIDERS; ++side) riders[k][side] -= multiplier * riders[step][side];
#pragma unroll
      for (u32 column = step + 1; column < N; ++column)
        rows[k][column] -= multiplier * rows[step][column];
    }
  }

  static __device__ void exchange_if(bool is_so, T& first, T& second) {
    const T old_first = first;
    first = is_so ? second : first;
    second = is_so ? old_first : second;
  }

  template <bool KEEPS_LOWER> __device__ __forceinline__ void eliminate(u32 step) {
    if constexpr (LANES == 1 && !KEEPS_LOWER) return eliminate_alone(step);
    // A line's number is packed into the low bits of its key, so that one maximum finds both.
    constexpr u32 NUMBER = 127;
    u32 best = 0;
#pragma unroll
    for (u32 k = 0; k < LINES; ++k) {
      const u32 key = (leading_bits(rows[k][step]) | 1u << 31 | NUMBER) - line(k);
      best = larger(best, step_of[k] == NONE ? key : 0);
    }
    best = lanes_max<RUN>(best);

    // Each warp offers its best line, so that the choice among them needs no second barrier.
    Message* const offers = notes().messages[step % 2];
    Message& offer = offers[RUNS > 1 ? warp_in_block() : 0];
    u32* const keys = reinterpret_cast<u32*>(notes().of_run[step % 2]);
#pragma unroll
    for (u32 k = 0; k < LINES; ++k) {
      if (line(k) != (~best & NUMBER) && (LANES > 1 || k > 0)) continue;
#pragma unroll
      for (u32 column = step; column < N; ++column) offer.at[column] = rows[k][column];
#pragma unroll
      for (u32 side = 0; side < RIDERS; ++side) offer.at[N + side] = riders[k][side];
    }
    if (RUNS > 1 && lane() == 0) keys[warp_in_block()] = best;
    this->sync();
    if constexpr (RUNS > 1)
#pragma unroll
      for (u32 run = 0; run < RUNS; ++run) best = larger(best, keys[run]);
    const u32 pivot = ~best & NUMBER;
    const Message& chosen = offers[RUNS > 1 ? pivot / WARP : 0];

    const T reciprocal = over(T(1), chosen.at[step]), probe = enlarged(chosen.at[N]);
    T multipliers[LINES];
#pragma unroll
    for (u32 k = 0; k < LINES; ++k) {
      if (line(k) == pivot) step_of[k] = step, pivots[k] = rows[k][step], riders[k][0] = probe;
      const bool is_left = step_of[k] == NONE;
      multipliers[k] = is_left ? rows[k][step] * reciprocal : T{};
      if (KEEPS_LOWER && is_left) rows[k][step] = multipliers[k];
      is_odd ^= is_left && line(k) < pivot;
      riders[k][0] -= multipliers[k] * probe;
#pragma unroll
      for (u32 side = 1; side < RIDERS; ++side)
        riders[k][side] -= multipliers[k] * chosen.at[N + side];
    }
#pragma unroll
    for (u32 column = step + 1; column < N; ++column)
#pragma unroll
      for (u32 k = 0; k < LINES; ++k) rows[k][column] -= multipliers[k] * chosen.at[column];
    if (this->member == 0) notes().reciprocals[step] = reciprocal;
  }
};
