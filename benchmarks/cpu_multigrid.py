"""`warpla.solve` on the CPU against BoomerAMG, GAMG and PyAMG: from CSR to a verified 1e-8."""

import importlib
import importlib.util
import os
import statistics
from functools import partial
from typing import Any

import numpy as np
import petsc_peer
import warpla
from engineering import SMALL_ELLIPTIC_SUITE, System
from measure import heading, require, row, wall_ms

# The peers stop on their recurrences, which drift from the true residual.
THEIR_TOLERANCE = 1e-6

_BOOMER = "-pc_type hypre -pc_hypre_boomeramg_coarsen_type HMIS -pc_hypre_boomeramg_P_max 4 "
_BOOMER += "-pc_hypre_boomeramg_interp_type ext+i -pc_hypre_boomeramg_no_CF "
_BOOMER += "-pc_hypre_boomeramg_relax_type_down l1-Gauss-Seidel "
_BOOMER += "-pc_hypre_boomeramg_relax_type_up backward-l1-Gauss-Seidel"
#: hypre's own defaults, and the same with aggressive coarsening.
SCALAR_VARIANTS = {
    "BoomerAMG": _BOOMER,
    "BoomerAMG, aggressive": f"{_BOOMER} -pc_hypre_boomeramg_agg_nl 1",
    "GAMG": "-pc_type gamg -ksp_max_it 400",
}
ELASTIC_VARIANTS = {
    "BoomerAMG": f"{_BOOMER} -pc_hypre_boomeramg_strong_threshold 0.5",
    "BoomerAMG, rigid-body modes": f"{_BOOMER} -pc_hypre_boomeramg_nodal_coarsen 4 "
    "-pc_hypre_boomeramg_vec_interp_variant 2 -pc_hypre_boomeramg_vec_interp_qmax 4",
    "GAMG": "-pc_type gamg",
}


def _residual(system: System, x: Any) -> float:
    return float(np.linalg.norm(system.b - system.a @ x) / np.linalg.norm(system.b))


def _rigid_modes(points: Any) -> Any:
    rotations = [np.cross(axis, points - points.mean(0)).ravel() for axis in np.eye(3)]
    return np.column_stack([np.tile(np.eye(3), (len(points), 1)), *rotations])


def _by_pyamg(system: System) -> list[dict[str, Any]]:
    """Classical for scalar problems, and smoothed aggregation for elastic ones."""
    pyamg = importlib.import_module("pyamg")
    if system.block_size == 1:
        set_up = partial(pyamg.ruge_stuben_solver, system.a)
    else:
        modes = _rigid_modes(system.coordinates)
        set_up = partial(pyamg.smoothed_aggregation_solver, system.a.tobsr((3, 3)), modes)
    history: list[float] = []

    def solve() -> Any:
        return set_up().solve(system.b, tol=1e-8, accel="cg", maxiter=1000, residuals=history)

    x, ms = wall_ms(solve, 1)
    facts = {"name": "PyAMG", "ms": ms, "iterations": len(history) - 1}
    return [facts | {"residual": _residual(system, x)}]


def _by_peers(system: System) -> list[dict[str, Any]]:
    results = _by_pyamg(system) if importlib.util.find_spec("pyamg") else []
    if "PETSC_PREFIX" in os.environ:
        variants = SCALAR_VARIANTS if system.block_size == 1 else ELASTIC_VARIANTS
        results += petsc_peer.solve(system, variants)
    return results


def run() -> None:
    peers = ["BoomerAMG", "GAMG", "PyAMG"]
    heading(
        "Elliptic systems on the CPU, set-up included: seconds (iterations)",
        *("System", "Rows", "warpla", *peers, *(f"Over {peer}" for peer in peers)),
    )
    ratios: dict[str, list[float]] = {peer: [] for peer in peers}
    for name, build in SMALL_ELLIPTIC_SUITE.items():
        system = build()
        solve = partial(warpla.solve, system.a, system.b, device="cpu", **system.hints())
        result, ms = wall_ms(solve)
        limit = THEIR_TOLERANCE if result.limited_by_rounding else 1.1e-8
        require(_residual(system, result.x) <= limit, f"{name} has a large residual")
        results = _by_peers(system)
        times = []
        shares = []
        for peer in peers:
            own = [it for it in results if it["name"].startswith(peer)]
            right = [it for it in own if it["residual"] <= THEIR_TOLERANCE]
            if best := min(right, key=lambda it: it["ms"], default=None):
                ratios[peer].append(best["ms"] / ms)
                times.append(f"{best['ms'] / 1e3:.2f} ({best['iterations']})")
                shares.append(f"{ratios[peer][-1]:.1f}x")
            else:
                times.append("not converged" if own else "skipped")
                shares.append("")
        row(name, f"{len(system.b):,}", f"{ms / 1e3:.2f} ({result.iterations})", *times, *shares)
    means = (f"{statistics.geometric_mean(own):.1f}x" if own else "" for own in ratios.values())
    row("geometric mean", *[""] * 5, *means)
