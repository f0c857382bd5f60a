// The two sweeps of z = U⁻¹ D⁻¹ L⁻¹ r, each adding weightᴴ z for the rows that it finishes.
// Traffic: each triangle once, and three vector elements per row.
#include "colours.cuh"
#include "pivots.cuh"
#include "sliced.cuh"

// y = L⁻¹ r, kept in z. Rows before `first_end` have y = r, which is never copied.
// Rows from `last_begin` on have no upper entries, and are finished here.
template <typename T, typename S>
__global__ SLICE_KERNEL void sweep_forward(Sliced<S> lower, Stage stage, u32 first_end,
                                           u32 last_begin, const T* inverse_pivots, const T* r,
                                           T* z, const T* weight, Sum<Wide<T>> sum) {
  const auto y = [=](u32 row) { return (row < first_end ? r : z)[row]; };
  Wide<T> mine{};
  stage.for_each_colour(false, [&](u32 begin, u32 end) {
    for_each_slice(lower, begin, end, [&](OpenSlice open, u32 row) {
      const bool wanted = begin <= row && row < end, finished = wanted && row >= last_begin;
      const T right = wanted ? r[row] : T{};
      const T factor = finished ? load_once(inverse_pivots + row) : T(1);
      const T my_weight = finished && sum.wanted() ? weight[row] : T{};
      const T result = (right - row_product<T>(lower, open, wanted, y)) * factor;
      if (wanted) z[row] = result;
      mine += conj(widen(my_weight)) * widen(result);
    });
  });
  if (sum.wanted()) sum.add(mine);
}

// z = U⁻¹ D⁻¹ y. The forward sweep left y in `forward`, or if that is null in z.
template <typename T, typename S>
__global__ SLICE_KERNEL void sweep_backward(Sliced<S> upper, Stage stage, u32 first_end,
                                            Pivots<T> pivots, const T* r, const T* forward, T* z,
                                            const T* weight, Sum<Wide<T>> sum) {
  const auto y = [=](u32 row) { return (row < first_end ? r : forward ? forward : z)[row]; };
  Wide<T> mine{};
  stage.for_each_colour(true, [&](u32 begin, u32 end) {
    for_each_slice(upper, begin, end, [&](OpenSlice open, u32 row) {
      const bool wanted = begin <= row && row < end;
      const auto own = wanted ? pivots.factors(row, y) : typename Pivots<T>::Factors{};
      const T my_weight = wanted && sum.wanted() ? weight[row] : T{};
      const T later = row_product<T>(upper, open, wanted, [=](u32 column) { return z[column]; });
      const T result = own.y * own.inverse - later;
      if (wanted) z[row] = result;
      mine += conj(widen(my_weight)) * widen(result);
    });
  });
  if (sum.wanted()) sum.add(mine);
}
