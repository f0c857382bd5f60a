// Exact sums of doubles, with a thread for each element. expansion.rs gives the formulas.
#include "csr.cuh"

// Mirrors answer.rs.
constexpr double UNDERFLOW_BOUND = 1e-305;

struct Tail {
  double parts[3], lost;

  __device__ double error() const {
    return 2 * (lost + fabs(parts[0]) + fabs(parts[1]) + fabs(parts[2]));
  }
};

// Leaves the rounded sum in `a`, and its error in `b`.
__device__ inline void two_sum(double& a, double& b) {
  const double sum = a + b, taken = sum - a;
  b = (a - (sum - taken)) + (b - taken);
  a = sum;
}

struct Expansion {
  double leading;
  Tail tail;

  __device__ void add_to_tail(double term) {
    for (double& part : tail.parts) two_sum(part, term);
    tail.lost += fabs(term);
  }

  __device__ void add_product(double a, double b) {
    double product = __dmul_rn(a, b);  // never fused into the addition
    const double error = fma(a, b, -product);
    two_sum(leading, product);
    add_to_tail(product);
    add_to_tail(error);
  }

  __device__ void add_change(double rate, double from, double to) {
    double low = -from;
    two_sum(to, low);
    add_product(rate, to);
    if (low != 0) add_product(rate, low);
  }

  __device__ void store(double& new_leading, Tail& new_tail) {
    for (u32 pass = 0; pass < 3; ++pass) {
      two_sum(tail.parts[1], tail.parts[2]);
      two_sum(tail.parts[0], tail.parts[1]);
      two_sum(leading, tail.parts[0]);
    }
    new_leading = leading, new_tail = tail;
  }
};

// `tails` may be null. The bits of nonnegative doubles are in the same order as they are.
__global__ void measure_expansions(u64 n, const double* x, const Tail* tails, Sum<double> sum,
                                   Sum<double> one, u64* largest) {
  double own_sum = 0, own_one = 0, own_largest = 0;
  for (u64 i = global_thread(); i < n; i += grid_threads()) {
    const double size = fabs(x[i]) + (tails ? tails[i].error() : 0.0);
    own_sum += x[i], own_one += size, own_largest = larger(own_largest, size);
  }
  for (u32 distance = WARP / 2; distance > 0; distance /= 2)
    own_largest = larger(own_largest, from_lane(own_largest, lane() ^ distance));
  if (lane() == 0) atomicMax(largest, u64(__double_as_longlong(own_largest)));
  sum.add(own_sum);
  one.add(own_one);
}

// `x` may be null.
__global__ void add_exact_multiple(u64 n, const double* leading, const Tail* tails, double factor,
                                   const double* x, double* new_leading, Tail* new_tails) {
  const u64 i = global_thread();
  if (i >= n) return;
  Expansion sum{leading[i], tails[i]};
  sum.add_product(factor, x ? x[i] : 1.0);
  sum.store(new_leading[i], new_tails[i]);
}

template <typename Take> __device__ void for_each_move(Rows<double> a, u32 row, Take take) {
  for (u64 entry = a.begin(row); entry < a.end(row); ++entry)
    if (a.columns[entry] != row) take(a.columns[entry], -a.values[entry]);
}

// The two parts of the exit rates may be null. The transpose is read only in the forward direction.
template <bool IS_FORWARD>
__global__ void subtract_exact_product(Rows<double> a, Rows<double> transpose, const double* high,
                                       const double* low, const double* x, const double* leading,
                                       const Tail* tails, double* new_leading, Tail* new_tails) {
  if (global_thread() >= a.count) return;
  const u32 row = u32(global_thread());
  const double own = x[row];
  Expansion sum{leading[row], tails[row]};
  if constexpr (IS_FORWARD) {
    for_each_move(transpose, row, [&](u32 from, double rate) { sum.add_product(rate, x[from]); });
    for_each_move(a, row, [&](u32, double rate) { sum.add_product(-rate, own); });
  } else {
    for_each_move(a, row, [&](u32 to, double rate) { sum.add_change(rate, own, x[to]); });
  }
  if (high) sum.add_product(-high[row], own), sum.add_product(-low[row], own);
  sum.tail.lost += UNDERFLOW_BOUND;
  sum.store(new_leading[row], new_tails[row]);
}

__global__ void round_to_grid(u64 n, double shift, double offset, double* x) {
  const u64 i = global_thread();
  if (i >= n) return;
  const double value = x[i] - shift;
  const double own = fabs(value) < offset ? (value < 0 ? -offset : offset) : 0.0;
  x[i] = (value + own) - own;
}
