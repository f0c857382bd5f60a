// A step of the Chebyshev iteration.
#include "prelude.cuh"

// d = keep d + gain diagonal (r − image), and z += d. `diagonal` and `image` may be null, and with
// a `keep` of zero d and z are only written. Traffic: at most seven vectors.
template <typename T>
__global__ void advance(u64 n, double keep, double gain, const T* diagonal, const T* r,
                        const T* image, T* d, T* z) {
  const u64 i = global_thread();
  if (i >= n) return;
  const T residual = image ? r[i] - image[i] : r[i];
  const T change = scaled(diagonal ? diagonal[i] * residual : residual, gain);
  const T direction = keep == 0 ? change : scaled(d[i], keep) + change;
  d[i] = direction;
  z[i] = keep == 0 ? change : z[i] + direction;
}
