"""Matrices as they were at one moment, which can be told from each other later."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from warpla._arrays import DType, is_from, scalar_type, wrap
from warpla._errors import InputError, InputTypeError
from warpla._formats import Parts, has_entries, parts_of
from warpla._matrix import SparseMatrix, ranks_in


def have_same_elements(first: Any, second: Any) -> bool:
    """Whether two arrays of NumPy, CuPy or PyTorch are alike in all ways, their device included."""
    if first is second:
        return True
    return _form_of(first) == _form_of(second) and bool((first == second).all())


def _form_of(array: Any) -> tuple[Any, ...]:
    return type(array), tuple(array.shape), array.dtype, str(getattr(array, "device", "cpu"))


class Copies:
    """Makes copies that nobody writes to. Equal arrays that come in turn share one."""

    def __init__(self) -> None:
        self._latest: dict[str, Any] = {}

    def of(self, array: Any, role: str) -> Any:
        """A copy of `array`, which is compared with the latest one that had this role."""
        copy = self._latest.get(role)
        if copy is None or not have_same_elements(copy, array):
            copy = array.clone() if is_from("torch", "Tensor", array) else array.copy()
            self._latest[role] = copy
        return copy

    def clear(self) -> None:
        self._latest.clear()


class Snapshot:
    """A matrix whose entries never change. Two snapshots are equal only if their entries are."""

    def __init__(self, entries: Parts | SparseMatrix) -> None:
        self.entries = entries
        self.shape = entries.shape
        values = wrap(entries.values, "A") if isinstance(entries, Parts) else entries
        count = values.nnz if isinstance(values, SparseMatrix) else values.shape
        self.dtype: DType = scalar_type(values.dtype, "A")
        #: What all matrices with its pattern, type and device have in common.
        self.kind: Hashable = self.shape, count, self.dtype, values.device

    @classmethod
    def of(cls, a: Any, copies: Copies) -> Snapshot:
        """The present entries of a warpla, SciPy, CuPy or NumPy matrix."""
        if ranks_in(a):
            raise InputError("A was made with comm, which only warpla's own solvers take")
        if isinstance(a, SparseMatrix):
            # A prepared matrix shares nothing with the caller, and new values replace it whole.
            return cls(SparseMatrix(a))
        if not has_entries(a):
            raise InputTypeError(f"A must be a matrix, but {type(a).__name__} is an operator")
        parts = parts_of(a)
        roles = "outer", "inner", "values"
        arrays = {role: copies.of(getattr(parts, role), role) for role in roles}
        return cls(parts._replace(**arrays))

    @property
    def checksum(self) -> Hashable:
        """A number that unequal matrices rarely share."""
        if isinstance(self.entries, Parts):
            return float(abs(self.entries.values).sum())
        ramp = np.linspace(1, 2, self.shape[1], dtype=self.dtype)
        return float(abs(self.entries @ ramp).sum())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Snapshot) or self.kind != other.kind:
            return False
        own = self.entries
        theirs = other.entries
        if isinstance(own, Parts) and isinstance(theirs, Parts):
            return (
                own.format == theirs.format
                and have_same_elements(own.values, theirs.values)
                and have_same_elements(own.inner, theirs.inner)
                and have_same_elements(own.outer, theirs.outer)
            )
        if isinstance(own, SparseMatrix) and isinstance(theirs, SparseMatrix):
            return own._native.is_same(theirs._native)
        return False

    def __hash__(self) -> int:
        return hash(self.kind)
