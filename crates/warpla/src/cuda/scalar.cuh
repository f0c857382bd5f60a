// Arithmetic that reads the same for real and complex values. Mirrors scalar.rs.
#pragma once

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long long;
using i8 = signed char;
using i32 = int;
using i64 = long long;

// Aligned so that one instruction loads both parts.
template <typename R>
struct alignas(2 * sizeof(R)) Complex {
  R re, im;

  Complex() = default;
  __device__ Complex(R re, R im = 0) : re(re), im(im) {}
  template <typename Other>
  __device__ explicit Complex(Complex<Other> z) : re(z.re), im(z.im) {}

  __device__ Complex operator-() const { return {-re, -im}; }
  __device__ Complex operator+(Complex z) const { return {re + z.re, im + z.im}; }
  __device__ Complex operator-(Complex z) const { return {re - z.re, im - z.im}; }
  __device__ Complex operator*(Complex z) const {
    return {re * z.re - im * z.im, re * z.im + im * z.re};
  }
  __device__ void operator+=(Complex z) { *this = *this + z; }
  __device__ void operator-=(Complex z) { *this = *this - z; }
  __device__ bool operator==(Complex z) const { return re == z.re && im == z.im; }
};

template <typename T> struct Widest {
  using Type = double;
};
template <typename R> struct Widest<Complex<R>> {
  using Type = Complex<double>;
};

// The double-precision type of the same kind, in which sums are taken.
template <typename T> using Wide = typename Widest<T>::Type;

template <typename T> __device__ Wide<T> widen(T x) { return Wide<T>(x); }

template <typename R> __device__ double re(R x) { return x; }
template <typename R> __device__ double re(Complex<R> z) { return z.re; }

template <typename R> __device__ double im(R) { return 0; }
template <typename R> __device__ double im(Complex<R> z) { return z.im; }

template <typename R> __device__ R conj(R x) { return x; }
template <typename R> __device__ Complex<R> conj(Complex<R> z) { return {z.re, -z.im}; }

template <typename R> __device__ R scaled(R x, double factor) { return R(x * factor); }
template <typename R> __device__ Complex<R> scaled(Complex<R> z, double factor) {
  return {R(z.re * factor), R(z.im * factor)};
}

template <typename R> __device__ double magnitude(R x) { return fabs(re(x)); }
template <typename R> __device__ double magnitude(Complex<R> z) { return hypot(re(z), im(z)); }

template <typename R> __device__ double squared_magnitude(R x) { return re(x) * re(x); }
template <typename R> __device__ double squared_magnitude(Complex<R> z) {
  return re(z) * re(z) + im(z) * im(z);
}

template <typename R> __device__ bool is_finite(R x) { return isfinite(x); }
template <typename R> __device__ bool is_finite(Complex<R> z) {
  return isfinite(z.re) && isfinite(z.im);
}

// Unlike ==, this tells 0 from -0. NaN equals nothing.
template <typename R> __device__ bool is_identical(R x, R y) {
  return x == y && copysign(1.0, double(x)) == copysign(1.0, double(y));
}
template <typename R> __device__ bool is_identical(Complex<R> z, Complex<R> w) {
  return is_identical(z.re, w.re) && is_identical(z.im, w.im);
}

// x / divisor, without the overflow of the textbook complex quotient.
template <typename R> __device__ R over(R x, R divisor) { return x / divisor; }
template <typename R> __device__ Complex<R> over(Complex<R> z, Complex<R> divisor) {
  const double scale = 1 / fmax(fabs(re(divisor)), fabs(im(divisor)));
  const Complex<R> unit = scaled(divisor, scale);
  return scaled(scaled(z, scale) * conj(unit), 1 / squared_magnitude(unit));
}
