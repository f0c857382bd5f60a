"""ILU(0)'s parts on the GPU: triangular solves against cuSPARSE's, and `refactor`."""

import statistics

import cupy as cp
import cupyx.scipy.sparse as sp
import vendor
import warpla
from gpu_timing import synchronized_ms
from measure import heading, require, row
from problems import SOLVE_SUITE, Array, Matrix


def _against_spsv(a: Matrix, r: Array) -> tuple[int, float, float]:
    """The levels, and the times of both for z = U⁻¹ L⁻¹ r with the very same factors."""
    m = warpla.ilu(a, ordering="natural", precision="full", safeguards=False)
    lower, upper = (sp.csr_matrix(triangle) for triangle in m.factors()[:2])
    between, theirs, ours = (cp.empty_like(r) for _ in range(3))
    forward = vendor.triangular_solve(lower, r, between, upper=False)
    backward = vendor.triangular_solve(upper, between, theirs, upper=True)
    their_ms = synchronized_ms(lambda: (forward(), backward()))
    our_ms = synchronized_ms(lambda: m.matvec(r, out=ours))
    require(cp.allclose(ours, theirs, rtol=1e-9, atol=0), "the triangular solves differ")
    return m.summary.stages, our_ms, their_ms


def _refactoring(a: Matrix, b: Array, ordering: str) -> tuple[float, float]:
    """The times of `refactor` from a CuPy matrix, and of one CG iteration with those factors."""
    m, later = warpla.ilu(a, ordering=ordering), a.copy()
    later.data *= 1.5
    ms = synchronized_ms(lambda: m.refactor(later), calls=1)
    fresh = warpla.ilu(later, ordering=ordering)
    require(cp.allclose(m @ b, fresh @ b, rtol=1e-12, atol=0), "refactor differs from a fresh ILU")
    solver = warpla.Solver(later, preconditioner=m)
    result = min((solver.solve(b) for _ in range(2)), key=lambda result: result.solve_seconds)
    return ms, 1e3 * result.solve_seconds / result.iterations


def run() -> None:
    heading(
        "ILU(0): ms",
        *("Matrix", "Levels", "Natural solves", "cuSPARSE SpSV", "ratio"),
        *("`refactor`, default order", "in iterations", "`refactor`, natural", "in iterations"),
    )
    ratios = []
    for name, build in SOLVE_SUITE.items():
        a = build()
        b = cp.random.RandomState(0).rand(a.shape[0])
        levels, ours, theirs = _against_spsv(a, b)
        ratios.append(theirs / ours)
        costs = (_refactoring(a, b, ordering) for ordering in ("auto", "natural"))
        cells = (cell for ms, step in costs for cell in (f"{ms:.2f}", f"{ms / step:.1f}"))
        row(name, levels, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.2f}x", *cells)
    row("geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.2f}x", *[""] * 4)
