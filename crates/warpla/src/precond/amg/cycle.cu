// Into a cycle's precision and out of it. Traffic: four vectors in, and three out.
#include "prelude.cuh"

// b = scale units r, and x = weight scales b, for `count` interleaved vectors. `units` and `scales`
// may be null.
template <typename T, typename S>
__global__ void enter_cycle(u64 n, u32 count, double scale, const Wide<T>* __restrict__ units,
                            const T* __restrict__ r, double weight, const S* __restrict__ scales,
                            S* __restrict__ b, S* __restrict__ x) {
  follow_previous_kernel();
#pragma unroll 4
  for (u64 i = global_thread(); i < n; i += grid_threads()) {
    const u64 row = count == 1 ? i : i / count;
    const S own = b[i] = S(scaled(units ? units[row] * widen(r[i]) : widen(r[i]), scale));
    if (scales) x[i] = S(weight) * scales[row] * own;
  }
}

// z = factor unitsᴴ x, and sum += weightᴴ z if it is wanted. `units` may be null.
template <typename T, typename S>
__global__ void leave_cycle(u64 n, u32 count, double factor, const Wide<T>* __restrict__ units,
                            const S* __restrict__ x, T* __restrict__ z,
                            const T* __restrict__ weight, Sum<Wide<T>> sum) {
  follow_previous_kernel();
  Wide<T> mine{};
#pragma unroll 4
  for (u64 i = global_thread(); i < n; i += grid_threads()) {
    const Wide<T> own = scaled(widen(x[i]), factor);
    const T result = z[i] = T(units ? conj(units[i / count]) * own : own);
    mine += conj(widen(weight[i])) * widen(result);
  }
  if (sum.wanted()) sum.add(mine);
}
