import ctypes
import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import warpla
from numpy.testing import assert_allclose, assert_array_equal


def residual(a, x, b):
    return np.linalg.norm(b - a @ x) / np.linalg.norm(b)


@pytest.mark.parametrize("method", ["auto", "bicgstab", "gmres"])
@pytest.mark.parametrize("preconditioner", [None, "jacobi", "ilu", "auto"])
def test_the_result_matches_a_direct_solve(device, system, method, preconditioner):
    a, b = system
    result = warpla.solve(a, b, method=method, preconditioner=preconditioner, device=device)
    assert (result.converged, result.reason, result.device) == (True, "converged", device)
    assert result.method == method.replace("auto", "bicgstab")
    assert result.preconditioner == (preconditioner or "none").replace("auto", "ilu")
    assert result.residual == pytest.approx(residual(a, result.x, b), rel=1e-4)
    assert len(result.history) == result.iterations + 1
    assert_allclose(result.x, sla.spsolve(a, b), atol=1e-7)


def test_cg_takes_scipys_steps(device):
    a, b = warpla.gallery("diffusion2d:12").to_scipy(), np.ones(144)
    expected = [1.0]
    jacobi = sp.diags_array(1 / a.diagonal())
    sla.cg(a, b, M=jacobi, maxiter=20, callback=lambda x: expected.append(residual(a, x, b)))
    result = warpla.solve(a, b, preconditioner="jacobi", device=device)
    assert result.method == "cg"
    assert_allclose(result.history[:21], expected, rtol=1e-7)


def test_a_missed_tolerance_raises_with_the_best_iterate(device):
    a, b = warpla.gallery("poisson2d:64", dtype="float32", device=device), np.ones(4096, "f")
    with pytest.raises(np.linalg.LinAlgError, match="stagnation") as caught:
        warpla.solve(a, b, rtol=1e-6)
    result = pickle.loads(pickle.dumps(caught.value)).result
    assert isinstance(caught.value, warpla.ConvergenceError)
    assert (result.converged, result.x.dtype) == (False, np.float32)
    assert result.residual == pytest.approx(
        residual(a.to_scipy(), result.x.astype("d"), b), rel=1e-3
    )
    assert warpla.solve(a, b, maxiter=2, check=False).reason == "maxiter"


def test_one_setup_serves_several_solves(device, system):
    a, b = system
    kept = a.copy()
    solver = warpla.Solver(a, rtol=1e-3, device=device)
    a.data[:] = np.nan
    rough = solver.solve(b)
    assert 1e-8 < rough.residual <= 1e-3
    assert solver.solve(b, x0=rough.x).iterations == 0
    assert solver.solve(b, rtol=0, atol=1e-9).residual * np.linalg.norm(b) <= 1e-9
    assert residual(kept, solver.solve((1 + 2j) * b, rtol=1e-9).x, (1 + 2j) * b) <= 1e-9
    in_place = b.copy()
    assert solver.solve(in_place, out=in_place).x is in_place
    assert_array_equal(in_place, rough.x)
    with ThreadPoolExecutor(4) as pool:
        assert all(np.array_equal(r.x, rough.x) for r in pool.map(solver.solve, [b] * 8))


@pytest.mark.parametrize("ordering", ["natural", "multicolor"])
def test_factors_reproduce_the_matrix_on_its_pattern(device, system, ordering):
    a, r = system
    m = warpla.ilu(a, ordering=ordering, precision="full", safeguards=False, device=device)
    lower, upper, rows, columns, row_scale, column_scale = m.factors()
    target = (row_scale[:, None] * a.toarray() * column_scale)[rows][:, columns]
    assert_allclose((lower @ upper).toarray() * (target != 0), target, atol=1e-13)
    assert_allclose(lower @ (upper @ (m @ r)[columns]), r[rows])
    assert (m.nnz, m.summary.ordering, m.device) == (a.nnz, ordering, device)


def test_repairs_are_reported_and_zero_pivots_named(device):
    swap = sp.csr_array([[0.0, 1], [1, 0]])
    result = warpla.solve(swap, [1, 0], preconditioner="ilu", device=device)
    assert_allclose(result.x, [0, 1], atol=1e-12)
    assert (result.ilu.matched_rows, result.ilu.shifted_pivots) == (2, 0)
    with pytest.raises(warpla.ZeroPivotError, match="row 0") as caught:
        warpla.ilu(swap, safeguards=False, device=device)
    assert caught.value.row == 0


@pytest.mark.parametrize("make", [warpla.ilu, warpla.jacobi])
def test_a_preconditioner_serves_other_types(device, system, make):
    a, b = system
    narrow = make(a.astype("f"), device=device)
    assert_allclose(narrow @ (1j * b), 1j * (make(a, device=device) @ b), rtol=1e-4, atol=1e-6)
    for rhs in b, 1e-200 * b, (1 - 1j) * b:
        assert warpla.solve(a, rhs, preconditioner=narrow).converged
    assert warpla.solve(a.astype("f"), b.astype("f"), preconditioner=make(a)).x.dtype == np.float32


def test_own_operators_get_arrays_like_b(device, system):
    a, b = system
    seen = []

    def matvec(x):
        seen.append(x)
        return a @ x

    operator = SimpleNamespace(shape=a.shape, dtype=a.dtype, matvec=matvec)
    inverse = sla.LinearOperator(a.shape, sla.splu(a.tocsc()).solve)
    assert warpla.solve(a, b, preconditioner=inverse, device=device).iterations == 1
    for preconditioner in "auto", inverse, warpla.ilu(a, device=device):
        result = warpla.solve(operator, b, preconditioner=preconditioner, device=device)
        assert residual(a, result.x, b) <= 1e-8
    assert all(type(x) is np.ndarray and x.shape == b.shape for x in seen)
    assert_allclose(seen[0], b / np.linalg.norm(b))


def test_a_solver_kept_on_its_own_operator_is_collected():
    class Doubling:
        shape, dtype = (2, 2), float

        def matvec(self, x):
            return 2 * x

    owner = Doubling()
    owner.solver = warpla.Solver(owner)
    assert_allclose(owner.solver.solve([2, 4]).x, [1, 2])
    alive = weakref.ref(owner)
    del owner
    gc.collect()
    assert alive() is None


def test_callbacks_watch_stop_and_raise(device, system):
    a, b = system
    calls = []
    options = {"preconditioner": None, "device": device, "check": False}
    result = warpla.solve(a, b, callback=lambda *call: calls.append(call), **options)
    assert calls[-1] == (result.iterations, result.history[-1])
    assert warpla.solve(a, b, callback=lambda step, _: step >= 2, **options).reason == "callback"
    with pytest.raises(ZeroDivisionError):
        warpla.solve(a, b, callback=lambda *_: 1 / 0, **options)


def operator(matvec):
    return SimpleNamespace(shape=(200, 200), dtype=float, matvec=matvec)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"b": np.ones(3)}, ValueError, r"b must have the shape \(200,\)"),
        ({"b": np.where(np.arange(200) == 7, np.nan, 1)}, ValueError, "b holds NaN.* row 7"),
        ({"x0": np.full(200, np.inf)}, ValueError, "x0 holds"),
        ({"A": sp.eye_array(200, 3)}, ValueError, "square"),
        ({"A": sp.eye_array(200) * np.nan}, ValueError, "row 0, column 0"),
        ({"A": operator(lambda x: x[:3])}, ValueError, "A.matvec"),
        ({"A": operator(lambda x: 1j * x)}, TypeError, "complex"),
        ({"A": operator(lambda x: x * np.nan)}, np.linalg.LinAlgError, "breakdown|divergence"),
        ({"method": "lsqr"}, ValueError, "choose from"),
        ({"method": None}, TypeError, "method"),
        ({"preconditioner": "sor"}, ValueError, "choose from"),
        ({"preconditioner": print}, TypeError, "shape"),
        ({"preconditioner": sla.aslinearoperator(np.eye(3))}, ValueError, "3 x 3"),
        ({"rtol": -1}, ValueError, "rtol"),
        ({"maxiter": -1}, ValueError, "maxiter"),
        ({"maxiter": 1.5}, TypeError, "maxiter"),
        ({"restart": 0}, ValueError, "restart"),
        ({"callback": 3}, TypeError, "callable"),
    ],
)
def test_bad_input_raises_both_kinds_of_error(device, system, options, kind, message):
    with pytest.raises(kind, match=message) as caught:
        warpla.solve(**{"A": system[0], "b": system[1], "device": device, **options})
    assert isinstance(caught.value, warpla.Error)


def test_ctrl_c_interrupts_a_solve(device):
    # Without the interrupt, this would take 50,000 steps on 100,000 rows.
    n = 100_000
    a = warpla.gallery(f"poisson1d:{n}", device=device)
    solver = warpla.Solver(a, preconditioner=None)
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        solver.solve(np.ones(n))
    assert solver.solve(np.ones(n), maxiter=3, check=False).iterations == 3


def test_the_cpu_result_does_not_depend_on_the_thread_count():
    program = """
import hashlib, numpy as np, warpla
for name in "diffusion3d:55", "convection3d:40":
    a = warpla.gallery(name, device="cpu")
    print(hashlib.sha256(warpla.solve(a, np.ones(a.shape[0])).x).hexdigest())
"""
    run = [sys.executable, "-c", program]
    outputs = {
        subprocess.check_output(run, env=os.environ | {"WARPLA_NUM_THREADS": n}) for n in "15"
    }
    assert len(outputs) == 1


def test_solves_leak_no_device_memory(shim, system):
    in_use = ctypes.CDLL(os.environ["WARPLA_NVRTC"]).shim_bytes_in_use
    before = in_use()
    for method in "cg", "bicgstab", "gmres":
        warpla.solve(*system, method=method, maxiter=70, check=False, device="cuda")
    assert in_use() <= before
