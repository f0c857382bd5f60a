import copy
import gzip

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import warpla
from numpy.testing import assert_allclose, assert_array_equal


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil", "dense"])
@pytest.mark.parametrize("prepare", [True, False])
def test_every_scipy_format(device, format, prepare):
    dense = np.triu(np.arange(24.0).reshape(4, 6) % 5)
    given = dense if format == "dense" else sp.csr_matrix(dense).asformat(format)
    a = warpla.SparseMatrix(given, device=device, prepare=prepare)
    assert (a.shape, a.dtype, a.device) == ((4, 6), np.float64, device)
    assert_array_equal(a.to_scipy().toarray(), dense)
    assert_array_equal(a @ np.arange(6), dense @ np.arange(6))


def test_unsorted_rows_and_duplicates_are_summed_but_left_unchanged(device):
    arrays = np.array([1.0, 2, 3, 0]), np.array([2, 0, 2, 1]), np.array([0, 3, 4], np.int32)
    before = copy.deepcopy(arrays)
    for a in (
        warpla.SparseMatrix.from_csr(*arrays, shape=(2, 3), device=device),
        warpla.SparseMatrix(sp.csr_array(arrays, shape=(2, 3)), device=device),
    ):
        assert a.nnz == 3
        assert_array_equal(a.to_scipy().toarray(), [[2, 0, 4], [0, 0, 0]])
    assert all(map(np.array_equal, arrays, before))


@pytest.mark.parametrize(
    ("of_matrix", "of_vector", "expected"),
    [
        ("float32", "float32", "float32"),
        ("float32", "float64", "float64"),
        ("int8", "bool", "float64"),
        ("float64", "complex64", "complex128"),
        ("complex64", "float16", "complex64"),
        ("float64", ">f8", "float64"),
    ],
)
def test_types_are_promoted(device, of_matrix, of_vector, expected):
    a = warpla.SparseMatrix(np.array([[1, 2], [0, 3]], of_matrix), device=device)
    y = a @ np.ones(2, of_vector)
    assert (y.dtype, y.tolist()) == (expected, [3, 3])


def test_vectors_of_any_layout_and_out(device, system):
    a, x = system
    ours, expected = warpla.SparseMatrix(a, device=device), a @ x
    frozen = x.copy()
    frozen.flags.writeable = False
    for vector in np.repeat(x, 2)[::2], x[::-1].copy()[::-1], frozen, x.tolist():
        assert_allclose(ours @ vector, expected)
    assert (ours @ x[:, None]).shape == (200, 1)
    for out in np.full(200, np.nan), np.full(400, np.nan)[::2], x:
        assert ours.matvec(x, out=out) is out
        assert_allclose(out, expected)
    with pytest.raises(warpla.InputError, match="read-only"):
        ours.matvec(x, out=frozen)


@pytest.mark.parametrize("prepare", [True, False])
def test_transposes_serve_scipys_least_squares(device, system, prepare):
    a, b = (1 + 2j) * system[0][:, :120], system[1]
    ours = warpla.SparseMatrix(a, device=device, prepare=prepare)
    assert (ours.T.shape, ours.T.device, ours.T is ours.T) == ((120, 200), device, prepare)
    assert_allclose(ours.T @ b, a.T @ b)
    assert_allclose(ours.H @ b, a.conj().T @ b)
    assert_allclose(sla.aslinearoperator(ours) @ np.eye(120, 3), a[:, :3].toarray())
    x = sla.lsqr(ours, b.astype(complex), atol=1e-12, btol=1e-12)[0]
    assert_allclose(x, np.linalg.lstsq(a.toarray(), b, rcond=None)[0], atol=1e-9)


def test_alpha_and_beta(device, system):
    a, x = system
    ours, expected = warpla.SparseMatrix(a, device=device), 2 * (a @ x) - 3 * x
    assert_allclose(ours.matvec(x, alpha=2j), 2j * (a @ x))
    assert_allclose(ours.matvec(x, out=np.full(200, np.nan), alpha=2), 2 * (a @ x))
    for out in x.copy(), np.repeat(x, 2)[::2], x:
        assert_allclose(ours.matvec(x, out=out, alpha=2, beta=-3), expected)
    with pytest.raises(warpla.InputError, match="beta"):
        ours.matvec(x, beta=1)


def test_scipy_takes_a_matrix_and_a_preconditioner_as_operators(device, system):
    a, b = system
    x, info = sla.gmres(
        warpla.SparseMatrix(a, device=device), b, M=warpla.ilu(a, device=device), rtol=1e-10
    )
    assert info == 0
    assert_allclose(a @ x, b, atol=1e-8)


EYE = sp.eye_array(2, format="csr")
from_csr = warpla.SparseMatrix.from_csr


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: warpla.SparseMatrix("A.mtx"), TypeError, "not str"),
        (lambda: warpla.SparseMatrix(np.ones(3)), ValueError, "two dimensions"),
        (lambda: warpla.SparseMatrix(EYE.astype(np.longdouble)), TypeError, "convert"),
        (lambda: warpla.SparseMatrix(EYE, device="gpu"), ValueError, "unknown device"),
        (lambda: warpla.SparseMatrix(EYE, device="cuda:99"), RuntimeError, "cuda:99|driver"),
        (lambda: from_csr([1.0], [2], [0, 1], shape=(1, 2)), ValueError, "column index 2"),
        (lambda: from_csr([1.0], [0.5], [0, 1], shape=(1, 2)), TypeError, "integers"),
        (lambda: from_csr([1.0], [2**31 + 5], [0, 1], shape=(1, 2**32)), ValueError, "too large"),
        (lambda: from_csr([], [], [0], shape=(-1, 2)), ValueError, "rows"),
        (lambda: warpla.SparseMatrix(EYE) @ np.ones(3), ValueError, r"shape \(2,\)"),
        (lambda: warpla.SparseMatrix(EYE) @ ["a", "b"], TypeError, "type"),
        (lambda: warpla.SparseMatrix(EYE) @ np.ma.array([1, 2], mask=[0, 1]), TypeError, "masked"),
        (
            lambda: warpla.SparseMatrix(EYE).matvec([1, 2], out=np.ones(2, "f")),
            TypeError,
            "float64",
        ),
        (lambda: warpla.SparseMatrix(EYE).matvec([1, 2], out=[0.0, 0.0]), TypeError, "array"),
        (lambda: warpla.read_matrix("no/such.mtx"), FileNotFoundError, "no/such.mtx"),
        (lambda: warpla.read_matrix(__file__), ValueError, "line 1"),
        (lambda: warpla.gallery("poisson3d:0"), ValueError, "cells"),
    ],
)
def test_bad_input_raises_both_kinds_of_error(call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call()
    assert isinstance(caught.value, warpla.Error)


@pytest.mark.filterwarnings("ignore:The default value for `spmatrix`")
@pytest.mark.parametrize("layout", ["coordinate", "array"])
@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("field", ["integer", "real", "complex"])
def test_files_agree_with_scipys(tmp_path, layout, symmetry, field):
    lower = np.tril(np.random.default_rng(2).integers(-2, 3, (6, 6)), -1)
    lower = lower * {"integer": 1, "real": np.pi, "complex": np.pi + 1j / 3}[field]
    upper = {"general": 2 * lower, "symmetric": lower, "skew-symmetric": -lower}
    dense = lower + upper.get(symmetry, lower.conj()).T

    path = tmp_path / "a.mtx.gz"
    warpla.write_matrix(path, sp.csr_array(dense), layout=layout, field=field, symmetry=symmetry)
    assert gzip.decompress(path.read_bytes()).split()[2:5] == [
        w.encode() for w in (layout, field, symmetry)
    ]
    assert_array_equal(sp.csr_array(scipy.io.mmread(path)).toarray(), dense)

    path = tmp_path / "b.mtx"
    scipy.io.mmwrite(path, dense if layout == "array" else sp.coo_array(dense), symmetry=symmetry)
    assert_array_equal(warpla.read_matrix(path).to_scipy().toarray(), dense)


def test_devices_are_listed(device):
    listed = {info.device: info for info in warpla.devices()}
    assert listed[device].name
    assert listed[device].memory > 0
    assert (
        repr(warpla.gallery("poisson1d:3", device=device))
        == f"<SparseMatrix 3 x 3, 7 float64 entries, on {device}>"
    )
