"""The C example on device pointers, against Python on CuPy's arrays.

WARPLA_PREFIX names the folder that `scripts/install-c` has filled. It needs nvcc.
"""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import cupy as cp
import cupyx.scipy.sparse as cusparse
import numpy as np
import scipy.sparse as sp
import warpla
from measure import heading, require, row

EXAMPLE = Path(__file__).parents[1] / "crates/warpla-c/examples/device.c"
SIDE = 100
#: Each time is the least of so many solves in each of so many turns. C and Python alternate.
REPEATS = 20
TURNS = 3
#: What the example allows, relative to the largest element.
LARGEST_ERROR = 1e-6

Report = dict[str, Any]


def _compiled(folder: Path) -> Path:
    prefix = Path(os.environ["WARPLA_PREFIX"]).absolute()
    flags = f"-I{prefix}/include", f"-L{prefix}/lib", "-lwarpla", f"-Xlinker=-rpath={prefix}/lib"
    subprocess.run(["nvcc", "-O2", EXAMPLE, *flags, "-o", folder / "device"], check=True)
    return folder / "device"


def _system() -> tuple[Any, Any, Any]:
    """The example's matrix, right-hand side and exact solution."""
    line = sp.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
    a = sp.csr_matrix(sp.kronsum(sp.kronsum(line, line), line))
    a.sort_indices()
    h = 1 / (SIDE + 1)
    position = np.arange(1, SIDE + 1) * h
    x, y, z = np.meshgrid(*[position * (1 - position)] * 3)
    b = 2 * h * h * (x * y + y * z + z * x)
    return cusparse.csr_matrix(a), cp.asarray(b.ravel()), cp.asarray((x * y * z).ravel())


def _in_python(a: Any, b: Any, exact: Any) -> Report:
    """The example's loop."""
    x = cp.empty_like(b)
    whole = []
    alone = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        solver = warpla.Solver(a)
        solver.solve(b, out=x)
        cp.cuda.Device().synchronize()
        first_solved = time.perf_counter()
        result = solver.solve(b, out=x)
        cp.cuda.Device().synchronize()
        alone.append(time.perf_counter() - first_solved)
        whole.append(first_solved - start)
        del solver
    return {
        "iterations": result.iterations,
        "error": float(abs(x - exact).max() / exact.max()),
        "with_set_up_ms": 1e3 * min(whole),
        "solve_ms": 1e3 * min(alone),
    }


def run() -> None:
    if "WARPLA_PREFIX" not in os.environ:
        print("\nSkipped: it needs WARPLA_PREFIX.")
        return
    system = _system()
    in_c: list[Report] = []
    in_python: list[Report] = []
    with tempfile.TemporaryDirectory() as folder:
        command = [str(_compiled(Path(folder))), str(SIDE), str(REPEATS)]
        for _ in range(TURNS):
            in_c.append(json.loads(subprocess.check_output(command)))
            in_python.append(_in_python(*system))
    reports = in_c + in_python
    require(all(it["gpu"] == 0 for it in in_c), "the example did not run on the GPU")
    require(all(it["error"] < LARGEST_ERROR for it in reports), "a solution")
    # The two right-hand sides differ by rounding.
    steps = [it["iterations"] for it in reports]
    require(max(steps) - min(steps) <= 1, f"C and Python took other numbers of steps: {steps}")

    title = f"Poisson's equation, {SIDE**3:,} rows, {in_c[0]['iterations']} iterations"
    heading(title, "Time", "C, ms", "Python, ms", "C's time over Python's")
    for name, key in ("Set-up and solve", "with_set_up_ms"), ("A later solve", "solve_ms"):
        c, python = (min(it[key] for it in own) for own in (in_c, in_python))
        row(name, f"{c:.2f}", f"{python:.2f}", f"{c / python:.3f}")
