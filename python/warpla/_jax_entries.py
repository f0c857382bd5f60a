"""The entries of JAX's matrices, as dense arrays that can be traced."""

from __future__ import annotations

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import sparse

from warpla._arrays import refuse_low_precision
from warpla._differentiable import Problem, check_flat, check_square, parts_of_tuple
from warpla._errors import InputTypeError
from warpla._formats import Parts


class Entries(NamedTuple):
    """A matrix's arrays, as in `Parts`."""

    outer: Any
    inner: Any
    values: Any
    #: A hash of 64 bits. A callback cannot compare arrays on a GPU, so it knows a matrix by this.
    fingerprint: Any

    @classmethod
    def of(cls, outer: Any, inner: Any, values: Any) -> Entries:
        return cls(outer, inner, values, _fingerprint(outer, inner, jax.lax.stop_gradient(values)))


def is_of_jax(a: Any) -> bool:
    """Whether it is a matrix that may have derivatives, rather than a constant."""
    return isinstance(a, tuple | jax.Array | sparse.JAXSparse)


def as_array(value: Any, name: str) -> Any:
    if isinstance(value, sparse.JAXSparse):
        raise InputTypeError(f"{name} must be a dense array, not {type(value).__name__}")
    try:
        array = jnp.asarray(value)
    except (TypeError, ValueError):
        kind = type(value).__name__
        raise InputTypeError(f"{name} must be a dense array of numbers, not {kind}") from None
    refuse_low_precision(array.dtype, name)
    return array


def parts_in(a: Any, size: int) -> Parts:
    """The arrays of a matrix, or of a tuple such as `(values, (rows, columns))`."""
    if isinstance(a, tuple):
        given = parts_of_tuple(a, size)
        values = as_array(given.values, "A's values")
        outer = _indices(given.outer)
        inner = _indices(given.inner)
        parts = given._replace(outer=outer, inner=inner, values=values)
        check_flat(parts)
        return parts
    check_square(tuple(a.shape), size)
    refuse_low_precision(a.dtype, "A")
    if isinstance(a, jax.Array):
        # Its zeros are entries too, and have gradients.
        rows, columns = jnp.indices(a.shape).reshape(2, -1)
        return Parts("coo", (size, size), rows, columns, a.ravel())
    if not isinstance(a, sparse.BCOO | sparse.BCSR):
        raise InputTypeError(f"A must be BCOO or BCSR, not {type(a).__name__}")
    if isinstance(a, sparse.BCSR):
        a = sparse.BCSR((a.data, _indices(a.indices), _indices(a.indptr)), shape=a.shape).to_bcoo()
    if a.n_batch or a.n_dense:
        a = a.update_layout(n_batch=0, n_dense=0)
    return Parts("coo", (size, size), *_without_padding(_indices(a.indices), a.data, size))


def _indices(value: Any) -> Any:
    indices = as_array(value, "A's indices")
    if indices.dtype.kind not in "iu":
        raise InputTypeError(f"A's indices must be integers, not {indices.dtype}")
    # Without the barrier, the compiler itself would work through constant indices, and slowly.
    opaque = jax.lax.optimization_barrier(indices)
    return opaque.astype(np.int64 if indices.dtype.itemsize == 8 else np.int32)


@jax.jit  # type: ignore[untyped-decorator]
def _without_padding(indices: Any, values: Any, size: int) -> tuple[Any, Any, Any]:
    """An entry out of bounds is padding. Shapes are fixed, so it becomes a zero at (0, 0)."""
    is_entry = (indices < size).all(axis=1)
    rows, columns = jnp.where(is_entry, indices.T, 0)
    return rows, columns, jnp.where(is_entry, values, 0)


def product(problem: Problem, a: Entries, x: Any) -> Any:
    """A X, or Aᴴ X if that is the problem's matrix."""
    rows = a.outer
    columns = a.inner
    values = a.values
    if problem.format == "csr":
        rows = jnp.repeat(jnp.arange(problem.size), jnp.diff(rows), total_repeat_length=len(values))
    if problem.is_adjoint:
        rows, columns = columns, rows
        values = jnp.conj(values)
    return jnp.zeros_like(x).at[rows].add(values[:, None] * x[columns])


@jax.jit  # type: ignore[untyped-decorator]
def _fingerprint(outer: Any, inner: Any, values: Any) -> Any:
    """Two sums over all 32-bit words, each word mixed with its place.

    The mixing is one to one, so a change in a single word always shows.
    """
    # The barrier keeps the compiler from hashing constant values itself.
    values = jax.lax.optimization_barrier(values)
    scalars = [values.real, values.imag] if values.dtype.kind == "c" else [values]
    seeds = np.array([0x243F6A88, 0x85A308D3], np.uint32)
    total = jnp.zeros(2, np.uint32)
    for array in outer, inner, *scalars:
        words = jax.lax.bitcast_convert_type(array, np.uint32).ravel()
        places = jnp.arange(len(words), dtype=np.uint32)
        sums = [_mixed(words ^ _mixed(places + seed)).sum(dtype=np.uint32) for seed in seeds]
        total = _mixed(total) + jnp.stack(sums)
    return jax.lax.bitcast_convert_type(total, np.int32)


def _mixed(words: Any) -> Any:
    """The finaliser of MurmurHash3, in which each bit of a word affects all others."""
    words = (words ^ words >> 16) * np.uint32(0x85EBCA6B)
    words = (words ^ words >> 13) * np.uint32(0xC2B2AE35)
    return words ^ words >> 16
