"""Running out of memory is an error, and Ctrl-C ends long work. See `large_operations.py`."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import warpla
from large_operations import OPERATIONS
from warpla import markov, spectral

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and timers")


def marks_under_caps(*arguments):
    harness = Path(__file__).with_name("large_operations.py")
    # With these, the C library keeps no address space in hand that would hide the cap.
    environment = os.environ | {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "65536"}
    command = [sys.executable, harness, "memory", *map(str, arguments)]
    finished = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return {line.split()[0]: line.split()[-1] for line in finished.stdout.splitlines()}


def test_every_large_operation_reports_a_lack_of_memory():
    marks = marks_under_caps(64_000, 3)
    assert set(marks) == set(OPERATIONS)
    # The caps must be felt. But an operation that needs little may fit in what the heap has free.
    assert sum("-" in each for each in marks.values()) > 0.8 * len(marks)


def nearly_separate_halves(random):
    """No iteration sees the flow between them, so the chain ends up being eliminated."""
    half = sp.random_array((5000, 5000), density=0.01, rng=random)
    weak = 1e-30 * sp.eye_array(5000)
    return markov.Chain(sp.block_array([[half, weak], [weak, half]]), kind="ctmc", device="cpu")


def long_calls():
    """Each would take many seconds, in a single pass."""
    random = np.random.default_rng(1)
    return {
        "gf_reed_muller": lambda: spectral.gf_reed_muller(
            np.ones((20, 251**3), np.uint8), radix=251
        ),
        "gallery": lambda: warpla.gallery("diffusion27:200", device="cpu"),
        "fill": lambda: warpla.ilu(warpla.gallery("poisson3d:40"), levels=40, memory_budget=2**50),
        "matching": lambda: warpla.ilu(
            sp.random_array((200_000,) * 2, density=5e-5, rng=random), device="cpu"
        ),
        "long_run": lambda: nearly_separate_halves(random).steady_state(),
    }


@pytest.mark.parametrize("name", long_calls())
def test_long_work_hears_signals_and_ends_with_their_exception(name):
    """Python runs a handler only when warpla looks for signals, or has returned."""
    heard = []

    def stop_deep_within_a_call(_, frame):
        place = frame.f_code.co_filename, frame.f_lasti
        heard.append(place)
        if "warpla" in Path(place[0]).parts and heard[-8:] == [place] * 8:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, stop_deep_within_a_call)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        with pytest.raises(KeyboardInterrupt):
            long_calls()[name]()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert warpla.solve(warpla.gallery("poisson3d:30", device="cpu"), np.ones(27_000)).converged
