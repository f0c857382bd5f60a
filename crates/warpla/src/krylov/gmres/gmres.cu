// One round of classical Gram-Schmidt against `count` basis vectors, and the small least-squares
// update, which least_squares.rs explains. Traffic: the basis twice a round.
#include "progress.cuh"

constexpr double DOUBLE_EPSILON = 2.220446049250313e-16;

// Basis vectors whose loads are in flight together.
constexpr u32 GROUP = 8;

struct Arnoldi {
  u32 columns, second_round;
  double loss, most_loss, inverse_norm;

  // False for a second round that is not needed.
  __device__ bool needs_round(u32 count) const { return columns + 1 == count; }
};

// dots[k] += v_kᴴ w
template <typename T>
__global__ void project(u64 n, u32 count, const Arnoldi* arnoldi, const T* __restrict__ basis,
                        const T* __restrict__ w, Sum<Wide<T>> dots) {
  if (!arnoldi->needs_round(count)) return;
  for (u32 first = 0; first < count; first += GROUP) {
    Wide<T> mine[GROUP] = {};
    for (u64 i = global_thread(); i < n; i += grid_threads()) {
      T v[GROUP];
#pragma unroll
      for (u32 k = 0; k < GROUP; ++k) v[k] = first + k < count ? basis[(first + k) * n + i] : T{};
      const Wide<T> element = widen(w[i]);
#pragma unroll
      for (u32 k = 0; k < GROUP; ++k) mine[k] += conj(widen(v[k])) * element;
    }
#pragma unroll
    for (u32 k = 0; k < GROUP; ++k)
      if (first + k < count) dots[first + k].add(mine[k]);
  }
}

// A block to each of the dots.
template <typename W>
__global__ void collect(u32 count, const Arnoldi* arnoldi, Sum<W> dots, W* components) {
  if (!arnoldi->needs_round(count)) return;
  const W component = dots[blockIdx.x].take();
  if (threadIdx.x == 0) components[blockIdx.x] = component;
}

template <typename T>
__device__ T weighted_sum(u64 n, u32 count, const T* __restrict__ vectors,
                          const Wide<T>* __restrict__ weights, u64 i) {
  T sum{};
#pragma unroll GROUP
  for (u32 k = 0; k < count; ++k) sum += T(weights[k]) * vectors[k * n + i];
  return sum;
}

// w -= V components, and ‖w‖²
template <typename T>
__global__ void subtract(u64 n, u32 count, const Arnoldi* arnoldi, const T* basis,
                         const Wide<T>* components, T* w, Sum<double> squared_norm) {
  if (!arnoldi->needs_round(count)) return;
  double mine = 0;
  for (u64 i = global_thread(); i < n; i += grid_threads())
    mine += squared_magnitude(w[i] = w[i] - weighted_sum(n, count, basis, components, i));
  squared_norm.add(mine);
}

template <typename W>
__global__ void finish_round(u32 count, const W* __restrict__ components, Sum<double> squared_norm,
                             Arnoldi* arnoldi, W* __restrict__ triangle, W* __restrict__ rotations,
                             W* __restrict__ right_side, Progress* progress) {
  if (!arnoldi->needs_round(count)) return;
  const u32 j = count - 1;
  W* column = triangle + u64(j) * count / 2;
  double squares = 0;
  for (u32 k = threadIdx.x; k < count; k += BLOCK)
    squares += squared_magnitude(column[k] = arnoldi->second_round ? column[k] + components[k]
                                                                   : components[k]);
  const double norm = sqrt(squared_norm.take());
  const double length = sqrt(block_sum(squares) + norm * norm);
  if (threadIdx.x > 0 || !progress->proceed_if(true)) return;

  if (!arnoldi->second_round) {
    const double loss = arnoldi->loss * length / norm;
    if ((arnoldi->second_round = loss > arnoldi->most_loss)) return;
    arnoldi->loss = loss;
  }
  arnoldi->second_round = false, arnoldi->inverse_norm = 1 / norm;

  W upper = column[0];
#pragma unroll 4
  for (u32 k = 0; k < j; ++k) {
    const W cosine = rotations[2 * k], sine = rotations[2 * k + 1], lower = column[k + 1];
    column[k] = conj(cosine) * upper + sine * lower;
    upper = cosine * lower - sine * upper;
  }
  const double diagonal = hypot(magnitude(upper), norm);
  if (!progress->proceed_if(diagonal > DOUBLE_EPSILON * length)) return;
  const W cosine = rotations[2 * j] = scaled(upper, 1 / diagonal);
  const W sine = rotations[2 * j + 1] = W(norm / diagonal);
  column[j] = W(diagonal);
  right_side[j + 1] = -sine * right_side[j];
  right_side[j] = conj(cosine) * right_side[j];
  arnoldi->columns += 1;
  progress->record(magnitude(right_side[j + 1]));
}

template <typename T>
__global__ void normalise(u64 n, const Arnoldi* arnoldi, T* w) {
  const double factor = arnoldi->inverse_norm;
#pragma unroll 4
  for (u64 i = global_thread(); i < n; i += grid_threads()) w[i] = scaled(w[i], factor);
}

// d = Z weights
template <typename T>
__global__ void combine(u64 n, u32 count, const T* directions, const Wide<T>* weights, T* d) {
  for (u64 i = global_thread(); i < n; i += grid_threads())
    d[i] = weighted_sum(n, count, directions, weights, i);
}
