"""`warpla.solve` against AmgX on the elliptic suite: from CSR on the device to a verified 1e-8."""

import json
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

import cupy as cp
import warpla
from engineering import ELLIPTIC_SUITE, SMALL_ELLIPTIC_SUITE, System, poisson
from gpu_timing import peak_over_csr, synchronized_ms
from measure import heading, row, wall_ms


def solve(system: System, **options: Any) -> warpla.SolveResult:
    result = warpla.solve(system.a, system.b, **system.hints(), **options)
    cp.cuda.Device().synchronize()
    return result


def by_amgx(name: str, tolerance: float) -> dict[str, Any] | None:
    """Its best recipe among those that reach the tolerance."""
    if "AMGX_LIBRARY" not in os.environ:
        return None
    script = Path(__file__).with_name("amgx.py")
    printed = subprocess.run([sys.executable, script, name], capture_output=True, text=True).stdout
    results = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    right = [result for result in results if result["residual"] <= tolerance]
    return min(right, key=lambda result: result["ms"], default=None)


def _against_amgx() -> dict[str, int]:
    """Returns our iterations."""
    heading(
        "Elliptic systems, set-up included: ms (iterations)",
        *("System", "Rows", "warpla", "of which set-up", "AmgX", "Its best recipe", "Over AmgX"),
        *("Operator complexity", "`refactor` / set-up", "Peak memory / CSR"),
    )
    ratios = []
    iterations = {}
    for name, build in ELLIPTIC_SUITE.items():
        system = build()
        solve(system)
        result, ms = wall_ms(partial(solve, system))
        tolerance = system.checked(result.x, name)
        iterations[name] = result.iterations

        set_up = partial(warpla.amg, system.a, **system.hints())
        share = synchronized_ms(partial(set_up().refactor, system.a), 1, 3)
        share /= synchronized_ms(set_up, 1, 3)
        peak = peak_over_csr(partial(solve, system), system.a)
        cp.get_default_memory_pool().free_all_blocks()
        # AmgX stops on its recurrence, which drifts from the true residual.
        peer = by_amgx(name, 100 * tolerance)
        of_peer = ["skipped: AMGX_LIBRARY is not set, or no recipe converged", "", ""]
        if peer:
            ratios.append(peer["ms"] / ms)
            of_peer = [
                f"{peer['ms']:.0f} ({peer['iterations']})",
                peer["recipe"],
                f"{ratios[-1]:.1f}x",
            ]
        row(
            *(name, f"{len(system.b):,}", f"{ms:.1f} ({result.iterations})"),
            *(f"{1e3 * result.setup_seconds:.1f}", *of_peer),
            f"{result.summary['preconditioner'].get('operator_complexity', 1):.2f}",
            *(f"{share:.0%}", f"{peak:.2f}"),
        )
    if ratios:
        row("geometric mean", *[""] * 5, f"{statistics.geometric_mean(ratios):.1f}x", "", "", "")
    return iterations


def _growth(iterations: dict[str, int]) -> None:
    heading("Iterations as the rows grow eightfold", "System", "An eighth", "Whole", "Growth")
    eighths = SMALL_ELLIPTIC_SUITE | {"poisson3d": lambda: poisson(128, 128, 128)}
    for name, build in eighths.items():
        if name not in ("spe10", "anisotropic2d"):
            steps = solve(build(), preconditioner="amg").iterations
            row(name, steps, iterations[name], f"{iterations[name] / steps - 1:+.0%}")


def run() -> None:
    _growth(_against_amgx())
