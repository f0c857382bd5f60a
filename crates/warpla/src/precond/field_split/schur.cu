// See schur.rs.
#include "teams.cuh"

constexpr u64 LONGEST_ELIMINATED = 1000;

// `field` holds the rows of `a` that `own` lists, and that `is_own` marks.
template <typename T>
__global__ void weigh_couplings(Rows<T> field, const u32* own, Rows<T> a, const u32* is_own,
                                Selection left, T* weights) {
  const u64 row = global_thread();
  if (row >= field.count) return;
  u64 next = left.begins[row];
  bool has_own_block = false;
  for (u64 entry = field.begin(row); entry < field.end(row); ++entry) {
    const u32 column = field.columns[entry];
    has_own_block |= is_own[column] != 0;
    if (is_own[column] || a.end(column) - a.begin(column) > LONGEST_ELIMINATED) continue;
    const T diagonal = a.at(column, column);
    if (diagonal == T{}) continue;
    left.columns[next] = column;
    weights[next++] = -over(field.values[entry], diagonal);
  }
  if (has_own_block) left.columns[next] = own[row], weights[next++] = T(1);
  left.ends[row] = next;
}
