// Sweeps in which a warp loads its rows' entries, and then waits for the elements that they need.
// Traffic: each triangle once, and three vector elements per row.
#include "groups.cuh"
#include "pivots.cuh"
#include "signals.cuh"
#include "sliced.cuh"

// The result so far, from row `first` on, in shared or in global memory.
template <typename T> struct Awaited {
  T* elements;
  u32 first;

  __device__ T* address(u32 row) const { return elements + (row - first); }

  __device__ T operator()(u32 row) const { return wait_for(address(row)); }
};

// Mirrors waiting.rs.
template <typename T> constexpr u32 STEPS_IN_FLIGHT_FOR<T, Awaited<T>> = 4;

// Asks for all elements at once, and then again for those that were not there.
template <u32 N, typename T>
__device__ void gather(const Awaited<T>& x, const u32 (&columns)[N], const u32 (&lanes)[N],
                       u32 my_bit, T (&elements)[N]) {
#pragma unroll
  for (u32 k = 0; k < N; ++k) elements[k] = lanes[k] & my_bit ? peek(x.address(columns[k])) : T{};
  for (;;) {
    bool waits = false;
#pragma unroll
    for (u32 k = 0; k < N; ++k) waits |= is_pending(elements[k]);
    if (!lanes_where(waits)) return;
#pragma unroll
    for (u32 k = 0; k < N; ++k)
      if (is_pending(elements[k])) elements[k] = peek(x.address(columns[k]));
  }
}

// Forwards x = L⁻¹ right, and backwards x = U⁻¹ D⁻¹ right. Slice g holds group g's rows.
template <typename T, typename S> struct Sweep {
  Sliced<S> triangle;
  const Group* groups;
  Pivots<T> pivots;
  const T* right;
  u32 backwards;

  struct Open {
    Group group;
    OpenSlice slice;
  };

  // The group that comes `turn`th among [begin, end), or an empty one.
  __device__ Open open(u32 begin, u32 end, u32 turn) const {
    if (turn >= end - begin) return {Group{0, 0, 1}, OpenSlice{}};
    const u32 index = backwards ? end - 1 - turn : begin + turn;
    return {groups[index], open_slice(triangle, index)};
  }

  // The results go to `x`, and also to `copy` unless that is null.
  __device__ void solve(Open open, Awaited<T> x, T* copy) const {
    const u32 row = open.group.row();
    const bool stores = open.group.has_row() && (lane() & (open.group.team - 1)) == 0;
    typename Pivots<T>::Factors own{T(1), T{}};
    if (stores && backwards) own = pivots.factors(row, [&](u32 other) { return right[other]; });
    if (stores && !backwards) own.y = right[row];
    const T share = row_product<T>(triangle, open.slice, true, x);
    const T result = own.inverse * own.y - lanes_sum(share, 1, open.group.team);
    if (stores) publish(x.address(row), result);
    if (stores && copy) copy[row] = result;
  }
};

// x starts out pending.
template <typename T, typename S>
__global__ __launch_bounds__(BLOCK, 2) void sweep_levels(Sliced<S> triangle, const Group* groups,
                                                         Pivots<T> pivots, const T* right,
                                                         u32 backwards, T* x, u32 begin, u32 end,
                                                         u32* queue) {
  const Sweep<T, S> sweep{triangle, groups, pivots, right, backwards};
  for (u32 first; (first = take_ticket(queue) * WARPS_PER_BLOCK) < end - begin;)
    sweep.solve(sweep.open(begin, end, from_lane(first + warp_in_block(), 0)), {x, 0}, nullptr);
}

// A block to each tile. Its warps take the groups in turn, so the earliest unfinished
// group always has one.
template <typename T, typename S>
__global__ __launch_bounds__(1024) void sweep_tiles(Sliced<S> triangle, const Group* groups,
                                                    Pivots<T> pivots, const T* right, u32 backwards,
                                                    T* x, const u32* first_rows,
                                                    const u32* first_groups) {
  const Sweep<T, S> sweep{triangle, groups, pivots, right, backwards};
  const u32 begin = first_groups[blockIdx.x], end = first_groups[blockIdx.x + 1];
  const u32 first_row = first_rows[blockIdx.x], rows = first_rows[blockIdx.x + 1] - first_row;
  const u32 warps = blockDim.x / WARP, warp = from_lane(warp_in_block(), 0);
  auto next = sweep.open(begin, end, warp);
  for (u32 word = threadIdx.x; word < rows * (sizeof(T) / 4); word += blockDim.x)
    dynamic_shared<u32>()[word] = ~0u;
  __syncthreads();
  follow_previous_kernel();
  for (u32 turn = warp; turn < end - begin; turn += warps) {
    const auto open = next;
    next = sweep.open(begin, end, turn + warps);
    sweep.solve(open, {dynamic_shared<T>(), first_row}, x);
  }
}

// Cuts each row of a triangle into a piece for each lane of its team.
__global__ void cut_rows(u32 count, const Group* groups, const u64* begins, u32 skip,
                         const u64* ends, u64* lane_begins, u64* lane_ends) {
  if (global_warp() >= count) return;
  const Group group = groups[global_warp()];
  const u64 begin = group.has_row() ? begins[group.row()] + skip : 0;
  const u64 length = group.has_row() ? ends[group.row()] - begin : 0;
  const u32 member = lane() % group.team;
  lane_begins[global_thread()] = begin + length * member / group.team;
  lane_ends[global_thread()] = begin + length * (member + 1) / group.team;
}
