"""`warpla.solve` against solvers on cuSPARSE: from CSR on the device to a verified 1e-8."""

import statistics
from collections.abc import Callable
from functools import partial

import baselines
import cupy as cp
import warpla
from gpu_timing import peak_over_csr
from measure import heading, require, row, wall_ms
from problems import NONSYMMETRIC_SUITE, SOLVE_SUITE, Array, Matrix

Solve = Callable[[Matrix, Array], tuple[Array, int]]

# Recomputing the residual in another order moves its last digits. The baselines stop on their
# recurrence, which may drift from the true residual.
OUR_TOLERANCE, THEIR_TOLERANCE = 1.001e-8, 2e-8


def timed(solve: Solve, a: Matrix, b: Array, repeats: int = 2) -> tuple[float, int]:
    def run() -> tuple[Array, int]:
        result = solve(a, b)
        cp.cuda.Device().synchronize()
        return result

    cp.cuda.Device().synchronize()
    (x, iterations), ms = wall_ms(run, repeats)
    residual = float(cp.linalg.norm(b - a @ x) / cp.linalg.norm(b))
    tolerance = OUR_TOLERANCE if solve is by_warpla else THEIR_TOLERANCE
    require(residual <= tolerance, f"a residual of {residual:.2e}")
    return ms, iterations


def by_warpla(a: Matrix, b: Array) -> tuple[Array, int]:
    result = warpla.solve(a, b)
    return result.x, result.iterations


def _coloured(a: Matrix, b: Array) -> tuple[Matrix, Array]:
    """The system in a multicolour order, which the vendor's solver gets for free."""
    order = cp.asarray(warpla.ilu(a, ordering="multicolor").factors().row_order)
    return a[order][:, order].sorted_indices(), b[order]


def _compare(
    title: str, suite: dict[str, Callable[[], Matrix]], method: Callable[..., tuple[Array, int]]
) -> None:
    heading(
        f"{title}, set-up included: ms (iterations)",
        *("Matrix", "warpla", "of which set-up", "cuSPARSE ILU(0)", "the same, coloured"),
        *("cuSPARSE Jacobi", "Over ILU(0)", "Over the best", "Peak memory / CSR"),
    )
    with_ilu, with_jacobi = (
        partial(method, preconditioner=m) for m in (baselines.ilu0, baselines.jacobi)
    )
    ratios = []
    for name, build in suite.items():
        a = build()
        b = cp.random.RandomState(0).rand(a.shape[0])
        setup = min(warpla.solve(a, b).setup_seconds for _ in range(2))
        ours = timed(by_warpla, a, b)
        theirs = [
            timed(with_ilu, a, b),
            timed(with_ilu, *_coloured(a, b)),
            timed(with_jacobi, a, b),
        ]
        ratios.append((theirs[0][0] / ours[0], min(theirs)[0] / ours[0]))
        row(
            *(name, f"{ours[0]:.1f} ({ours[1]})", f"{1e3 * setup:.1f}"),
            *(f"{ms:.0f} ({steps})" for ms, steps in theirs),
            *(f"{ratio:.1f}x" for ratio in ratios[-1]),
            f"{peak_over_csr(partial(warpla.solve, a, b), a):.2f}",
        )
    means = (f"{statistics.geometric_mean(column):.1f}x" for column in zip(*ratios, strict=True))
    row("geometric mean", *[""] * 5, *means, "")


def run() -> None:
    a = SOLVE_SUITE["poisson"]()
    first, _ = timed(by_warpla, a, cp.ones(a.shape[0]), repeats=1)
    print(f"\nThe first solve, with CUDA's start and any compilation, took {first:.0f} ms.")
    _compare("Definite solves against CG", SOLVE_SUITE, baselines.cg)
    _compare("Nonsymmetric solves against BiCGStab", NONSYMMETRIC_SUITE, baselines.bicgstab)
