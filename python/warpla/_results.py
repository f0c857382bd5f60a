"""What a solve returns."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from warpla._ilu import ILUSummary


@dataclass(frozen=True)
class Attempt:
    """One method with one preconditioner that a solve tried, as listed in `SolveResult.path`."""

    method: str
    """The method's name."""
    preconditioner: str
    """The preconditioner's type."""
    ilu: ILUSummary | None
    """What the incomplete factorisation chose and repaired, if there was one."""
    iterations: int
    """The iterations of this attempt alone."""
    residual: float
    """The true relative residual that it reached."""
    reason: str
    """Why it ended, as in `SolveResult.reason`."""
    why: str
    """Why it was tried, as text for people to read."""


@dataclass(frozen=True)
class RightHandSide:
    """The outcome for one of several right-hand sides, in `SolveResult.right_hand_sides`."""

    converged: bool
    """Whether this column passed the convergence tests."""
    reason: str
    """Why its solve ended, as in `SolveResult.reason`."""
    iterations: int
    """The iterations that it took."""
    residual: float
    """Its true relative residual."""
    backward_error: float | None
    """Its row-wise backward error, or None if A is your own operator."""


@dataclass(frozen=True, eq=False, repr=False)
class SolveResult:
    """The solution of a solve, with a report on how it was found.

    With several right-hand sides, `converged` holds only if it does for all of them, and
    `iterations`, `residual` and `backward_error` are the largest of any. The other fields describe
    the first one that failed, or else the one with the most iterations.
    """

    x: Any
    """The solution as an array like `b`, or after a failure the best finite iterate."""
    converged: bool
    """Whether `x` passed the convergence tests."""
    reason: str
    """One of "converged", "maxiter", "breakdown", "stagnation", "divergence" and "callback"."""
    iterations: int
    """The iterations of all attempts together."""
    residual: float
    """‖b − A x‖ / ‖b‖, recomputed from `x`."""
    backward_error: float | None
    """The largest residual of any row, relative to that row's terms. It is None for an operator."""
    limited_by_rounding: bool
    """Whether rounding kept the residual above the tolerance.

    If the solve has converged all the same, `x` is as near to the solution as its type allows.
    """
    history: np.ndarray[Any, Any]
    """The method's own estimate of the relative residual after 0, 1, 2, ... iterations."""
    method: str
    """The method that ran last, such as "cg" or "direct"."""
    preconditioner: str
    """The last preconditioner's type, such as "none" or "ilu". Your own operator is "custom"."""
    ilu: ILUSummary | None
    """What the incomplete factorisation chose and repaired, or None if there was none."""
    path: tuple[Attempt, ...]
    """Everything that was tried, in order. There are several attempts only with "auto"."""
    right_hand_sides: tuple[RightHandSide, ...]
    """The outcome for each column if `b` has several, and otherwise empty."""
    config: dict[str, Any]
    """The options that ran. `warpla.solve(A, b, **result.config)` uses them with no search."""
    summary: dict[str, Any]
    """What was built, as nested dictionaries: its parts, their sizes and their choices."""
    device: str
    """Where the solve ran: "cpu" or "cuda:N"."""
    setup_seconds: float
    """The time of the set-up, which all the solves of one `Solver` share."""
    solve_seconds: float
    """The time of this solve."""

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
