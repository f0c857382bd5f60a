// Products and residuals with a matrix in the symmetric format.
#include "blend.cuh"
#include "compensated.cuh"
#include "symmetric.cuh"

// y = α A x + β y, for the first of COUNT interleaved vectors.
template <u32 SIDE, u32 COUNT, typename T>
__global__ GROUP_KERNEL(T) void multiply_groups(Symmetric<T> a, const T* x, Blend<T> blend, T* y) {
  for_each_product<SIDE>(
      a, [=](u32 column) { return x[u64(column) * COUNT]; },
      [=](u32 row, T product) { blend.store(product, y + u64(row) * COUNT); });
}

// y = A x, and sum += weightᴴ y
template <u32 SIDE, typename T>
__global__ GROUP_KERNEL(T) void multiply_groups_and_dot(Symmetric<T> a, const T* x, T* y,
                                                        const T* weight, Sum<Wide<T>> sum) {
  Wide<T> mine{};
  const auto element = [=](u32 column) { return x[column]; };
  for_each_product<SIDE>(a, element, [&](u32 row, T product) {
    y[row] = product;
    mine += conj(widen(weight[row])) * widen(product);
  });
  sum.add(mine);
}

// y = α A x + β y for `count` interleaved vectors. Each block is read where it is stored, by `team`
// lanes that take two vectors at a time.
template <u32 SIDE, typename T>
__global__ void multiply_many_nodes(Symmetric<T> a, u32 count, u32 team, const T* x, Blend<T> blend,
                                    T* y) {
  const u64 node = global_thread() / team;
  if (node >= a.nodes) return;
  for (u32 first = lane() % team; first < count; first += 2 * team) {
    const u32 vectors[2] = {first, first + team < count ? first + team : first};
    T totals[SIDE][2] = {};
    for (u64 block = a.offsets[node]; block < a.offsets[node + 1]; ++block)
#pragma unroll
      for (u32 j = 0; j < SIDE; ++j) {
        const T* const elements = x + u64(a.columns[block] * SIDE + j) * count;
#pragma unroll
        for (u32 i = 0; i < SIDE; ++i) {
          const T value = a.values[a.template place_of<SIDE>(block, i, j)];
          totals[i][0] += value * elements[vectors[0]];
          totals[i][1] += value * elements[vectors[1]];
        }
      }
#pragma unroll
    for (u32 i = 0; i < SIDE; ++i) {
      T* const results = y + (node * SIDE + i) * count;
      blend.store(totals[i][0], results + vectors[0]);
      if (vectors[1] != vectors[0]) blend.store(totals[i][1], results + vectors[1]);
    }
  }
}

// r = b − A x with compensated sums, and the rows' sizes. A thread takes a row.
template <u32 SIDE, typename T>
__global__ void nodes_residual(Symmetric<T> a, const T* b, const T* x, T* r, double* terms,
                               double* largest) {
  const u64 row = global_thread(), node = row / SIDE;
  if (node >= a.nodes) return;
  RowTotal total{};
  for (u64 block = a.offsets[node]; block < a.offsets[node + 1]; ++block)
#pragma unroll
    for (u32 j = 0; j < SIDE; ++j)
      total.add_product(a.values[a.template place_of<SIDE>(block, row % SIDE, j)],
                        x[a.columns[block] * SIDE + j]);
  r[row] = total.subtracted_from(b[row]);
  terms[row] = total.terms, largest[row] = total.largest;
}
