#include "csr.cuh"

enum Flaw : u32 {
  UNSYMMETRIC_PATTERN = 1,
  NOT_HERMITIAN = 2,
  MISSING_DIAGONAL = 4,
  NON_POSITIVE_DIAGONAL = 8,
  NOT_FINITE = 16,
  OUTWEIGHED_DIAGONAL = 32,
  TINY_DIAGONAL = 64,
  LONG_ROW = 128,
};

constexpr double OUTWEIGHING = 10, TINY = 1e-8;
constexpr u32 LONG = 1000;

// Compares each entry of a square matrix with its mirror image, found by binary search.
template <typename T>
__global__ void find_flaws(Rows<T> a, double tolerance, u32* all_flaws) {
  const u64 row = team_index();
  if (row >= a.count) return;
  const u64 own = a.find(row, row);
  const T diagonal = own == ABSENT ? T{} : a.values[own];
  u32 flaws = own == ABSENT ? MISSING_DIAGONAL : re(diagonal) <= 0 ? NON_POSITIVE_DIAGONAL : 0u;
  if (a.end(row) - a.begin(row) > LONG) flaws |= LONG_ROW;
  for (u64 entry = a.begin(row) + team_member(); entry < a.end(row); entry += TEAM) {
    const u32 column = a.columns[entry];
    const u64 place = a.find(column, row);
    const T value = a.values[entry], mirror = place == ABSENT ? T{} : a.values[place];
    const double size = magnitude(value);
    if (place == ABSENT) flaws |= UNSYMMETRIC_PATTERN;
    const double gap = magnitude(value - conj(mirror));
    if (gap > tolerance * size && (gap > tolerance * magnitude(diagonal) ||
                                   gap > tolerance * magnitude(a.at(column, column))))
      flaws |= NOT_HERMITIAN;
    if (!is_finite(value)) flaws |= NOT_FINITE | NOT_HERMITIAN;
    if (size > OUTWEIGHING * magnitude(diagonal)) {
      const double share = magnitude(diagonal) / size, other = magnitude(a.at(column, column));
      if (magnitude(mirror) > OUTWEIGHING * OUTWEIGHING * share * other)
        flaws |= OUTWEIGHED_DIAGONAL;
      if (share < TINY) flaws |= TINY_DIAGONAL;
    }
  }
  if (flaws && (flaws & ~load_volatile(all_flaws))) atomicOr(all_flaws, flaws);
}
