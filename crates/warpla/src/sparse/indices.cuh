// Indices of either width, for where one is read per row and not per entry. Mirrors indices.rs.
#pragma once
#include "prelude.cuh"

struct Indices {
  const void* data;
  u64 is_wide;

  __device__ u64 operator[](u64 position) const {
    return is_wide ? static_cast<const u64*>(data)[position]
                   : static_cast<const u32*>(data)[position];
  }
};
