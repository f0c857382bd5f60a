"""Wall time and memory of work on the GPU."""

import statistics
from collections.abc import Callable

import cupy as cp
import warpla
from measure import wall_ms
from problems import Matrix


def synchronized_ms(work: Callable[[], object], calls: int = 5, repeats: int = 5) -> float:
    """The median time for each of some calls in a row, after a first run."""

    def run() -> None:
        for _ in range(calls):
            work()
        cp.cuda.Device().synchronize()

    run()
    return statistics.median(wall_ms(run, 1)[1] for _ in range(repeats)) / calls


def peak_over_csr(work: Callable[[], object], a: Matrix) -> float:
    """warpla's pool never shrinks, so the driver's free memory shows its peak, vectors included."""
    warpla.release_memory()
    free_before = cp.cuda.Device().mem_info[0]
    work()
    peak = free_before - cp.cuda.Device().mem_info[0]
    return float(peak / (a.data.nbytes + a.indices.nbytes + a.indptr.nbytes))
