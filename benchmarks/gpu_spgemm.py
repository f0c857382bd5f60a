"""The product of two sparse matrices, against cuSPARSE's SpGEMM."""

import statistics
from collections.abc import Callable
from functools import partial
from operator import matmul

import cupy as cp
import problems
import warpla
from cupyx import cusparse
from gpu_timing import synchronized_ms
from measure import heading, require, row
from problems import Matrix

SUITE: dict[str, Callable[[], Matrix]] = {
    "diffusion5": lambda: problems.diffusion(2000, 5),
    "diffusion7": lambda: problems.diffusion(150),
    "diffusion27": lambda: problems.diffusion(80, 27),
    "blocks": lambda: problems.blocks(32),
    "unstructured": lambda: problems.unstructured(1_000_000),
    "uniform": lambda: problems.uniform(1_000_000, 8),
    "power_law": lambda: problems.power_law(16),
}


def run() -> None:
    heading("A @ A: ms", "Matrix", "Entries of the result", "warpla", "cuSPARSE", "Ratio")
    ratios = []
    for name, build in SUITE.items():
        a = build()
        ours = warpla.SparseMatrix(a, prepare=False)
        found = ours @ ours
        expected = cusparse.spgemm(a, a)
        x = cp.random.RandomState(0).rand(a.shape[1])
        error = float(abs(found @ x - expected @ x).max() / abs(expected @ x).max())
        require(found.nnz == expected.nnz and error < 1e-12, f"{name} differs by {error:.1e}")
        nnz = found.nnz
        del found, expected
        our_ms = synchronized_ms(partial(matmul, ours, ours), 1, 3)
        their_ms = synchronized_ms(partial(cusparse.spgemm, a, a), 1, 3)
        ratios.append(their_ms / our_ms)
        row(name, f"{nnz:,}", f"{our_ms:.1f}", f"{their_ms:.1f}", f"{ratios[-1]:.1f}x")
    row("geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.1f}x")
