// Cholesky factors and their solves, for matrices that fit in registers. Only lower triangles are
// read. A member that fails is done again by cholesky.cu, which gives its status.
#include "panels.cuh"

template <u32 N, u32 LANES, u32 WARPS, typename T>
__global__ __launch_bounds__(
    WARPS* WARP,
    (RowOccupancy<T, N, LANES, WARPS, 1, false>::BLOCKS)) void factor_definite(u32 count,
                                                                               const T* a,
                                                                               T* factors,
                                                                               i32* statuses,
                                                                               u32* doubts) {
  using Held = HeldRows<T, N, LANES, WARPS>;
  using Real = typename Held::Real;
  Held held;
  follow_previous_kernel();
  if (held.first_team() >= count) return;
  const auto matrix_of = [=](u32 team) { return smaller(team, count - 1); };
  const u32 index = matrix_of(held.team());
  held.template load_by_tiles<true>(a, matrix_of);
  Real diagonal[Held::LINES];
#pragma unroll
  for (u32 k = 0; k < Held::LINES; ++k)
    diagonal[k] = real_part(a[u64(index) * N * N + smaller(held.line(k), N - 1) * (N + 1)]);

  bool fails = false;
#pragma unroll
  for (u32 step = 0; step < N; ++step) {
    // Lines before this step's are done, and a line needs no column beyond the diagonal.
    auto& column = held.notes().messages[step % 2][0];
#pragma unroll
    for (u32 k = step / LANES; k < Held::LINES; ++k)
      if (held.has_line(k)) column.at[held.line(k)] = held.rows[k][step];
    held.sync();
    const Real pivot = real_part(column.at[step]), root = sqrt(pivot), reciprocal = 1 / root;
#pragma unroll
    for (u32 k = step / LANES; k < Held::LINES; ++k) {
      const bool is_pivot = k == step / LANES && held.member == step % LANES;
      if (is_pivot && !is_definite_pivot(pivot, diagonal[k])) fails = true;
      held.rows[k][step] = is_pivot ? T(root) : times_real(held.rows[k][step], reciprocal);
      const T multiplier = times_real(held.rows[k][step], reciprocal);
#pragma unroll
      for (u32 later = step + 1; later < N; ++later)
        if (later < (k + 1) * LANES) held.rows[k][later] -= multiplier * conj(column.at[later]);
    }
  }
  held.store_lower(factors, count);
  fails = held.anyone(fails);
  if (held.team() >= count || held.member > 0) return;
  statuses[index] = FINE;
  if (fails) add_doubt(doubts, index);
}

// Whether the probe of scaled_factor.rs shows that L Lᴴ is well conditioned. `own` holds the
// reciprocals of the lines' diagonal entries, and `sizes` the norms of their rows of L.
template <typename Held, typename T, typename Real, u32 LINES>
__device__ bool is_probe_small(Held& held, u32 n, const T (&own)[LINES],
                               const Real (&sizes)[LINES]) {
  const auto enlarged = [](T sum, Real size) { return sum + T(real_part(sum) < 0 ? -size : size); };
  // Each line's size travels with its sum, as a second column that nothing is subtracted from.
  T forward[LINES][2], probe[LINES][1];
#pragma unroll
  for (u32 k = 0; k < LINES; ++k) forward[k][0] = T{}, forward[k][1] = T(sizes[k]);
  held.template substitute<true>(forward, [&](u32 step, T(&known)[2]) {
    known[0] = enlarged(known[0], real_part(known[1])) * held.notes().reciprocals[step];
    known[1] = T{};
  });
#pragma unroll
  for (u32 k = 0; k < LINES; ++k) probe[k][0] = enlarged(forward[k][0], sizes[k]) * own[k];
  held.template solve_triangle<false>(probe, own);
  Real squares = 0;
#pragma unroll
  for (u32 k = 0; k < LINES; ++k)
    if (held.has_line(k)) squares = plus_square(squares, times_real(probe[k][0], sizes[k]));
  return sqrt(held.reduce(squares, Plus{})) <= easy_probe_norm<T>(n);
}

// Puts NaN into each column whose substitution may underflow, which sends its member to
// cholesky.cu.
template <typename Held, typename T, typename Real, u32 LINES, u32 WIDTH>
__device__ void spoil_tiny_columns(const Held& held, const Real (&sizes)[LINES],
                                   T (&columns)[LINES][WIDTH]) {
#pragma unroll
  for (u32 side = 0; side < WIDTH; ++side) {
    bool is_nonzero = false, is_safe = false;
#pragma unroll
    for (u32 k = 0; k < LINES; ++k) {
      const Real size = plus_magnitude(Real(0), columns[k][side]);
      is_nonzero |= size > 0;
      is_safe |= size > least_safe_size<T>() * sizes[k];
    }
    if (held.anyone(is_nonzero) & !held.anyone(is_safe)) columns[0][side] = not_a_number<T>();
  }
}

// Solves L Lᴴ X = B, for WIDTH columns at a time. The statuses must be FINE at first.
template <u32 N, u32 LANES, u32 WARPS, u32 WIDTH, typename T>
__global__ __launch_bounds__(WARPS* WARP,
                             (RowOccupancy<T, N, LANES, WARPS, 3 * WIDTH,
                                           false>::BLOCKS)) void solve_by_factors(Sides sides,
                                                                                  const T* factors,
                                                                                  const T* b, T* x,
                                                                                  i32* statuses,
                                                                                  u32* doubts) {
  using Held = HeldRows<T, N, LANES, WARPS>;
  Held held;
  follow_previous_kernel();
  if (held.first_team() >= sides.teams()) return;
  held.template load_by_tiles<true>(factors, [=](u32 team) { return sides.matrix_of(team); });

  // Each line also takes its row of Lᴴ.
  const T* const factor = factors + u64(sides.matrix_of(held.team())) * N * N;
  T own[Held::LINES];
  typename Held::Real sizes[Held::LINES] = {};
  bool is_out_of_range = false;
#pragma unroll
  for (u32 k = 0; k < Held::LINES; ++k) {
    const u32 line = smaller(held.line(k), N - 1);
    held.step_of[k] = held.has_line(k) ? line : N;
    const auto diagonal = real_part(factor[line * (N + 1)]);
    own[k] = T(1 / diagonal);
#pragma unroll
    for (u32 column = 0; column < N; ++column)
      if (column < line) sizes[k] = plus_square(sizes[k], held.rows[k][column]);
    sizes[k] = sqrt(plus_square(sizes[k], diagonal));
    is_out_of_range |=
        held.has_line(k) && (sizes[k] < least_safe_size<T>() || !is_finite(sizes[k]));
    if (held.has_line(k)) held.notes().reciprocals[line] = own[k];
#pragma unroll
    for (u32 column = k * LANES + 1; column < N; ++column)
      if (column > line) held.rows[k][column] = conj(factor[column * N + line]);
  }
  const bool is_small = is_probe_small(held, N, own, sizes);
  const bool is_easy = !held.anyone(is_out_of_range) && is_small;
  solve_in_panels<WIDTH>(held, sides, is_easy, b, x, statuses, doubts,
                         [&](T(&sums)[Held::LINES][WIDTH]) {
                           spoil_tiny_columns(held, sizes, sums);
                           held.template solve_triangle<true>(sums, own);
                           held.template solve_triangle<false>(sums, own);
                         });
}
