// r = b − A x with compensated sums, which residual.rs explains. A warp to a slice.
#include "sliced.cuh"

struct Compensated {
  double sum, error;

  __device__ void add(double term, double its_error) {
    const double total = sum + term, taken = total - sum;
    error += its_error + ((sum - (total - taken)) + (term - taken));
    sum = total;
  }

  __device__ void add_product(double a, double b) {
    const double product = __dmul_rn(a, b);  // never fused into the addition
    add(product, fma(a, b, -product));
  }

  __device__ void add_up_warp() {
    for (u32 distance = WARP / 2; distance > 0; distance /= 2) {
      const double other_sum = from_lane(sum, lane() ^ distance);
      add(other_sum, from_lane(error, lane() ^ distance));
    }
  }

  __device__ double subtracted_from(double b) const { return (b - sum) - error; }
};

struct RowTotal {
  Compensated re, im;

  template <typename R> __device__ void add_product(R a, R x) { re.add_product(a, x); }
  template <typename R> __device__ void add_product(Complex<R> a, Complex<R> x) {
    re.add_product(a.re, x.re), re.add_product(-a.im, x.im);
    im.add_product(a.re, x.im), im.add_product(a.im, x.re);
  }

  template <typename R> __device__ R subtracted_from(R b) const { return R(re.subtracted_from(b)); }
  template <typename R> __device__ Complex<R> subtracted_from(Complex<R> b) const {
    return {R(re.subtracted_from(b.re)), R(im.subtracted_from(b.im))};
  }
};

template <typename T>
__global__ void exact_residual(Sliced<T> a, const T* b, const T* x, T* r) {
  const u64 row = global_thread();
  if (row - lane() >= a.rows) return;
  const Slice slice = a.slices[row / WARP];
  RowTotal total{};
  for_each_short_entry(a, slice, [&](u32 column, T value) { total.add_product(value, x[column]); });
  for_each_long_row(a, slice, ALL_LANES, [&](u32 owner, Run run) {
    RowTotal share{};
#pragma unroll 4
    for (u64 entry = run.first_entry + lane(); entry < run.first_entry + run.length; entry += WARP)
      share.add_product(a.long_values[entry], x[a.long_columns[entry]]);
    share.re.add_up_warp(), share.im.add_up_warp();
    if (lane() == owner) total = share;
  });
  if (row < a.rows) r[row] = total.subtracted_from(b[row]);
}
