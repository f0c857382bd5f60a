"""A solve and a Markov chain on several ranks, each of which builds only its own rows.

mpirun -n 4 python -m mpi4py ranks.py
"""

import numpy as np
import scipy.sparse as sp
import warpla
from mpi4py import MPI

comm, n = MPI.COMM_WORLD, 100_000
own = range(n * comm.rank // comm.size, n * (comm.rank + 1) // comm.size)


def band(below: float, middle: float, above: float) -> sp.csr_array:
    """This rank's rows of a tridiagonal matrix, with all the columns."""
    offsets = [own.start - 1, own.start, own.start + 1]
    return sp.diags_array([below, middle, above], offsets=offsets, shape=(len(own), n)).tocsr()


# An implicit time step of the heat equation. b and x are this rank's parts.
A = warpla.SparseMatrix(band(-50.0, 101.0, -50.0), comm=comm)
result = warpla.solve(A, np.ones(len(own)), preconditioner=warpla.ilu(A, overlap=1))

# A queue with arrivals at the rate 1.5 and services at the rate 1.
queue = warpla.markov.Chain(band(1.0, 0.0, 1.5), kind="ctmc", comm=comm)
length = queue.transient(1000, reward=np.array(own, float))

if comm.rank == 0:
    print(f"{result.iterations} iterations, residual {result.residual:.1e}")
    print(f"expected length {length.value:.4f} ± {length.error:.0e}")
