"""Cholesky factors, their solves, and matrices that several members share, against NumPy."""

from fractions import Fraction

import numpy as np
import pytest
from conftest import REAL_GPU
from numpy.testing import assert_allclose, assert_array_equal
from warpla import batched

RANDOM = np.random.default_rng(5)


def normal(shape, dtype):
    parts = RANDOM.standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def definite(count, n, dtype):
    a = normal((count, n, 2 * n), dtype)
    return a @ a.conj().swapaxes(-1, -2) + np.eye(n, dtype=dtype)


def cases():
    if REAL_GPU:
        sizes = 1, 2, 3, 7, 12, 19, 25, 32, 40, 57, 96, 130
        return [(n, dtype) for n in sizes for dtype in "fdFD"]
    return [(3, "f"), (10, "d"), (5, "F"), (49, "D")]


@pytest.mark.parametrize(("n", "dtype"), cases())
def test_factors_and_their_solves(device, n, dtype):
    a = definite(37 if n < 20 else 3, n, dtype)
    tolerance = 30 * n * np.finfo(dtype).eps
    spoiled = np.where(np.tri(n, dtype=bool), a, np.nan)
    factors = batched.cholesky(spoiled, device=device)
    assert factors.dtype == a.dtype
    assert_allclose(factors, np.linalg.cholesky(a.astype("D")), atol=tolerance)
    assert not np.triu(factors, 1).any()
    spoiled = np.where(np.tri(n, dtype=bool), factors, np.nan)
    for shape in (n,), (len(a), n, 5):
        b = normal(shape, dtype)
        expected = np.linalg.solve(a.astype("D"), b.reshape(-1, n, 1) if b.ndim == 1 else b)
        found = batched.cholesky_solve(spoiled, b, device=device)
        assert_allclose(found.reshape(expected.shape), expected, atol=tolerance)


def test_a_status_names_the_first_minor_that_fails(device):
    a = definite(6, 3, "d")
    a[1] = np.diag([1, -1, 1])
    a[2] = np.outer([0.1, 0.7, 0.3], [0.1, 0.7, 0.3]) + np.diag([0, 0, 1])
    a[3, 2, 0] = np.inf
    a[4] = 0
    factors, info = batched.cholesky_ex(a, device=device)
    assert_array_equal(info, [0, 2, 2, -1, 1, 0])
    assert np.isnan(factors[1:5]).all()
    assert_allclose(factors[[0, 5]], np.linalg.cholesky(a[[0, 5]]))
    with pytest.raises(batched.SingularMatrixError, match="3 not positive definite") as caught:
        batched.cholesky(a, device=device)
    assert list(caught.value.indices) == [1, 2, 3, 4]

    factors[1], factors[2] = np.diag([1, 0, 1]), np.diag([1, np.inf, 1])
    x, info = batched.cholesky_solve_ex(factors, np.ones(3), device=device)
    assert_array_equal(info, [0, 1, -1, -1, -1, 0])
    assert np.isnan(x[1:5]).all()


def test_the_units_of_the_unknowns_do_not_matter(device):
    a, units = definite(4, 3, "f"), np.float32([1e-15, 1, 1e15])
    factors = batched.cholesky(a * units * units[:, None], device=device)
    assert_allclose(factors / units[:, None], np.linalg.cholesky(a), atol=1e-5)


@pytest.mark.parametrize(("n", "dtype"), [case for case in cases() if case[0] > 2])
def test_a_solution_with_no_correct_digit_is_refused(device, n, dtype):
    """The least eigenvalue falls to below rounding, and its eigenvector hides it from pivots."""
    count = 300 if device == "cpu" or REAL_GPU else 24 if n < 20 else 4
    eps = np.finfo(dtype).eps
    basis = np.linalg.qr(normal((count, n, n), np.promote_types(dtype, "d")))[0]
    spectrum = np.ones((count, 1, n))
    spectrum[:, 0, 0] = least = np.geomspace(1e5 * eps, eps / 10, count)
    units = 2.0 ** RANDOM.integers(-20, 20, (count, n, 1))
    unit = (basis * spectrum) @ basis.conj().swapaxes(-1, -2)
    b = normal((count, n, 1), dtype)
    expected = (basis / spectrum) @ basis.conj().swapaxes(-1, -2) @ b
    a = (unit * units * units.swapaxes(-1, -2)).astype(dtype)
    factors, _ = batched.cholesky_ex(a, device=device)
    x, info = batched.cholesky_solve_ex(factors, (b * units).astype(dtype), device=device)
    errors = np.linalg.norm(x * units - expected, axis=(1, 2)) / np.linalg.norm(
        expected, axis=(1, 2)
    )
    assert (errors[info == 0] < 0.75).all()
    assert np.isnan(x[info != 0]).all()
    assert not info[least > 4 * n**0.5 * eps].any()


@pytest.mark.parametrize(("dtype", "first_refused"), [("f", 7), ("d", 13)])
def test_hilbert_matrices_are_refused_from_the_same_size_as_by_lu(device, dtype, first_refused):
    for n in first_refused - 2, first_refused:
        hilbert = (1 / (np.arange(n) + np.arange(n)[:, None] + 1)).astype(dtype)
        factor, _ = batched.cholesky_ex(hilbert, device=device)
        _, info = batched.cholesky_solve_ex(factor, np.ones(n, dtype), device=device)
        assert (info != 0) == (n == first_refused)


def test_matrices_are_broadcast_along_any_axes(device):
    a, b = normal((3, 1, 2, 4, 4), "d"), normal((5, 1, 6, 1, 4, 2), "d")
    a[1, 0, 1] = 0
    x, info = batched.solve_ex(a, b, device=device)
    is_singular = np.broadcast_to(~a.any((-1, -2)), (5, 3, 6, 2))
    assert x.flags.c_contiguous
    assert_array_equal(info > 0, is_singular)
    assert_allclose(x[~is_singular], (np.linalg.pinv(a) @ b)[~is_singular], atol=1e-10)


@pytest.mark.parametrize(
    ("dtype", "a", "b"),
    [
        ("f", [[1e30, 0.5], [0.5, 1e-30]], [1e-32, 0]),
        ("f", [[1e20, 0.5], [0.5, 1e-20]], [1e-35, 0]),
        ("d", [[1e300, 0.5], [0.5, 1e-300]], [1e-200, 0]),
        ("f", [[1e-10, 5e9], [5e9, 1e30]], [1e20, 0]),
        ("f", [[2**-133, 2**-4], [2**-4, 2**126]], [2**-20, 0]),
    ],
)
def test_only_the_solution_need_be_in_range(device, dtype, a, b):
    a, b = np.array(a, dtype), np.array(b, dtype)
    (p, q), (_, r) = ([Fraction(float(it)) for it in row] for row in a)
    exact = [float(it * Fraction(float(b[0])) / (p * r - q * q)) for it in (r, -q)]
    x = batched.cholesky_solve(batched.cholesky(a, device=device), b, device=device)
    assert_allclose(x, np.array(exact).astype(dtype), rtol=1e-5)


@pytest.mark.parametrize("leading", [(), (1, 1), (3, 1), (50,), (3, 50)])
@pytest.mark.parametrize("columns", [1, 3])
def test_members_share_a_broadcast_matrix_but_not_their_faults(device, leading, columns):
    a = definite(np.prod(leading, dtype=int), 4, "d").reshape(*leading, 4, 4)
    b = normal((3, 50, 4, columns), "d")
    expected = np.linalg.solve(a, b)
    b[1, 7, 2, 0] = expected[1, 7] = np.nan
    for x, info in (
        batched.solve_ex(a, b, device=device),
        batched.cholesky_solve_ex(np.linalg.cholesky(a), b, device=device),
    ):
        assert_allclose(x, expected, atol=1e-14)
        assert_array_equal(info, np.where(np.isnan(expected[..., 0, 0]), -1, 0))


def test_a_shared_matrix_may_need_scaling_or_be_singular(device):
    a, b = normal((3, 1, 4, 4), "d"), normal((3, 9, 4, 2), "d")
    expected = np.linalg.solve(a, b)
    units = np.array([1e-90, 1, 1e70, 1e10])[:, None]
    a[1], b[1] = a[1] * units, b[1] * units
    a[2, 0, 3], expected[2] = a[2, 0, 0], np.nan
    x, info = batched.solve_ex(a, b, device=device)
    assert_allclose(x, expected, rtol=1e-9)
    assert_array_equal(info > 0, np.isnan(expected[..., 0, 0]))


def test_many_members_of_one_matrix_are_taken_in_pieces(device):
    count = 400_001 if REAL_GPU or device == "cpu" else 301
    a, b = normal((2, 1, 4, 4), "d") + 4 * np.eye(4), normal((2, count, 4, 1), "d")
    assert_allclose(a @ batched.solve(a, b, device=device), b, atol=1e-12)


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)])
def test_empty_batches(device, shape):
    assert batched.cholesky(np.ones(shape), device=device).shape == shape
    b = np.ones((*shape[:2], 2))
    assert batched.cholesky_solve(np.ones(shape), b, device=device).shape == b.shape


@pytest.mark.parametrize("dtype", ["d", "D"])
def test_gradients_agree_with_finite_differences(torch_on, dtype):
    torch, device = torch_on
    a, b = (
        torch.tensor(x, device=device, requires_grad=True)
        for x in (definite(2, 3, dtype), normal((4, 2, 3, 2), dtype))
    )
    factors = batched.cholesky(a).detach().requires_grad_()
    for check in torch.autograd.gradcheck, torch.autograd.gradgradcheck:
        assert check(lambda a: batched.cholesky((a + a.mH) / 2), (a,))
        assert check(batched.cholesky_solve, (factors, b))
