"""What each rank runs for test_c_programs.py. The argument is a library with `world`."""

import sys

import numpy as np
import pytest
import scipy.sparse as sp
from c_library import Failure, Library
from mpi4py import MPI
from numpy.testing import assert_allclose
from scipy.sparse.linalg import spsolve

rank = MPI.COMM_WORLD.rank
c = Library()
c.ffi.cdef("warpla_ranks* world(void);")
ranks = c.ffi.dlopen(sys.argv[1]).world()

# The middle rank has no rows.
own = slice(*[0, 24, 24, 60][rank : rank + 2])
width = own.stop - own.start
random = np.random.default_rng(0)
dense = random.uniform(-1, 1, (60, 60)) * (random.random((60, 60)) < 0.05) + 8 * np.eye(60)
b = np.asfortranarray(random.random((60, 2)))
own_b = np.asfortranarray(b[own])

for form in "csr", "row_major", "column_major":
    order = "row_major" if form == "csr" else form
    rows = sp.csr_array(dense[own]) if form == "csr" else sp.bsr_array(dense[own], blocksize=(3, 3))
    matrix = c.matrix(rows, ranks=ranks, columns=width, types="ll", base=1, order=order)
    solver = c.solver(matrix, rtol=1e-12)
    for trans, op in (b"N", dense), (b"T", dense.T):
        assert_allclose(c.multiply(matrix, own_b, own_b, trans=trans), (op @ b)[own], atol=1e-13)
        x = c.solution(solver, own_b, x0=own_b, trans=trans)
        assert_allclose(x, np.linalg.solve(op, b)[own], atol=1e-10)

    rows.data **= 3
    c.update(matrix, rows, order)
    c.call("solver_update", solver, matrix, True)
    assert_allclose(c.solution(solver, own_b), spsolve(sp.csc_array(dense**3), b)[own], atol=1e-10)

# A failure on one rank is returned on all, which can then go on.
rows = sp.csr_array(dense[own])
with pytest.raises(Failure, match="INVALID_INPUT: on rank 2: values is null"):
    c.matrix(rows, ranks=ranks, columns=width, **({"values": c.ffi.NULL} if rank == 2 else {}))
with pytest.raises(Failure, match=r"NOT_FINITE: b holds NaN or infinity in row 24"):
    c.solve(solver, own_b * (np.nan if rank == 2 else 1))

# Its neighbour is then waiting for a halo.
observer = c.ffi.callback("int32_t(void*)", lambda _: rank == 0)
with pytest.raises(Failure, match=r"FAILED: .*the observer has failed"):
    c.solve(c.solver(matrix, preconditioner="none"), b[own, 0], observer=observer)
assert_allclose(c.solution(solver, own_b), np.linalg.solve(dense**3, b)[own], atol=1e-10)
