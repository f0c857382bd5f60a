// The border of bordered.rs.
#include "prelude.cuh"

__global__ void take_factor(Sum<double> sum, double* factor) {
  const double total = sum.take();
  if (threadIdx.x == 0) *factor = total;
}

// y += factor column, and if it is wanted, sum += weightᵀ y.
__global__ void add_border(u64 n, const double* factor, const double* column, double* y,
                           const double* weight, Sum<double> sum) {
  double mine = 0;
#pragma unroll 4
  for (u64 i = global_thread(); i < n; i += grid_threads()) {
    const double value = fma(*factor, load_once(column + i), y[i]);
    y[i] = value;
    if (sum.wanted()) mine += weight[i] * value;
  }
  if (sum.wanted()) sum.add(mine);
}
