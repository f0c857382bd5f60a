"""Timing `auto` beside the choices that a user could name."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import warpla
from measure import wall_ms

#: `auto` may take so many times as long as the best choice, and so many milliseconds more.
FACTOR, ALLOWANCE = 3, 20


def best_named(
    solve: Callable[..., warpla.SolveResult], names: list[str], limit_ms: float
) -> tuple[str, float]:
    """The quickest of these preconditioners and its time. Each is stopped after `limit_ms`."""

    def attempt(name: str) -> bool:
        deadline = time.perf_counter() + limit_ms / 1e3

        def is_late(*_: Any) -> bool:
            return time.perf_counter() > deadline

        return solve(preconditioner=name, callback=is_late, check=False).converged

    best = ("none", float("inf"))
    for name in names:
        try:
            converged, ms = wall_ms(partial(attempt, name))
        except warpla.Error:
            continue
        if converged and ms < best[1]:
            best = (name, ms)
    return best


def path_of(result: warpla.SolveResult) -> str:
    return ", then ".join(attempt.preconditioner for attempt in result.path)


def verdict(ms: float, best_ms: float) -> str:
    return "yes" if ms <= FACTOR * best_ms + ALLOWANCE else "**no**"
