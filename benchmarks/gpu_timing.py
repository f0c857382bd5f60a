"""Wall time of work on the GPU."""

import statistics
from collections.abc import Callable

import cupy as cp
from measure import wall_ms


def synchronized_ms(work: Callable[[], object], calls: int = 5, repeats: int = 5) -> float:
    """The median time for each of some calls in a row, after a first run."""

    def run() -> None:
        for _ in range(calls):
            work()
        cp.cuda.Device().synchronize()

    run()
    return statistics.median(wall_ms(run, 1)[1] for _ in range(repeats)) / calls
