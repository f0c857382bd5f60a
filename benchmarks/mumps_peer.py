"""MUMPS on one system, in the environment that holds `python-mumps`.

    python benchmarks/mumps_peer.py FOLDER

It reads `a.npz` and `b.npy` there, writes `x.npy`, and prints the least time in milliseconds of
analysis, factorisation and solve, over two runs with each of two orderings.
"""

import sys
import time
from pathlib import Path

import mumps
import numpy as np
import scipy.sparse as sp


def main(folder: Path) -> None:
    a = sp.coo_matrix(sp.load_npz(folder / "a.npz"))
    b = np.load(folder / "b.npy")
    is_symmetric = (a != a.T).nnz == 0
    times = []
    for ordering in ["metis", "amf"] * 2:
        context = mumps.Context()
        context.set_matrix(a, symmetric=is_symmetric)
        start = time.perf_counter()
        context.factor(ordering=ordering)
        x = context.solve(b.copy())
        times.append(1e3 * (time.perf_counter() - start))
    np.save(folder / "x.npy", x)
    print(min(times))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
