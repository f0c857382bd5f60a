// The start of the search for an eigenvalue.
#include "prelude.cuh"

// Mirrors spectrum.rs.
template <typename T> __global__ void fill_scrambled(u64 n, u64 first_row, T* x) {
  const u64 i = global_thread();
  if (i >= n) return;
  u64 bits = (first_row + i + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 32) * 0x9e3779b97f4a7c15;
  x[i] = scaled(T(1), double(bits >> 40) * 0x1p-23 - 1);
}
