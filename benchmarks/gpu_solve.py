"""`warpla.solve` against cuSPARSE's CG: from CSR on the device to a verified 1e-8."""

import statistics
from collections.abc import Callable
from functools import partial

import baselines
import cupy as cp
import warpla
from measure import heading, require, row, wall_ms
from problems import SOLVE_SUITE, Array, Matrix

Solve = Callable[[], tuple[Array, int]]


def _timed(
    solve: Solve, a: Matrix, b: Array, tolerance: float, repeats: int = 2
) -> tuple[float, int]:
    def run() -> tuple[Array, int]:
        result = solve()
        cp.cuda.Device().synchronize()
        return result

    cp.cuda.Device().synchronize()
    (x, iterations), ms = wall_ms(run, repeats)
    residual = float(cp.linalg.norm(b - a @ x) / cp.linalg.norm(b))
    require(residual <= tolerance, f"a residual of {residual:.2e}")
    return ms, iterations


def _ours(a: Matrix, b: Array) -> tuple[Array, int]:
    result = warpla.solve(a, b)
    return result.x, result.iterations


def _peak_over_csr(a: Matrix, b: Array) -> float:
    """The pool never shrinks, so the driver's free memory shows its peak, vectors included."""
    warpla.release_memory()
    free_before = cp.cuda.Device().mem_info[0]
    warpla.solve(a, b)
    peak = free_before - cp.cuda.Device().mem_info[0]
    return float(peak / (a.data.nbytes + a.indices.nbytes + a.indptr.nbytes))


def run() -> None:
    heading(
        "Solves, set-up included: ms (iterations)",
        *("Matrix", "warpla", "of which set-up", "cuSPARSE ILU(0)", "ratio"),
        *("cuSPARSE Jacobi", "ratio", "Peak memory / CSR"),
    )
    over_ilu, over_jacobi, first = [], [], None
    for name, build in SOLVE_SUITE.items():
        a = build()
        b = cp.random.RandomState(0).rand(a.shape[0])
        # Recomputing the residual in another order moves its last digits.
        first = first or _timed(partial(_ours, a, b), a, b, 1.001e-8, repeats=1)[0]
        ours, steps = _timed(partial(_ours, a, b), a, b, 1.001e-8)
        setup = 1e3 * warpla.solve(a, b).setup_seconds
        # The baselines stop on their recurrence, which may drift from the true residual.
        ilu, ilu_steps = _timed(partial(baselines.cg, a, b, baselines.ilu0), a, b, 2e-8)
        jacobi, jacobi_steps = _timed(partial(baselines.cg, a, b, baselines.jacobi), a, b, 2e-8)
        over_ilu.append(ilu / ours)
        over_jacobi.append(jacobi / ours)
        row(
            *(name, f"{ours:.1f} ({steps})", f"{setup:.1f}"),
            *(f"{ilu:.0f} ({ilu_steps})", f"{ilu / ours:.1f}x"),
            *(f"{jacobi:.0f} ({jacobi_steps})", f"{jacobi / ours:.1f}x"),
            f"{_peak_over_csr(a, b):.2f}",
        )
    means = [f"{statistics.geometric_mean(ratios):.1f}x" for ratios in (over_ilu, over_jacobi)]
    row("geometric mean", "", "", "", means[0], "", means[1], "")
    print(f"\nThe first solve, with CUDA's start and any compilation, took {first:.0f} ms.")
