"""The options of `solve` as an adapter receives them, for solves that it runs later."""

from __future__ import annotations

import copy
import difflib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from warpla._arrays import on_host, scalar_type, wrap
from warpla._errors import InputTypeError
from warpla._setups import Stopping
from warpla._solve import Solver

_OF_STOPPING = "rtol", "atol", "maxiter", "callback"
_TABLES = "coordinates", "near_nullspace", "fields"
#: An adapter decides these for each solve.
_OF_THE_ADAPTER = "A", "trans", "check"
_KNOWN = [name for name in inspect.signature(Solver).parameters if name not in _OF_THE_ADAPTER]


@dataclass(frozen=True, eq=False)
class Keywords:
    """Options that can be compared, and that the caller can no longer change."""

    #: Those that a `Solver` is built with.
    of_setup: dict[str, Any]
    #: Those that may differ between the solves of one `Solver`.
    of_stopping: dict[str, Any]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Keywords:
        for name in options:
            if name not in _KNOWN:
                nearest = difflib.get_close_matches(name, _KNOWN, n=1)
                advice = f"did you mean {nearest[0]}?" if nearest else f"use {', '.join(_KNOWN)}"
                raise InputTypeError(f"{name} is not an option here: {advice}")
        checked = Stopping().overridden(*(options.get(name) for name in _OF_STOPPING))
        of_stopping = {name: getattr(checked, name) for name in _OF_STOPPING}
        of_setup = {
            name: _detached(value, name)
            for name, value in options.items()
            if name not in _OF_STOPPING
        }
        return cls(of_setup, of_stopping)

    def set_up_like(self, other: Keywords) -> bool:
        """Whether both would build the same `Solver`."""
        own = self.of_setup
        theirs = other.of_setup
        return own.keys() == theirs.keys() and all(_equal(own[it], theirs[it]) for it in own)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Keywords)
            and self.of_stopping == other.of_stopping
            and self.set_up_like(other)
        )

    def __hash__(self) -> int:
        return hash(frozenset(self.of_setup))


def _detached(value: Any, name: str) -> Any:
    """A copy of an option that can change. That of a table is a NumPy array."""
    if name in _TABLES and value is not None:
        table = wrap(value, name)
        return on_host(table, scalar_type(table.dtype, name))
    if name == "device":
        return str(value)
    return copy.deepcopy(value) if isinstance(value, dict) else value


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) or isinstance(second, np.ndarray):
        return np.array_equal(first, second)
    return first is second or (isinstance(first, str | Integral | Mapping) and first == second)
