// Choosing a pivot, and what a matrix's status means. Mirrors mod.rs.
#pragma once
#include "prelude.cuh"

// A positive status is the step, counted from 1, at which the matrix proved singular.
constexpr i32 FINE = 0, NOT_FINITE = -1;

// The leading bits of a magnitude, which order as it does. NaN is the largest.
__device__ inline u32 leading_bits(float x) { return __float_as_uint(x) & ~(1u << 31); }
__device__ inline u32 leading_bits(double x) { return __double2hiint(x) & ~(1u << 31); }
template <typename R> __device__ u32 leading_bits(Complex<R> z) {
  return larger(leading_bits(z.re), leading_bits(z.im));
}

// The largest of some values over each aligned run of LANES lanes.
template <u32 LANES> __device__ u32 lanes_max(u32 value) {
  for (u32 distance = LANES % WARP / 2; distance > 0; distance /= 2)
    value = larger(value, from_lane(value, lane() ^ distance));
  return LANES == WARP ? warp_max(value) : value;
}

// Whether all of some values are finite, at one instruction each.
template <typename T> struct Finiteness {
  T zero{};

  __device__ void add(T value) { zero += value * T{}; }
  __device__ bool holds() const { return zero == T{}; }
};

template <typename T> __device__ T not_a_number() { return T(__uint_as_float(0x7fc00000)) * T(1); }
