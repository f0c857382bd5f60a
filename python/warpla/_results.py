"""What a solve returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from warpla._ilu import ILUSummary


@dataclass(frozen=True)
class Attempt:
    """One method with one preconditioner, as part of a solve. `SolveResult` explains the fields."""

    method: str
    preconditioner: str
    ilu: ILUSummary | None
    iterations: int
    residual: float
    reason: str
    why: str
    """The reason for trying it."""


@dataclass(frozen=True)
class RightHandSide:
    """How one of several right-hand sides fared. `SolveResult` explains the fields."""

    converged: bool
    reason: str
    iterations: int
    residual: float
    backward_error: float | None


@dataclass(frozen=True, eq=False, repr=False)
class SolveResult:
    """An iterate and how it came about.

    Of several right-hand sides, it describes the first that failed, or else the one with the most
    steps. But `iterations`, `residual` and `backward_error` are the largest of all.
    """

    x: Any
    """The solution, or failing that the best finite iterate, as an array like `b`."""
    converged: bool
    reason: str
    """One of "converged", "maxiter", "breakdown", "stagnation", "divergence" and "callback"."""
    iterations: int
    residual: float
    """‖b − A x‖ / ‖b‖, recomputed from `x`."""
    backward_error: float | None
    """The largest residual of a row, relative to that row's terms. None for your own operator."""
    limited_by_rounding: bool
    """Whether rounding kept the residual above the tolerance. If the solve has converged all the
    same, `x` is the solution as nearly as its type can hold it."""
    history: np.ndarray[Any, Any]
    """The method's estimate of the relative residual after 0, 1, 2, ... steps."""
    method: str
    preconditioner: str
    """Its type, such as "none" or "ilu", or else "custom"."""
    ilu: ILUSummary | None
    """The factorisation's choices and repairs, if there is one."""
    path: tuple[Attempt, ...]
    """All that was tried, in turn. Only "auto" tries more than one thing."""
    right_hand_sides: tuple[RightHandSide, ...]
    """If `b` has several columns, how each of them fared."""
    config: dict[str, Any]
    """What ran: `warpla.solve(A, b, **result.config)` runs it again, with no search."""
    summary: dict[str, Any]
    """What was built, as nested dictionaries."""
    device: str
    setup_seconds: float
    solve_seconds: float

    def __repr__(self) -> str:
        success = "converged to rounding" if self.limited_by_rounding else "converged"
        verdict = success if self.converged else f"NOT CONVERGED ({self.reason})"
        choice = (
            "direct" if self.method == "direct" else f"{self.method} with {self.preconditioner}"
        )
        return (
            f"<SolveResult {verdict}: {self.iterations} iterations, residual {self.residual:.1e}, "
            f"{choice}, on {self.device}>"
        )


def result_of(x: Any, report: dict[str, Any]) -> SolveResult:
    """From the native solver's report."""
    path = tuple(
        Attempt(**facts | {"ilu": facts["ilu"] and ILUSummary(**facts["ilu"])})
        for facts in report["path"]
    )
    facts: dict[str, Any] = report | {"path": path, "ilu": path[-1].ilu, "reason": path[-1].reason}
    facts["right_hand_sides"] = tuple(RightHandSide(**own) for own in report["right_hand_sides"])
    del facts["tolerance"]
    return SolveResult(x=x, **facts)
