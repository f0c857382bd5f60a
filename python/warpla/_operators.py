"""The caller's own operators: any object with `shape`, `dtype` and `matvec`."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from warpla import _checks, _core
from warpla._arrays import Array, scalar_type, wrap_vectors
from warpla._errors import InputTypeError
from warpla._linear import copy_of


class UserOperator:
    """Calls `matvec` with fresh arrays like `like`, which it is free to keep or change."""

    def __init__(self, operator: Any, name: str) -> None:
        if missing := [
            part for part in ("shape", "dtype", "matvec") if not hasattr(operator, part)
        ]:
            kind = type(operator).__name__
            raise InputTypeError(
                f"{name} needs shape, dtype and matvec, but {kind} has no {missing[0]}"
            )
        self.given = operator
        self._name = name
        self.shape = _checks.shape(tuple(operator.shape))
        self.dtype = scalar_type(operator.dtype, name)
        self.like: Array | None = None

    def native(self) -> _core.Callable:
        # The collector cannot see through the native object, so it must not close a cycle.
        apply = weakref.WeakMethod(self._apply)
        return _core.Callable(lambda x, y: apply()(x, y), self.shape, self.dtype.name)  # type: ignore[misc]

    def _apply(self, x: _core.Tensor, y: _core.Tensor) -> None:
        assert self.like is not None
        dtype = np.dtype(x.dtype)
        name = f"the result of {self._name}.matvec"
        image = wrap_vectors(self.given.matvec(copy_of(x, self.like)), name, self.shape[0])
        if scalar_type(image.dtype, name).kind == "c" and dtype.kind != "c":
            raise InputTypeError(f"{name} is complex, but its dtype says {self.dtype}")
        y.copy_from(image.tensor(dtype))
        image.release()
