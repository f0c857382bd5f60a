// See weights.rs.
#include "prelude.cuh"

// Each cell's inverse is stored column by column. The grid has a thread more than there are cells.
template <typename T>
__global__ void weigh_equations(u32 cells, u32 size, u32 pressure, const T* inverses,
                                const double* units, u64* offsets, T* weights, u32* pressures) {
  const u64 cell = global_thread();
  if (cell > cells) return;
  offsets[cell] = cell * size;
  if (cell == cells) return;
  pressures[cell] = u32(cell * size + pressure);
  const T* row = inverses + cell * size * size + pressure;
  double norm = 0;
  for (u32 k = 0; k < size; ++k) norm += magnitude(row[k * size]) * units[k];
  for (u32 k = 0; k < size; ++k)
    weights[cell * size + k] = scaled(row[k * size], norm > 0 ? 1 / norm : 1);
}
