"""PETSc's CG on a saved system, with some options. See `petsc_peer.py`.

It prints a line of JSON, with the time from an assembled matrix to the solution.
"""

import json
import sys
import time

import numpy as np
from petsc4py import PETSc

SETTINGS = "-ksp_type cg -ksp_norm_type unpreconditioned -ksp_rtol 1e-8"
#: A solve that takes longer than this is timed only once.
REPEATED_SECONDS = 10


def _longest(seconds: float) -> float:
    """The greatest among all ranks."""
    return float(PETSc.Vec().createWithArray([seconds]).max()[1])


def main(path: str, options: str) -> None:
    saved = np.load(path)
    world = PETSc.COMM_WORLD
    offsets = saved["indptr"]
    n = len(saved["b"])
    block = int(saved.get("block_size", 1))
    first, end = (n // block * rank // world.size * block for rank in (world.rank, world.rank + 1))
    own = slice(offsets[first], offsets[end])
    csr = offsets[first : end + 1] - offsets[first], saved["indices"][own], saved["data"][own]
    a = PETSc.Mat().createAIJ(((end - first, n), (end - first, n)), bsize=block, csr=csr)
    a.setOption(PETSc.Mat.Option.SPD, True)
    if "coordinates" in saved:
        points = saved["coordinates"][first // block : end // block]
        vector = PETSc.Vec().createWithArray(points.ravel(), bsize=block)
        a.setNearNullSpace(PETSc.NullSpace().createRigidBody(vector))
    x, b = a.createVecs()
    b.array[:] = saved["b"][first:end]
    PETSc.Options().insertString(f"{SETTINGS} {options}")
    times = []
    for _ in range(2):
        solver = PETSc.KSP().create()
        solver.setOperators(a)
        solver.setFromOptions()
        world.barrier()
        start = time.perf_counter()
        solver.solve(b, x)
        times.append(time.perf_counter() - start)
        iterations = solver.getIterationNumber()
        solver.destroy()
        if _longest(times[0]) > REPEATED_SECONDS:
            break
    residual = (b - a * x).norm() / b.norm()
    facts = {"ms": 1e3 * min(times), "iterations": iterations}
    PETSc.Sys.Print(json.dumps(facts | {"residual": residual}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
