// Splitting a Hermitian matrix into X + Xᴴ, and joining it. See hermitian_halves.rs.
#include "teams.cuh"

template <typename W>
__global__ void select_lower_half(Rows<W> a, u32 lanes, Selection lower, W* values) {
  const TeamRow<W> own(a, lanes);
  RowWriter<W> writer(own, lower, values, own.row);
  own.for_each([&](u32 column, W value, u32 place) {
    const bool is_kept = column <= own.row && place < own.length;
    writer.push_if(is_kept, column, column == own.row ? scaled(value, 0.5) : value);
  });
  writer.finish_if(own.leads());
}

// `sum` holds the pattern, and `values` are its own.
template <typename W>
__global__ void add_adjoint(Rows<W> x, Pattern sum, u32 lanes, W* values) {
  const Team team{lanes};
  const u64 row = team.of_thread(global_thread());
  if (row >= sum.rows) return;
  for (u64 entry = sum.offsets[row] + team.member(); entry < sum.offsets[row + 1]; entry += lanes) {
    const u32 column = sum.columns[entry];
    values[entry] = x.at(u32(row), column) + conj(x.at(column, u32(row)));
  }
}
