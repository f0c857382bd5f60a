// Rows that are each shared by a team of lanes, and selections of their entries. Mirrors teams.rs.
#pragma once
#include "csr.cuh"

// The entries that a lane loads before it visits the first.
constexpr u32 ROUNDS = 4;

// A team of `lanes` adjacent lanes, which is a power of two. All teams of a warp run every loop
// together, so that their shuffles and votes are the whole warp's, which cost one instruction.
struct Team {
  u32 lanes;

  __device__ u32 member() const { return lane() & (lanes - 1); }
  __device__ u32 leader() const { return lane() - member(); }
  __device__ u64 of_thread(u64 thread) const { return thread >> (__ffs(lanes) - 1); }

  template <typename V> __device__ V sum(V value) const { return lanes_sum(value, 1, lanes); }

  template <typename V> __device__ V max(V value) const {
    for (u32 distance = lanes / 2; distance > 0; distance /= 2)
      value = larger(value, from_lane(value, lane() ^ distance));
    return value;
  }

  // Gives the members that keep something the consecutive places from `next` on, and advances it.
  template <typename Place> __device__ Place take_place(bool keeps, Place& next) const {
    const u32 keepers = lanes_where(keeps) & (ALL_LANES >> (WARP - lanes) << leader());
    const Place place = next + __popc(keepers & lanes_below());
    next += __popc(keepers);
    return place;
  }
};

// This team's row. A team beyond the last row sees row 0 with no entries.
template <typename T> struct TeamRow : Team {
  u32 row;
  bool exists;
  u64 begin;
  u32 length;
  const u32* columns;
  const T* values;

  __device__ TeamRow(const Rows<T>& a, u32 lanes) : Team{lanes} {
    const u64 index = of_thread(global_thread());
    exists = index < a.count;
    row = exists ? u32(index) : 0;
    begin = a.begin(row);
    length = exists ? u32(a.end(row) - begin) : 0;
    columns = a.columns + begin;
    values = a.values + begin;
  }

  // Whether this lane is the one to store what the team has found.
  __device__ bool leads() const { return exists && member() == 0; }

  // Calls visit(column, value, place in the row). A lane with no entry left gets a zero on the
  // diagonal, at a place beyond the row's length.
  template <typename Visit> __device__ void for_each(Visit visit) const {
    const u32 longest = warp_max(length);
    for (u32 first = 0; first < longest; first += ROUNDS * lanes) {
      u32 column[ROUNDS];
      T value[ROUNDS];
#pragma unroll
      for (u32 k = 0; k < ROUNDS; ++k) {
        const u32 place = first + k * lanes + member();
        column[k] = place < length ? columns[place] : row;
        value[k] = place < length ? values[place] : T{};
      }
#pragma unroll
      for (u32 k = 0; k < ROUNDS; ++k)
        if (first + k * lanes < longest) visit(column[k], value[k], first + k * lanes + member());
    }
  }
};

// Some entries of each row, stored where the whole row lies in its matrix.
struct Selection {
  const u64* begins;
  u64* ends;
  u32* columns;
  u32 rows;
};

// Writes one row of a selection. The whole warp calls `push_if`.
template <typename T> struct RowWriter {
  Team team;
  Selection selection;
  T* values;
  u32 row;
  u64 next;

  __device__ RowWriter(Team team, Selection selection, T* values, u32 row)
      : team(team), selection(selection), values(values), row(row), next(selection.begins[row]) {}

  __device__ void push_if(bool keeps, u32 column, T value) {
    const u64 place = team.take_place(keeps, next);
    if (keeps) selection.columns[place] = column;
    if (keeps && values) values[place] = value;
  }

  __device__ void finish_if(bool leads) const {
    if (leads) selection.ends[row] = next;
  }
};
