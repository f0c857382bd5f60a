// LU in memory, for any size. Mirrors lanes.rs.
#pragma once
#include "scaling.cuh"
#include "team.cuh"

// A team with the interface that scaling.cuh describes.
template <typename T> struct Lu : Team<T> {
  using Base = Team<T>;
  using Base::a, Base::panel, Base::sources, Base::is_stopped, Base::at, Base::sync, Base::may_take;
  using Base::Base;
  using Base::n, Base::size, Base::stride, Base::rank, Base::across, Base::down;
  using Base::reduce;

  i32* const for_scaling = reinterpret_cast<i32*>(sources + n);
  bool is_odd = false;

  __device__ void raise(i32* at, i32 level) const { *at = larger(*at, level); }

  // Factors the matrix into L U. Returns the level (see pivot.cuh) of the largest element that this
  // thread loaded.
  template <typename Read, typename Pivoting>
  __device__ i32 factor(Read element, Pivoting&& pivoting) {
    const i32 largest = load(element);
    for (u32 step = 0; step < n && may_take(step); ++step) {
      const T pivot = bring_up_pivot(step, pivoting);
      for (u32 row = step + 1 + rank; row < n; row += size)
        at(row, step) = over(at(row, step), pivot);
      sync();
      for (u32 column = step + 1 + rank % across; column < n; column += across)
        subtract_multiples(a + column, stride, step, step + 1 + rank / across, n, down);
    }
    return largest;
  }

  // After `factor`, returns whether the elimination was easy (see pivot.cuh).
  __device__ bool is_well_conditioned(i32 largest) {
    probe();
    for (u32 row = rank; row < n; row += size) largest = larger(largest, rough_level(at(row, row)));
    largest = reduce(largest, Larger{});
    typename Format<T>::Real squares = 0;
    for (u32 row = rank; row < n; row += size)
      squares = plus_square(squares, times_two_to(panel[row], largest / BIT));
    const i32 found = rough_level(reduce(squares, Plus{})) + 2 * (largest % BIT);
    return largest < Format<T>::RANGE * BIT && found <= easy_level<T>(smaller(n, 64u)) + 4 * BIT;
  }

  // Leaves in `panel` a vector whose norm estimates the inverse's. It solves for ±1s, each chosen
  // to enlarge the result, as lanes.rs does.
  __device__ void probe() {
    const auto enlarged = [](T x) { return x + T(re(x) < 0 ? -1 : 1); };
    sync();
    for (u32 row = rank; row < n; row += size) panel[row] = T{};
    for (u32 step = 0; step < n && may_take(step); ++step) {
      sync();
      if (rank == 0) panel[step] = enlarged(panel[step]);
      sync();
      subtract_multiples(panel, 1, step, step + 1 + rank, n, size);
    }
    for (u32 step = n; step-- > 0 && may_take(step);) {
      sync();
      if (rank == 0) panel[step] = over(enlarged(panel[step]), at(step, step));
      sync();
      subtract_multiples(panel, 1, step, rank, step, size);
    }
    sync();
  }

  // After `factor`, solves for all the columns, `width` at a time. `columns_of(column)` returns an
  // object whose right(row) reads the right-hand side, and whose write(row, x) takes the solution.
  template <typename Columns> __device__ void solve(u32 columns, u32 width, Columns columns_of) {
    const u32 first_row = rank / width, skip = size / width;
    T* const own = panel + rank % width;
    for (u32 first = 0; first < columns && !is_stopped; first += width) {
      const bool exists = first + rank % width < columns;
      auto column = columns_of(exists ? first + rank % width : first);
      sync();
      for (u32 row = first_row; row < n; row += skip) own[row * width] = column.right(sources[row]);
      for (u32 step = 0; step < n && may_take(step); ++step) {
        sync();
        subtract_multiples(own, width, step, step + 1 + first_row, n, skip);
      }
      for (u32 step = n; step-- > 0 && may_take(step + 1);) {
        sync();
        if (first_row == 0) own[step * width] = over(own[step * width], at(step, step));
        sync();
        subtract_multiples(own, width, step, first_row, step, skip);
      }
      for (u32 row = first_row; row < n && exists; row += skip) column.write(row, own[row * width]);
    }
  }

  // Inverts in place by Gauss-Jordan elimination, and leaves the pivots in `panel`.
  template <typename Read> __device__ void invert(Read element, Scaling<T>& scaling) {
    load(element);
    for (u32 step = 0; step < n && may_take(step); ++step) {
      const T pivot = bring_up_pivot(step, scaling);
      const T reciprocal = over(T(1), pivot);
      for (u32 column = rank; column < n; column += size)
        if (column != step) at(step, column) = at(step, column) * reciprocal;
      sync();
      for (u32 column = rank % across; column < n; column += across) {
        if (column == step) continue;
        subtract_multiples(a + column, stride, step, rank / across, step, down);
        subtract_multiples(a + column, stride, step, step + 1 + rank / across, n, down);
      }
      sync();
      for (u32 row = rank; row < n; row += size)
        at(row, step) = row == step ? reciprocal : -(at(row, step) * reciprocal);
      if (rank == 0) panel[step] = pivot;
    }
    sync();
  }

  // After `invert`, calls visit(row, column, value) for this thread's part of the inverse. The row
  // swaps have permuted the inverse's columns, which this undoes.
  template <typename Visit> __device__ void for_each_element(Visit visit) const {
    for (u32 row = rank; row < n && !is_stopped; row += size)
      for (u32 column = 0; column < n; ++column) visit(row, sources[column], at(row, column));
  }

  template <typename Visit> __device__ void for_each_pivot(Visit visit) const {
    for (u32 step = rank; step < n; step += size) visit(sources[step], step, level(panel[step]));
  }

  template <typename Read> __device__ i32 load(Read element) {
    i32 largest = LEVEL_OF_ZERO;
    sync();
    for (u32 column = rank % across; column < n && !is_stopped; column += across)
#pragma unroll 4
      for (u32 row = rank / across; row < n; row += down)
        largest = larger(largest, rough_level(at(row, column) = element(row, column)));
    for (u32 row = rank; row < n; row += size) sources[row] = row;
    is_odd = false;
    return largest;
  }

 private:
  template <typename Pivoting> __device__ T bring_up_pivot(u32 step, Pivoting& pivoting) {
    u64 best = 0;
    sync();
    for (u32 row = step + rank; row < n; row += size)
      best = larger(best, u64(pivoting.key(at(row, step), sources[row], step)) << 32 | ~row);
    const u32 chosen = ~u32(reduce(best, Larger{}));
    if (chosen != step) this->exchange_rows(step, chosen, n), is_odd = !is_odd;
    sync();
    return pivoting.divisor(at(step, step), sources[step], step);
  }

  // column[row] -= at(row, step) * column[step], for every `skip`-th row from `begin` to `end`.
  __device__ void subtract_multiples(T* column, u32 its_stride, u32 step, u32 begin, u32 end,
                                     u32 skip) const {
    constexpr u32 AT_ONCE = 4;
    const T known = column[step * its_stride];
    for (u32 first = begin; first < end; first += AT_ONCE * skip) {
      T results[AT_ONCE];
      for (u32 k = 0, row = first; k < AT_ONCE; ++k, row += skip)
        if (row < end) results[k] = column[row * its_stride] - at(row, step) * known;
      for (u32 k = 0, row = first; k < AT_ONCE; ++k, row += skip)
        if (row < end) column[row * its_stride] = results[k];
    }
  }
};

// A row-major matrix, or the identity if `elements` is null.
template <typename T> struct Dense {
  const T* elements;
  u32 columns;

  __device__ T operator()(u32 row, u32 column) const {
    return elements ? elements[row * columns + column] : T(row == column);
  }
};

// Reads and writes one column of A X = B, or of the scaled system if `scaling` is set. If `x` is
// null, nothing is written.
template <typename T> struct Column {
  Dense<T> b;
  T* x;
  u32 column;
  bool& overflows;
  const Scaling<T>* scaling = nullptr;
  i32 shift = 0;

  // The shift puts the scaled right-hand side in the middle of the range, with room to grow.
  __device__ Column scaled_by(const Scaling<T>& by, u32 n) const {
    i32 least = LEVEL_OF_NON_FINITE, most = LOWEST_WEIGHT;
    for (u32 row = 0; row < n; ++row) {
      const i32 found = level(b(row, column)) - by.rows[row] * BIT;
      if (found > LOWEST_WEIGHT) least = smaller(least, found), most = larger(most, found);
    }
    const i32 middle = larger((least + most) / 2 / BIT, most / BIT - Format<T>::RANGE * 3 / 4);
    return {b, x, column, overflows, &by, middle};
  }

  __device__ T right(u32 row) const {
    return scaling ? times_two_to(b(row, column), -scaling->rows[row] - shift) : b(row, column);
  }

  __device__ void write(u32 row, T value) {
    if (scaling) value = times_two_to(value, scaling->columns[row] + shift);
    if (x) x[row * b.columns + column] = value;
    overflows = overflows || !is_finite(value);
  }
};
