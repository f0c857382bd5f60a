// Finding the popular columns, which popular.rs explains.
#include "plain.cuh"

__global__ void count_uses(u64 nnz, const u32* columns, u32* uses) {
  if (const u64 entry = global_thread(); entry < nnz) atomicAdd(uses + columns[entry], 1u);
}

__global__ void find_candidates(u32 count, const u32* uses, u32 least, u32* candidates,
                                u32* found) {
  if (const u64 column = global_thread(); column < count && uses[column] >= least)
    candidates[atomicAdd(found, 1u)] = u32(column);
}

__global__ void unmark(u64 nnz, const u32* marked, const u32* popular, u32* columns) {
  if (const u64 entry = global_thread(); entry < nnz)
    columns[entry] = unmarked(marked[entry], popular);
}
