"""What a query returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from warpla import _core


@dataclass(frozen=True, eq=False)
class Answer:
    """The value of a query, with its error.

    For a sequence of times, `value`, `error` and any arrays have a first axis in that order.
    """

    value: Any
    """A number, or the distribution if neither a target nor a reward was given."""
    error: Any
    """The absolute error.

    For a distribution it is the sum over all states, and with `all_states` the largest of any
    state.
    """
    error_is_bound: bool
    """Whether `error` is a proven bound, rounding included. Otherwise it is an estimate."""
    method: str
    """The method that found it.

    It is "graph", "steps", "uniformization", "squaring", "implicit", "elimination" or "iteration".
    """
    steps: int
    """The number of steps in time, iterations, squarings or implicit solves that it took."""
    distribution: Any = field(default=None, repr=False)
    """Each state's probability if neither a target nor a reward was given, and otherwise None."""
    values: Any = field(default=None, repr=False)
    """With `all_states`, the value from each state as the start, and otherwise None."""


def answer_of(rows: list[_core._Answer], is_single: bool, distribution: Any = None) -> Answer:
    values, errors = (np.array([row[k] for row in rows], np.float64) for k in (0, 1))
    value, error = (float(each[0]) if is_single else each for each in (values, errors))
    _, _, _, method, steps = rows[0] if rows else (0, 0, True, "graph", 0)
    value = value if distribution is None else distribution
    return Answer(value, error, all(row[2] for row in rows), method, steps, distribution)
