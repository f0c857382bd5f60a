"""Timing and tables."""

import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def wall_ms(run: Callable[[], Result], repeats: int = 2) -> tuple[Result, float]:
    """The result of `run` and the smallest of its wall times."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = run()
        times.append((time.perf_counter() - start) * 1e3)
    return result, min(times)


def require(condition: object, message: str) -> None:
    """No time is reported for a wrong result."""
    if not condition:
        raise SystemExit(f"wrong result: {message}")


def heading(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    row(*("---" for _ in columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
