"""ILU(0) on the CPU against PETSc's and SciPy's CG, from CSR to a verified 1e-8."""

import multiprocessing
import os
from typing import Any

import numpy as np
import petsc_peer
import scipy.sparse
import scipy.sparse.linalg as sla
import warpla
from engineering import System
from measure import heading, require, row, wall_ms

PROBLEM = "diffusion3d:100"

# spilu's factorisation alone can take many minutes here, so it is cut off once it has lost.
PATIENCE = 4


def _system() -> tuple[Any, Any]:
    a = warpla.gallery(PROBLEM, device="cpu").to_scipy()
    return a, np.random.default_rng(0).random(a.shape[0])


def _scipy(a: Any, b: Any, preconditioner: str) -> Any:
    if preconditioner == "spilu":
        # Its factors are not symmetric, which rules out CG.
        inverse: Any = sla.LinearOperator(a.shape, matvec=sla.spilu(a.tocsc()).solve, dtype=a.dtype)
        return sla.bicgstab(a, b, rtol=1e-8, M=inverse)[0]
    inverse = scipy.sparse.diags_array(1 / a.diagonal()) if preconditioner == "Jacobi" else None
    return sla.cg(a, b, rtol=1e-8, M=inverse)[0]


def _timed(solver: str, repeats: int) -> float:
    a, b = _system()
    if solver == "warpla":
        x, ms = wall_ms(lambda: warpla.solve(a, b, preconditioner="ilu", device="cpu").x, repeats)
    else:
        x, ms = wall_ms(lambda: _scipy(a, b, solver), repeats)
    residual = np.linalg.norm(b - a @ x) / np.linalg.norm(b)
    require(residual <= (1.001e-8 if solver == "warpla" else 2e-8), f"{solver}: {residual:.2e}")
    return ms


def _petsc() -> dict[str, float]:
    """Each rank factors its own rows."""
    variants = {
        f"{kind.upper()}({levels})": f"-pc_type bjacobi -sub_pc_type {kind} "
        f"-sub_pc_factor_levels {levels}"
        for kind in ("icc", "ilu")
        for levels in range(3)
    }
    results = petsc_peer.solve(System(*_system()), variants)
    require(all(result["residual"] <= 2e-8 for result in results), f"PETSc: {results}")
    return {f"PETSc CG, {result['name']}": result["ms"] for result in results}


def run() -> None:
    heading(f"{PROBLEM} on the CPU, set-up included", "Solver", "Seconds", "Over warpla")
    times = {solver: _timed(solver, 2) for solver in ("warpla", "Jacobi", "plain")}
    peers = {f"SciPy CG, {solver}": times[solver] for solver in ("Jacobi", "plain")}
    if "PETSC_PREFIX" in os.environ:
        peers = _petsc() | peers
    else:
        row("PETSc", "skipped: PETSC_PREFIX is not set", "")
    for label, ms in ({"warpla": times["warpla"]} | peers).items():
        row(label, f"{ms / 1e3:.2f}", f"{ms / times['warpla']:.1f}x")

    limit = PATIENCE * min(times["Jacobi"], times["plain"])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            ms, bound = pool.apply_async(_timed, ("spilu", 1)).get(limit / 1e3 + 5), ""
        except multiprocessing.TimeoutError:
            ms, bound = limit, "over "
    row("SciPy BiCGStab, spilu", f"{bound}{ms / 1e3:.2f}", f"{bound}{ms / times['warpla']:.1f}x")
