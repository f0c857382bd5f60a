"""What a query returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from warpla import _core


@dataclass(frozen=True, eq=False)
class Answer:
    """A value and its error. For a sequence of times, each has a first axis in their order."""

    #: A number, or the distribution if no target or reward was given.
    value: Any
    #: The absolute error. For a distribution it is the sum over all states, and with
    #: `all_states` the largest of any state.
    error: Any
    #: Whether `error` is a bound, rounding included. Otherwise it is an estimate.
    error_is_bound: bool
    #: "graph", "steps", "uniformization", "squaring", "implicit", "elimination" or "iteration".
    method: str
    #: The steps of the chain or of an iteration, the squarings, or the implicit solves.
    steps: int
    #: Each state's probability, if no target or reward was given.
    distribution: Any = field(default=None, repr=False)
    #: With `all_states`, the value from each state as the start.
    values: Any = field(default=None, repr=False)


def answer_of(rows: list[_core._Answer], is_single: bool, distribution: Any = None) -> Answer:
    values, errors = (np.array([row[k] for row in rows], np.float64) for k in (0, 1))
    value, error = (float(each[0]) if is_single else each for each in (values, errors))
    _, _, _, method, steps = rows[0] if rows else (0, 0, True, "graph", 0)
    value = value if distribution is None else distribution
    return Answer(value, error, all(row[2] for row in rows), method, steps, distribution)
