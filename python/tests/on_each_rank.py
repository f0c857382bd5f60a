"""What test_ranks.py has each rank check. The argument names the function."""

import os
import signal
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import warpla
from mpi4py import MPI
from numpy.testing import assert_allclose
from warpla import markov
from warpla._ranks import ranks_of, together

COMM = MPI.COMM_WORLD
IS_LAST = COMM.rank == COMM.size - 1
DEVICE = sys.argv[2:][COMM.rank % len(sys.argv[2:])]


def own_part(n):
    """Uneven, and from three ranks on the first is empty."""
    weights = np.array(
        [rank * rank // 2 for rank in range(COMM.size + 1)] if COMM.size > 1 else [0, 1]
    )
    return slice(*(int(end) for end in (n * weights // weights[-1])[COMM.rank : COMM.rank + 2]))


def whole(part):
    return np.concatenate(COMM.allgather(part))


def solves():
    a = warpla.gallery("convection2d:12", device="cpu").to_scipy()
    own, x = own_part(144), np.sin(np.arange(144))
    A, b = warpla.SparseMatrix(a[own], comm=COMM, device=DEVICE), a @ x
    assert (A.shape, A.nnz, A.local_rows) == (a.shape, a.nnz, range(144)[own])
    assert (A.to_scipy() != a[own]).nnz == 0
    assert_allclose(A @ x[own], b[own], atol=1e-14)
    # One rank's complex part makes the product complex on all.
    assert (A @ (x[own] * (1j if IS_LAST else 1))).dtype == np.complex128

    several = np.stack([x, b, x * x], axis=1)
    assert_allclose(A.T @ several[own], (a.T @ several)[own], atol=1e-13)
    assert_allclose(A.matvec(x[own], out=x[own].copy(), alpha=2, beta=3), (2 * b + 3 * x)[own])
    assert_allclose(warpla.solve(A, (a @ several)[own]).x, several[own], atol=1e-6)

    built = warpla.ilu(A, overlap=1), warpla.ilut(A), warpla.jacobi(A)
    for preconditioner in "auto", None, *built:
        result = warpla.solve(A, b[own], preconditioner=preconditioner)
        assert np.linalg.norm(b - a @ whole(result.x)) <= 1.001e-8 * np.linalg.norm(b)
    assert_allclose(warpla.solve(A, 1j * b[own], preconditioner=built[0]).x, 1j * x[own], atol=1e-6)

    for solve in warpla.scipy.bicgstab, warpla.scipy.gmres:
        found, info = solve(A, b[own], M=warpla.scipy.spilu(A), rtol=1e-10)
        assert_allclose([*found, info], [*x[own], 0], atol=1e-7)

    exact = warpla.ilu(A, levels=144, overlap=24, precision="full")
    solver = warpla.Solver(A, preconditioner=exact)
    solver.update(2 * a[own])
    result = solver.solve(b[own])
    assert result.iterations == 1
    assert_allclose(result.x, x[own] / 2, atol=1e-10)
    A.update_values(4 * a[own].data)
    exact.refactor(A)
    assert_allclose(exact @ b[own], x[own] / 4, atol=1e-10)
    # The ranks' parts differ in scale, and must not be rescaled apart on their way to another type.
    rising = x * 1.05 ** np.arange(144)
    narrow = warpla.SparseMatrix(4 * a[own].astype("f"), comm=COMM, device=DEVICE)
    for inverse in exact, warpla.ilu(narrow, levels=144, overlap=24):
        assert_allclose(inverse @ (4j * a @ rising)[own], 1j * rising[own], atol=1e-2)
    assert warpla.solve(A, (a @ rising)[own], preconditioner=inverse).iterations <= 2
    generated = warpla.gallery("convection2d:12", comm=COMM, device=DEVICE)
    assert_allclose(whole(generated @ x[generated.local_rows]), b, atol=1e-14)


def whole_matrix_solvers():
    a = warpla.gallery("diffusion2d:120", device="cpu").to_scipy()
    own, x = own_part(120**2), np.sin(np.arange(120**2))
    A, b = warpla.SparseMatrix(a[own], comm=COMM, device=DEVICE), a @ x
    alone = warpla.solve(a, b, preconditioner="amg", device="cpu")
    M = warpla.amg(A)
    for preconditioner in "amg", M:
        result = warpla.solve(A, b[own], preconditioner=preconditioner)
        assert result.iterations <= alone.iterations + 2
        assert_allclose(result.x, x[own], atol=1e-4)
    A.update_values(2 * a[own].data)
    M.refactor(A)
    assert warpla.solve(A, b[own], preconditioner=M).iterations <= alone.iterations + 2
    result = warpla.solve(A, b[own], method="direct", trans="T")
    assert (result.method, result.iterations) == ("direct", 1)
    assert result.summary["preconditioner"]["nnz"] > a.nnz / 2
    assert_allclose(result.x, x[own] / 2, atol=1e-9)
    assert ((A @ A).to_scipy() - 4 * (a @ a)[own]).power(2).sum() <= 1e-24 * (a @ a).power(2).sum()


#: A fair walk between two ends. From k it reaches N with probability k / N, in k (N - k) steps.
RUIN = """
dtmc
const int N;
module gambler
  k : [0..N] init 10;
  [] k > 0 & k < N -> 0.5 : (k' = k - 1) + 0.5 : (k' = k + 1);
  [] k = 0 | k = N -> true;
endmodule
rewards "steps" true : 1; endrewards
"""


def queries():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ruin.prism")
        path.write_text(RUIN)
        chain = markov.read(path, constants={"N": 40}, comm=COMM, device=DEVICE)
    assert chain.reach("k = 40").value == pytest.approx(0.25)
    assert chain.steady_state(target="k = 0").value == pytest.approx(0.75)
    assert chain.time_to("k = 0 | k = 40").value == pytest.approx(300)
    chances = whole(chain.reach("k = 40", all_states=True).values)
    assert_allclose(np.sort(chances), np.arange(41) / 40, atol=1e-9)
    expected = {
        "P=? [ F k = N ]": 0.25,
        "P=? [ F<=10 k = 0 ]": 0.5**10,
        'R{"steps"}=? [ F k = 0 | k = N ]': 300,
        "P=? [ F P>0.51 [ F k = N ] ]": 10 / 21,
        "filter(avg, P=? [ F k = N ])": 0.5,
    }
    for formula, value in expected.items():
        assert chain.check(formula).value == pytest.approx(value), formula


def interrupts():
    """The last rank alone gets Ctrl-C, at times that fall in set-ups and in iterations."""
    A = warpla.gallery("diffusion3d:40", comm=COMM, device=DEVICE)
    b = np.ones(len(A.local_rows))
    chain = markov.gallery("tandem:300", comm=COMM, device=DEVICE)

    # Some versions of NVRTC end the process at a Ctrl-C, so the kernels are compiled first.
    warpla.solve(A, b, preconditioner="amg")
    chain.transient(1.0)

    def solve_for_ever():
        while True:
            warpla.solve(A, b, preconditioner="amg")

    def sweep_for_ever():
        while True:
            chain.transient(1.0)

    for job in solve_for_ever, sweep_for_ever:
        for seconds in 0.01, 0.05, 0.2, 0.5:
            COMM.Barrier()
            if IS_LAST:
                threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)).start()
            # A signal between two calls is the program's own error, which this passes on too.
            with pytest.raises(KeyboardInterrupt):
                together(ranks_of(COMM), job)
    assert warpla.solve(A, b).converged


def communicators():
    """MPI has few of them, so warpla's copies must be freed, but not while any rank needs them."""
    kept = []
    first = COMM.Dup()
    for step in range(40):
        comm = COMM.Dup() if step % 2 else COMM.Split(IS_LAST, -COMM.rank)
        A = warpla.gallery("poisson2d:4", comm=comm, device=DEVICE)
        if step == 1 or (step == 3 and IS_LAST):
            kept.append(A)
        comm.Free()
    del A
    # MPI gives out the lowest handle that is free, so this counts the communicators.
    assert max(COMM.Dup().py2f() for _ in range(10)) - first.py2f() < 20
    assert warpla.solve(kept[0], np.ones(len(kept[0].local_rows))).converged


def rectangles():
    a = sp.random_array((40, 25), density=0.3, format="csr", rng=np.random.default_rng(1))
    own = own_part(40)
    # These are even, so a rank without rows still owns columns.
    columns = range(25 * COMM.rank // COMM.size, 25 * (COMM.rank + 1) // COMM.size)
    x = np.sin(np.arange(25))
    y = np.cos(np.arange(40))
    given = {"comm": COMM, "device": DEVICE, "local_columns": columns}
    rows = a[own]
    arrays = rows.data, rows.indices, rows.indptr
    for A in (
        warpla.SparseMatrix(rows, **given),
        warpla.SparseMatrix(warpla.SparseMatrix(rows), **given),
        warpla.SparseMatrix.from_csr(*arrays, shape=rows.shape, prepare=False, **given),
    ):
        assert (A.shape, A.local_rows, A.local_columns) == (a.shape, range(40)[own], columns)
        assert (A.T.local_rows, A.T.local_columns) == (columns, A.local_rows)
        assert (A.to_scipy() != rows).nnz == 0
        assert_allclose(A @ x[columns], (a @ x)[own], atol=1e-14)
        assert_allclose(A.T @ (1j * y[own]), 1j * (a.T @ y)[columns], atol=1e-14)
        A.update_values(2 * rows)
        assert_allclose(A.rmatvec(y[own]), 2 * (a.T @ y)[columns], atol=1e-14)

    with pytest.raises(warpla.InputError, match="must be square"):
        warpla.solve(A, y[own])
    with pytest.raises(warpla.InputError, match="local columns"):
        warpla.SparseMatrix(rows, comm=COMM)
    mistakes = [
        (range(columns.start, 24), warpla.InputError, "24 columns in all"),
        (range(columns.start, 26), warpla.InputError, "beyond"),
        (25, warpla.InputTypeError, "range of columns"),
    ]
    if COMM.size > 1:
        mistakes.append((range(len(columns)), warpla.InputError, "follow each other"))
        mistakes.append((None, warpla.InputError, "all ranks"))
    for wrong, error, message in mistakes:
        with pytest.raises(error, match=message):
            warpla.SparseMatrix(rows, comm=COMM, local_columns=wrong if IS_LAST else columns)
    with pytest.raises(warpla.InputError, match="needs comm"):
        warpla.SparseMatrix(a, local_columns=range(25))


def chains():
    n, own = 60, own_part(60)
    q = sp.diags_array([2.0, 1.0], offsets=[-1, 1], shape=(n, n)).tocsr()
    states = np.arange(n)
    given = {"kind": "ctmc", "initial": 50, "comm": COMM, "device": DEVICE}
    given |= {"labels": {"low": states[own] < 5, "ends": {0, n - 1}}, "rewards": {"k": states[own]}}
    generator = q.toarray() - np.diag(q.sum(axis=1))
    later, shares = sp.linalg.expm(20 * generator)[50], 0.5**states / (0.5**states).sum()
    mine = range(n)[own]
    for chain in (
        markov.Chain(q[own], **given),
        markov.Chain.from_chunks([q[own]], n_states=n, local_states=mine, **given),
    ):
        assert (chain.n_states, chain.n_transitions, chain.local_states) == (n, q.nnz, mine)
        assert list(np.flatnonzero(whole(chain.mask("ends")))) == [0, n - 1]
        assert_allclose(chain.apply(shares[own]), 0, atol=1e-15)
        assert_allclose(chain.apply(1j * shares[own]), 0, atol=1e-15)
        assert_allclose(chain.transient(20).value, later[own], atol=1e-12)
        assert chain.transient(20, reward="k").value == pytest.approx(later @ states, rel=1e-10)
    assert chain.steady_state(target="low").value == pytest.approx(shares[:5].sum(), rel=1e-6)
    assert_allclose(chain.steady_state().value, shares[own], atol=1e-6)


def errors():
    a, own = warpla.gallery("poisson2d:12", device="cpu").to_scipy(), own_part(144)
    A, b = warpla.SparseMatrix(a[own], comm=COMM, device=DEVICE), np.ones(144)[own]
    with pytest.raises(warpla.InputTypeError, match="not str"):
        warpla.SparseMatrix("rows" if IS_LAST else a[own], comm=COMM)
    with pytest.raises(warpla.InputError, match="b "):
        warpla.solve(A, b[IS_LAST:])
    with pytest.raises(warpla.InputError, match="levels"):
        warpla.ilu(A, levels=-IS_LAST)
    with pytest.raises(warpla.DeviceError):
        warpla.gallery("poisson2d:12", comm=COMM, device="cuda:99" if IS_LAST else "cpu")
    singular = a.copy()
    singular[143, 143] = 0
    with pytest.raises(warpla.ZeroPivotError) as caught:
        warpla.jacobi(warpla.SparseMatrix(singular[own], comm=COMM, device=DEVICE))
    assert caught.value.row == 143
    with pytest.raises(ZeroDivisionError):
        warpla.solve(A, b, callback=lambda *_: 0 / (not IS_LAST))
    with pytest.raises(warpla.ConvergenceError) as caught:
        warpla.solve(A, b, maxiter=1)
    assert caught.value.result.x.shape == b.shape

    def chunks():
        if IS_LAST:
            raise KeyError("no such chunk")
        yield from ()

    with pytest.raises(KeyError, match="no such chunk"):
        markov.Chain.from_chunks(chunks(), n_states=9, kind="ctmc", comm=COMM)
    with pytest.raises(warpla.OutOfMemoryError):
        warpla.ilu(A, levels=9, memory_budget=10 if IS_LAST else None)
    if COMM.size > 1:
        unlike = warpla.ilu(A), warpla.ilu(A, overlap=1)
        with pytest.raises(warpla.InputError, match="all ranks"):
            warpla.solve(A, b, preconditioner=unlike[IS_LAST])
        with pytest.raises(warpla.InputError, match="all ranks"):
            warpla.solve(A, b, near_nullspace=b[:, None] if IS_LAST else None)
        with pytest.raises(warpla.InputError, match="all ranks"):
            warpla.amg(A, coarsening="classical" if IS_LAST else "aggregation")
        with pytest.raises(warpla.InputError, match="all ranks"):
            warpla.cpr(A, block_size=2, pressure=int(IS_LAST))
        with pytest.raises(warpla.InputError, match="all ranks"):
            unlike[1] @ np.ones((len(b), 1 + IS_LAST))
    assert warpla.solve(A, b).converged


globals()[sys.argv[1]]()
