"""Sparse solves that JAX can differentiate, compile and vectorise.

>>> import jax, jax.numpy as jnp, warpla
>>> def total(values):
...     return warpla.jax.solve((values, ([0, 0, 1], [0, 1, 1])), jnp.array([3.0, 4.0])).sum()
>>> jax.jit(jax.grad(total))(jnp.array([2.0, 1.0, 4.0])).tolist()
[-0.5, -0.5, -0.125]
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from warpla import _differentiable
from warpla._arrays import scalar_type
from warpla._differentiable import COPIES, Problem, check_square, check_vectors, transposition
from warpla._errors import InputTypeError
from warpla._formats import Parts
from warpla._jax_calls import solve_now, solve_when_run
from warpla._jax_entries import Entries, as_array, is_of_jax, parts_in, product
from warpla._snapshots import Snapshot

__all__ = ["clear_cache", "solve"]


def solve(A: Any, b: Any, *, x0: Any = None, trans: str = "N", **options: Any) -> Any:
    """Solve A x = b, with derivatives for the values of `A` and for `b`.

    It works under `jit`, `grad`, `jvp`, `vmap` and `linear_transpose`, and under any nesting of
    those. A gradient takes one solve with Aᵀ, which uses the same set-up. A later call refactors
    that set-up if only the values have changed. The latest set-ups are kept until `clear_cache`.

    Args:
        A: A `BCOO` or `BCSR` matrix, or a dense array. Or the arrays `(values, (rows, columns))`
            or `(values, columns, offsets)`. Or a constant warpla, SciPy or CuPy matrix.
        b: An array of the shape (n,), or (n, k) for several right-hand sides.
        x0: The starting guess, which has no gradient.
        trans: "T" solves with Aᵀ, and "H" with Aᴴ.
        options: Those of `warpla.solve`, which cannot be traced. The solves for derivatives ignore
            `atol`.

    Returns:
        x, as a JAX array of the shape of `b`.

    Raises:
        ConvergenceError: If the solve misses its tolerance, or the solve for a derivative does.
            Under a transformation, JAX raises an error of its own, whose text quotes this one.
    """
    b = as_array(b, "b")
    x0 = None if x0 is None else as_array(x0, "x0")
    check_vectors(b, x0)
    trans = transposition(trans)
    size = len(b)

    a: Parts | Snapshot
    if is_of_jax(A):
        a = parts_in(A, size)
        dtype = _common_type(a.values.dtype, b.dtype)
        entries = Entries.of(a.outer, a.inner, a.values.astype(dtype))
    else:
        a = Snapshot.of(A, COPIES)
        check_square(a.shape, size)
        dtype = _common_type(a.dtype, b.dtype)
        entries = None
    if x0 is not None and x0.dtype.kind == "c" and dtype.kind != "c":
        raise InputTypeError("x0 is complex, but A and b are real")

    def conjugated(vectors: Any) -> Any:
        """Aᵀ x = b is the conjugate of Aᴴ x̄ = b̄."""
        return vectors.conj() if trans == "T" else vectors

    def as_columns(vectors: Any) -> Any:
        return conjugated((vectors if b.ndim == 2 else vectors[:, None]).astype(dtype))

    problem = Problem.of(a, options, is_adjoint=trans != "N")
    inputs = entries, as_columns(b), None if x0 is None else as_columns(x0)
    is_traced = any(isinstance(array, jax.core.Tracer) for array in jax.tree.leaves(inputs))
    x = _compiled(problem)(*inputs) if is_traced else solve_now(problem, *inputs)
    return conjugated(x).reshape(b.shape)


def clear_cache() -> None:
    """Free the set-ups and the copies of matrices that differentiable solves have kept.

    A later solve or gradient sets up again. `warpla.release_memory` then hands the GPU's memory
    back to other libraries.
    """
    _compiled.cache_clear()
    _differentiable.clear_cache()


def _common_type(of_a: Any, of_b: Any) -> Any:
    """The type that `warpla.solve` would work in, as far as JAX can hold it."""
    dtype = np.promote_types(scalar_type(of_a, "A"), scalar_type(of_b, "b"))
    return jax.dtypes.canonicalize_dtype(dtype)


@functools.lru_cache(maxsize=8)
def _compiled(problem: Problem) -> Callable[..., Any]:
    """Spares `grad` without `jit` a compilation at each call.

    As a static argument of `jit`, each constant matrix would be kept for good.
    """
    return jax.jit(functools.partial(_solution, problem))  # type: ignore[no-any-return]


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _solution(problem: Problem, entries: Entries | None, b: Any, x0: Any) -> Any:
    return _linear_solve(problem, entries, b, x0)


def _with_tangent(problem: Problem, inputs: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any:
    """X, and dX = A⁻¹ (dB − dA X). JAX transposes that for reverse mode."""
    entries, _, _ = inputs
    of_entries, side, _ = tangents
    x = _solution(problem, *inputs)
    if entries is not None:
        side = side - product(problem, entries._replace(values=of_entries.values), x)
    return x, _linear_solve(problem.tangent(), entries, side, None)


def _linear_solve(problem: Problem, entries: Entries | None, b: Any, x0: Any) -> Any:
    """A solve that JAX knows to be linear in b, and so can transpose."""

    def apply(vectors: Any) -> Any:
        # JAX needs this only for its derivative by the entries, of which a constant has none.
        return vectors if entries is None else product(problem, entries, vectors)

    def invert(_: Any, vectors: Any) -> Any:
        return solve_when_run(problem, entries, vectors, x0)

    def invert_transpose(_: Any, vectors: Any) -> Any:
        return jnp.conj(solve_when_run(problem.adjoint(), entries, jnp.conj(vectors), None))

    return jax.lax.custom_linear_solve(apply, b, invert, invert_transpose)


_solution.defjvp(_with_tangent)
