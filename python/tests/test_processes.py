"""Threads, forks and long lives."""

import itertools
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import warpla
from conftest import REAL_GPU
from numpy.testing import assert_array_equal
from warpla import batched, markov, spectral


def jobs(device):
    """A call on each subject."""
    A, b = warpla.gallery("convection2d:6", device=device), np.ones(36)
    chain, f = markov.gallery("tandem:3", device=device), np.arange(64, dtype=np.uint8) % 4
    return [
        lambda: A @ b,
        lambda: warpla.solve(A, b).x,
        lambda: batched.inv(np.eye(4) + np.ones((5, 4, 4)), device=device),
        lambda: chain.transient(0.01).value,
        lambda: spectral.reed_muller_fourier(f, radix=4, device=device),
    ]


def test_several_threads_get_the_results_of_one(device):
    calls = jobs(device)
    expected = [call() for call in calls]
    with ThreadPoolExecutor(4) as pool:
        for found, wanted in zip(
            pool.map(lambda call: call(), calls * 8), expected * 8, strict=True
        ):
            assert_array_equal(found, wanted)


def interrupted(call, at):
    """Whether `call` reached its `at`th Python function, where Ctrl-C is made to arrive."""
    entered = itertools.count()

    def interrupt(_frame, event, _argument):
        if event == "call" and next(entered) == at:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


def test_ctrl_c_at_any_point_leaves_a_solver_to_other_threads():
    solver, b = warpla.Solver(warpla.gallery("poisson2d:4", device="cpu")), np.ones(16)
    expected, found, at = solver.solve(b).x, [], 0
    while interrupted(lambda: solver.solve(b), at):
        other = threading.Thread(target=lambda: found.append(solver.solve(b).x), daemon=True)
        other.start()
        other.join(60)
        assert found, "the other thread failed, or still waits"
        assert_array_equal(found.pop(), expected)
        at += 1
    assert at > 0


FORK = """
import os, numpy as np, pytest, warpla
A, b = warpla.gallery("poisson3d:40", device="cpu"), np.ones(40**3)
on_gpu = warpla.gallery("poisson1d:9", device="cuda")
x, _ = warpla.solve(A, b).x, on_gpu @ np.ones(9)
if os.fork() == 0:
    assert (warpla.solve(A, b).x == x).all()
    for call in lambda: on_gpu @ np.ones(9), lambda: warpla.gallery("poisson1d:9", device="cuda"):
        with pytest.raises(warpla.DeviceError, match="spawn"):
            call()
    assert warpla.gallery("poisson3d:60").device == "cpu"
    del on_gpu
else:
    assert os.wait()[1] == 0
    assert (on_gpu @ np.ones(9)).sum() == 2
"""


def test_after_a_fork_the_cpu_works_and_the_gpu_says_what_to_do(request):
    environment = os.environ | ({} if REAL_GPU else request.getfixturevalue("shim"))
    subprocess.run([sys.executable, "-c", FORK], env=environment, check=True, timeout=200)


FORK_IN_A_SOLVE = """
import os, signal, threading, numpy as np, pytest, warpla
A, b = warpla.gallery("poisson2d:20", device="cpu"), np.ones(400)
busy, idle = warpla.Solver(A), warpla.Solver(A)
started, forked = threading.Event(), threading.Event()
def pause(*_):
    started.set()
    forked.wait()
threading.Thread(target=busy.solve, args=[b], kwargs={"callback": pause}).start()
started.wait()
if os.fork() == 0:
    signal.alarm(60)
    with pytest.raises(warpla.InputError, match="make a new one"):
        busy.solve(b)
    assert idle.solve(b).converged
else:
    forked.set()
    assert os.wait()[1] == 0
    assert busy.solve(b).converged
"""


def test_a_forked_child_does_not_wait_for_a_thread_of_its_parent():
    subprocess.run([sys.executable, "-c", FORK_IN_A_SOLVE], check=True, timeout=200)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's account of memory")
def test_ten_thousand_calls_leak_nothing(device, request):
    cupy = None if device == "cpu" else request.getfixturevalue("cupy")

    def memory_after(rounds):
        for _ in range(rounds):
            for call in jobs(device):
                call()
        warpla.release_memory()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        pool = cupy and cupy.cuda.runtime.memGetInfo()[0]
        return np.array([pages * os.sysconf("SC_PAGE_SIZE"), -(pool or 0)])

    before = memory_after(200)
    assert (memory_after(2000) - before < 2**20).all()


def test_freed_memory_can_be_handed_back(cupy):
    warpla.gallery("diffusion3d:100", device="cuda")
    before = cupy.cuda.runtime.memGetInfo()[0]
    warpla.release_memory()
    assert cupy.cuda.runtime.memGetInfo()[0] - before > 8 * 100**3
