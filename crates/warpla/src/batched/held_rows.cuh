// A matrix whose rows stay in the registers of a team of LANES threads. Mirrors held_rows.rs.
//
// Row k LANES + member is a thread's *line* k. A team is part of a warp, or a whole block. Every
// loop over the columns is unrolled, so an elimination costs only the columns that are left.
#pragma once
#include "pivot.cuh"

// For launch bounds. Without them the compiler spends on early loads what it should leave to more
// warps. Each row has `SIDES` more elements. SPARE was measured on an H200.
template <typename T, u32 N, u32 LANES, u32 WARPS, u32 SIDES,
          bool IS_LU = true> struct RowOccupancy {
  static constexpr u32 LINES = (N + LANES - 1) / LANES;
  static constexpr u32 SPARE = sizeof(T) > 4 && LINES* N > 24 ? 24
                               : IS_LU && LINES * N > 112     ? 32
                                                              : 44;
  static constexpr u32 REGISTERS =
      (LINES * ((N + SIDES + 1) * sizeof(T) / 4 + 1) + SPARE + 7) / 8 * 8;
  // Each quarter of a multiprocessor has 512 registers for a lane.
  static constexpr u32 FITTING = 4 * (512 / REGISTERS) / WARPS;
  static constexpr u32 BLOCKS = resident_blocks(WARPS * WARP, FITTING < 1 ? 1 : FITTING);
};

// How a team reads its matrix. Mirrors held_rows.rs.
enum Loading : u32 { BY_TILES, BY_ROWS, BY_COLUMNS };

template <typename T, u32 N, u32 LANES, u32 WARPS> struct HeldRows {
  using Real = typename Format<T>::Real;
  static constexpr u32 LINES = (N + LANES - 1) / LANES, TEAMS = WARPS * WARP / LANES;
  // A team's lanes in each of its warps, and the number of those warps.
  static constexpr u32 RUN = LANES < WARP ? LANES : WARP, RUNS = LANES / RUN;
  // The most right-hand sides that are solved for together.
  static constexpr u32 PANEL = 4;
  static_assert(N <= 128 && (RUNS == 1 || TEAMS == 1));

  // What some threads tell the others in one step. The last two places are for right-hand sides.
  struct alignas(16) Message {
    T at[N + 2 < PANEL ? PANEL : N + 2];
  };
  struct Notes {
    // Steps take turns with two sets, so that each needs only one barrier.
    Message messages[2][RUNS];
    alignas(16) T reciprocals[N];
    Wide<T> of_run[2][RUNS];
  };
  // An odd stride keeps the teams of a warp in different banks.
  union Padded {
    Notes notes;
    u8 bytes[(sizeof(Notes) / 16 | 1) * 16];
  };

  const u32 member = threadIdx.x % LANES;
  T rows[LINES][N];
  // The step at which each line was the pivot. It is N for a line beyond the matrix.
  u32 step_of[LINES];

  // The number of this thread's team in the grid, and that of the first team in its warp.
  static __device__ u32 team() { return blockIdx.x * TEAMS + threadIdx.x / LANES; }
  static __device__ u32 first_team() { return blockIdx.x * TEAMS + warp_in_block() * WARP / LANES; }

  __device__ u32 line(u32 k) const { return k * LANES + member; }
  __device__ bool has_line(u32 k) const { return (k + 1) * LANES <= N || line(k) < N; }

  // A thread that is a team of its own keeps them in registers.
  __device__ Notes& notes() {
    if constexpr (LANES == 1) {
      return own_notes;
    } else {
      __shared__ Padded of_teams[TEAMS];
      return of_teams[threadIdx.x / LANES].notes;
    }
  }

  __device__ void sync() const {
    if (LANES > 1) RUNS > 1 ? __syncthreads() : __syncwarp();
  }

  __device__ bool anyone(bool is_so) const {
    if (LANES == 1) return is_so;
    if (RUNS > 1) return !__syncthreads_and(!is_so);
    return (lanes_where(is_so) >> (lane() - member) & (ALL_LANES >> (WARP - RUN))) != 0;
  }

  template <typename V, typename Combine> __device__ V reduce(V value, Combine combine) {
    for (u32 distance = RUN / 2; distance > 0; distance /= 2)
      value = combine(value, from_lane(value, lane() ^ distance));
    if (RUNS == 1) return value;
    V* const all = reinterpret_cast<V*>(notes().of_run);
    sync();
    if (lane() == 0) all[warp_in_block()] = value;
    sync();
    value = all[0];
    for (u32 other = 1; other < RUNS; ++other) value = combine(value, all[other]);
    return value;
  }

  // Loads the matrix that `matrix_of` gives for this team, or BY_COLUMNS its transpose.
  template <u32 LOADING, typename MatrixOf> __device__ void load(const T* all, MatrixOf matrix_of) {
    if constexpr (LOADING == BY_TILES)
      load_by_tiles(all, matrix_of);
    else if constexpr (LOADING == BY_ROWS)
      load_by_rows(all + u64(matrix_of(team())) * N * N);
    else
      load_by_columns(all + u64(matrix_of(team())) * N * N);
  }

  // Each lane reads its own rows, in wide loads. The matrix is aligned to 16 bytes.
  __device__ void load_by_rows(const T* matrix) {
    struct alignas(N * sizeof(T) % 16 == 0 ? 16 : 8) Row {
      T at[N];
    };
    static_assert(sizeof(Row) == N * sizeof(T));
#pragma unroll
    for (u32 k = 0; k < LINES; ++k) {
      const Row row = has_line(k) ? reinterpret_cast<const Row*>(matrix)[line(k)] : Row{};
#pragma unroll
      for (u32 column = 0; column < N; ++column) rows[k][column] = row.at[column];
    }
  }

  // Takes the columns as its rows. Adjacent lanes then read adjacent elements.
  __device__ void load_by_columns(const T* matrix) {
#pragma unroll
    for (u32 column = 0; column < N; ++column)
#pragma unroll
      for (u32 k = 0; k < LINES; ++k)
        rows[k][column] = has_line(k) ? load_once(matrix + column * N + line(k)) : T{};
  }

  // The warp reads its teams' rows in order, and sorts them out in shared memory. `matrix_of` gives
  // the matrix of a team, and does not fall. With ONLY_LOWER, zeros stand above the diagonal.
  template <bool ONLY_LOWER = false, typename MatrixOf>
  __device__ void load_by_tiles(const T* all, MatrixOf matrix_of) {
    const u32 first = matrix_of(first_team());
    const T* const source = as_computed(all + u64(first) * N * N);
#pragma unroll
    for (u32 j = 0; j < N; ++j) {
      const Place place(j);
      const u32 start = (matrix_of(first_team() + place.team) - first) * N * N;
#pragma unroll
      for (u32 k = 0; k < LINES; ++k) {
        const bool is_read = place.exists(k) && (!ONLY_LOWER || place.column <= place.row(k));
        rows[k][j] = is_read ? source[start + place.row(k) * N + place.column] : T{};
      }
    }
#pragma unroll
    for (u32 k = 0; k < LINES; ++k) {
      __syncwarp();
#pragma unroll
      for (u32 j = 0; j < N; ++j) tile()[Place(j).in_tile] = rows[k][j];
      __syncwarp();
#pragma unroll
      for (u32 column = 0; column < N; ++column) rows[k][column] = tile()[lane() * STRIDE + column];
    }
  }

  // The other way, for a matrix for each of `count` teams. Zeros stand above the diagonal.
  __device__ void store_lower(T* all, u32 count) const {
    T* const target = as_computed(all + u64(first_team()) * N * N);
#pragma unroll
    for (u32 k = 0; k < LINES; ++k) {
      __syncwarp();
#pragma unroll
      for (u32 column = 0; column < N; ++column)
        tile()[lane() * STRIDE + column] = column <= line(k) ? rows[k][column] : T{};
      __syncwarp();
#pragma unroll
      for (u32 j = 0; j < N; ++j) {
        const Place place(j);
        if (place.exists(k) && first_team() + place.team < count)
          target[(place.team * N + place.row(k)) * N + place.column] = tile()[place.in_tile];
      }
    }
  }

  // Substitutes with the triangle of the steps before each line's own if FORWARDS, and else with
  // that of the later ones. `solved(step, values)` turns a line's final sums into unknowns.
  template <bool FORWARDS, u32 WIDTH, typename Solved>
  __device__ void substitute(T (&sums)[LINES][WIDTH], Solved solved) {
    sync();
#pragma unroll
    for (u32 turn = 0; turn < N; ++turn) {
      const u32 step = FORWARDS ? turn : N - 1 - turn;
      Message& message = notes().messages[turn % 2][0];
#pragma unroll
      for (u32 k = 0; k < LINES; ++k)
        if (step_of[k] == step || (LANES == 1 && k == 0))
#pragma unroll
          for (u32 side = 0; side < WIDTH; ++side) message.at[side] = sums[k][side];
      sync();
      T known[WIDTH];
#pragma unroll
      for (u32 side = 0; side < WIDTH; ++side) known[side] = message.at[side];
      solved(step, known);
#pragma unroll
      for (u32 k = 0; k < LINES; ++k)
        if (FORWARDS ? step_of[k] > step : step_of[k] < step)
#pragma unroll
          for (u32 side = 0; side < WIDTH; ++side) sums[k][side] -= rows[k][step] * known[side];
    }
  }

  // The same for a triangle that is not unit, with its diagonal's `reciprocals` in the notes, and
  // those of the own lines in `own`. The sums become the unknowns of their lines' steps.
  template <bool FORWARDS, u32 WIDTH>
  __device__ void solve_triangle(T (&sums)[LINES][WIDTH], const T (&own)[LINES]) {
    substitute<FORWARDS>(sums, [&](u32 step, T(&known)[WIDTH]) {
#pragma unroll
      for (u32 side = 0; side < WIDTH; ++side)
        known[side] = known[side] * notes().reciprocals[step];
    });
#pragma unroll
    for (u32 k = 0; k < LINES; ++k)
#pragma unroll
      for (u32 side = 0; side < WIDTH; ++side) sums[k][side] = sums[k][side] * own[k];
  }

 private:
  static constexpr u32 STRIDE = N | 1;
  Notes own_notes;

  // Where the element belongs that this lane moves in turn j, of the 32 rows that a warp moves for
  // each line.
  struct Place {
    u32 team, first_row, column, in_tile;

    __device__ explicit Place(u32 j) {
      const u32 number = j * WARP + lane(), moved_row = number / N;
      team = RUN == WARP ? 0 : moved_row / RUN;
      first_row = moved_row % RUN + (RUNS > 1 ? warp_in_block() * WARP : 0);
      column = number % N;
      in_tile = number + moved_row * (STRIDE - N);
    }
    __device__ u32 row(u32 k) const { return k * LANES + first_row; }
    __device__ bool exists(u32 k) const { return (k + 1) * LANES <= N || row(k) < N; }
  };

  static __device__ T* tile() { return dynamic_shared<T>() + warp_in_block() * WARP * STRIDE; }
};
