// Strength of connection and extended+i interpolation. classical.rs gives the formulas.
#include "teams.cuh"

// These mirror splitting.rs.
constexpr u32 MOST_WEIGHTS = 4;
constexpr double LEAST_SHARE = 0.2, GREATEST_ROW_SUM = 1.5;

// How strongly an entry draws its row's unknown towards its column's.
template <typename W> __device__ double pull(W value, W inverse) { return -re(value * inverse); }

template <typename W>
__global__ void select_strong(Rows<W> a, u32 lanes, const W* inverses, const double* sizes,
                              double threshold, double* least_pulls, Selection strong) {
  const TeamRow<W> own(a, lanes);
  const W inverse = sizes[own.row] > 0 ? inverses[own.row] : W{};
  double greatest = 0;
  own.for_each([&](u32 column, W value, u32) {
    if (column != own.row) greatest = larger(greatest, pull(value, inverse));
  });
  const double least = threshold * own.max(greatest);
  RowWriter<W> writer(own, strong, nullptr, own.row);
  own.for_each([&](u32 column, W value, u32) {
    const bool is_strong = column != own.row && pull(value, inverse) > least;
    writer.push_if(is_strong && sizes[column] > 0, column, value);
  });
  writer.finish_if(own.leads());
  if (own.leads()) least_pulls[own.row] = least;
}

template <typename W> struct Splitting {
  const W* inverses;
  const double* sizes;
  const double* least_pulls;
  const u32* labels;
};

// The rows of the right factor, and their sums β.
template <typename W>
__global__ void select_coarse(Rows<W> a, u32 lanes, Splitting<W> split, Selection right, W* values,
                              W* sums) {
  const TeamRow<W> own(a, lanes);
  const u32 own_label = split.labels[own.row];
  const bool is_fine = own_label == NONE && split.sizes[own.row] > 0;
  const W inverse = is_fine ? split.inverses[own.row] : W{};
  const double least = split.least_pulls[own.row];
  RowWriter<W> writer(own, right, values, own.row);
  writer.push_if(own.leads() && own.length > 0 && own_label != NONE, own_label, W(1));
  W sum{};
  own.for_each([&](u32 column, W value, u32) {
    const u32 label = pull(value, inverse) > least ? split.labels[column] : NONE;
    writer.push_if(label != NONE, label, value);
    sum += label != NONE ? value : W{};
  });
  writer.finish_if(own.leads());
  sum = own.sum(sum);
  if (own.leads()) sums[own.row] = sum;
}

// The rows of the left factor, and what each row of P must add up to.
template <typename W>
__global__ void select_fine(Rows<W> a, u32 lanes, Splitting<W> split, u32 is_hermitian,
                            const W* sums, Selection left, W* values, W* row_sums) {
  const TeamRow<W> own(a, lanes);
  const bool is_lone = split.sizes[own.row] == 0 || own.length == 0;
  const bool is_coarse = split.labels[own.row] != NONE;
  const W inverse = split.inverses[own.row];
  const double least = split.least_pulls[own.row];
  RowWriter<W> writer(own, left, values, own.row);
  writer.push_if(own.leads() && !is_lone, own.row, W(1));
  W lumped{}, spread{};
  own.for_each([&](u32 column, W value, u32) {
    const bool counts = !is_lone && !is_coarse && split.sizes[column] > 0;
    const bool is_strong = counts && column != own.row && pull(value, inverse) > least;
    const bool is_direct = is_strong && split.labels[column] != NONE;
    const W sum = is_strong && !is_direct ? sums[column] : W{};
    const bool is_shared = !(sum == W{});
    W share{};
    if (is_shared) {
      W back = is_hermitian ? conj(value) : a.at(column, own.row);
      if (!is_hermitian && pull(back, split.inverses[column]) < 0) back = W{};
      share = over(value, sum + back);
      lumped += share * back;
      spread += share * sum;
    } else if (is_direct) {
      spread += value;
    } else if (counts) {
      lumped += value;
    }
    writer.push_if(is_shared, column, share);
  });
  writer.finish_if(own.leads());
  lumped = own.sum(lumped);
  spread = own.sum(spread);
  const bool is_tame = GREATEST_ROW_SUM * re(lumped * inverse) > pull(spread, inverse);
  if (own.leads()) row_sums[own.row] = is_coarse || !is_tame ? W(1) : -over(spread, lumped);
}

template <typename W> __global__ void count_kept(Rows<W> w, u64* lengths) {
  const u64 row = global_thread();
  if (row >= w.count) return;
  double greatest = 0;
  for (u64 entry = w.begin(row); entry < w.end(row); ++entry)
    greatest = larger(greatest, magnitude(w.values[entry]));
  u32 kept = 0;
  for (u64 entry = w.begin(row); entry < w.end(row); ++entry)
    kept += magnitude(w.values[entry]) >= LEAST_SHARE * greatest;
  lengths[row] = smaller(kept, MOST_WEIGHTS);
}

// Keeps each row's largest weights in the order of their columns, scaled to the row's sum.
template <typename W>
__global__ void keep_largest(Rows<W> w, const W* row_sums, const u64* offsets, u32* all_columns,
                             W* all_values) {
  const u64 row = global_thread();
  if (row >= w.count) return;
  u32 columns[MOST_WEIGHTS];
  W values[MOST_WEIGHTS];
  for (u32 k = 0; k < MOST_WEIGHTS; ++k) columns[k] = NONE, values[k] = W{};
  for (u64 entry = w.begin(row); entry < w.end(row); ++entry) {
    u32 column = w.columns[entry];
    W value = w.values[entry];
#pragma unroll
    for (u32 k = 0; k < MOST_WEIGHTS; ++k) {
      const double size = magnitude(value), rival = magnitude(values[k]);
      if (size > rival || (size == rival && column < columns[k]))
        exchange(column, columns[k]), exchange(value, values[k]);
    }
  }
  W sum{};
#pragma unroll
  for (u32 k = 0; k < MOST_WEIGHTS; ++k) {
    const bool is_kept = offsets[row] + k < offsets[row + 1];
    columns[k] = is_kept ? columns[k] : NONE;
    sum += is_kept ? values[k] : W{};
  }
  const W factor = sum == W{} ? W{} : over(row_sums[row], sum);
#pragma unroll
  for (u32 k = 0; k < MOST_WEIGHTS; ++k) {
    u64 place = offsets[row];
    for (u32 other = 0; other < MOST_WEIGHTS; ++other) place += columns[other] < columns[k];
    if (columns[k] != NONE) all_columns[place] = columns[k], all_values[place] = factor * values[k];
  }
}
