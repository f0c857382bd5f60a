"""A reservoir step and Stokes flow: from CSR on the device to a verified 1e-8."""

from functools import partial

from engineering import stokes, two_phase
from gpu_multigrid import by_amgx, solve
from measure import heading, row, wall_ms


def run() -> None:
    heading(
        "Coupled systems, set-up included: ms (iterations)",
        *("System", "Rows", "warpla", "of which set-up", "It took", "AmgX", "Its best recipe"),
        "Over AmgX",
    )
    systems = {"two_phase": two_phase} | {f"stokes({n})": partial(stokes, n) for n in (40, 80)}
    for name, build in systems.items():
        system = build()
        solve(system)
        result, ms = wall_ms(partial(solve, system))
        tolerance = system.checked(result.x, name)
        of_peer = ["", "", ""]
        if peer := name == "two_phase" and by_amgx(name, 100 * tolerance):
            time = f"{peer['ms']:.0f} ({peer['iterations']})"
            of_peer = [time, peer["recipe"], f"{peer['ms'] / ms:.1f}x"]
        row(
            *(name, f"{len(system.b):,}", f"{ms:.1f} ({result.iterations})"),
            *(f"{1e3 * result.setup_seconds:.1f}", result.preconditioner, *of_peer),
        )
