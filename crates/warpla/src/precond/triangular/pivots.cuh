// D⁻¹. Mirrors pivots.rs.
#pragma once
#include "prelude.cuh"

template <typename T> struct Pivots {
  const T* inverses;
  u32 block;

  // One row of D⁻¹ y as two factors, so that a caller can wait for their loads later.
  struct Factors {
    T inverse, y;
  };

  template <typename Vector> __device__ Factors factors(u32 row, Vector y) const {
    if (block == 1) return {load_once(inverses + row), y(row)};
    const u32 first = row / block * block;
    T total{};
#pragma unroll 4
    for (u32 k = 0; k < block; ++k) total += inverses[u64(row) * block + k] * y(first + k);
    return {T(1), total};
  }
};
