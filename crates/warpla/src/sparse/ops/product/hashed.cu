// C = A B, with a team of lanes and a hash table in shared memory for each row of C.
//
// A team takes the entries of A's row in turn, and its lanes share the row of B that each selects.
// Those columns are distinct, so no two lanes add to one sum, and the order of the terms is fixed.
// Traffic: A and C once, and B from the cache. Instructions are the limit, not bytes.
#include "teams.cuh"

// These mirror cuda.rs.
constexpr u64 TOO_LONG = NONE;
constexpr u32 CLASSES = 34, UNCOUNTED = CLASSES - 1;

// Rows of B whose first loads are all issued before any is used.
constexpr u32 AHEAD = 4;
// While counting, a table counts as full once a column has met so many others.
constexpr u32 MOST_PROBES = 24;

// The rows that one launch takes, and the table that each gets.
struct Tier {
  // Null for all rows.
  const u32* rows;
  u32 count, slot_bits, table_bytes;
};

struct alignas(16) FourKeys {
  u32 keys[4];
};

// A team's row and its set of columns, which has linear probing.
template <u32 LANES> struct Table {
  bool exists;
  u32 row, slots, shift;
  u32* keys;

  __device__ explicit Table(Tier tier) : slots(1u << tier.slot_bits), shift(32 - tier.slot_bits) {
    const u32 in_block = threadIdx.x / LANES, index = blockIdx.x * (blockDim.x / LANES) + in_block;
    exists = index < tier.count;
    row = !exists ? 0 : tier.rows ? tier.rows[index] : index;
    keys = reinterpret_cast<u32*>(dynamic_shared<u8>() + in_block * tier.table_bytes);
#pragma unroll 1
    for (u32 four = lane() % LANES; four < slots / 4; four += LANES)
      reinterpret_cast<FourKeys*>(keys)[four] = {{NONE, NONE, NONE, NONE}};
    __syncwarp();
  }

  // Fibonacci hashing spreads runs of columns evenly, and the strides of a grid too.
  __device__ u32 home(u32 column) const { return column * 0x9e3779b9u >> shift; }
  __device__ u32 after(u32 slot) const { return (slot + 1) & (slots - 1); }

  // Claims the slot if it is free. Returns what it held.
  __device__ u32 claim(u32 slot, u32 column) const { return atomicCAS(keys + slot, NONE, column); }

  // The slot of a column that is in the table.
  __device__ u32 find(u32 column) const {
    u32 slot = home(column);
    while (keys[slot] != column) slot = after(slot);
    return slot;
  }
};

// Calls visit(column, term) for each term of a row of A B. The whole warp calls this.
template <u32 LANES, typename T, typename Visit>
__device__ void for_each_term(const Rows<T>& a, const Rows<T>& b, bool exists, u32 row,
                              Visit visit) {
  static_assert(LANES % AHEAD == 0);
  const u64 begin = a.begin(row);
  const u32 length = exists ? u32(a.end(row) - begin) : 0;
  const u32 longest = warp_max(length), member = lane() % LANES, leader = lane() - member;
  const u32* columns = b.columns + member;
  const T* values = b.values + member;
#pragma unroll 1
  for (u32 first = 0; first < longest; first += LANES) {
    // Each lane looks up one row of B for its team.
    u64 my_start = 0;
    u32 my_count = 0;
    T my_factor{};
    if (first + member < length) {
      const u32 middle = a.columns[begin + first + member];
      my_factor = a.values[begin + first + member];
      my_start = b.begin(middle);
      my_count = u32(b.end(middle) - my_start);
    }
    const bool has_long_row = lanes_where(my_count > LANES);
#pragma unroll 1
    for (u32 group = 0; group < LANES && first + group < longest; group += AHEAD) {
      u64 start[AHEAD];
      u32 count[AHEAD], column[AHEAD];
      T value[AHEAD];
#pragma unroll
      for (u32 k = 0; k < AHEAD; ++k) {
        start[k] = from_lane(my_start, leader + group + k);
        count[k] = from_lane(my_count, leader + group + k);
        column[k] = member < count[k] ? columns[start[k]] : NONE;
        value[k] = member < count[k] ? values[start[k]] : T{};
      }
#pragma unroll
      for (u32 k = 0; k < AHEAD; ++k) {
        const T factor = from_lane(my_factor, leader + group + k);
        if (column[k] != NONE) visit(column[k], factor * value[k]);
        if (has_long_row) {
#pragma unroll 1
          for (u32 done = LANES; done + member < count[k]; done += LANES)
            visit(columns[start[k] + done], factor * values[start[k] + done]);
        }
        __syncwarp();
      }
    }
  }
}

// Finds the length of each row of A B, or TOO_LONG if its table fills up.
template <u32 LANES, typename T>
__global__ void count_rows(Rows<T> a, Rows<T> b, Tier tier, u64* lengths) {
  const Table<LANES> table(tier);
  u32 found = 0, probes_left = MOST_PROBES;
  for_each_term<LANES>(a, b, table.exists, table.row, [&](u32 column, T) {
    u32 slot = table.home(column), held = table.claim(slot, column);
    if (held != NONE && held != column && probes_left > 0) {
      probes_left = MOST_PROBES;
      do {
        slot = table.after(slot);
        held = table.claim(slot, column);
      } while (held != NONE && held != column && --probes_left > 0);
    }
    found += held == NONE;
  });
  const Team team{LANES};
  found = team.sum(found);
  const bool is_full = team.max(u32(probes_left == 0));
  if (table.exists && team.member() == 0) lengths[table.row] = is_full ? TOO_LONG : found;
}

// The bits of the least table that a row leaves half empty. A warp waits for its longest search,
// which grows quickly in a fuller one.
__device__ inline u32 class_of(u64 length) {
  return length == TOO_LONG ? UNCOUNTED : 32 - __clz(u32(2 * larger(length, u64(1)) - 1));
}

// Counts the rows of each class into `census`, and their entries into its last element.
__global__ void take_census(u32 rows, const u64* lengths, u64* census) {
  __shared__ u32 of_block[CLASSES];
  if (threadIdx.x < CLASSES) of_block[threadIdx.x] = 0;
  __syncthreads();
  u64 entries = 0;
  for (u64 row = global_thread(); row < rows; row += grid_threads()) {
    atomicAdd(of_block + class_of(lengths[row]), 1u);
    entries += lengths[row];
  }
  entries = block_sum(entries);
  if (threadIdx.x == 0) atomicAdd(census + CLASSES, entries);
  if (threadIdx.x < CLASSES && of_block[threadIdx.x])
    atomicAdd(census + threadIdx.x, u64(of_block[threadIdx.x]));
}

// Lists the rows whose classes are from `least` to `most`, in no fixed order.
__global__ void list_rows(u32 rows, const u64* lengths, u32 least, u32 most, u32* list,
                          u32* count) {
  const u64 row = global_thread();
  const u32 own = row < rows ? class_of(lengths[row]) : 0;
  const bool is_listed = own >= least && own <= most;
  const u32 listed = lanes_where(is_listed);
  const u32 first = from_lane(listed && lane() == 0 ? atomicAdd(count, u32(__popc(listed))) : 0, 0);
  if (is_listed) list[first + __popc(listed & lanes_below())] = u32(row);
}

// Batcher's bitonic sort of a warp's keys, of which each team has `length`, in room for a power of
// two.
template <u32 LANES> __device__ void sort_keys(u32* keys, u32 length) {
  const u32 count = 1u << (32 - __clz(larger(warp_max(length), 2u) - 1));
  for (u32 place = length + lane() % LANES; place < count; place += LANES) keys[place] = NONE;
  __syncwarp();
#pragma unroll 1
  for (u32 run = 2; run <= count; run *= 2) {
#pragma unroll 1
    for (u32 distance = run / 2; distance > 0; distance /= 2) {
#pragma unroll 1
      for (u32 pair = lane() % LANES; pair < count / 2; pair += LANES) {
        const u32 low = 2 * pair - (pair & (distance - 1)), high = low + distance;
        const u32 first = keys[low], second = keys[high];
        const bool ascends = (low & run) == 0;
        keys[low] = ascends ? smaller(first, second) : larger(first, second);
        keys[high] = ascends ? larger(first, second) : smaller(first, second);
      }
      __syncwarp();
    }
  }
}

// The number of a short row's keys below this one. They end in padding up to a multiple of four.
__device__ inline u32 rank_of(u32 key, const u32* keys, u32 length) {
  u32 rank = 0;
#pragma unroll 1
  for (u32 four = 0; 4 * four < length; ++four) {
    const FourKeys others = reinterpret_cast<const FourKeys*>(keys)[four];
    for (const u32 other : others.keys) rank += other < key;
  }
  return rank;
}

// Ranking takes length² comparisons, which up to here are fewer instructions than a sort.
constexpr u32 MOST_RANKED = 96;

// Mirrors mod.rs. With KNOWN, the columns of C are there already.
enum Order : u32 { ASCENDING, ANY, KNOWN };

// Fills those of the tier's rows that fit its tables. After a table's keys come their sums, and
// then a list of up to half as many keys.
template <u32 LANES, typename T>
__global__ void fill_rows(Rows<T> a, Rows<T> b, Tier tier, u32 order, const u64* offsets,
                          u32* all_columns, T* all_values) {
  const Table<LANES> table(tier);
  const Team team{LANES};
  const u64 begin = offsets[table.row], own_length = offsets[table.row + 1] - begin;
  const u32 length = table.exists && 2 * own_length <= table.slots ? u32(own_length) : 0;
  T* sums = reinterpret_cast<T*>(table.keys + table.slots);
  for_each_term<LANES>(a, b, length > 0, table.row, [&](u32 column, T term) {
    u32 slot = table.home(column), held = table.claim(slot, column);
    while (held != NONE && held != column) {
      slot = table.after(slot);
      held = table.claim(slot, column);
    }
    sums[slot] = held == NONE ? term : sums[slot] + term;
  });

  u32* columns = all_columns + begin;
  T* values = all_values + begin;
  if (order == KNOWN) {
#pragma unroll 1
    for (u32 place = team.member(); place < length; place += LANES)
      values[place] = sums[table.find(columns[place])];
    return;
  }

  // Each lane lists the columns in its own slots, after those of the lanes before it.
  u32* list = reinterpret_cast<u32*>(sums + table.slots);
  u32 mine = 0;
#pragma unroll 4
  for (u32 slot = team.member(); slot < table.slots; slot += LANES)
    mine += table.keys[slot] != NONE;
  u32 next = warp_sum_below(mine);
  next -= from_lane(next, team.leader());
#pragma unroll 4
  for (u32 slot = team.member(); slot < table.slots; slot += LANES)
    if (const u32 column = table.keys[slot]; column != NONE)
      list[next++] = order == ANY ? slot : column;
  const bool ranks = order == ASCENDING && warp_max(length) <= MOST_RANKED;
  if (ranks && team.member() < (0u - length) % 4) list[length + team.member()] = NONE;
  __syncwarp();
  if (order == ASCENDING && !ranks) sort_keys<LANES>(list, length);
#pragma unroll 1
  for (u32 listed = team.member(); listed < length; listed += LANES) {
    const u32 slot = order == ANY ? list[listed] : table.find(list[listed]);
    const u32 column = table.keys[slot], place = ranks ? rank_of(column, list, length) : listed;
    columns[place] = column;
    values[place] = sums[slot];
  }
}
