// Plain vector operations. vector.rs gives the formulas.
#include "prelude.cuh"

template <typename T>
__global__ void scaled_squared_norm(u64 n, const T* x, double factor, Sum<double> sum) {
  double mine = 0;
#pragma unroll 4
  for (u64 i = global_thread(); i < n; i += grid_threads())
    mine += squared_magnitude(scaled(widen(x[i]), factor));
  sum.add(mine);
}

template <typename T>
__global__ void dot(u64 n, const T* x, const T* y, Sum<Wide<T>> sum) {
  Wide<T> mine{};
#pragma unroll 4
  for (u64 i = global_thread(); i < n; i += grid_threads()) mine += conj(widen(x[i])) * widen(y[i]);
  sum.add(mine);
}

template <typename T>
__global__ void scale_and_add(u64 n, const T* x, double factor, T* y) {
  if (const u64 i = global_thread(); i < n) y[i] = x[i] + scaled(y[i], factor);
}

template <typename T>
__global__ void scale(u64 n, const T* x, double factor, T* y) {
  if (const u64 i = global_thread(); i < n) y[i] = scaled(x[i], factor);
}

template <typename T>
__global__ void conjugate(u64 n, T* x) {
  if (const u64 i = global_thread(); i < n) x[i] = conj(x[i]);
}

template <typename T>
__global__ void find_non_finite(u64 n, const T* x, u64* first) {
  if (const u64 i = global_thread(); i < n && !is_finite(x[i])) atomicMin(first, i);
}

template <typename E, typename Position>
__global__ void gather(u64 n, const E* x, const Position* positions, E* y) {
  if (const u64 i = global_thread(); i < n) y[i] = x[positions[i]];
}

template <typename E, typename Position>
__global__ void scatter(u64 n, const E* x, const Position* positions, E* y) {
  if (const u64 i = global_thread(); i < n) y[positions[i]] = x[i];
}

template <typename From, typename To>
__global__ void convert(u64 n, const From* x, To* y) {
  if (const u64 i = global_thread(); i < n) y[i] = To(x[i]);
}

template <typename Position>
__global__ void count_up(u64 n, Position* y) {
  if (const u64 i = global_thread(); i < n) y[i] = Position(i);
}
