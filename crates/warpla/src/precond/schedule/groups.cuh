// A warp's share of one level. Mirrors groups.rs.
#pragma once
#include "prelude.cuh"

struct alignas(8) Group {
  u32 first_row;
  u16 rows, team;

  // This lane's row, and whether there is one.
  __device__ u32 row() const { return first_row + (lane() >> (__ffs(team) - 1)); }
  __device__ bool has_row() const { return lane() < u32(rows) * team; }
};
