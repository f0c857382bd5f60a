"""The direct solver against MUMPS and SciPy's `splu`: ordering, factors and one solve."""

import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import warpla
from engineering import System, elasticity, optimal_control, poisson
from measure import heading, require, row, wall_ms
from scipy.sparse.linalg import splu


def _flow(side: int) -> System:
    system = poisson(side, side, side)
    drift = sp.kron(sp.identity(side**2), sp.diags([-0.6, 0.6], [-1, 1], (side, side)))
    return System(sp.csr_matrix(system.a + drift), system.b)


SUITE: dict[str, Callable[[], System]] = {
    "poisson2d": lambda: poisson(500, 500),
    "poisson3d": lambda: poisson(40, 40, 40),
    "elasticity": lambda: elasticity("bracket.npz", 0),
    "optimal_control": lambda: optimal_control(200),
    "convection3d": lambda: _flow(37),
}


def _require_solution(system: System, x: Any, reference: Any) -> None:
    error = np.linalg.norm(x - reference) / np.linalg.norm(reference)
    require(error <= 1e-5, f"two solutions of {len(system.b)} rows differ by {error:.1e}")


def _by_mumps(system: System, reference: Any) -> float | None:
    if "MUMPS_PREFIX" not in os.environ:
        return None
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        sp.save_npz(folder / "a.npz", system.a, compressed=False)
        np.save(folder / "b.npy", system.b)
        python = Path(os.environ["MUMPS_PREFIX"]) / "bin" / "python"
        printed = subprocess.check_output(
            [python, Path(__file__).with_name("mumps_peer.py"), folder]
        )
        _require_solution(system, np.load(folder / "x.npy"), reference)
    return float(printed)


def _by_splu(a: Any, b: Any) -> Any:
    """With a full diagonal, its symmetric mode is several times as quick as its default."""
    if not a.diagonal().all():
        return splu(a).solve(b)
    return splu(a, "MMD_AT_PLUS_A", 0.001, options={"SymmetricMode": True}).solve(b)


def run() -> None:
    heading(
        "Direct solves on the CPU: seconds",
        *("System", "Rows", "Factors", "warpla", "MUMPS", "`splu`", "Over MUMPS", "Over `splu`"),
        *("`refactor`", "Predicted"),
    )
    over_splu = []
    for name, build in SUITE.items():
        system = build()
        solve = partial(warpla.solve, system.a, system.b, method="direct", device="cpu")
        result, ms = wall_ms(solve)
        system.checked(result.x, name)
        facts = result.summary["preconditioner"]
        _, again = wall_ms(partial(warpla.direct(system.a).refactor, system.a))
        mumps = _by_mumps(system, result.x)
        x, scipy = wall_ms(partial(_by_splu, system.a.tocsc(), system.b), 1)
        _require_solution(system, x, result.x)
        over_splu.append(scipy / ms)
        row(
            *(name, f"{len(system.b):,}", f"{facts['factorisation']}, {facts['nnz'] / 1e6:.1f}M"),
            *(
                f"{ms / 1e3:.2f}",
                f"{mumps / 1e3:.2f}" if mumps else "skipped",
                f"{scipy / 1e3:.2f}",
            ),
            *(f"{mumps / ms:.2f}x" if mumps else "", f"{scipy / ms:.1f}x"),
            *(f"{again / 1e3:.2f}", f"{facts['predicted_seconds']:.2f}"),
        )
    row("geometric mean", *[""] * 6, f"{statistics.geometric_mean(over_splu):.1f}x", "", "")
