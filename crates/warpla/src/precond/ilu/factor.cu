// The numeric phase of ILU(0), a crew of threads to a row. factor_cpu.rs explains the pivot rules.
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

// Above this length a row gets a whole block, and otherwise a team.
constexpr u64 LONG_ROW = 512;

struct Team {
  static constexpr u32 SIZE = TEAM;
  __device__ static u32 member() { return team_member(); }
  __device__ static void sync() { sync_team(); }
  __device__ static double max(double value) { return team_max(value); }
};

struct Block {
  static constexpr u32 SIZE = BLOCK;
  __device__ static u32 member() { return threadIdx.x; }
  __device__ static void sync() { __syncthreads(); }
  __device__ static double max(double value) {
    __shared__ double of_team[BLOCK / TEAM];
    value = team_max(value);
    if (team_member() == 0) of_team[threadIdx.x / TEAM] = value;
    __syncthreads();
    for (const double other : of_team) value = larger(value, other);
    return value;
  }
};

template <typename T>
__global__ void find_diagonals(Rows<T> a, u64* diagonals, u32* has_long_rows) {
  const u64 row = global_thread();
  if (row >= a.count) return;
  diagonals[row] = a.find(row, row);
  if (a.end(row) - a.begin(row) > LONG_ROW) *has_long_rows = true;
}

template <typename T> struct Factoring {
  Pivoting pivoting;
  const u64* __restrict__ offsets;
  const u64* __restrict__ diagonals;
  const u32* __restrict__ columns;
  T* values;
  T* inverse_pivots;
  Outcome* outcome;

  __device__ bool is_long(u64 row) const { return offsets[row + 1] - offsets[row] > LONG_ROW; }

  // mine -= coupling * theirs wherever the two spans share a column. The crew walks the shorter
  // span and searches the longer, so that one dense row costs little.
  template <typename Crew>
  __device__ void eliminate(T coupling, u64 mine, u64 my_end, u64 theirs, u64 their_end) const {
    if (their_end - theirs <= my_end - mine) {
      for (u64 source = theirs + Crew::member(); source < their_end; source += Crew::SIZE)
        if (const u64 target = find_column(columns, mine, my_end, columns[source]);
            target != ABSENT)
          values[target] -= coupling * values[source];
    } else {
      for (u64 target = mine + Crew::member(); target < my_end; target += Crew::SIZE)
        if (const u64 source = find_column(columns, theirs, their_end, columns[target]);
            source != ABSENT)
          values[target] -= coupling * values[source];
    }
  }

  template <typename Crew> __device__ void factor_row(u32 row) const {
    const u64 begin = offsets[row], diagonal = diagonals[row], end = offsets[row + 1];
    const T given = values[diagonal];
    double largest = 0;
    for (u64 entry = begin + Crew::member(); entry < end; entry += Crew::SIZE)
      largest = larger(largest, magnitude(values[entry]));
    largest = Crew::max(largest);
    Crew::sync();
    if (Crew::member() == 0) values[diagonal] = pivoting.shifted(given, largest);
    Crew::sync();

    for (u64 entry = begin; entry < diagonal; ++entry) {
      const u32 earlier = columns[entry];
      eliminate<Crew>(values[entry], entry + 1, end, diagonals[earlier] + 1, offsets[earlier + 1]);
      Crew::sync();
    }

    const double replacement = pivoting.replacement(values[diagonal], given, largest);
    const T pivot = replacement > 0 ? T(replacement) : values[diagonal];
    const T inverse = over(T(1), pivot);
    bool usable = is_finite(pivot) && is_finite(inverse) && (!pivoting.definite || re(pivot) > 0);
    for (u64 entry = begin + Crew::member(); entry < end; entry += Crew::SIZE) {
      if (entry == diagonal) continue;
      const T value = values[entry] * (entry < diagonal ? inverse_pivots[columns[entry]] : inverse);
      const double size = magnitude(values[entry] = value);
      usable &= is_finite(value);
      if (size >= SINGLE_MOST || (size > 0 && size < SINGLE_LEAST)) outcome->beyond_single = true;
    }
    if (!usable) atomicMin(&outcome->first_failure, row);
    if (Crew::member() > 0) return;
    inverse_pivots[row] = inverse;
    if (replacement > 0) atomicAdd(&outcome->shifted_pivots, 1u);
  }
};

template <typename T>
__global__ void factor_short_rows(Stage stage, Pivoting pivoting, const u64* offsets,
                                  const u64* diagonals, const u32* columns, T* values,
                                  T* inverse_pivots, Outcome* outcome) {
  const Factoring<T> a{pivoting, offsets, diagonals, columns, values, inverse_pivots, outcome};
  stage.for_each_colour(false, [&](u32 begin, u32 end) {
    for (u64 row = begin + team_index(); row < end; row += grid_threads() / TEAM)
      if (!a.is_long(row)) a.template factor_row<Team>(u32(row));
  });
}

// The stage must be a single colour.
template <typename T>
__global__ void factor_long_rows(Stage stage, Pivoting pivoting, const u64* offsets,
                                 const u64* diagonals, const u32* columns, T* values,
                                 T* inverse_pivots, Outcome* outcome) {
  const Factoring<T> a{pivoting, offsets, diagonals, columns, values, inverse_pivots, outcome};
  for (u64 row = stage.begin + blockIdx.x; row < stage.end; row += gridDim.x)
    if (a.is_long(row)) a.template factor_row<Block>(u32(row));
}
