"""`warpla.solve` with no options on the CPU: on the corpus, and on hard jobs."""

import contextlib
import importlib
import importlib.util
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import warpla
from choices import best_named, path_of, verdict
from engineering import System, poisson, stokes
from measure import heading, require, row, wall_ms
from scipy.sparse.linalg import splu

NAMED = ["direct", "ilu", "ilut", "jacobi", "amg", "cpr", "field-split"]


def _stored(name: str) -> System:
    path = Path(os.environ["WARPLA_CORPUS"]) / "systems" / name
    return System(sp.load_npz(f"{path}.npz").tocsr(), np.load(f"{path}.rhs.npy"))


def _corpus() -> Iterator[tuple[str, System]]:
    corpus = Path(os.environ["WARPLA_CORPUS"])
    for path in sorted(corpus.glob("matrices/*.mtx.gz")):
        a = warpla.read_matrix(path, device="cpu").to_scipy()
        yield path.name.removesuffix(".mtx.gz"), System(a, a @ np.ones(a.shape[0]))
    for path in sorted(corpus.glob("systems/*.npz")):
        yield path.stem, _stored(path.stem)


def _by_splu(system: System) -> float:
    """Infinite if it fails."""
    a = system.a.tocsc()
    with contextlib.suppress(RuntimeError):
        x, ms = wall_ms(lambda: splu(a).solve(system.b), 1)
        if np.linalg.norm(system.b - a @ x) <= 1e-6 * np.linalg.norm(system.b):
            return ms
    return float("inf")


def _on_corpus() -> None:
    heading(
        "The corpus with no options: ms",
        *("System", "Rows", "`auto`", "It took", "Best named", "`splu`", "Within 3x + 20 ms"),
    )
    for name, system in _corpus():
        solve = partial(warpla.solve, system.a, system.b, device="cpu")
        result, ms = wall_ms(solve)
        system.checked(result.x, name)
        best, best_ms = best_named(solve, NAMED, 2 * ms)
        scipy = _by_splu(system)
        row(
            *(name, f"{len(system.b):,}", f"{ms:.1f}", path_of(result)),
            *(f"{best_ms:.1f}, {best}", f"{scipy:.1f}", verdict(ms, min(best_ms, scipy))),
        )


def _cpr_steps() -> None:
    heading("Steps of BiCGStab", "System", "Block ILU(0)", "CPR", "The pressure's place")
    for name in "opm_spe9_step18_newton0", "opm_spe9_step18_newton1", "geos_compflow6k":
        system = _stored(name)
        solve = partial(warpla.solve, system.a, system.b, device="cpu", method="bicgstab")
        ilu = solve(preconditioner={"type": "ilu", "block_size": 3})
        cpr = solve(preconditioner="cpr", block_size=3)
        row(name, ilu.iterations, cpr.iterations, cpr.summary["preconditioner"]["pressure"])


def _hard_jobs() -> Iterator[tuple[str, System]]:
    waves = poisson(400, 400)
    yield "Waves in 2-D", System(sp.csr_matrix(waves.a - 0.05 * sp.identity(400**2)), waves.b)
    plate = poisson(200, 200).a
    yield "50 right-hand sides", System(plate, np.random.default_rng(1).random((200**2, 50)))
    yield "Stokes flow, staggered", stokes(40)
    if importlib.util.find_spec("skfem"):
        elements: Any = importlib.import_module("finite_elements")
        yield "Stokes flow, Taylor-Hood", elements.taylor_hood(14)
        yield "A slender beam", elements.elastic_beam((400, 6, 6), 0.3)
        yield "Elasticity with ν = 0.4999", elements.elastic_beam((24, 8, 8), 0.4999, order=2)


def _on_hard_jobs() -> None:
    heading("Hard jobs with no options", "Job", "Rows", "Seconds", "It took", "Iterations")
    for name, system in _hard_jobs():
        result, ms = wall_ms(partial(warpla.solve, system.a, system.b, device="cpu"), 1)
        system.checked(result.x, name)
        row(name, f"{len(system.b):,}", f"{ms / 1e3:.2f}", path_of(result), result.iterations)
    system = poisson(47, 47, 47)
    insulated = system.a - sp.diags(np.ravel(system.a.sum(axis=1)))
    result, ms = wall_ms(partial(warpla.solve, insulated, system.b, device="cpu", check=False), 1)
    require(not result.converged, "an inconsistent system was solved")
    facts = f"{len(system.b):,}", f"{ms / 1e3:.2f}", path_of(result), result.iterations
    row("An inconsistent Neumann problem, until it fails", *facts)


def run() -> None:
    _on_corpus()
    _cpr_steps()
    _on_hard_jobs()
