// LU with partial pivoting for any size, and what follows from it: solves, determinants, and the
// inverses that are too large for registers.
//
// A team of threads takes one matrix at a time: part of a warp, or the whole block. Its workspace
// is in shared memory if it fits there.
#include "pivot.cuh"

// Mirrors cuda.rs.
struct LuShape {
  u64 count;
  u32 n, team, columns, width, workspace, is_shared;
};

__device__ inline double times_two_to(double x, i32 exponent) { return ldexp(x, exponent); }
__device__ inline Complex<double> times_two_to(Complex<double> z, i32 exponent) {
  return {ldexp(z.re, exponent), ldexp(z.im, exponent)};
}

// Moves a number's power of two into `exponent`.
template <typename W> __device__ W normalised(W x, i32& exponent) {
  i32 power;
  frexp(fmax(fabs(re(x)), fabs(im(x))), &power);
  exponent += power;
  return times_two_to(x, -power);
}

template <typename T> struct Lu {
  const u32 n, team, member = threadIdx.x % team, stride = n | 1;
  // For work on a rectangle, the team's threads form rows of `across`.
  const u32 across = smaller(team, WARP), down = team / across;
  T* const a;
  // Row i of the factors came from row sources[i].
  u32* const sources = reinterpret_cast<u32*>(a + n * stride);
  T* const panel = a + n * stride + n;
  i32 status = FINE;
  bool is_odd = false;

  __device__ Lu(LuShape shape, T* scratch)
      : n(shape.n),
        team(shape.team),
        a(shape.is_shared ? dynamic_shared<T>() + threadIdx.x / team * shape.workspace
                          : scratch + u64(blockIdx.x) * shape.workspace) {}

  __device__ void sync() const { team > WARP ? __syncthreads() : __syncwarp(); }

  // It is also a barrier.
  __device__ u64 team_max(u64 value) const {
    __shared__ u64 of_warp[WARPS_PER_BLOCK];
    sync();
    for (u32 distance = across / 2; distance > 0; distance /= 2)
      value = larger(value, from_lane(value, lane() ^ distance));
    if (team <= WARP) return value;
    if (lane() == 0) of_warp[warp_in_block()] = value;
    __syncthreads();
    for (u32 warp = 0; warp < WARPS_PER_BLOCK; ++warp) value = larger(value, of_warp[warp]);
    return value;
  }

  __device__ void factor(const T* given) {
    Finiteness<T> finiteness;
    sync();
    for (u32 column = member % across; column < n; column += across)
#pragma unroll 4
      for (u32 row = member / across; row < n; row += down)
        finiteness.add(a[row * stride + column] = given[row * n + column]);
    for (u32 row = member; row < n; row += team) sources[row] = row;
    status = team_max(!finiteness.holds()) ? NOT_FINITE : FINE, is_odd = false;
    for (u32 step = 0; step < n; ++step) eliminate(step);
  }

  __device__ void eliminate(u32 step) {
    u64 best = 0;
    sync();
    for (u32 row = step + member; row < n; row += team)
      best = larger(best, u64(leading_bits(a[row * stride + step])) << 32 | ~row);
    const u32 chosen = ~u32(team_max(best));
    T* const pivot_row = a + step * stride;
    if (chosen != step) {
      for (u32 column = member; column < n; column += team)
        exchange(pivot_row[column], a[chosen * stride + column]);
      if (member == 0) exchange(sources[step], sources[chosen]);
      is_odd = !is_odd;
    }
    sync();
    const T pivot = pivot_row[step];
    if (status == FINE && (pivot == T{} || !is_finite(pivot))) status = step + 1;
    for (u32 row = step + 1 + member; row < n; row += team)
      a[row * stride + step] = over(a[row * stride + step], pivot);
    sync();
    for (u32 column = step + 1 + member % across; column < n; column += across)
      subtract_multiples(a + column, stride, step, step + 1 + member / across, n, down);
  }

  // From every `skip`-th element of a column, subtracts that of `step` times the factors' entry.
  __device__ void subtract_multiples(T* column, u32 its_stride, u32 step, u32 begin, u32 end,
                                     u32 skip) const {
    constexpr u32 AT_ONCE = 4;
    const T known = column[step * its_stride];
    for (u32 first = begin; first < end; first += AT_ONCE * skip) {
      T results[AT_ONCE];
      for (u32 k = 0, row = first; k < AT_ONCE; ++k, row += skip)
        if (row < end) results[k] = column[row * its_stride] - a[row * stride + step] * known;
      for (u32 k = 0, row = first; k < AT_ONCE; ++k, row += skip)
        if (row < end) column[row * its_stride] = results[k];
    }
  }

  // Solves for right(row, column), `width` columns at a time. Without an `x`, it only keeps step.
  template <typename Right> __device__ void solve(Right right, u32 columns, u32 width, T* x) {
    const u32 first_row = member / width, skip = team / width;
    T* const own = panel + member % width;
    Finiteness<T> finiteness;
    bool is_given_finite = true;
    for (u32 first = 0; first < columns; first += width) {
      const u32 column = first + member % width;
      sync();
      for (u32 row = first_row; row < n; row += skip) {
        own[row * width] = column < columns ? right(sources[row], column) : T{};
        is_given_finite &= is_finite(own[row * width]);
      }
      for (u32 step = 0; step < n; ++step) {
        sync();
        subtract_multiples(own, width, step, step + 1 + first_row, n, skip);
      }
      for (u32 step = n; step-- > 0;) {
        sync();
        if (first_row == 0) own[step * width] = over(own[step * width], a[step * stride + step]);
        sync();
        subtract_multiples(own, width, step, first_row, step, skip);
      }
      for (u32 row = first_row; row < n && column < columns; row += skip) {
        finiteness.add(own[row * width]);
        if (x) x[row * columns + column] = own[row * width];
      }
    }
    const u64 worst = team_max(!is_given_finite ? 2 : !finiteness.holds());
    status = worst == 2 ? NOT_FINITE : worst == 1 && status == FINE ? i32(n) : status;
    if (status != FINE && x)
      for (u32 number = member; number < n * columns; number += team) x[number] = not_a_number<T>();
  }

  // The determinant is fraction * 2^exponent, which cannot overflow on the way.
  __device__ Wide<T> determinant(i32& exponent) const {
    Wide<T> fraction(is_odd ? -1 : 1);
    exponent = 0;
    for (u32 step = 0; step < n; ++step)
      fraction =
          normalised(fraction * normalised(widen(a[step * stride + step]), exponent), exponent);
    return fraction;
  }
};

// Calls visit(factors, index, whether it exists) for all matrices. A warp's teams stay in step, so
// those that have run out repeat the last matrix, and must write nothing.
template <typename T, typename Visit>
__device__ void for_each_factored(LuShape shape, const T* a, T* scratch, Visit visit) {
  Lu<T> lu(shape, scratch);
  const u32 teams = blockDim.x / shape.team;
  for (u64 first = u64(blockIdx.x) * teams; first < shape.count; first += u64(gridDim.x) * teams) {
    const u64 wanted = first + threadIdx.x / shape.team, index = smaller(wanted, shape.count - 1);
    lu.factor(a + index * shape.n * shape.n);
    visit(lu, index, wanted == index);
  }
}

// Without a `b`, it gives the inverses, which may overwrite `a`.
template <typename T>
__global__ void solve_by_lu(LuShape shape, const T* a, const T* b, T* x, i32* statuses,
                            T* scratch) {
  for_each_factored(shape, a, scratch, [=](Lu<T>& lu, u64 index, bool exists) {
    const u64 first = index * shape.n * shape.columns;
    const auto right = [=](u32 row, u32 column) {
      return b ? b[first + row * shape.columns + column] : T(row == column);
    };
    lu.solve(right, shape.columns, shape.width, exists ? x + first : nullptr);
    if (exists && lu.member == 0) statuses[index] = lu.status;
  });
}

// With `logarithms`, the results are the signs.
template <typename T, typename Real>
__global__ void determinants_by_lu(LuShape shape, const T* a, T* results, Real* logarithms,
                                   T* scratch) {
  for_each_factored(shape, a, scratch, [=](Lu<T>& lu, u64 index, bool exists) {
    if (!exists || lu.member > 0) return;
    i32 exponent;
    Wide<T> fraction = lu.determinant(exponent);
    if (lu.status > 0 && lu.a[(lu.status - 1) * (lu.stride + 1)] == T{})
      fraction = Wide<T>(0), exponent = 0;
    else if (lu.status != FINE)
      fraction = not_a_number<Wide<T>>();
    const double size = magnitude(fraction);
    if (logarithms) logarithms[index] = Real(log(size) + exponent * log(2.0));
    results[index] = T(!logarithms ? times_two_to(fraction, exponent)
                       : size > 0  ? over(fraction, Wide<T>(size))
                                   : fraction);
  });
}

// 1 / (‖A‖₁ ‖A⁻¹‖₁), with `team` lanes to a matrix.
template <typename T, typename Real>
__global__ void reciprocal_conditions(u64 count, u32 n, u32 team, const T* a, const T* inverses,
                                      const i32* statuses, Real* reciprocals) {
  const u64 index = global_thread() / team;
  double norms[2] = {};
  for (u32 which = 0; which < 2; ++which) {
    const T* matrix = (which ? inverses : a) + index * n * n;
    for (u32 column = lane() % team; column < n && index < count; column += team) {
      double sum = 0;
#pragma unroll 4
      for (u32 row = 0; row < n; ++row) sum += magnitude(matrix[row * n + column]);
      norms[which] = larger(norms[which], sum);
    }
    for (u32 distance = team / 2; distance > 0; distance /= 2)
      norms[which] = larger(norms[which], from_lane(norms[which], lane() ^ distance));
  }
  if (index >= count || lane() % team > 0) return;
  const Real fine = n ? Real(1 / (norms[0] * norms[1])) : 1;
  reciprocals[index] = statuses[index] == FINE ? fine
                       : statuses[index] > 0   ? 0
                                               : not_a_number<Real>();
}
