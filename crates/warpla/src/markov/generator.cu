// The diagonal of A = −Q, with a thread for each row. See generator.rs.
#include "csr.cuh"

// `exit_rates` may be null.
__global__ void sum_rates(Rows<double> a, const double* exit_rates, double* totals) {
  if (global_thread() >= a.count) return;
  const u32 row = u32(global_thread());
  double sum = exit_rates ? exit_rates[row] : 0;
  for (u64 entry = a.begin(row); entry < a.end(row); ++entry)
    if (a.columns[entry] != row) sum -= a.values[entry];
  totals[row] = sum;
}

__global__ void set_total_rates(Pattern a, const double* totals, double* values) {
  if (const u64 row = global_thread(); row < a.rows)
    values[lower_bound(a.columns, a.offsets[row], a.offsets[row + 1], u32(row))] = totals[row];
}
