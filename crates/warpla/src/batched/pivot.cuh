// Measuring numbers, choosing a pivot, and what a matrix's status means. Mirrors magnitude.rs.
#pragma once
#include "prelude.cuh"

// Mirrors mod.rs.
constexpr i32 FINE = 0, SINGULAR = 1, NOT_FINITE = -1;
// These last only between two kernels or steps: for a matrix that may need scaling, and for a
// result that is not finite.
constexpr i32 UNDECIDED = 2, OUT_OF_RANGE = 3;

// Numbers are below 2^RANGE, and the machine epsilon is 2^-DIGITS.
template <typename T> struct Format {
  using Real = T;
  static constexpr i32 RANGE = sizeof(T) == 4 ? 128 : 1024;
  static constexpr i32 DIGITS = sizeof(T) == 4 ? 23 : 52;
};
template <typename R> struct Format<Complex<R>> : Format<R> {};

// The leading bits of |x|, as an integer that sorts like |x|. NaN sorts highest.
__device__ inline u32 leading_bits(float x) { return __float_as_uint(x) & ~(1u << 31); }
__device__ inline u32 leading_bits(double x) { return __double2hiint(x) & ~(1u << 31); }
template <typename R> __device__ u32 leading_bits(Complex<R> z) {
  return larger(leading_bits(z.re), leading_bits(z.im));
}

// The *level* of x is about BIT * log2 |x|, read from its exponent and leading mantissa bits.
constexpr i32 BIT = 256;
constexpr i32 LEVEL_OF_ZERO = -(1 << 28), LEVEL_OF_NON_FINITE = 1 << 21;

template <typename T> __device__ i32 level_of_bits(u32 leading) {
  constexpr i32 RANGE = Format<T>::RANGE;
  return i32(leading >> (RANGE == 128 ? 15 : 12)) - (RANGE - 1) * BIT;
}

// A cheaper `level`, which saturates at the ends of the normal range.
template <typename T> __device__ i32 rough_level(T x) { return level_of_bits<T>(leading_bits(x)); }

template <typename R> __device__ i32 level(R x) {
  const bool is_small = rough_level(x) < 0;
  const i32 found = is_small ? rough_level(x * R(0x1p64)) - 64 * BIT : rough_level(x);
  return x == 0 ? LEVEL_OF_ZERO : found < Format<R>::RANGE * BIT ? found : LEVEL_OF_NON_FINITE;
}
template <typename R> __device__ i32 level(Complex<R> z) {
  return larger(level(z.re), level(z.im));
}

__device__ inline float times_two_to(float x, i32 exponent) { return ldexpf(x, exponent); }
__device__ inline double times_two_to(double x, i32 exponent) { return ldexp(x, exponent); }
template <typename R> __device__ Complex<R> times_two_to(Complex<R> z, i32 exponent) {
  return {times_two_to(z.re, exponent), times_two_to(z.im, exponent)};
}

// 2^exponent, for an exponent in the normal range.
template <typename T> __device__ typename Format<T>::Real power_of_two(i32 exponent) {
  if constexpr (Format<T>::RANGE == 128)
    return __uint_as_float(u32(exponent + 127) << 23);
  else
    return __hiloint2double(i32(u32(exponent + 1023) << 20), 0);
}

// Unlike `re` and `scaled`, these stay in the type's own precision.
template <typename R> __device__ R real_part(R x) { return x; }
template <typename R> __device__ R real_part(Complex<R> z) { return z.re; }
template <typename R> __device__ R times_real(R x, R factor) { return x * factor; }
template <typename R> __device__ Complex<R> times_real(Complex<R> z, R factor) {
  return {z.re * factor, z.im * factor};
}

// A Cholesky pivot of no more than 2 ε times its diagonal entry has no correct digit.
template <typename R> __device__ bool is_definite_pivot(R pivot, R diagonal) {
  return pivot > power_of_two<R>(1 - Format<R>::DIGITS) * R(fabs(diagonal));
}

// A solve with Cholesky factors has no correct digit beyond this norm of H⁻¹, and needs no check
// below this norm of its probe. Mirrors scaled_factor.rs, which explains them.
template <typename T> __device__ typename Format<T>::Real most_inverse_norm(u32 n) {
  return power_of_two<T>(Format<T>::DIGITS - 1) / sqrt(float(n));
}
template <typename T> __device__ typename Format<T>::Real easy_probe_norm(u32 n) {
  return most_inverse_norm<T>(n) * power_of_two<T>(-(Format<T>::DIGITS / 3 + 1));
}

template <typename T> __device__ typename Format<T>::Real least_safe_size() {
  return power_of_two<T>(-Format<T>::RANGE / 3);
}

// sum + |x|², in the type's own precision
template <typename R> __device__ R plus_square(R sum, R x) { return sum + x * x; }
template <typename R> __device__ R plus_square(R sum, Complex<R> z) {
  return sum + z.re * z.re + z.im * z.im;
}

// sum + |x|. For a complex number it adds |re| + |im|, which is at most 1.5 |x|.
template <typename R> __device__ R plus_magnitude(R sum, R x) { return sum + R(fabs(x)); }
template <typename R> __device__ R plus_magnitude(R sum, Complex<R> z) {
  return plus_magnitude(plus_magnitude(sum, z.re), z.im);
}

// The level of the square of the limit up to which an elimination is *easy*, and need not be
// repeated with scaling. The limit applies to its largest number times the inverse's Frobenius
// norm, and is 2^13 sqrt(n) in single precision and 2^19 sqrt(n) in double. See magnitude.rs.
template <typename T> __device__ i32 easy_level(u32 n) {
  return (Format<T>::DIGITS == 23 ? 26 : 38) * BIT + rough_level(float(n));
}

// The largest of some values over each aligned run of LANES lanes.
template <u32 LANES> __device__ u32 lanes_max(u32 value) {
  for (u32 distance = LANES % WARP / 2; distance > 0; distance /= 2)
    value = larger(value, from_lane(value, lane() ^ distance));
  return LANES == WARP ? warp_max(value) : value;
}

// Ways to combine the values of a team's threads.
struct Larger {
  template <typename V> __device__ V operator()(V a, V b) const { return larger(a, b); }
};
struct Plus {
  template <typename V> __device__ V operator()(V a, V b) const { return a + b; }
};

// Partial pivoting. The candidate with the largest key, of 31 bits, becomes the pivot.
struct PartialPivoting {
  template <typename T> __device__ u32 key(T candidate, u32, u32) const {
    return leading_bits(candidate);
  }
  template <typename T> __device__ T divisor(T pivot, u32, u32) const { return pivot; }
};

template <typename T> __device__ T not_a_number() { return T(__uint_as_float(0x7fc00000)) * T(1); }
