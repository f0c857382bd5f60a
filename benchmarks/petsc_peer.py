"""Running `petsc_solve.py` in PETSc's own environment, which PETSC_PREFIX names."""

import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from engineering import System


def solve(system: System, variants: dict[str, str]) -> list[dict[str, Any]]:
    """CG with each variant's options, on a rank for each of warpla's threads."""
    prefix = Path(os.environ["PETSC_PREFIX"])
    ranks = os.environ.get("WARPLA_NUM_THREADS", str(len(os.sched_getaffinity(0))))
    script = Path(__file__).with_name("petsc_solve.py")
    a = system.a
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "system.npz"
        np.savez(
            path, indptr=a.indptr, indices=a.indices, data=a.data, b=system.b, **system.hints()
        )
        launch: list[Any] = [prefix / "bin/mpiexec", "-n", ranks, prefix / "bin/python"]
        settings = {"OMP_NUM_THREADS": "1", "OMPI_MCA_btl": "self,vader"}  # shared memory, not TCP
        command = [*launch, script, path, json.dumps(variants)]
        printed = subprocess.check_output(command, env=os.environ | settings)
    return [json.loads(line) for line in printed.splitlines()]
