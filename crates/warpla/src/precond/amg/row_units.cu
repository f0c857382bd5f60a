// Whether a matrix's rows have units of their own, and removing those. See row_units.rs.
#include "teams.cuh"

template <typename W> __device__ double asymmetry(W value, W mirror) {
  return magnitude(value - conj(mirror)) / (magnitude(value) + magnitude(mirror));
}

template <typename W>
__global__ void sum_asymmetries(Rows<W> a, const W* inverses, Sum<double> as_given,
                                Sum<double> as_scaled) {
  double given = 0, scaled = 0;
  for (u64 row = team_index(); row < a.count; row += grid_threads() / TEAM) {
    for (u64 entry = a.begin(row) + team_member(); entry < a.end(row); entry += TEAM) {
      const u32 column = a.columns[entry];
      const W value = a.values[entry], mirror = column > row ? a.at(column, row) : W{};
      if (value == W{} || mirror == W{}) continue;
      given += asymmetry(value, mirror);
      scaled += asymmetry(value * inverses[row], mirror * inverses[column]);
    }
  }
  as_given.add(given);
  as_scaled.add(scaled);
}

template <typename W> __global__ void scale_rows(Rows<W> a, u32 lanes, const W* factors,
                                                 W* values) {
  const TeamRow<W> own(a, lanes);
  for (u32 place = own.member(); place < own.length; place += lanes)
    values[own.begin + place] = factors[own.row] * own.values[place];
}

template <typename W> __global__ void scale_columns(u64 nnz, const u32* columns, const W* old,
                                                    const W* factors, W* values) {
  for (u64 entry = global_thread(); entry < nnz; entry += grid_threads())
    values[entry] = old[entry] * conj(factors[columns[entry]]);
}
