#include "csr.cuh"

template <typename T>
__global__ void invert_diagonal(Rows<T> a, T* inverses) {
  const u64 row = global_thread();
  if (row >= a.count) return;
  inverses[row] = over(T(1), a.at(row, row));
}

// z = D⁻¹ r, and sum += weightᴴ z if it is wanted
template <typename T>
__global__ void scale_by_diagonal(u64 n, const T* __restrict__ inverses, const T* __restrict__ r,
                                  T* __restrict__ z, const T* __restrict__ weight,
                                  Sum<Wide<T>> sum) {
  follow_previous_kernel();
  Wide<T> mine{};
#pragma unroll 4
  for (u64 i = global_thread(); i < n; i += grid_threads()) {
    const T result = z[i] = load_once(inverses + i) * r[i];
    mine += conj(widen(weight[i])) * widen(result);
  }
  if (sum.wanted()) sum.add(mine);
}
