"""Applying a native operator to the caller's vector, and delivering the result."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from warpla import _core
from warpla._arrays import (
    Array,
    DType,
    refuse_low_precision,
    scalar_type,
    wrap_vectors,
)
from warpla._errors import InputTypeError
from warpla._fixed import Fixed

Apply = Callable[[_core.Tensor, _core.Tensor], None]


class Destination:
    """Where a result goes: the caller's `out`, or a new array like the vector that was given."""

    def __init__(self, like: Array, length: int, dtype: DType, out: Any) -> None:
        self._like = like
        self._shape = (length, *like.shape[1:])
        self._dtype = dtype
        self._out = None if out is None else wrap_vectors(out, "out", length, like.count)
        refuse_low_precision(getattr(out, "dtype", None), "out")
        if self._out is not None and self._out.dtype != dtype:
            raise InputTypeError(f"out must have the type {dtype}, not {self._out.dtype}")
        if self._out is not None and not hasattr(out, "shape"):
            raise InputTypeError(f"out must be an array, not {type(out).__name__}")
        self.result: Any = out

    @contextlib.contextmanager
    def filling(self, *, directly: bool = True, keep: bool = False) -> Iterator[_core.Tensor]:
        """Yields the tensor to write, which with `keep` starts out as `out`.

        `result` is set once the block ends without an error.
        """
        out = self._out
        if out is None:
            target = self._like.empty(self._shape, self._dtype)
        else:
            target = out if directly and out.can_be_filled() else out.empty(out.shape, self._dtype)
        try:
            tensor = target.tensor(self._dtype)
            if keep and out is not None and target is not out:
                tensor.copy_from(out.tensor(self._dtype))
            target.mark_written()
            yield tensor
        finally:
            self._like.release()
            if target.device != self._like.device or type(target) is not type(self._like):
                target.release()
        if out is None:
            self.result = target.result()
        elif target is not out:
            out.assign(target)

    def overlaps(self, given: Array | None) -> bool:
        """Whether writing to `out` could change this input."""
        return self._out is not None and given is not None and self._out.may_overlap(given)


def copy_of(x: _core.Tensor, like: Array) -> Any:
    """A native vector as a new array of the caller's kind. It is flat if `like` holds several."""
    dtype = np.dtype(x.dtype)
    like = like if like.count == 1 else like.empty((0,), dtype)
    copy = Destination(like, x.shape[0], dtype, None)
    with copy.filling() as target:
        target.copy_from(x)
    return copy.result


def product(
    vector: Array, length: int, out: Any, at_least: DType, apply: Apply, adds: bool = False
) -> Any:
    """Runs a product in the type that x calls for. One that `adds` reads `out`."""
    dtype = np.promote_types(at_least, scalar_type(vector.dtype, "x"))
    destination = Destination(vector, length, dtype, out)
    given = vector.tensor(dtype)
    with destination.filling(directly=not destination.overlaps(vector), keep=adds) as image:
        apply(given, image)
    return destination.result


class Linear(Fixed):
    """What matrices and preconditioners share. SciPy's solvers take them as linear operators."""

    # Keeps NumPy from treating `array @ self` as a product with an array of objects.
    __array_ufunc__ = None

    @property
    def shape(self) -> tuple[int, int]:
        raise NotImplementedError

    @property
    def dtype(self) -> DType:
        raise NotImplementedError

    def matvec(self, x: Any, *, out: Any = None) -> Any:
        raise NotImplementedError

    def __matmul__(self, x: Any) -> Any:
        return self.matvec(x)
