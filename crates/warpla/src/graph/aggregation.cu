// Pairwise aggregation, with a thread for each vertex. aggregation.rs gives the rules.
#include "csr.cuh"

constexpr double STRONG = 0.5;

// Calls `take(other, weight, is_outgoing)` for the edges out of a vertex and into it.
template <typename Take>
__device__ void for_each_edge(Rows<double> a, Rows<double> transpose, u32 vertex, Take take) {
  for (u64 entry = a.begin(vertex); entry < a.end(vertex); ++entry)
    take(a.columns[entry], -a.values[entry], true);
  for (u64 entry = transpose.begin(vertex); entry < transpose.end(vertex); ++entry)
    take(transpose.columns[entry], -transpose.values[entry], false);
}

__global__ void find_heaviest(Rows<double> a, Rows<double> transpose, double* heaviest,
                              u32* nearest) {
  if (global_thread() >= a.count) return;
  const u32 own = u32(global_thread());
  u32 end = own;
  double most = 0;
  for_each_edge(a, transpose, own, [&](u32 other, double weight, bool) {
    if (weight > most) most = weight, end = other;
  });
  heaviest[own] = most, nearest[own] = end;
}

__global__ void choose_partners(Rows<double> a, Rows<double> transpose, const double* heaviest,
                                u32 ignored_bits, u32 is_lenient, const u32* mates, u32* choices) {
  if (global_thread() >= a.count) return;
  const u32 own = u32(global_thread());
  if (mates[own] != NONE) return void(choices[own] = mates[own]);
  u64 best = 0;
  for_each_edge(a, transpose, own, [&](u32 other, double weight, bool is_outgoing) {
    const double scale =
        is_lenient ? smaller(heaviest[own], heaviest[other]) : heaviest[is_outgoing ? own : other];
    const u64 rank = 1 + (u64(__double_as_longlong(weight)) >> ignored_bits);
    if (weight > STRONG * scale && mates[other] == NONE)
      best = larger(best, rank << 32 | ~(own ^ other));
  });
  choices[own] = best == 0 ? NONE : own ^ ~u32(best);
}

__global__ void shake_hands(u32 count, const u32* choices, u32* mates) {
  const u64 own = global_thread();
  if (own < count && choices[own] != NONE && choices[choices[own]] == own)
    mates[own] = choices[own];
}

// A leader's key is all ones, and any other vertex's is zero.
__global__ void find_leaders(u32 count, const u32* nearest, const u32* mates, u32* leaders,
                             u32* keys) {
  if (global_thread() >= count) return;
  const u32 own = u32(global_thread());
  const u32 paired = mates[own] == NONE ? nearest[own] : own;
  leaders[own] = mates[paired] == NONE ? own : smaller(mates[paired], paired);
  keys[own] = leaders[own] == own ? NONE : 0;
}
