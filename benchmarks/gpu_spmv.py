"""Sparse products against cuSPARSE's."""

import statistics
from functools import partial

import cupy as cp
import vendor
import warpla
from measure import heading, require, row
from problems import SPMV_SUITE, Array
from vendor import Run


def _median_ms(run: Run, y: Array, expected: Array, repeats: int = 15, inner: int = 10) -> float:
    """The median device time of `run`, once its result in `y` has been checked."""
    y.fill(cp.nan)
    run()
    error = float(cp.linalg.norm(y - expected) / cp.linalg.norm(expected))
    require(error < 1e-13, f"a product that is off by {error:.1e}")
    times = []
    for _ in range(repeats):
        start, stop = cp.cuda.Event(), cp.cuda.Event()
        run()  # keeps the device busy while the timed calls are enqueued
        start.record()
        for _ in range(inner):
            run()
        stop.record()
        stop.synchronize()
        times.append(float(cp.cuda.get_elapsed_time(start, stop)) / inner)
    return statistics.median(times)


def run() -> None:
    heading(
        "Products: ms",
        "Matrix",
        "warpla",
        "cuSPARSE CSR",
        "ratio",
        "cuSPARSE SELL",
        "Bytes per entry",
    )
    ratios = []
    for name, build in SPMV_SUITE.items():
        a = build()
        x, y = cp.random.RandomState(0).rand(a.shape[1]), cp.empty(a.shape[0])
        timed = partial(_median_ms, y=y, expected=a @ x)
        prepared = warpla.SparseMatrix(a)
        ours = timed(partial(prepared.matvec, x, out=y))
        csr = min(
            timed(vendor.csr_spmv(a, x, y, kind)) for kind in (vendor.CSR_ALG1, vendor.CSR_ALG2)
        )
        sell = vendor.sell_spmv(a, x, y)
        ratios.append(csr / ours)
        sell_ms = f"{timed(sell):.3f}" if sell else ""
        row(
            name,
            f"{ours:.3f}",
            f"{csr:.3f}",
            f"{csr / ours:.2f}x",
            sell_ms,
            f"{prepared.nbytes / a.nnz:.1f}",
        )
    row("geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}x", "", "")
