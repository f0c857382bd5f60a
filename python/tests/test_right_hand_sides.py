"""Several right-hand sides in one call."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import warpla
from numpy.testing import assert_allclose, assert_array_equal
from test_auto import slow_to_iterate_on
from test_command import report

ROWS = 72
WIDE_ROWS = 258


def band(symmetric, dtype=float, rows=ROWS, reach=18):
    """The default rows are long enough for right-hand sides to share their passes on a GPU."""
    random = np.random.default_rng(1)
    values = random.uniform(-1, 1, (rows, rows)).astype(dtype)
    if np.dtype(dtype).kind == "c":
        values += 1j * random.uniform(-1, 1, (rows, rows))
    distance = abs(np.subtract.outer(np.arange(rows), np.arange(rows)))
    kept = (distance < reach) & (random.random(values.shape) < 0.7)
    a = values * kept
    a = (a + a.conj().T) / 2 if symmetric else a
    return sp.csr_array(a + np.diag(0.45 * abs(a).sum(axis=1) + 1))


def wide_band(symmetric, dtype=float):
    """Its rows are long enough for two right-hand sides to share their passes on the CPU."""
    return band(symmetric, dtype, rows=WIDE_ROWS, reach=150)


def columns(count, dtype=float, rows=ROWS):
    return np.random.default_rng(2).normal(size=(rows, count)).astype(dtype)


def exact(a, b):
    return np.linalg.solve(a.toarray(), b)


@pytest.mark.parametrize(
    ("method", "preconditioner"),
    [
        ("cg", "jacobi"),
        ("cg", {"type": "ilu", "ordering": "multicolor", "precision": "single"}),
        ("cg", {"type": "chebyshev", "degree": 2}),
        ("minres", {"type": "ilu", "ordering": "multicolor"}),
        ("bicgstab", None),
        ("bicgstab", {"type": "ilu", "ordering": "multicolor", "block_size": 3}),
        ("gmres", {"type": "chebyshev", "inner": {"type": "ilu", "ordering": "multicolor"}}),
        ("gmres", {"type": "schwarz", "subdomains": 2, "overlap": 1, "inner": "jacobi"}),
    ],
    ids=str,
)
def test_each_column_takes_the_steps_of_its_own_solve(device, method, preconditioner):
    a, b = band(symmetric=method in ("cg", "minres")), columns(5)
    # These two are done long before the others, or at once.
    b[:, 1], b[:, 3] = a @ np.eye(ROWS)[0], 0
    solver = warpla.Solver(
        a, method=method, preconditioner=preconditioner, restart=3, device=device
    )
    result = solver.solve(b)
    assert result.converged
    assert result.x.shape == b.shape
    assert_allclose(result.x, exact(a, b), atol=1e-7)
    for column in 0, 1, 3:
        alone, own = solver.solve(b[:, column]), result.right_hand_sides[column]
        assert abs(own.iterations - alone.iterations) <= 1
    assert result.iterations == max(own.iterations for own in result.right_hand_sides)
    residuals = np.linalg.norm(b - a @ result.x, axis=0)[[0, 1, 2, 4]]
    expected = max(residuals / np.linalg.norm(b, axis=0)[[0, 1, 2, 4]])
    assert result.residual == pytest.approx(expected, rel=1e-3)
    assert_array_equal(solver.solve(b).x, result.x)


@pytest.mark.parametrize("count", [1, 2, 16, 19])
@pytest.mark.parametrize(
    "options",
    [
        {"ordering": "multicolor"},
        {"ordering": "natural"},
        {"ordering": "tiles", "block_size": 2},
        {"subdomains": 3, "overlap": 1},
    ],
    ids=str,
)
def test_factors_serve_any_number_of_columns(options, count):
    a, b = wide_band(symmetric=False), columns(count, rows=WIDE_ROWS)
    result = warpla.solve(a, b, preconditioner={"type": "ilu", **options}, device="cpu")
    assert_allclose(result.x, exact(a, b), atol=1e-7)
    assert len(result.right_hand_sides) == (count if count > 1 else 0)


@pytest.mark.parametrize("prepare", [False, True])
@pytest.mark.parametrize(
    ("method", "dtype", "trans"),
    [
        ("cg", float, "N"),
        ("minres", complex, "N"),
        ("bicgstab", complex, "H"),
        ("gmres", float, "T"),
    ],
)
def test_each_method_shares_long_rows_on_the_cpu(method, dtype, trans, prepare):
    a = wide_band(symmetric=trans == "N", dtype=dtype)
    b = columns(7, dtype, rows=WIDE_ROWS)
    matrix = warpla.SparseMatrix(a, device="cpu", prepare=prepare)
    ilu = {"type": "ilu", "ordering": "multicolor", "precision": "single"}
    result = warpla.solve(matrix, b, method=method, trans=trans, preconditioner=ilu)
    assert_allclose(result.x, exact(a.conj().T, b), atol=1e-7)


@pytest.mark.parametrize("trans", ["N", "T", "H"])
def test_complex_and_transposed_systems(device, trans):
    a, b = band(symmetric=False, dtype=complex), columns(4) + 1j * columns(4)[::-1]
    ilu = {"type": "ilu", "ordering": "multicolor"}
    result = warpla.solve(a, b, trans=trans, preconditioner=ilu, device=device)
    assert_allclose(result.x, exact({"N": a, "T": a.T, "H": a.conj().T}[trans], b), atol=1e-7)


def test_each_column_is_held_to_its_own_norm_and_each_row_to_its_unit(device):
    units = 10.0 ** np.random.default_rng(3).integers(-9, 9, ROWS)
    a, b = band(symmetric=False), columns(3) * [1e-30, 1, 1e30]
    scaled = sp.csr_array(sp.diags_array(units) @ a)
    result = warpla.solve(scaled, units[:, None] * b, preconditioner="jacobi", device=device)
    assert_allclose(result.x / [1e-30, 1, 1e30], exact(a, columns(3)), atol=1e-6)


def test_a_grid_and_an_operator_take_columns_too(device):
    a = warpla.gallery("poisson2d:6", device=device)
    b = np.asfortranarray(columns(3)[:36])
    expected = exact(a.to_scipy(), b)
    assert_allclose(warpla.solve(a, b).x, expected, atol=1e-7)

    def matvec(x):
        assert x.shape == (36,)
        return a @ x

    operator = sla.LinearOperator(a.shape, matvec, dtype=float)
    assert_allclose(warpla.solve(operator, b, method="cg", device=device).x, expected, atol=1e-7)


def test_an_earlier_solve_changes_no_bit():
    grid = warpla.gallery("poisson1d:12", device="cpu").to_scipy() + 3 * sp.eye_array(12)
    a = sp.csr_array(sp.kron(grid, grid))
    b = np.random.default_rng(6).normal(size=(144, 16))
    solver = warpla.Solver(a, preconditioner={"type": "ilu", "ordering": "multicolor"})
    before = [solver.solve(b[:, :count]).x for count in (2, 9)]
    solver.solve(b, callback=lambda *_: not str(solver))
    for x in before:
        assert_array_equal(solver.solve(b[:, : x.shape[1]]).x, x)


def test_starting_guesses_and_out():
    a, b = band(symmetric=True), columns(3)
    x0 = exact(a, b)
    x0[:, 2] = 0
    result = warpla.Solver(a).solve(b, x0=x0, out=x0)
    assert result.x is x0
    assert [own.iterations > 0 for own in result.right_hand_sides] == [False, False, True]
    assert_allclose(x0, exact(a, b), atol=1e-7)


def test_one_column_without_a_solution_fails_the_call_and_spoils_no_other():
    a = band(symmetric=True).tolil()
    a[5], a[:, 5] = 0, 0
    b = columns(4)
    b[5] = [0, 0, 1, 0]
    with pytest.raises(warpla.ConvergenceError, match=r"1 of 4 .* column 2 .* row 5") as raised:
        warpla.solve(a, b)
    result = raised.value.result
    assert [own.converged for own in result.right_hand_sides] == [True, True, False, True]
    assert not result.converged
    assert result.residual > 1e-3
    assert_allclose((a @ result.x)[:, [0, 1, 3]], b[:, [0, 1, 3]], atol=1e-6)


def test_auto_moves_on_for_the_columns_that_need_it():
    a, _ = slow_to_iterate_on()
    b = np.random.default_rng(4).normal(size=(a.shape[0], 3))
    b[:, 0] = 0
    result = warpla.solve(a, b)
    assert len(result.path) > 1
    assert result.right_hand_sides[0].iterations == 0
    assert_allclose(result.x, sla.spsolve(a.tocsc(), b), atol=1e-5)


def test_a_callback_stops_all_columns():
    a, b, calls = band(symmetric=True), columns(40), []
    result = warpla.solve(
        a,
        b,
        preconditioner=None,
        callback=lambda step, _: calls.append(step) or step == 2,
        check=False,
    )
    assert calls == [1, 2]
    assert {own.reason for own in result.right_hand_sides} == {"callback"}


def test_bad_columns_are_named():
    a, b = band(symmetric=True), columns(3)
    with pytest.raises(warpla.InputError, match=r"x0 must have the shape \(72, 3\)"):
        warpla.solve(a, b, x0=b[:, :2])
    with pytest.raises(warpla.InputError, match="no columns"):
        warpla.solve(a, b[:, :0])
    with pytest.raises(warpla.InputError, match="b must have the shape"):
        warpla.scipy.cg(a, b)
    b[7, 2] = np.nan
    with pytest.raises(warpla.InputError, match="row 7, column 2"):
        warpla.solve(a, b)


def test_arrays_on_the_gpu(cupy):
    a, b = band(symmetric=True), columns(18)
    x = warpla.solve(warpla.SparseMatrix(a, device="cuda"), cupy.asarray(b)).x
    assert_allclose(x.get(), exact(a, b), atol=1e-7)


@pytest.mark.parametrize(
    "options",
    [{"ordering": "natural"}, {"ordering": "multicolor"}, {"levels": 1, "block_size": 2}],
    ids=str,
)
def test_many_levels_and_wide_colours_on_the_gpu(cupy, options):
    grid = warpla.gallery("convection3d:24", device="cpu").to_scipy()
    a = sp.csr_array(sp.kron(grid, np.ones((4, 4)) + 4 * np.eye(4)))
    x = np.random.default_rng(5).normal(size=(a.shape[0], 11))
    result = warpla.solve(a, a @ x, preconditioner={"type": "ilu", **options}, device="cuda")
    assert_allclose(result.x, x, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
def test_a_preconditioner_takes_columns_of_any_type_and_scale(device, dtype):
    a = band(symmetric=False)
    factors = warpla.ilu(a.astype(np.float32), ordering="multicolor", device=device)
    scales = [1, 1, 1] if dtype == np.float32 else [1e-200, 1, 1e200]
    r = (columns(3) * (1 + 2j if dtype == np.complex128 else 1)).astype(dtype)
    lower, upper, rows, places, *_ = factors.factors()
    expected = np.empty_like(r)
    expected[places] = np.linalg.solve((lower @ upper).toarray(), r[rows])
    assert_allclose((factors @ (r * np.array(scales, dtype))) / scales, expected, atol=1e-5)


@pytest.mark.parametrize("name", ["b.npy", "b.mtx"])
def test_the_command_takes_the_columns_of_a_file(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    a, b = band(symmetric=False), columns(3)
    scipy.io.mmwrite("a.mtx", a)
    scipy.io.mmwrite("b.mtx", b)
    np.save("b.npy", np.asfortranarray(b))
    assert len(report("solve", "a.mtx", "--rhs", name, "-o", "x.npy")["right_hand_sides"]) == 3
    assert_allclose(np.load("x.npy"), exact(a, b), atol=1e-7)
    assert report("solve", "a.mtx", "--rhs", name, "--x0", "x.npy")["iterations"] == 0
    assert ".npy" in report("solve", "a.mtx", "--rhs", name, "-o", "x.csv", status=2)["error"]
    assert "x0 has 3" in report("solve", "a.mtx", "--x0", "x.npy", status=2)["error"]
