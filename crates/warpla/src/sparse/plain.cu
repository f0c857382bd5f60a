#include "blend.cuh"
#include "csr.cuh"

// y = α A x + β y, with `lanes` lanes (a power of two) to a row.
// Traffic: one value and one column per entry; x is expected to stay in cache.
template <typename T>
__global__ void multiply_rows(Rows<T> a, u32 lanes, const T* __restrict__ x, Blend<T> blend,
                              T* __restrict__ y) {
  const u64 row = global_thread() >> (__ffs(lanes) - 1);
  const u32 member = threadIdx.x & (lanes - 1);
  T sum{};
  if (row < a.count)
    for (u64 entry = a.begin(row) + member; entry < a.end(row); entry += lanes)
      sum += a.values[entry] * x[a.columns[entry]];
  for (u32 distance = lanes / 2; distance > 0; distance /= 2)
    sum += from_lane(sum, lane() ^ distance);
  if (row < a.count && member == 0) blend.store(sum, y + row);
}
