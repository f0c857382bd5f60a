"""PETSc's incomplete factorisations on a saved system, for `cpu_solve`. Run it under `mpiexec`.

It prints one line of JSON for each variant, with the time from an assembled matrix to the solution.
"""

import json
import sys
import time

import numpy as np
from petsc4py import PETSc

SETTINGS = "-ksp_type cg -ksp_norm_type unpreconditioned -ksp_rtol 1e-8 -pc_type bjacobi"


def main(path: str) -> None:
    saved, world = np.load(path), PETSc.COMM_WORLD
    offsets, n = saved["indptr"], len(saved["b"])
    first, end = (n * rank // world.size for rank in (world.rank, world.rank + 1))
    own = slice(offsets[first], offsets[end])
    csr = offsets[first : end + 1] - offsets[first], saved["indices"][own], saved["data"][own]
    a = PETSc.Mat().createAIJ(((end - first, n), (end - first, n)), csr=csr)
    x, b = a.createVecs()
    b.array[:] = saved["b"][first:end]
    for kind in "icc", "ilu":
        for levels in 0, 1, 2:
            PETSc.Options().insertString(
                f"{SETTINGS} -sub_pc_type {kind} -sub_pc_factor_levels {levels}"
            )
            times = []
            for _ in range(2):
                solver = PETSc.KSP().create()
                solver.setOperators(a)
                solver.setFromOptions()
                world.barrier()
                start = time.perf_counter()
                solver.solve(b, x)
                times.append(time.perf_counter() - start)
            facts = {
                "name": f"{kind.upper()}({levels})",
                "ms": 1e3 * min(times),
                "iterations": solver.getIterationNumber(),
                "residual": (b - a * x).norm() / b.norm(),
            }
            PETSc.Sys.Print(json.dumps(facts))


if __name__ == "__main__":
    main(sys.argv[1])
