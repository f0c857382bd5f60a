// The near-null space and the tentative prolongation. See tentative.rs.
#include "teams.cuh"

// Mirrors tentative.rs.
constexpr double DEPENDENT = 1e-10;

// A row of the rigid-body modes, for each unknown.
template <typename W>
__global__ void fill_rigid_modes(u32 rows, u32 block, u32 dimension, const double* points,
                                 W* modes) {
  const u64 row = global_thread();
  if (row >= rows) return;
  const u32 count = dimension == 2 ? 3 : 6, unknown = u32(row % block);
  const double* point = points + row / block * dimension;
  for (u32 mode = 0; mode < count; ++mode) {
    double value = mode == unknown;
    if (mode >= dimension && unknown < dimension) {
      const u32 axis = dimension == 2 ? 2 : mode - dimension;
      const u32 next = (axis + 1) % 3, last = (axis + 2) % 3;
      if (unknown == next) value = points[last] - point[last];
      if (unknown == last) value = point[next] - points[next];
    }
    modes[row * count + mode] = W(value);
  }
}

// Gives each row `width` places, for its aggregate's columns. Without `modes` there is one, with
// a 1.
template <typename W>
__global__ void lay_out_rows(u32 block, u32 width, const u32* labels, const double* sizes,
                             const W* modes, u64* begins, Selection rows, W* values) {
  const u64 place = global_thread(), row = place / width;
  if (row >= rows.rows) return;
  const u32 label = labels[row / block], mode = u32(place % width);
  const bool is_empty = label == NONE || sizes[row] == 0;
  if (mode == 0) begins[row] = place, rows.ends[row] = place + (is_empty ? 0 : width);
  rows.columns[place] = modes ? label * width + mode : label * block + u32(row % block);
  values[place] = is_empty ? W{} : modes ? modes[place] : W(1);
}

// Modified Gram-Schmidt, with a warp for each aggregate. A lane keeps to its own rows. `triangles`
// starts out as zeros.
template <typename W>
__global__ void orthonormalise(u32 aggregates, u32 block, u32 width, const u32* starts,
                               const u32* members, W* values, W* triangles) {
  const u32 aggregate = global_warp();
  if (aggregate >= aggregates) return;
  const u32* nodes = members + starts[aggregate];
  const u32 rows = (starts[aggregate + 1] - starts[aggregate]) * block;
  W* triangle = triangles + u64(aggregate) * width * width;
  const auto row_at = [&](u32 k) {
    return values + (u64(nodes[k / block]) * block + k % block) * width;
  };
  const auto dot = [&](u32 first, u32 second) {
    W sum{};
    for (u32 k = lane(); k < rows; k += WARP) sum += conj(row_at(k)[first]) * row_at(k)[second];
    return warp_sum(sum);
  };
  for (u32 mode = 0; mode < width; ++mode) {
    const double given = sqrt(re(dot(mode, mode)));
    for (u32 earlier = 0; earlier < mode; ++earlier) {
      const W along = dot(earlier, mode);
      for (u32 k = lane(); k < rows; k += WARP) row_at(k)[mode] -= along * row_at(k)[earlier];
      if (lane() == 0) triangle[earlier * width + mode] = along;
    }
    const double left = sqrt(re(dot(mode, mode)));
    const bool is_new = left > DEPENDENT * given;
    for (u32 k = lane(); k < rows; k += WARP)
      row_at(k)[mode] = scaled(row_at(k)[mode], is_new ? 1 / left : 0);
    if (lane() == 0 && is_new) triangle[mode * width + mode] = W(left);
  }
}
