#include "csr.cuh"

enum Flaw : u32 {
  UNSYMMETRIC_PATTERN = 1,
  NOT_HERMITIAN = 2,
  MISSING_DIAGONAL = 4,
  NON_POSITIVE_DIAGONAL = 8,
  NOT_FINITE = 16,
};

// Compares each entry of a square matrix with its mirror image, found by binary search.
template <typename T>
__global__ void find_flaws(Rows<T> a, double tolerance, u32* all_flaws) {
  const u64 row = team_index();
  if (row >= a.count) return;
  u32 flaws = 0;
  if (team_member() == 0) {
    const u64 diagonal = a.find(row, row);
    if (diagonal == ABSENT)
      flaws |= MISSING_DIAGONAL;
    else if (re(a.values[diagonal]) <= 0)
      flaws |= NON_POSITIVE_DIAGONAL;
  }
  for (u64 entry = a.begin(row) + team_member(); entry < a.end(row); entry += TEAM) {
    const T value = a.values[entry];
    const u64 mirror = a.find(a.columns[entry], row);
    const T gap = mirror == ABSENT ? value : value - conj(a.values[mirror]);
    if (mirror == ABSENT) flaws |= UNSYMMETRIC_PATTERN;
    if (magnitude(gap) > tolerance * magnitude(value)) flaws |= NOT_HERMITIAN;
    if (!is_finite(value)) flaws |= NOT_FINITE | NOT_HERMITIAN;
  }
  if (flaws && (flaws & ~load_shared_word(all_flaws))) atomicOr(all_flaws, flaws);
}
