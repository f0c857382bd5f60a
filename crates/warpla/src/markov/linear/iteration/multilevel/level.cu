// The vectors of a multilevel hierarchy, with a thread for each state. level.rs gives the formulas.
#include "csr.cuh"

// These mirror level.rs.
constexpr double DAMPING = 0.7, SMALLEST = 1e-150, SLOWEST = 1e-290;

// `start` may be null.
__global__ void smooth_probabilities(Rows<double> transpose, const double* total_rates,
                                     const double* start, double flow, double scale,
                                     const double* pi, double* next) {
  if (global_thread() >= transpose.count) return;
  const u32 state = u32(global_thread());
  double inflow = start ? flow * start[state] : 0.0;
  for (u64 entry = transpose.begin(state); entry < transpose.end(state); ++entry)
    if (const u32 from = transpose.columns[entry]; from != state)
      inflow -= transpose.values[entry] * pi[from];
  const double own =
      (1 - DAMPING) * pi[state] + DAMPING * inflow / larger(total_rates[state], SLOWEST);
  next[state] = larger(scale * own, SMALLEST);
}

// Divides the probabilities of each aggregate's members by their sum.
__global__ void condition_on_aggregates(Pattern members, const double* pi, double* weights,
                                        double* sums) {
  const u64 aggregate = global_thread();
  if (aggregate >= members.rows) return;
  const u64 begin = members.offsets[aggregate], end = members.offsets[aggregate + 1];
  double sum = 0;
  for (u64 entry = begin; entry < end; ++entry) sum += pi[members.columns[entry]];
  for (u64 entry = begin; entry < end; ++entry) weights[entry] = pi[members.columns[entry]] / sum;
  sums[aggregate] = sum;
}

__global__ void damp_inverses(u64 n, const double* total_rates, double* scales) {
  if (const u64 i = global_thread(); i < n) scales[i] = DAMPING / larger(total_rates[i], SLOWEST);
}
