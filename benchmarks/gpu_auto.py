"""`warpla.solve` with no options on the GPU, beside the best preconditioner that could be named."""

from collections.abc import Iterator
from functools import partial

import cupy as cp
from choices import best_named, path_of, verdict
from engineering import ELLIPTIC_SUITE, System
from gpu_multigrid import solve
from measure import heading, row, wall_ms
from problems import SOLVE_SUITE, Matrix, power_law, sp


def _graph_laplacian() -> Matrix:
    links = abs(power_law(19))
    links = links + links.T
    return (sp.diags(links.sum(axis=1).ravel() + 0.01) - links).tocsr()


def _systems() -> Iterator[tuple[str, System]]:
    for name, build in ELLIPTIC_SUITE.items():
        yield name, build()
    for name, matrix in (SOLVE_SUITE | {"power_law": _graph_laplacian}).items():
        a = matrix()
        yield name, System(a, cp.random.RandomState(1).rand(a.shape[0]))


def run() -> None:
    heading(
        "No options, set-up included: ms",
        *("System", "`auto`", "It took", "Best named", "Within 3x + 20 ms"),
    )
    for name, system in _systems():
        solve(system)
        result, ms = wall_ms(partial(solve, system))
        system.checked(result.x, name)
        # A first run compiles the kernels, however long that takes.
        names = ["jacobi", "ilu", "amg"]
        best_named(partial(solve, system, maxiter=2), names, 1e6)
        best, best_ms = best_named(partial(solve, system), names, 2 * ms)
        row(name, f"{ms:.1f}", path_of(result), f"{best_ms:.1f}, {best}", verdict(ms, best_ms))
