// From the compact format to CSR, with a thread for each row.
#include "compact.cuh"

// Calls `take(column, rate)` for the entries in some lanes of a record, by ascending columns. Its
// stencil steps and its packed steps each ascend, so the two lists are merged.
template <typename Take>
__device__ void for_each_in_record(const Unit* record, const double* table, u32 first_row,
                                   u32 lanes, Take take) {
  const Unit *stencil = record + 1, *stencils_end = stencil + record->stencils();
  const Unit *packed = stencils_end, *packed_end = packed + record->packed();
  const u32 first_lane = __ffs(lanes) - 1;
  while (true) {
    while (stencil < stencils_end && !(stencil->lanes & lanes)) ++stencil;
    while (packed < packed_end && !(packed->lanes & lanes)) ++packed;
    const u32 of_stencil =
        stencil < stencils_end ? first_row + first_lane + stencil->base_column : NONE;
    const u32 of_packed =
        packed < packed_end ? first_row + packed->column(record, first_lane) : NONE;
    if (of_stencil == of_packed) return;
    const Unit step = of_stencil < of_packed ? *stencil++ : *packed++;
    for (u32 left = step.lanes & lanes; left; left &= left - 1) {
      const u32 own = __ffs(left) - 1;
      if (of_stencil < of_packed) {
        take(first_row + own + step.base_column, step.stencil_rate());
      } else {
        const double* rates =
            step.has_local_rates() ? reinterpret_cast<const double*>(record) : table;
        take(first_row + step.column(record, own),
             rates[step.code(record, step.column_bytes(), own)]);
      }
    }
  }
}

template <typename Take>
__device__ void for_each_in_row(Product matrix, const Slice* pieces, u32 row, Take take) {
  const Unit* record = matrix.records + matrix.slices[row / WARP].start;
  if (!record->has_lane())
    return for_each_in_record(record, matrix.table, row - lane(), 1u << lane(), take);
  const u32 number = matrix.first_overflow[row / WARP] + __popc(record->lanes & lanes_below());
  for (u32 piece = matrix.first_piece[number]; piece < matrix.first_piece[number + 1]; ++piece)
    for_each_in_record(matrix.records + pieces[piece].start, matrix.table, 0, ALL_LANES, take);
}

__global__ void count_moves(Product matrix, const Slice* pieces, u64* counts) {
  if (global_thread() >= matrix.end) return;
  u64 count = 1;
  for_each_in_row(matrix, pieces, u32(global_thread()), [&](u32, double) { ++count; });
  counts[global_thread()] = count;
}

__global__ void list_moves(Product matrix, const Slice* pieces, const u64* offsets, u32* columns,
                           double* values) {
  if (global_thread() >= matrix.end) return;
  const u32 row = u32(global_thread());
  u64 next = offsets[row], diagonal = next;
  for_each_in_row(matrix, pieces, row, [&](u32 column, double rate) {
    const u64 place = next++ + (column > row);
    diagonal += column < row;
    columns[place] = column, values[place] = -rate;
  });
  columns[diagonal] = row, values[diagonal] = 0;
}
