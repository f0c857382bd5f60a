// The conjugate transpose, by counting. See counting_adjoint.rs.
#include "teams.cuh"

__global__ void count_columns(u64 nnz, const u32* columns, u64* counts) {
  if (const u64 entry = global_thread(); entry < nnz) atomicAdd(counts + columns[entry], u64(1));
}

__global__ void find_long_column(u64 n, const u64* counts, u64 longest, u64* first) {
  if (const u64 column = global_thread(); column < n && counts[column] > longest)
    atomicMin(first, column);
}

// Files each entry's row and column under its column, in no fixed order.
template <typename W>
__global__ void file_entries(Rows<W> a, u32 lanes, const u64* offsets, u32* filled, u32* rows,
                             u32* columns) {
  const TeamRow<W> own(a, lanes);
  for (u32 place = own.member(); place < own.length; place += lanes) {
    const u32 column = own.columns[place];
    const u64 target = offsets[column] + atomicAdd(filled + column, 1u);
    rows[target] = own.row;
    columns[target] = column;
  }
}

// Moves each filed entry to its rank among those of its column. A warp's lanes mostly read the same
// rows at the same time.
template <typename W>
__global__ void rank_entries(Rows<W> a, u64 nnz, const u64* offsets, const u32* rows,
                             const u32* columns, u32* new_columns, W* new_values) {
  const u64 entry = global_thread();
  if (entry >= nnz) return;
  const u32 row = rows[entry], column = columns[entry];
  const u64 begin = offsets[column];
  const u32 length = u32(offsets[column + 1] - begin);
  u32 rank = 0;
#pragma unroll 4
  for (u32 other = 0; other < length; ++other) rank += rows[begin + other] < row;
  new_columns[begin + rank] = row;
  new_values[begin + rank] = conj(a.at(row, column));
}
