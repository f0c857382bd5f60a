"""PETSc's CG on a saved system, with each of some variants of its options. See `petsc_peer.py`.

It prints one line of JSON for each variant, with the time from an assembled matrix to the solution.
"""

import json
import sys
import time

import numpy as np
from petsc4py import PETSc

SETTINGS = "-ksp_type cg -ksp_norm_type unpreconditioned -ksp_rtol 1e-8"


def main(path: str, variants: dict[str, str]) -> None:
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
    for name, options in variants.items():
        PETSc.Options().clear()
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
        residual = (b - a * x).norm() / b.norm()
        facts = {"name": name, "ms": 1e3 * min(times), "iterations": iterations}
        PETSc.Sys.Print(json.dumps(facts | {"residual": residual}))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
