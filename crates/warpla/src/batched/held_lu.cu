// Solves and determinants of matrices that fit in registers. Traffic: each array is read or written
// once. A member that is not easy goes on to judge.cu.
#include "held_lu.cuh"
#include "panels.cuh"

// Solves for one right-hand side, which rides along with the elimination.
template <u32 N, u32 LANES, u32 WARPS, u32 LOADING, typename T>
__global__ __launch_bounds__(
    WARPS* WARP,
    (RowOccupancy<T, N, LANES, WARPS, 2>::BLOCKS)) void solve_for_one(u32 count, const T* a,
                                                                      const T* b, T* x,
                                                                      i32* statuses, u32* doubts) {
  using Lu = HeldLu<T, N, LANES, WARPS, 2>;
  Lu lu;
  follow_previous_kernel();
  if (lu.first_team() >= count) return;
  const auto matrix_of = [=](u32 team) { return smaller(team, count - 1); };
  const u32 index = matrix_of(lu.team());
#pragma unroll
  for (u32 k = 0; k < lu.LINES; ++k)
    if (lu.has_line(k)) lu.riders[k][1] = b[u64(index) * N + lu.line(k)];
  lu.template load<LOADING>(a, matrix_of);
  const bool is_easy = lu.template factor<false>(), exists = lu.team() < count;

  T unknowns[Lu::LINES];
  bool overflows = false;
#pragma unroll
  for (u32 k = 0; k < lu.LINES; ++k) {
    unknowns[k] = over(lu.riders[k][1], lu.pivots[k]);
    overflows |= lu.has_line(k) & !is_finite(unknowns[k]);
  }
  // Stores that follow each other at once are merged into whole sectors.
#pragma unroll
  for (u32 k = 0; k < lu.LINES; ++k)
    if (exists && lu.has_line(k)) x[u64(index) * N + lu.step_of[k]] = unknowns[k];
  const i32 status = lu.anyone(overflows) ? OUT_OF_RANGE : is_easy ? FINE : UNDECIDED;
  if (!exists || lu.member > 0) return;
  statuses[index] = status;
  if (status != FINE) add_doubt(doubts, index);
}

// Solves for any number. The statuses must be FINE at first.
template <u32 N, u32 LANES, u32 WARPS, typename T>
__global__ __launch_bounds__(
    WARPS* WARP,
    (RowOccupancy<T, N, LANES, WARPS, 12>::BLOCKS)) void solve_for_many(Sides sides, const T* a,
                                                                        const T* b, T* x,
                                                                        i32* statuses,
                                                                        u32* doubts) {
  using Lu = HeldLu<T, N, LANES, WARPS, 1>;
  Lu lu;
  follow_previous_kernel();
  if (lu.first_team() >= sides.teams()) return;
  lu.load_by_tiles(a, [=](u32 team) { return sides.matrix_of(team); });
  const bool is_easy = lu.template factor<true>();
  T own[Lu::LINES];
#pragma unroll
  for (u32 k = 0; k < Lu::LINES; ++k) own[k] = over(T(1), lu.pivots[k]);
  solve_in_panels<Lu::PANEL>(lu, sides, is_easy, b, x, statuses, doubts,
                             [&](T(&sums)[Lu::LINES][Lu::PANEL]) {
                               lu.template substitute<true>(sums, [](u32, T(&)[Lu::PANEL]) {});
                               lu.template solve_triangle<false>(sums, own);
                             });
}

// Moves the nearest power of two from a number into `exponent`. No pivot of a member that keeps
// this result is near the ends of the range.
template <typename T> __device__ T normalised(T x, i32& exponent) {
  const i32 power = (rough_level(x) + BIT / 2) >> 8;
  exponent += power;
  return x * T(power_of_two<T>(-power));
}

// Computes the determinants, which a transpose has too. If `logarithms` is not null, it
// gets log |det| and `results` the signs.
template <u32 N, u32 LANES, u32 WARPS, u32 LOADING, typename T, typename Real>
__global__ __launch_bounds__(
    WARPS* WARP,
    (RowOccupancy<T, N, LANES, WARPS, 1>::BLOCKS)) void multiply_pivots(u32 count, const T* a,
                                                                        T* results,
                                                                        Real* logarithms,
                                                                        u32* doubts) {
  HeldLu<T, N, LANES, WARPS, 1> lu;
  follow_previous_kernel();
  if (lu.first_team() >= count) return;
  const auto matrix_of = [=](u32 team) { return smaller(team, count - 1); };
  const u32 index = matrix_of(lu.team());
  lu.template load<LOADING>(a, matrix_of);
  const bool is_easy = lu.template factor<false>();

  T fraction(lu.is_odd ? Real(-1) : Real(1));
  i32 exponent = 0;
#pragma unroll
  for (u32 k = 0; k < lu.LINES; ++k) fraction = fraction * normalised(lu.pivots[k], exponent);
  fraction = lu.reduce(fraction, [](T left, T right) { return left * right; });
  exponent = lu.reduce(exponent, Plus{});
  if (lu.team() >= count || lu.member > 0) return;
  fraction = normalised(fraction, exponent);
  if (logarithms) {
    const Real size = Real(magnitude(fraction));
    logarithms[index] = Real(log(size)) + Real(exponent) * Real(0.6931471805599453);
    results[index] = over(fraction, T(size));
  } else {
    results[index] = times_two_to(fraction, exponent);
  }
  if (!is_easy) add_doubt(doubts, index);
}
