"""Every kind of preconditioner on one problem: the table for choosing among them."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import warpla
from measure import heading, require, row, wall_ms

Options = dict[str, Any]

VARIANTS: list[tuple[str, Options]] = [
    ("jacobi", {}),
    ("ilu", {}),
    *(("ilu", {"ordering": name}) for name in ("tiles", "natural", "rcm")),
    *(("ilu", {"levels": levels}) for levels in (1, 2)),
    *(("ilu", {"levels": 1, "ordering": name}) for name in ("tiles", "natural")),
    *(("ilu", {"block_size": 3, "levels": levels}) for levels in (0, 1)),
    *(("ilut", {"drop_tol": tolerance}) for tolerance in (1e-1, 1e-2, 1e-3)),
    ("ilut", {"drop_tol": 1e-2, "enhanced": True}),
    ("ilut", {"drop_tol": 1e-2, "ordering": "natural"}),
    *(("ilu", {"subdomains": count}) for count in (16, 256, 4096)),
    *(
        ("ilu", {"subdomains": count, "overlap": rings})
        for count, rings in ((256, 1), (4096, 1), (4096, 2))
    ),
    ("ilu", {"subdomains": 4096, "overlap": 1, "symmetric": False}),
    ("ilut", {"drop_tol": 1e-2, "subdomains": 4096, "overlap": 1}),
]


def _on_one_core(path: str, variant: int) -> None:
    """Prints a variant's time for one application. It runs in a process of its own."""
    a = scipy.sparse.load_npz(path)
    kind, options = VARIANTS[variant]
    m, r = getattr(warpla, kind)(a, device="cpu", **options), np.ones(a.shape[0])
    z = m @ r
    print("ready", flush=True)
    sys.stdin.readline()
    print(wall_ms(lambda: m.matvec(r, out=z), 3)[1])


def _times_on_one_core(a: Any) -> list[float]:
    """The set-ups run side by side, and then the applications one at a time."""
    environment, at_once = os.environ | {"WARPLA_NUM_THREADS": "1"}, os.cpu_count() or 1
    times = []
    with tempfile.TemporaryDirectory() as folder:
        scipy.sparse.save_npz(path := str(Path(folder) / "a.npz"), a, compressed=False)
        for first in range(0, len(VARIANTS), min(at_once, 12)):
            commands = (
                [sys.executable, __file__, path, str(k)]
                for k in range(len(VARIANTS))[first:][: min(at_once, 12)]
            )
            pipe = subprocess.PIPE
            workers = [
                subprocess.Popen(c, stdin=pipe, stdout=pipe, text=True, env=environment)
                for c in commands
            ]
            require(
                all(worker.stdout and worker.stdout.readline() for worker in workers),
                "a CPU set-up failed",
            )
            times += [float(worker.communicate("\n")[0]) for worker in workers]
    return times


def _measure(a: Any, b: Any, kind: str, options: Options, one_core: float) -> None:
    from gpu_timing import synchronized_ms

    m, setup = wall_ms(lambda: getattr(warpla, kind)(a, **options))
    z = m @ b
    apply = synchronized_ms(lambda: m.matvec(b, out=z))
    result, solve = wall_ms(lambda: warpla.solve(a, b, preconditioner=m))
    residual = float(np.linalg.norm(b - a @ result.x) / np.linalg.norm(b))
    require(residual <= 1.001e-8, f"a residual of {residual:.2e}")
    call = ", ".join(f"{name}={value!r}" for name, value in options.items()).replace("'", '"')
    steps = f"{result.iterations}" + ("" if result.method == "cg" else f" ({result.method})")
    row(
        *(
            f"`{kind}({call})`",
            f"{m.nnz / a.nnz:.2f}",
            f"{setup:.1f}",
            f"{apply:.3f}",
            f"{one_core / apply:.0f}x",
        ),
        *(steps, f"{solve:.0f}", f"{setup + solve:.0f}"),
    )


def run() -> None:
    from problems import SOLVE_SUITE, xp

    a = SOLVE_SUITE["diffusion7"]()
    b = xp.random.RandomState(0).rand(a.shape[0])
    heading(
        "Preconditioners for diffusion7: ms",
        *("Preconditioner", "Entries / A's", "Set-up", "Apply", "Over one CPU core"),
        *("Iterations", "Solve", "Total"),
    )
    for (kind, options), one_core in zip(VARIANTS, _times_on_one_core(a.get()), strict=True):
        _measure(a, b, kind, options, one_core)


if __name__ == "__main__":
    _on_one_core(sys.argv[1], int(sys.argv[2]))
