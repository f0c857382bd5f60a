"""A query's arguments, and putting them to the native chain."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from warpla import _core
from warpla._arrays import ENABLE_X64, Array, host_tensor
from warpla._errors import ConvergenceError, InputError
from warpla.markov import _inputs
from warpla.markov._answer import Answer, answer_of

_DOUBLE = np.dtype(np.float64)

#: Bounds the sum of the errors from rounding a distribution to single precision: half a unit in
#: the last place of each probability, and more than enough for those that underflow.
_SINGLE_ROUNDING = 6e-8


@dataclass(frozen=True)
class Question:
    """What is asked of a chain. The binding's `markov.rs` reads these fields."""

    #: As on the command line.
    name: str
    times: list[float] | None = None
    #: Whether the times were a single number, or none.
    is_single: bool = True
    after: float = 0.0
    target: Any = None
    avoid: Any = None
    reward: Any = None

    @classmethod
    def at(cls, name: str, times: Any, *, target: Any = None, reward: Any = None) -> Question:
        return cls(name, *_inputs.times_of(times), target=target, reward=reward)

    def wants_distribution(self) -> bool:
        if self.name not in ("steady", "transient"):
            return False
        if self.target is not None and self.reward is not None:
            raise InputError("give a target or a reward, not both")
        return self.target is None and self.reward is None

    def shape(self, states: int) -> tuple[int, ...]:
        """That of a result with a number for each state."""
        return (states,) if self.is_single else (len(self.times or ()), states)


def ask(
    chain: _core.Chain, question: Question, tolerances: tuple[float, float], all_states: bool
) -> Answer:
    own = range(*chain.local_states())

    def packed(given: Any, name: str) -> Any:
        is_text = isinstance(given, str | None)
        return given if is_text else _inputs.bits(given, name, chain.facts()[1], own)

    target = packed(question.target, "target")
    avoid = packed(question.avoid, "avoid")
    reward = question.reward
    if not isinstance(reward, str | None):
        reward = _inputs.vector(reward, "reward", len(own))
    question = replace(question, target=target, avoid=avoid, reward=reward)
    values = np.empty(question.shape(len(own))) if all_states else None
    out = None if values is None else host_tensor(values.reshape(-1))
    rows = chain.ask(question, tolerances, out)
    return replace(answer_of(rows, question.is_single), values=values)


def distribution(
    chain: _core.Chain, question: Question, tolerances: tuple[float, float], like: Array
) -> Answer:
    """The distribution, as an array like `like`."""
    rtol, atol = tolerances
    rounding = _SINGLE_ROUNDING if like.held_type(_DOUBLE) != _DOUBLE else 0.0
    if rounding and min(rtol, atol) >= 0:
        if max(rtol, atol) <= rounding:
            raise ConvergenceError(
                f"rounding the distribution to JAX's float32 misses the tolerance: {ENABLE_X64}"
            )
        rtol = max(rtol - rounding, 0.0)
        atol = max(atol - rounding, 0.0)
    out = like.empty(question.shape(len(range(*chain.local_states()))), _DOUBLE)
    try:
        rows = chain.distributions(question.times, (rtol, atol), out.tensor(_DOUBLE))
    finally:
        out.release()
    rows = [(row[0], row[1] + rounding, *row[2:]) for row in rows]
    return answer_of(rows, question.is_single, out.result())
