// What a level knows of each row. See diagonal.rs.
#include "teams.cuh"

// These mirror diagonal.rs.
constexpr double DOMINANT = 0.1;
constexpr int EXPONENT_BIAS = 2048;
constexpr u32 FACTS = 3;

struct Rules {
  double noise;
  u32 longest, is_definite;
};

// All blocks would queue for the facts' address, so each looks at it only once.
__device__ inline void report_least(const u32 (&mine)[FACTS], u32* facts) {
  __shared__ u32 of_warps[FACTS][WARPS_PER_BLOCK];
  for (u32 fact = 0; fact < FACTS; ++fact) {
    const u32 least = warp_min(mine[fact]);
    if (lane() == 0) of_warps[fact][warp_in_block()] = least;
  }
  __syncthreads();
  if (threadIdx.x >= FACTS) return;
  u32 least = NONE;
  for (const u32 of_warp : of_warps[threadIdx.x]) least = smaller(least, of_warp);
  if (least < load_volatile(facts + threadIdx.x)) atomicMin(facts + threadIdx.x, least);
}

// `masses` is null on the finest level, and `facts` on the others.
template <typename W>
__global__ void survey_rows(Rows<W> a, u32 lanes, Rules rules, const double* masses, W* inverses,
                            double* sizes, u32* facts) {
  const TeamRow<W> own(a, lanes);
  W diagonal{};
  double total = 0;
  own.for_each([&](u32 column, W value, u32) {
    diagonal += column == own.row ? value : W{};
    total += magnitude(value);
  });
  diagonal = own.sum(diagonal);
  total = own.sum(total);
  const double size = magnitude(diagonal);
  const bool is_null = size <= (masses ? rules.noise * masses[own.row] : 0);
  if (own.leads()) {
    const W phase = rules.is_definite ? W(1) : scaled(conj(diagonal), 1 / size);
    const bool is_lone = is_null || total - size <= DOMINANT * size || own.length > rules.longest;
    inverses[own.row] = is_null ? W{} : scaled(phase, 1 / total);
    sizes[own.row] = is_lone ? 0 : size;
  }
  if (!facts) return;
  int exponent;
  frexp(total, &exponent);
  const u32 mine[FACTS] = {total > 0 ? EXPONENT_BIAS + exponent : NONE,
                           total > 0 ? EXPONENT_BIAS - exponent : NONE,
                           is_null && total > 0 ? own.row : NONE};
  report_least(mine, facts);
}

// coarse[i] = Σⱼ |rᵢⱼ|² fine[j]
template <typename W>
__global__ void restrict_masses(Rows<W> r, u32 lanes, const double* fine, double* coarse) {
  const TeamRow<W> own(r, lanes);
  double mass = 0;
  own.for_each([&](u32 column, W value, u32) { mass += squared_magnitude(value) * fine[column]; });
  mass = own.sum(mass);
  if (own.leads()) coarse[own.row] = mass;
}
