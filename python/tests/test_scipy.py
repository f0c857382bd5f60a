"""`warpla.scipy` beside SciPy itself."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import warpla
from numpy.testing import assert_allclose

METHODS = ["cg", "bicgstab", "gmres"]


@pytest.fixture
def definite():
    a = warpla.gallery("diffusion2d:9:0.5", device="cpu").to_scipy()
    return a, np.random.default_rng(0).random(81)


def both(name):
    return getattr(warpla.scipy, name), getattr(sla, name)


@pytest.mark.parametrize("name", [*METHODS, "minres", "spilu"])
def test_the_signatures_are_scipys(name):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()]
        for function in both(name)
    )
    assert ours == theirs


def test_scipys_own_tests_pass_but_for_the_known_differences(tmp_path):
    folder = Path(sla.__file__).parent / "_isolve/tests"
    files = [folder / "test_iterative.py", folder / "test_minres.py"]
    if not all(file.exists() for file in files):
        pytest.skip("this SciPy was installed without its tests")
    paths = [Path(__file__).parent, Path(warpla.__file__).parents[1], *sys.path]
    options = "-p", "scipy_stand_ins", "-p", "no:cacheprovider", "-c", os.devnull, "--noconftest"
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "--tb=short", "-W", "ignore", *options, *files],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert int(re.findall(r"(\d+) passed", finished.stdout)[-1]) >= 200


@pytest.mark.parametrize("name", METHODS)
def test_tolerances_of_infinity_and_none_are_scipys(name, definite):
    (a, b), solve = definite, both(name)[0]
    for tolerance in "rtol", "atol":
        x, info = solve(a, 1e-9 * b, b, **{tolerance: np.inf})
        assert info == 0
        assert_allclose(x, b)
    for atol in None, "legacy", -1, np.nan:
        with pytest.raises(ValueError, match="atol"):
            solve(a, b, atol=atol)


@pytest.mark.parametrize("name", METHODS)
def test_an_operators_psolve_is_the_default_preconditioner(name, definite):
    a, b = definite
    operator = sla.aslinearoperator(a)
    operator.psolve = sla.splu(a.tocsc()).solve
    x, info = both(name)[0](operator, b, maxiter=1, **({"restart": 1} if name == "gmres" else {}))
    assert info == 0
    assert_allclose(a @ x, b)


@pytest.mark.parametrize("name", METHODS)
def test_every_kind_of_argument(name, definite):
    (a, b), solve = definite, both(name)[0]
    inverse, factors = sp.diags_array(1 / a.diagonal()), warpla.scipy.spilu(a)
    bare = SimpleNamespace(shape=a.shape, matvec=lambda x: a @ x)
    for matrix in a, sp.csc_matrix(a), a.toarray(), sla.aslinearoperator(a), bare:
        for m in (
            None,
            inverse,
            inverse.toarray(),
            factors,
            sla.LinearOperator(a.shape, factors.solve),
        ):
            x, info = solve(matrix, b[:, None], "Mb", M=m)
            assert (info, x.shape) == (0, (81,))
            assert np.linalg.norm(b - a @ x) <= 1e-5 * np.linalg.norm(b)
    x, info = solve([[2, 0], [0, 4]], [2, 2], x0=[1, 1], rtol=0, atol=1e-12)
    assert_allclose([*x, info], [1, 0.5, 0])
    assert_allclose(solve(a, 0 * b, b)[0], 0)
    assert solve(a.astype("f"), b.astype("F"), rtol=1e-4)[0].dtype == np.complex64


@pytest.mark.parametrize(
    ("name", "options"),
    [("cg", {}), ("bicgstab", {})]
    + [("gmres", {"restart": 3, "callback_type": kind}) for kind in ("x", "pr_norm", "legacy")],
)
def test_callbacks_maxiter_and_the_last_iterate_are_scipys(name, options, definite, device):
    a, b = definite
    # The first steps of CG raise this residual, so the best iterate would be another one.
    for limit in 1, 7:
        outcomes = []
        for solve, matrix in zip(
            both(name), (warpla.SparseMatrix(a, device=device), a), strict=True
        ):
            seen = []
            x, info = solve(
                matrix,
                b,
                maxiter=limit,
                callback=lambda x, seen=seen: seen.append(np.copy(x)),
                **options,
            )
            outcomes.append((x, info, seen))
        for ours, theirs in zip(*outcomes, strict=True):
            assert_allclose(ours, theirs, rtol=1e-7)


def test_gmres_calls_back_after_a_short_last_cycle_and_warns_like_scipy(definite):
    seen = []
    x, _ = warpla.scipy.gmres(*definite, restart=81, callback=seen.append, callback_type="x")
    assert_allclose(seen, [x])
    with pytest.warns(DeprecationWarning, match="callback_type"):
        warpla.scipy.gmres(*definite, callback=seen.append)
    with pytest.raises(ValueError, match="callback_type"):
        warpla.scipy.gmres(*definite, callback_type="y")
    with pytest.raises(ZeroDivisionError):
        warpla.scipy.cg(*definite, callback=lambda _: 1 / 0)


def test_a_breakdown_has_a_negative_code():
    for solve in both("bicgstab"):
        assert solve(np.array([[0.0, 1], [1, 0]]), np.array([1.0, 0]))[1] < 0


def test_spilu_spends_its_fill_where_it_is_needed():
    a, b = warpla.gallery("convection2d:20", device="cpu").to_scipy(), np.ones(400)
    assert_allclose(a @ warpla.scipy.spilu(a, drop_tol=0).solve(b), b)


def test_spilu_factors_an_indefinite_matrix_as_it_is():
    helmholtz = warpla.gallery("poisson2d:12", device="cpu").to_scipy() - sp.eye_array(144)
    for a in helmholtz, sp.csc_array([[1.0, 2], [2, 1]]):
        b = np.ones(a.shape[0])
        assert_allclose(a @ warpla.scipy.spilu(a, drop_tol=0, fill_factor=50).solve(b), b)


def test_lobpcg_takes_our_matrices_and_preconditioners(definite):
    a, x = definite[0], np.random.default_rng(0).random((81, 2))
    for m in warpla.ilu(a), warpla.scipy.spilu(a):
        values, _ = sla.lobpcg(warpla.SparseMatrix(a), x.copy(), M=m, largest=False, maxiter=99)
        assert_allclose(values, np.linalg.eigvalsh(a.toarray())[:2])


@pytest.mark.parametrize("permc_spec", [None, "NATURAL", "COLAMD"])
def test_spilu_has_superlus_attributes(system, permc_spec):
    random = np.random.default_rng(1)
    a = sp.csc_array(
        sp.diags_array(10 ** random.uniform(-3, 3, 200) * (1 + 1j))
        @ system[0][random.permutation(200)]
    )
    lu = warpla.scipy.spilu(a, drop_tol=0, fill_factor=100, permc_spec=permc_spec)
    ones, every = np.ones(200), np.arange(200)
    rows, columns = (
        sp.csc_array((ones, (lu.perm_r, every))),
        sp.csc_array((ones, (every, lu.perm_c))),
    )
    assert abs(rows @ a @ columns - lu.L @ lu.U).max() <= 1e-12 * abs(a).max()
    assert (lu.shape, lu.nnz, lu.L.format) == (a.shape, lu.L.nnz + lu.U.nnz, "csc")
    assert_allclose(lu.L.diagonal(), 1)
    b = random.random((200, 2))
    for trans, matrix in ("N", a), ("T", a.T), ("H", a.conj().T):
        assert_allclose(matrix @ lu.solve(b, trans), b, atol=1e-7)
        assert_allclose(matrix @ lu.solve(b[:, 0], trans=trans), b[:, 0], atol=1e-7)
    assert warpla.scipy.spilu(a, drop_tol=0, fill_factor=2).nnz <= 2 * a.nnz + 3 * 200
