// Cholesky factors and their solves in memory, as LU without pivoting: U is D Lᴴ for the unit L.
#include "lu.cuh"

struct NoPivoting : PartialPivoting {
  template <typename T> __device__ u32 key(T, u32 row, u32 step) const { return row == step; }
};

template <typename T> __device__ bool is_lower_finite(const Lu<T>& lu, Dense<T> a) {
  i32 fails = false;
  for (u32 column = lu.rank; column < lu.n; column += lu.size) {
    fails |= !is_finite(real_part(a(column, column)));
    for (u32 row = column + 1; row < lu.n; ++row) fails |= !is_finite(a(row, column));
  }
  return !lu.reduce(fails, Larger{});
}

template <typename T>
__global__ __launch_bounds__(BLOCK, 4) void factor_in_memory(TeamShape shape, const T* a,
                                                             T* factors, i32* statuses,
                                                             T* scratch) {
  Lu<T> lu(shape, scratch);
  const u32 n = shape.n;
  for_each_member(lu, shape, [&](u64 index, bool exists) {
    const Dense<T> matrix{a + index * n * n, n};
    // The unknowns are scaled to a diagonal near 1, or the multipliers might overflow where L does
    // not.
    i32* const exponents = lu.for_scaling;
    lu.sync();
    for (u32 k = lu.rank; k < n; k += lu.size)
      exponents[k] = larger(level(real_part(matrix(k, k))) / (2 * BIT), -Format<T>::RANGE);
    const auto hermitian = [=](u32 i, u32 j) {
      const T given = i == j  ? T(real_part(matrix(i, i)))
                      : i > j ? matrix(i, j)
                              : conj(matrix(j, i));
      return times_two_to(given, -exponents[i] - exponents[j]);
    };
    lu.factor(hermitian, NoPivoting{});
    lu.sync();
    // The largest count of rows from a bad pivot on tells the first such pivot.
    u32 rest = 0;
    for (u32 k = lu.rank; k < n; k += lu.size)
      if (!is_definite_pivot(real_part(lu.at(k, k)), real_part(hermitian(k, k))))
        rest = larger(rest, n - k);
    rest = lu.reduce(rest, Larger{});
    const i32 status = !is_lower_finite(lu, matrix) ? NOT_FINITE : rest ? i32(n - rest + 1) : FINE;
    if (!exists || lu.is_stopped) return;
    for (u32 j = lu.rank % lu.across; j < n; j += lu.across) {
      const auto root = typename Format<T>::Real(sqrt(real_part(lu.at(j, j))));
      for (u32 i = lu.rank / lu.across; i < n; i += lu.down) {
        const T element = i < j ? T{} : i == j ? T(root) : times_real(lu.at(i, j), root);
        factors[(index * n + i) * n + j] =
            status == FINE ? times_two_to(element, exponents[i]) : not_a_number<T>();
      }
    }
    if (lu.rank == 0) statuses[index] = status;
  });
}

// L Lᴴ with its unknowns scaled by powers of two, to a matrix M whose diagonal is from 1 to 4.
template <typename T> struct ScaledFactors {
  using Real = typename Format<T>::Real;
  Lu<T>& lu;
  Scaling<T> scaling{lu.for_scaling, lu.n};
  // No pivoting needs the weights, so their memory holds M's diagonal.
  float* const diagonal = reinterpret_cast<float*>(scaling.weights);

  // Loads M's factors.
  __device__ ScaledFactors(Lu<T>& lu, Dense<T> factor) : lu(lu) {
    const auto lower = [=](u32 i, u32 j, i32 exponent) {
      return times_two_to(i == j ? T(real_part(factor(i, i))) : factor(i, j), -exponent);
    };
    lu.sync();
    for (u32 row = lu.rank; row < lu.n; row += lu.size) {
      i32 largest = -2 * Format<T>::RANGE;
      for (u32 j = 0; j <= row; ++j) largest = larger(largest, level(lower(row, j, 0)) >> 8);
      Real squares = 0;
      for (u32 j = 0; j <= row; ++j) squares = plus_square(squares, lower(row, j, largest));
      const i32 excess = rough_level(squares) / (2 * BIT);
      scaling.rows[row] = largest + excess, scaling.columns[row] = -largest - excess;
      diagonal[row] = float(times_two_to(squares, -2 * excess));
    }
    const auto scaled = [&](u32 i, u32 j) { return lower(i, j, scaling.rows[i]); };
    lu.load([&](u32 i, u32 j) {
      return i > j ? over(scaled(i, j), scaled(j, j)) : scaled(i, i) * conj(scaled(j, i));
    });
  }

  // Whether a solve has a correct digit, as scaled_factor.rs defines it.
  __device__ bool keep_a_digit(u32 width) {
    lu.probe();
    double probed = 0, squares = 0;
    for (u32 row = lu.rank; row < lu.n; row += lu.size)
      probed = plus_square(probed, widen(lu.panel[row]) * Wide<T>(diagonal[row]));
    const bool is_easy = sqrt(lu.reduce(probed, Plus{})) <= easy_probe_norm<T>(lu.n);
    if (lu.goes_on(!is_easy))
      lu.solve(lu.n, width, [&](u32 column) { return InverseColumn{diagonal, column, squares}; });
    return sqrt(lu.reduce(squares, Plus{})) <= most_inverse_norm<T>(lu.n) || is_easy;
  }

 private:
  // Solves for a column of M⁻¹, and adds up the squares of H⁻¹'s.
  struct InverseColumn {
    const float* diagonal;
    u32 column;
    double& squares;

    __device__ T right(u32 row) const { return T(row == column); }
    __device__ void write(u32 row, T value) {
      squares += plus_square(0.0, widen(value)) * diagonal[row] * diagonal[column];
    }
  };
};

template <typename T>
__global__ __launch_bounds__(BLOCK, 4) void substitute_in_memory(TeamShape shape, const T* factors,
                                                                 const T* b, T* x, i32* statuses,
                                                                 T* scratch) {
  Lu<T> lu(shape, scratch);
  const u32 n = shape.n, each = n * shape.columns;
  for_each_member(lu, shape, [&](u64 index, bool exists) {
    const Dense<T> factor{factors + index / shape.repeats * n * n, n};
    const Dense<T> right{b + index * each, shape.columns};
    T* const target = exists ? x + index * each : nullptr;
    ScaledFactors<T> scaled(lu, factor);
    bool fails = !scaled.keep_a_digit(shape.width);
    lu.solve(shape.columns, shape.width, [&](u32 column) {
      return Column<T>{right, target, column, fails}.scaled_by(scaled.scaling, n);
    });

    i32 status = lu.reduce(i32(fails), Larger{}) ? SINGULAR : FINE, is_spoiled = false;
    for (u32 number = lu.rank; number < each; number += lu.size)
      is_spoiled |= !is_finite(right.elements[number]);
    if (lu.reduce(is_spoiled, Larger{}) + !is_lower_finite(lu, factor) > 0) status = NOT_FINITE;
    if (!exists || lu.is_stopped) return;
    for (u32 number = lu.rank; number < each && status != FINE; number += lu.size)
      target[number] = not_a_number<T>();
    if (lu.rank == 0) statuses[index] = status;
  });
}
