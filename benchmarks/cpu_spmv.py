"""Sparse products on the CPU against MKL's, on all cores."""

import statistics
import time
from collections.abc import Callable
from functools import partial

import intel
import numpy as np
import warpla
from measure import heading, require, row, wall_ms
from problems import SPMV_SUITE, Array

ROUNDS = 5
#: MKL's threads spin for 0.2 s after a call, and would take the cores from the next one timed.
PAUSE_SECONDS = 0.3


def _median_ms(run: Callable[[], object], y: Array, expected: Array) -> float:
    time.sleep(PAUSE_SECONDS)
    y.fill(np.nan)
    _, first_ms = wall_ms(run, repeats=1)
    # Not by a norm, which would set the threads of NumPy's BLAS spinning too.
    require(np.abs(y - expected).max() < 1e-13 * np.abs(expected).max(), "a product")
    return statistics.median(wall_ms(run, repeats=1)[1] for _ in range(5 + int(200 / first_ms)))


def run() -> None:
    if (library := intel.load()) is None:
        print("\nSkipped cpu_spmv: it needs the package mkl.")
        return
    heading("Products: ms", "Matrix", "Prepared", "Plain", "MKL", "MKL / prepared")
    ratios = []
    for name, build in SPMV_SUITE.items():
        built = build()
        a = built.get() if hasattr(built, "get") else built
        x, y = np.random.default_rng(0).random(a.shape[1]), np.empty(a.shape[0])
        matrices = (warpla.SparseMatrix(a, device="cpu", prepare=p) for p in (True, False))
        runs: list[Callable[[], object]] = [partial(m.matvec, x, out=y) for m in matrices]
        runs.append(intel.spmv(library, a, x, y))
        # Taking turns spreads the machine's changing load over all three.
        expected = a @ x
        rounds = [[_median_ms(run, y, expected) for run in runs] for _ in range(ROUNDS)]
        ours, plain, theirs = map(statistics.median, zip(*rounds, strict=True))
        ratios.append(theirs / ours)
        row(name, *(f"{ms:.3g}" for ms in (ours, plain, theirs)), f"{theirs / ours:.2f}x")
    row("geometric mean", "", "", "", f"{statistics.geometric_mean(ratios):.2f}x")
