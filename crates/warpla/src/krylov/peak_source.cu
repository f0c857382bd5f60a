// See peak_source.rs.
#include "prelude.cuh"

// Sizes compare as their bits do, so an integer maximum gathers them.
template <typename T>
__global__ void find_peak_source(u64 n, const T* b, const double* terms, const double* largest,
                                 double peak, u32 is_scaled, u64* bits) {
  double mine = 0;
  for (u64 i = global_thread(); i < n; i += grid_threads()) {
    const double scale = is_scaled ? largest[i] : 1;
    if (scale == 0) continue;
    const double share = terms[i] / scale / peak, fourth = share * share * share * share;
    mine = larger(mine, magnitude(b[i]) / scale / peak * fourth * fourth);
  }
  const u64 own = __double_as_longlong(mine);
  if (own > load_volatile(bits)) atomicMax(bits, own);
}
