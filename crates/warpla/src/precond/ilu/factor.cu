// The numeric phase of ILU(0), a team of lanes to a row. factor_cpu.rs explains the pivot rules.
#include "csr.cuh"
#include "schedule.cuh"

constexpr double DOUBLE_EPSILON = 2.220446049250313e-16;
constexpr double SINGLE_LEAST = 1e-30, SINGLE_MOST = 1e30;

struct Pivoting {
  double shift, noise;
  u32 safeguards, definite;

  template <typename T> __device__ T shifted(T given, double largest) const {
    return given + T(shift * (definite ? re(given) : copysign(largest, re(given))));
  }

  // Zero if the pivot can stay.
  template <typename T> __device__ double replacement(T pivot, T given, double largest) const {
    const double scale = given == T{} ? largest : magnitude(given);
    const double floor = definite ? 0 : DOUBLE_EPSILON * largest;
    if (!safeguards || !(magnitude(pivot) <= larger(floor, noise * scale))) return 0;
    return definite ? scale : largest > 0 ? largest : 1;
  }
};

struct Outcome {
  u32 first_failure, shifted_pivots, beyond_single;
};

template <typename T>
__global__ void find_diagonals(Rows<T> a, u64* diagonals) {
  if (const u64 row = global_thread(); row < a.count) diagonals[row] = a.find(row, row);
}

// mine -= coupling * theirs wherever the two spans share a column. The team walks the shorter span
// and searches the longer, so that one dense row costs little.
template <typename T>
__device__ void eliminate(const u32* columns, T* values, T coupling, u64 mine, u64 my_end,
                          u64 theirs, u64 their_end) {
  if (their_end - theirs <= my_end - mine) {
    for (u64 source = theirs + team_member(); source < their_end; source += TEAM)
      if (const u64 target = find_column(columns, mine, my_end, columns[source]); target != ABSENT)
        values[target] -= coupling * values[source];
  } else {
    for (u64 target = mine + team_member(); target < my_end; target += TEAM)
      if (const u64 source = find_column(columns, theirs, their_end, columns[target]);
          source != ABSENT)
        values[target] -= coupling * values[source];
  }
}

template <typename T>
__global__ void factor_rows(Stage stage, Pivoting pivoting, const u64* __restrict__ offsets,
                            const u64* __restrict__ diagonals, const u32* __restrict__ columns,
                            T* values, T* inverse_pivots, Outcome* outcome) {
  bool beyond_single = false;
  const auto factor_row = [&](u32 row) {
    const u64 begin = offsets[row], diagonal = diagonals[row], end = offsets[row + 1];
    const T given = values[diagonal];
    double largest = 0;
    for (u64 entry = begin + team_member(); entry < end; entry += TEAM)
      largest = larger(largest, magnitude(values[entry]));
    largest = team_max(largest);
    sync_team();
    if (team_member() == 0) values[diagonal] = pivoting.shifted(given, largest);
    sync_team();

    for (u64 entry = begin; entry < diagonal; ++entry) {
      const u32 earlier = columns[entry];
      eliminate(columns, values, values[entry], entry + 1, end, diagonals[earlier] + 1,
                offsets[earlier + 1]);
      sync_team();
    }

    const double replacement = pivoting.replacement(values[diagonal], given, largest);
    const T pivot = replacement > 0 ? T(replacement) : values[diagonal];
    const T inverse = over(T(1), pivot);
    bool usable = is_finite(pivot) && is_finite(inverse) && (!pivoting.definite || re(pivot) > 0);
    for (u64 entry = begin + team_member(); entry < end; entry += TEAM) {
      if (entry == diagonal) continue;
      const T value = values[entry] * (entry < diagonal ? inverse_pivots[columns[entry]] : inverse);
      const double size = magnitude(values[entry] = value);
      usable &= is_finite(value);
      beyond_single |= size >= SINGLE_MOST || (size > 0 && size < SINGLE_LEAST);
    }
    if (!usable) atomicMin(&outcome->first_failure, row);
    if (team_member() > 0) return;
    inverse_pivots[row] = inverse;
    if (replacement > 0) atomicAdd(&outcome->shifted_pivots, 1u);
  };
  stage.for_each_colour(false, [&](u32 begin, u32 end) {
    for (u64 row = begin + team_index(); row < end; row += grid_threads() / TEAM)
      factor_row(u32(row));
  });
  if (beyond_single) atomicOr(&outcome->beyond_single, 1u);
}
