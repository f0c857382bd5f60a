#include "csr.cuh"

// These mirror fields.rs.
enum Sign : u32 { POSITIVE, NEGATIVE, ZERO };

template <typename T> __global__ void label_by_sign(Rows<T> a, u32* signs) {
  const u64 row = global_thread();
  if (row >= a.count) return;
  const T diagonal = a.at(u32(row), u32(row));
  signs[row] = diagonal == T{} ? ZERO : re(diagonal) < 0 ? NEGATIVE : POSITIVE;
}
