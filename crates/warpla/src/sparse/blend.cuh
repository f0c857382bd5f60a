// y = α product + β y. Mirrors blend.rs.
#pragma once
#include "prelude.cuh"

template <typename T> struct Blend {
  T alpha, beta;

  __device__ void store(T product, T* y) const {
    const T scaled = alpha == T(1) ? product : alpha * product;
    *y = beta == T{} ? scaled : scaled + beta * *y;
  }
};
