"""An unchanged PETSc program with the plug-in, against the same with PETSc's own solvers.

PETSC_PREFIX names PETSc's environment, and WARPLA_PREFIX the folder that `scripts/install-c` has
filled for that PETSc. PETSC_CC is the compiler, if not PETSc's own.
"""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from cpu_multigrid import SCALAR_VARIANTS
from measure import heading, require, row
from petsc_peer import cores

SOURCE = Path(__file__).parents[1] / "crates/warpla-c/tests/diffusion.c"
SIDE = 100
CONTRASTS = 1, 10_000
#: The solvers take so many turns, and each time is the least of all its runs.
TURNS = 3
#: A virtual machine may be slow to hand out more memory than the last process had. So that no
#: solver pays for the one before it, each turn has so many runs.
RUNS_IN_A_ROW = 2
#: The program asks for 1e-8. CG tests its recurrence, whose true residual may be a little larger.
TOLERANCE = 1.05e-8
#: The most that a solution may differ from the one that the program knows, in relative norm.
LARGEST_ERROR = 1e-6

CG = "-ksp_type cg -ksp_norm_type unpreconditioned "
BUILT_IN = {
    "Jacobi": CG + "-pc_type jacobi",
    "block Jacobi with ICC(0)": CG + "-pc_type bjacobi -sub_pc_type icc",
    "block Jacobi with ICC(1)": CG + "-pc_type bjacobi -sub_pc_type icc -sub_pc_factor_levels 1",
    "SSOR, ω = 1.9": CG + "-pc_type sor -pc_sor_omega 1.9",
    "GAMG with a threshold": CG + "-pc_type gamg -pc_gamg_threshold 0.02",
    **{name: CG + options for name, options in SCALAR_VARIANTS.items()},
}
#: It runs on one rank only. It tests another norm, so its tolerance is one that gives ours.
EISENSTAT = {
    "Eisenstat's SSOR, ω = 1.9": (
        "-ksp_type cg -pc_type eisenstat -pc_eisenstat_omega 1.9 -ksp_rtol 2e-9"
    )
}
#: What is added to the options that load the plug-in.
OURS = {"warpla": "", "warpla with amg": "-ksp_warpla_preconditioner amg"}

Report = dict[str, Any]


@dataclass(frozen=True)
class Program:
    path: Path
    launcher: Path

    @classmethod
    def compiled(cls, petsc: Path, folder: Path) -> "Program":
        compiler = os.environ.get("PETSC_CC", petsc / "bin/mpicc")
        flags = f"-I{petsc}/include", f"-L{petsc}/lib", f"-Wl,-rpath,{petsc}/lib", "-lpetsc", "-lm"
        subprocess.run([compiler, "-O2", SOURCE, *flags, "-o", folder / "diffusion"], check=True)
        return cls(folder / "diffusion", petsc / "bin/mpiexec")

    def run(self, ranks: int, threads: int, options: str) -> Report:
        """Its report, with its solution as `x`."""
        output = self.path.with_name("x")
        launch: list[Any] = [self.launcher, "-n", str(ranks)] if ranks > 1 else []
        command = [*launch, self.path, *f"-side {SIDE} {options}".split(), "-output"]
        settings = {"OMP_NUM_THREADS": "1", "WARPLA_NUM_THREADS": str(threads)}
        printed = subprocess.check_output([*command, f"binary:{output}"], env=os.environ | settings)
        # PETSc's binary vectors are big-endian, and end with their elements.
        x = np.frombuffer(output.read_bytes()[-8 * SIDE**3 :], ">f8")
        return dict(json.loads(printed), x=x)


def _best_peer(reports: dict[str, Report]) -> Report:
    return min((it for name, it in reports.items() if name not in OURS), key=_seconds)


def _seconds(report: Report) -> float:
    return float(report["seconds"])


def _quickest(
    program: Program, problem: str, ranks: int, threads: int, variants: dict[str, str]
) -> dict[str, Report]:
    """Each variant's quickest run. A peer that takes 1.5 times as long as another gets one turn."""
    best: dict[str, Report] = {}
    for turn in range(TURNS):
        for name, options in variants.items():
            if (
                turn
                and name not in OURS
                and _seconds(best[name]) > 1.5 * _seconds(_best_peer(best))
            ):
                continue
            for _ in range(RUNS_IN_A_ROW):
                report = program.run(ranks, threads, f"{problem} {options}")
                require(report["residual"] <= TOLERANCE, f"the residual of {name}")
                require(report["error"] <= LARGEST_ERROR, f"the solution of {name}")
                best[name] = min(best.get(name, report), report, key=_seconds)
    return best


def _cell(report: Report | None) -> str:
    return f"{report['seconds']:.2f} ({report['iterations']})" if report else ""


def _distance(x: Any, y: Any) -> str:
    return f"{np.linalg.norm(x - y) / np.linalg.norm(y):.0e}"


def _compare(program: Program, plug_in: str, contrast: int) -> None:
    problem = f"-contrast {contrast}"
    ours = {name: f"{plug_in} {options}" for name, options in OURS.items()}
    alone = _quickest(program, problem, 1, 1, ours | BUILT_IN | EISENSTAT)
    spread = _quickest(program, problem, cores(), 1, ours | BUILT_IN)
    threaded = _quickest(program, problem, 1, cores(), ours)

    title = f"{SIDE**3:,} rows, a contrast of {contrast:,}, set-up included: seconds (iterations)"
    heading(title, "Solver", "One rank", f"{cores()} ranks", f"One rank, {cores()} threads")
    for name in alone:
        row(name, *(_cell(reports.get(name)) for reports in (alone, spread, threaded)))
    # Our threads are held against PETSc's ranks on as many cores.
    pairs = [(alone, _best_peer(alone)), *((it, _best_peer(spread)) for it in (spread, threaded))]
    for name in OURS:
        speed_ups = (f"{_seconds(peer) / _seconds(own[name]):.2f}x" for own, peer in pairs)
        row(f"The speed of {name} over the best peer's", *speed_ups)
    distances = (_distance(own["warpla"]["x"], peer["x"]) for own, peer in pairs)
    row("The relative distance between their solutions", *distances)


def run() -> None:
    if not {"PETSC_PREFIX", "WARPLA_PREFIX"} <= os.environ.keys():
        print("\nSkipped: it needs PETSC_PREFIX and WARPLA_PREFIX.")
        return
    library = Path(os.environ["WARPLA_PREFIX"]).absolute() / "lib/libwarpla_petsc.so"
    plug_in = f"-dll_append {library} -ksp_type warpla -ksp_warpla_device cpu"
    with tempfile.TemporaryDirectory() as folder:
        program = Program.compiled(Path(os.environ["PETSC_PREFIX"]), Path(folder))
        for contrast in CONTRASTS:
            _compare(program, plug_in, contrast)
