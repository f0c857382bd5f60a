// The fused updates of conjugate gradients. Traffic: eight vectors a step.
// A preconditioner that is a `diagonal` is applied on the way, and z is never stored.
#include "progress.cuh"

enum Slot : u32 { RHO, ALPHA, BETA };

// α = ρ / pᴴq
template <typename W>
__global__ void find_alpha(Sum<W> pq, W* scalars, Progress* progress) {
  follow_previous_kernel();
  const W curvature = pq.take();
  if (threadIdx.x == 0)
    progress->proceed_if(is_usable(scalars[ALPHA] = over(scalars[RHO], curvature)));
}

// r -= α q and ‖r‖², and with a diagonal rᴴz
template <typename T>
__global__ void update_residual(u64 n, const Progress* progress, const Wide<T>* scalars,
                                const T* __restrict__ diagonal, const T* __restrict__ q,
                                T* __restrict__ r, Sum<double> rr, Sum<Wide<T>> rz) {
  follow_previous_kernel();
  const T alpha(scalars[ALPHA]);
  if (!progress->live) return;
  double my_rr = 0;
  Wide<T> my_rz{};
#pragma unroll 4
  for (u64 i = global_thread(); i < n; i += grid_threads()) {
    const T factor = diagonal ? diagonal[i] : T{}, residual = r[i] = r[i] - alpha * q[i];
    my_rr += squared_magnitude(residual);
    my_rz += conj(widen(residual)) * widen(factor * residual);
  }
  rr.add(my_rr);
  if (diagonal) rz.add(my_rz);
}

// β = rᴴz / ρ, and the step's record
template <typename W>
__global__ void find_beta(Sum<W> rz, Sum<double> rr, W* scalars, Progress* progress) {
  follow_previous_kernel();
  // All loads come before the first barrier, so that they wait for memory together.
  const bool live = progress->live;
  const W previous = scalars[RHO], share = rz.take_share();
  const double squared_norm = rr.take();
  const W rho = block_sum(share);
  if (threadIdx.x > 0 || !live) return;
  scalars[BETA] = over(rho, previous);
  scalars[RHO] = rho;
  progress->record(sqrt(squared_norm));
}

// d += α p, then p = z + β p. Updating d this late saves a pass over p. With a diagonal, `z` is r.
template <typename T>
__global__ void update_solution_and_direction(u64 n, const Progress* progress,
                                              const Wide<T>* scalars,
                                              const T* __restrict__ diagonal,
                                              const T* __restrict__ z, T* __restrict__ p,
                                              T* __restrict__ d) {
  follow_previous_kernel();
  const T alpha(scalars[ALPHA]), beta(scalars[BETA]);
  if (!progress->live) return;
#pragma unroll 4
  for (u64 i = global_thread(); i < n; i += grid_threads()) {
    const T direction = p[i], factor = diagonal ? diagonal[i] : T(1);
    d[i] = d[i] + alpha * direction;
    p[i] = factor * z[i] + beta * direction;
  }
}
