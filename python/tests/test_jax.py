"""JAX, which traces values, and by default narrows whatever has 64 bits."""

import numpy as np
import pytest
import warpla
from conftest import jax_on
from numpy.testing import assert_allclose
from warpla import batched, markov, spectral


@pytest.fixture
def jax():
    yield from jax_on("cpu")


def residual(a, b, x):
    b = np.asarray(b, np.float64)
    return np.linalg.norm(b - a @ np.asarray(x, np.float64)) / np.linalg.norm(b)


@pytest.mark.parametrize("scale", [1e-50, 1e50])
def test_a_float_beyond_single_precision_is_never_passed_on(jax, scale):
    ones = jax.numpy.ones(2)
    with pytest.raises(warpla.RangeError, match="jax_enable_x64"):
        batched.solve_ex(scale * np.eye(2), ones)
    with pytest.raises(warpla.RangeError, match="jax_enable_x64"):
        warpla.SparseMatrix(scale * np.eye(2)) @ ones


def test_an_integer_result_is_never_wrapped(jax, device):
    walsh = {"encoding": "value", "device": device}
    with pytest.raises(warpla.RangeError, match=r"2147483648.*jax_enable_x64"):
        spectral.walsh_hadamard(jax.numpy.array([2**30, 2**30]), **walsh)
    assert spectral.walsh_hadamard(jax.numpy.array([2**30, 1]), **walsh).tolist() == [
        2**30 + 1,
        2**30 - 1,
    ]
    with jax.enable_x64():
        assert spectral.walsh_hadamard(jax.numpy.array([2**30] * 2), **walsh).tolist() == [2**31, 0]


def test_the_report_describes_the_rounded_solution(jax, device):
    A, b = warpla.gallery("poisson2d:12", device=device), jax.numpy.ones(144)
    for result in warpla.solve(A, b), warpla.Solver(A).solve(b):
        assert isinstance(result.x, jax.Array)
        assert result.x.dtype == np.float32
        assert result.converged
        assert result.iterations > 0
        assert result.residual == pytest.approx(residual(A.to_scipy(), b, result.x), rel=1e-6)
        assert result.residual == result.path[-1].residual > 1e-7

    with pytest.raises(warpla.ConvergenceError, match="jax_enable_x64") as failure:
        warpla.solve(A, b, rtol=1e-10)
    assert not failure.value.result.converged
    assert failure.value.result.reason != "converged"
    assert warpla.scipy.cg(A, b, rtol=1e-10)[1] > 0
    assert warpla.solve(A, b, rtol=1e-4).residual <= 1e-4
    with jax.enable_x64():
        assert residual(A.to_scipy(), b, warpla.solve(A, b).x) <= 1e-8


def test_each_rounded_column_is_judged_on_its_own(jax, device):
    a = np.diag([3.0, 2.0])
    b = jax.numpy.eye(2)
    result = warpla.solve(a, b, rtol=1e-12, check=False, device=device)
    # Single precision holds a half, but not a third.
    assert [own.converged for own in result.right_hand_sides] == [False, True]
    assert not result.converged
    assert result.residual == pytest.approx(residual(a, b[:, 0], result.x[:, 0]), rel=1e-6)
    assert warpla.solve(a, b, device=device).limited_by_rounding


def test_a_solution_beyond_single_precision_is_an_error(jax, device):
    b = jax.numpy.ones(2)
    for scale in 1e-50, 1e50:
        with pytest.raises(warpla.RangeError, match="float32"):
            warpla.solve(scale * np.eye(2), b, device=device)
    with pytest.raises(warpla.ConvergenceError, match="float32"):
        warpla.solve(np.diag([1, 1e50]), b, device=device)


def test_the_error_of_a_distribution_covers_its_rounding(jax, device):
    start = jax.numpy.array([1.0, 0.0])
    chain = markov.Chain([[0, 1], [2, 0]], kind="ctmc", initial=start, device=device)
    answer = chain.steady_state()
    assert isinstance(answer.value, jax.Array)
    assert (
        0 < np.abs(np.asarray(answer.value, float) - [2 / 3, 1 / 3]).sum() <= answer.error <= 1e-6
    )
    with pytest.raises(warpla.ConvergenceError, match="jax_enable_x64"):
        chain.transient(1, rtol=1e-9)


def calls():
    A, chain = warpla.gallery("poisson1d:4"), markov.gallery("ncd:1")
    return [
        lambda x: A @ x,
        lambda x: warpla.solve(A, x),
        lambda x: warpla.solve(A, np.ones(4), x0=x),
        lambda x: warpla.scipy.cg(A, x),
        lambda x: warpla.jacobi(A) @ x,
        lambda x: A.update_values(x),
        lambda x: batched.inv(x.reshape(2, 2)),
        lambda x: spectral.arithmetic(x),
        lambda x: spectral.nonlinearity(x),
        lambda x: chain.transient(x),
        lambda x: chain.apply(x),
    ]


def test_traced_values_are_refused(jax):
    x = jax.numpy.ones(4)
    for call in [*calls(), lambda x: warpla.SparseMatrix(x.reshape(2, 2))]:
        for trace, given in (jax.jit, x), (jax.grad, x), (jax.vmap, x[None]):
            with pytest.raises(warpla.InputTypeError, match="traced by JAX"):
                trace(call)(given)
    A = warpla.gallery("poisson1d:4")
    for call in (
        lambda x: warpla.solve(A, np.ones(4), rtol=x[0]),
        lambda x: warpla.solve(A, np.ones(4), check=x[0] > 0),
        lambda x: A.matvec(np.ones(4), alpha=x[0]),
        lambda x: A @ [x[0]] * 4,
    ):
        with pytest.raises(warpla.InputTypeError):
            jax.jit(call)(x)


def test_a_traced_function_reaches_warpla_through_a_callback(jax):
    A, b = warpla.gallery("poisson1d:4", dtype="float32"), jax.numpy.ones(4)
    solve = jax.jit(lambda b: jax.pure_callback(lambda b: warpla.solve(A, np.asarray(b)).x, b, b))
    assert_allclose(solve(b), [2, 3, 3, 2], rtol=1e-4)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e5m2"])
def test_half_precision_is_refused(jax, dtype):
    half = jax.numpy.ones(4, dtype)
    for call in calls():
        for given in [half] if dtype == "float16" else [half, np.asarray(half)]:
            with pytest.raises(warpla.InputTypeError, match=f"{dtype}.*convert it"):
                call(given)
