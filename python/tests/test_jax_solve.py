"""`warpla.jax.solve`, against finite differences and against dense solves.

JAX's default device is used, which is a GPU only under WARPLA_TEST_GPU.
"""

import doctest
import gc
import importlib
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse.linalg as sla
import warpla
from adjoint_systems import KINDS, disagreement, finite_differences, like, matrix
from adjoint_systems import work as work
from conftest import REAL_GPU, jax_on
from numpy.testing import assert_allclose
from warpla import _core
from warpla._arrays import host_tensor, on_host, wrap
from warpla._differentiable import Problem
from warpla._formats import Parts


@pytest.fixture
def jax():
    for jax in jax_on("gpu" if REAL_GPU else "cpu"):
        with jax.enable_x64():
            yield jax


@pytest.fixture
def sparse(jax):
    return importlib.import_module("jax.experimental.sparse")


def sparse_solve(values, a, b, **options):
    return warpla.jax.solve((values, (a.row, a.col)), b, **{"rtol": 1e-13} | options)


def adjoint_gradients(a, b):
    """The gradients of Σ x by a's values and by b, from the closed form and NumPy's solve."""
    x = np.linalg.solve(a.toarray(), b)
    y = np.linalg.solve(a.toarray().T, np.ones(len(b)))
    return -y[a.row] * x[a.col], y


def assert_close(actual, expected, tolerance=1e-9):
    for own, wanted in zip(actual, expected, strict=True):
        assert disagreement(own, wanted) < tolerance


@pytest.mark.parametrize("kind", KINDS)
def test_gradients_agree_with_finite_differences(jax, sparse, kind, work):
    a = matrix(kind)
    b, weights = like(a, 1, (9, 2)), like(a, 2, (9, 2))

    def loss(values, b):
        A = sparse.BCOO((values, np.array(a.coords).T), shape=a.shape)
        return jax.numpy.vdot(weights, warpla.jax.solve(A, b, rtol=1e-13)).real

    actual = jax.jit(jax.grad(loss, (0, 1)))(a.data, b)
    assert_close(actual, np.conj(np.array(finite_differences(a, b, weights), object)))
    is_hermitian = kind in ("symmetric", "hermitian")
    allowed = [{"N": 2} if is_hermitian else {"N": 1, "H": 1}]
    if REAL_GPU:
        # XLA may run the adjoint solve first there, before a matrix is known to be its own adjoint.
        allowed.append({"N": 1, "H": 1})
    assert work in [{"set-ups": 1} | solves for solves in allowed]


@pytest.mark.parametrize("trans", ["N", "T", "H"])
def test_both_modes_and_second_derivatives_agree_with_finite_differences(jax, trans):
    a = matrix("complex nonsymmetric", 2)
    b, weights = like(a, 1, (4,)), like(a, 2, (4,))
    point = np.r_[a.data, b]
    direction = like(point, 3)

    def loss(point):
        return jax.numpy.vdot(weights, sparse_solve(point[:-4], a, point[-4:], trans=trans)).real

    @jax.jit
    def derivatives(point):
        return jax.jvp(jax.value_and_grad(loss), (point,), (direction,))

    (value, gradient), (slope, curvature) = derivatives(point)
    transposed = {"N": a, "T": a.T, "H": a.conj().T}[trans].toarray()
    assert_allclose(value, np.vdot(weights, np.linalg.solve(transposed, b)).real)
    assert_allclose(slope, (np.asarray(gradient) @ direction).real)
    (ahead, _), (behind, _) = (derivatives(point + step * direction) for step in (1e-6, -1e-6))
    expected = [
        (np.asarray(own) - np.asarray(it)) / 2e-6 for own, it in zip(ahead, behind, strict=True)
    ]
    assert_close((slope, curvature), expected, 1e-7)


def test_each_nesting_of_modes_gives_the_hessian(jax):
    a = matrix("nonsymmetric", 2)

    def loss(values):
        return sparse_solve(values, a, np.ones(4)).sum()

    # With Z = A⁻¹, x = Z 1 and y = Zᵀ 1, the derivative by aᵢⱼ and aₖₗ is yᵢ Zⱼₖ xₗ + yₖ Zₗᵢ xⱼ.
    z = np.linalg.inv(a.toarray())
    half = z.sum(0)[a.row, None] * z[np.ix_(a.col, a.row)] * z.sum(1)[a.col]
    modes = jax.jacfwd, jax.jacrev
    hessians = jax.jit(lambda it: [outer(inner(loss))(it) for outer in modes for inner in modes])
    assert_close(hessians(a.data), [half + half.T] * 4)


def test_vmap_takes_right_hand_sides_together_and_matrices_in_turn(jax, work):
    a = matrix("nonsymmetric")
    sides = like(a, 1, (9, 3, 2))
    each = jax.vmap(lambda b: sparse_solve(a.data, a, b, x0=sides[:, 0]), 1, 1)
    expected = np.linalg.solve(a.toarray(), sides.reshape(9, 6)).reshape(9, 3, 2)
    assert_close([jax.jit(each)(sides)], [expected])
    assert work == {"set-ups": 1, "N": 1}

    batch = np.stack([a.data, a.data + 0.01, 2 * a.data])
    gradient = jax.grad(lambda values, b: sparse_solve(values, a, b).sum(), (0, 1))
    actual = jax.jit(jax.vmap(gradient, (0, None)))(batch, sides[:, 0, 0])
    for k, a.data in enumerate(batch):
        assert_close([np.asarray(it)[k] for it in actual], adjoint_gradients(a, sides[:, 0, 0]))


@pytest.mark.parametrize("layout", ["bcoo", "bcsr", "offsets", "dense"])
def test_each_layout_may_have_duplicates_and_padding(jax, sparse, layout):
    a = matrix("nonsymmetric")
    b = like(a, 1, (9,))
    order = np.lexsort((-a.col, a.row)).repeat(2)
    # Padding lies out of bounds, and may hold anything.
    values = np.r_[a.data[order] / 2, 7, np.nan]
    rows, columns = np.r_[a.row[order], 9, 9], np.r_[a.col[order], 9, 9]
    offsets = np.searchsorted(rows, np.arange(10))
    indices = np.c_[rows, columns].astype(np.uint8)
    build = {
        "bcoo": lambda it: sparse.BCOO((it, indices), shape=a.shape),
        "bcsr": lambda it: sparse.BCSR((it, columns, offsets), shape=a.shape),
        "offsets": lambda it: (it[:-2], columns[:-2], offsets),
        "dense": lambda it: jax.numpy.zeros(a.shape).at[rows, columns].add(it, mode="drop"),
    }[layout]
    gradient = jax.grad(lambda it, b: warpla.jax.solve(build(it), b, rtol=1e-13).sum(), (0, 1))
    of_values, of_b = adjoint_gradients(a, b)
    assert_close(jax.jit(gradient)(values, b), (np.r_[of_values[order], 0, 0], of_b))


def test_a_sparse_matrix_may_be_the_argument_of_jit_and_of_sparse_grad(jax, sparse):
    a, b = matrix("nonsymmetric"), np.linspace(-1, 2, 9)
    gradient = sparse.grad(lambda A: warpla.jax.solve(A, b, rtol=1e-13).sum())
    actual = jax.jit(gradient)(sparse.BCOO.from_scipy_sparse(a))
    assert_close([actual.data], adjoint_gradients(a, b)[:1])


def test_an_optimisation_sets_up_once_without_jit_too(jax, work):
    a, b = matrix("nonsymmetric"), np.linspace(-1, 2, 9)
    gradient = jax.grad(lambda values, b: sparse_solve(values, a, b).sum(), (0, 1))
    for _ in range(4):
        actual = gradient(a.data, b)
        assert_close(actual, adjoint_gradients(a, b))
        # So small a step in a single value must be noticed too.
        a.data = a.data.copy()
        a.data[3] = np.nextafter(a.data[3], 0)
    assert work == {"set-ups": 1, "updates": 3, "N": 4, "H": 4}


def test_time_steps_with_one_pattern_get_each_ones_own_gradient(jax):
    a, b = matrix("nonsymmetric"), np.linspace(-1, 2, 9)
    steps = np.array([2 * a.data * (1 + 0.01 * like(a.data, k)) for k in range(7)])

    def loss(steps):
        return jax.lax.scan(lambda x, values: (sparse_solve(values, a, x), None), b, steps)[0].sum()

    actual = np.asarray(jax.jit(jax.grad(loss))(steps))
    inverses = [np.linalg.inv(type(a)((values, a.coords)).toarray()) for values in steps]
    states = [b]
    for inverse in inverses:
        states.append(inverse @ states[-1])
    y = np.ones(9)
    for k in reversed(range(7)):
        y = inverses[k].T @ y
        assert disagreement(actual[k], -y[a.row] * states[k + 1][a.col]) < 1e-9


@pytest.mark.parametrize("library", ["scipy", "warpla"])
def test_a_constant_matrix_may_change_before_the_backward_pass(jax, library, device, work):
    a, b = matrix("nonsymmetric"), np.linspace(-1, 2, 9)
    csr = a.tocsr()
    A = warpla.SparseMatrix(csr, device=device) if library == "warpla" else csr

    def solution(b):
        return warpla.jax.solve(A, b, rtol=1e-13, device=device)

    x, backward = jax.vjp(solution, b)
    assert_close([solution(b)], [np.asarray(x)], 1e-15)
    assert work == {"set-ups": 1, "N": 2}
    csr.data *= 2
    if library == "warpla":
        A.update_values(csr)
    assert_close([solution(b)], [np.asarray(x) / 2])
    assert_close(backward(np.ones(9)), adjoint_gradients(a, b)[1:])


@pytest.mark.parametrize("layout", ["coo", "csr"])
def test_the_callback_keeps_none_of_its_buffers_on_either_device(jax, device, layout, work):
    """warpla's own tensors play the buffers, so that the host shim can be their GPU."""
    from warpla._jax_calls import _solve_in_buffers
    from warpla._jax_entries import Entries

    a, b = matrix("nonsymmetric"), np.linspace(-1, 2, 9)[:, None]
    outer = a.row if layout == "coo" else a.tocsr().indptr
    problem = Problem.of(Parts(layout, a.shape, None, None, None), {"rtol": 1e-13}, False)
    context = SimpleNamespace(stream=_core.stream(device))
    for factor, each, dense in [
        (1, problem, a.toarray()),
        (1, problem.adjoint(), a.toarray().T),
        (2, problem, a.toarray()),
        (2, problem.adjoint(), a.toarray().T),
    ]:
        arrays = [outer, a.col, factor * a.data, np.array([factor, 0], np.int32), b, 0 * b]
        buffers = [_core.Tensor.zeros(it.shape, it.dtype.name, device) for it in arrays]
        for buffer, array in zip(buffers, arrays, strict=True):
            buffer.copy_from(host_tensor(np.ascontiguousarray(array)))
        *entries, side, out = buffers
        _solve_in_buffers(each, context, out, Entries(*entries), side, None)
        assert_close([on_host(wrap(out, "x"))], [np.linalg.solve(factor * dense, b)])
        for buffer, array in zip(buffers, arrays, strict=True):
            buffer.copy_from(host_tensor(np.zeros_like(array)))
    assert work == {"set-ups": 1, "updates": 1, "N": 2, "H": 2}


def test_clearing_the_cache_frees_a_constant_matrix(jax):
    A = warpla.gallery("poisson2d:3")
    preconditioner = warpla.ilu(A)
    jax.grad(lambda b, M: warpla.jax.solve(A, b, preconditioner=M).sum())(
        np.ones(9), preconditioner
    )
    held = weakref.ref(preconditioner)
    del preconditioner
    warpla.jax.clear_cache()
    gc.collect()
    assert held() is None


@pytest.mark.parametrize("is_constant", [True, False])
def test_single_precision_is_jaxs_default(jax, is_constant):
    a, b = matrix("nonsymmetric"), np.linspace(-1, 2, 9)
    A = a if is_constant else (a.data, a.coords)
    with jax.enable_x64(False):
        now = warpla.jax.solve(A, b)
        gradient = jax.jit(jax.grad(lambda b: warpla.jax.solve(A, b).sum()))(b)
    assert now.dtype == gradient.dtype == np.float32
    expected = sla.spsolve(a.tocsc(), b), adjoint_gradients(a, b)[1]
    assert_close((now, gradient), expected, 1e-6 if is_constant else 1e-3)


def test_a_guess_and_an_absolute_tolerance_do_not_reach_the_derivatives(jax):
    a, b = matrix("nonsymmetric", 6), np.linspace(-1, 2, 36)

    def loss(b, guess):
        return 1e-20 * warpla.jax.solve(a, b, x0=guess, rtol=0, atol=1e-9).sum()

    of_b, of_guess = jax.jit(jax.grad(loss, (0, 1)))(b, sla.spsolve(a.tocsc(), b))
    assert disagreement(of_b, 1e-20 * adjoint_gradients(a, b)[1]) < 1e-6
    assert not np.any(np.asarray(of_guess))


def test_a_solve_that_fails_raises_in_either_pass(jax):
    a, b = matrix("nonsymmetric", 6), np.linspace(-1, 2, 36)

    def total(b, guess):
        return sparse_solve(a.data, a, b, x0=guess, preconditioner=None, maxiter=2, rtol=1e-8).sum()

    with pytest.raises(warpla.ConvergenceError):
        total(b, 0 * b)
    with pytest.raises(Exception, match="ConvergenceError"):
        jax.jit(total)(b, 0 * b).block_until_ready()
    with pytest.raises(Exception, match="ConvergenceError: in the solve for a derivative"):
        jax.jit(jax.grad(total))(b, sla.spsolve(a.tocsc(), b)).block_until_ready()


def test_bad_input_is_refused(jax, sparse):
    b, every = np.ones(3), np.arange(3)
    eye = sparse.BCOO((b, np.c_[every, every]), shape=(3, 3))
    for A, side, options, message in [
        (eye, eye, {}, "b must be a dense array"),
        (eye, "b", {}, "b must be a dense array of numbers"),
        (eye, b[:2], {}, "A must be 2 x 2"),
        (eye, b.astype(np.float16), {}, "single or double precision"),
        (eye, b, {"x0": 1j * b}, "x0 is complex"),
        (eye, b, {"check": False}, "check must be True"),
        (eye, b, {"tol": 1e-3}, "did you mean [ar]tol"),
        (eye, b * np.nan, {}, "NaN"),
        (jax.numpy.ones((2, 3, 3)), b, {}, "use vmap"),
        (sparse.COO((b, every, every), shape=(3, 3)), b, {}, "BCOO or BCSR"),
        ((b, (every, b)), b, {}, "must be integers"),
        ((b, (every, every + 1)), b, {}, "column"),
        (sla.aslinearoperator(np.eye(3)), b, {}, "is an operator"),
    ]:
        with pytest.raises(warpla.Error, match=message):
            warpla.jax.solve(A, side, **options)
    with pytest.raises(warpla.InputTypeError, match="rtol must be a number"):
        jax.jit(lambda rtol: warpla.jax.solve(eye, b, rtol=rtol))(1e-3)


def test_the_docstring_is_right(jax):
    assert doctest.testmod(warpla.jax) == (0, 3)


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize("trans", ["N", "T", "H"])
def test_the_solve_can_be_transposed(jax, trans, is_constant):
    a = matrix("complex nonsymmetric")
    b = like(a, 1, (9,))
    dense = {"N": a, "T": a.T, "H": a.conj().T}[trans].toarray()

    def solve(b):
        A = a if is_constant else (a.data, (a.row, a.col))
        return warpla.jax.solve(A, b, x0=np.ones(9), trans=trans, rtol=1e-13)

    assert_close(jax.linear_transpose(solve, b)(b), [np.linalg.solve(dense.T, b)])


@pytest.mark.parametrize("method", ["gmres", "bicgstab"])
def test_the_solve_within_the_operator_of_jaxs_own_methods(jax, method):
    a = matrix("nonsymmetric")
    b = like(a, 1, (9,))
    iterate = getattr(importlib.import_module("jax.scipy.sparse.linalg"), method)

    def dense_solve(values, a, b):
        return jax.numpy.linalg.solve(jax.numpy.zeros(a.shape).at[a.row, a.col].add(values), b)

    def total(values, solve):
        return iterate(lambda x: x + solve(values, a, x), b, tol=1e-12)[0].sum()

    actual, expected = (jax.value_and_grad(total)(a.data, it) for it in (sparse_solve, dense_solve))
    assert_close(actual, expected)
