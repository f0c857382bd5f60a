"""A linear solver for FiPy 4.

>>> import fipy, warpla
>>> mesh = fipy.Grid1D(nx=2, dx=0.5)
>>> phi = fipy.CellVariable(mesh=mesh)
>>> phi.constrain(0, mesh.facesLeft)
>>> phi.constrain(1, mesh.facesRight)
>>> fipy.DiffusionTerm().solve(phi, solver=warpla.fipy.Solver())
>>> phi.value.round(6).tolist()
[0.25, 0.75]
"""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np
from fipy.solvers import convergence
from fipy.solvers.scipy.scipySolver import ScipySolver

from warpla import _checks
from warpla._errors import ConvergenceError, InputError
from warpla._keywords import Keywords
from warpla._results import SolveResult
from warpla._reuse import SolverCache
from warpla._snapshots import Copies, Snapshot

__all__ = ["Solver"]

#: FiPy's names for warpla's options.
_SYNONYMS = {"tolerance": "rtol", "absolute_tolerance": "atol", "iterations": "maxiter"}
_RELATIVE_TO_B = "default", "RHS", "legacy"
_CRITERIA = *_RELATIVE_TO_B, "unscaled", "matrix", "initial"
#: What FiPy calls each of warpla's reasons for ending a solve.
_ENDINGS = {
    "converged": convergence.Convergence,
    "maxiter": convergence.IterationDivergence,
    "breakdown": convergence.BreakdownDivergence,
    "stagnation": convergence.StagnatedDivergence,
    "divergence": convergence.OutOfRangeDivergence,
    "callback": convergence.Divergence,
}


@functools.cache
def _report_class(reason: str) -> type:
    """FiPy expects a subclass for each suite and ending, which holds a name and a code."""
    base = _ENDINGS[reason]
    status = {"suite": "warpla", "status_name": reason, "status_code": list(_ENDINGS).index(reason)}
    return type(f"Warpla{base.__name__}", (base,), status | {"__module__": __name__})


def _for_correction(L: Any, x: Any, stopping: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The right-hand side for a correction to x if b is zero, and when to stop solving for it."""
    residual = -(L @ x)
    rounding = 4 * np.finfo(float).eps * (abs(L) @ abs(x))
    # Each row is compared with its own terms, so that a large one cannot hide the others.
    excess = np.max(abs(residual) / np.where(rounding == 0, 1, rounding))
    if excess <= 1:
        return np.zeros_like(residual), stopping
    floor = np.linalg.norm(residual) / excess
    return residual, stopping | {"atol": max(stopping["atol"], floor)}


class Solver(ScipySolver):  # type: ignore[misc]
    """The `solver` for an equation's `solve` and `sweep`, in a serial run of FiPy.

    Each solve starts from the variable's present value. Keep one solver for all steps: it reuses
    its set-up while the matrix stays the same, and refactors when only the values change. It may
    serve several equations in turn.

    Args:
        criterion: What the tolerance is relative to, as in FiPy: "RHS" (the default), "initial",
            "matrix" or "unscaled".
        check: Whether a missed tolerance raises `ConvergenceError`, and leaves the variable as it
            was. Otherwise the variable gets the best iterate, with FiPy's `DivergenceWarning`.
        options: Those of `warpla.Solver`, but for `trans`. FiPy's `tolerance`,
            `absolute_tolerance` and `iterations` may stand for `rtol`, `atol` and `maxiter`.
    """

    result: SolveResult | None
    """warpla's report on the latest solve that returned. FiPy's own is `convergence`."""

    def __init__(self, *, criterion: str = "default", check: bool = True, **options: Any) -> None:
        for theirs, own in _SYNONYMS.items():
            if theirs in options:
                if own in options:
                    raise InputError(f"{theirs} and {own} are the same option: give only one")
                options[own] = options.pop(theirs)
        self._keywords = Keywords.of(options)
        self._check = _checks.flag(check, "check")
        self._copies = Copies()
        self._solvers = SolverCache()
        self.result = None
        # These become attributes, which FiPy's programs may change between solves.
        stopping = {theirs: self._keywords.of_stopping[own] for theirs, own in _SYNONYMS.items()}
        super().__init__(criterion=criterion, precon=None, **stopping)
        self._require_known_criterion()

    def __repr__(self) -> str:
        return f"warpla.fipy.Solver(tolerance={self.tolerance}, iterations={self.iterations})"

    def _solve_(self, L: Any, x: Any, b: Any) -> Any:
        """FiPy calls this with the assembled system and the variable's present value."""
        a = Snapshot.of(L, self._copies)
        stopping = self._stopping(L, x, b)
        # warpla answers b = 0 with x = 0. But without a fixed value on the boundary there are other
        # solutions, and FiPy's solvers find one near x. So warpla then solves for the correction.
        is_correction = not b.any() and x.any()
        if is_correction:
            b, stopping = _for_correction(L, x, stopping)
        keywords = replace(self._keywords, of_stopping=stopping)
        try:
            result = self._solvers.solve(a, a.entries, keywords, b, None if is_correction else x)
        except ConvergenceError as error:
            if self._check or error.result is None:
                raise
            result = error.result
        if is_correction:
            result = replace(result, x=x + result.x)
        self.result = result
        self.convergence = _report_class(result.reason)(
            solver=self,
            iterations=result.iterations,
            residual=result.residual * float(np.linalg.norm(b)),
            criterion=self.criterion,
        )
        self.convergence.warn()
        return result.x

    def _stopping(self, L: Any, x: Any, b: Any) -> dict[str, Any]:
        self._require_known_criterion()
        given = {own: getattr(self, theirs) for theirs, own in _SYNONYMS.items()}
        stopping = self._keywords.of_stopping | given
        if self.criterion in _RELATIVE_TO_B:
            return stopping
        norms = {
            "unscaled": self._unscaledNorm,
            "matrix": self._matrixNorm,
            "initial": self._residualNorm,
        }
        tolerance = self.default_tolerance if self.tolerance is None else self.tolerance
        limit = tolerance * norms[self.criterion](L, x, b)
        if self.criterion == "initial":
            # At a steady state the initial residual is all rounding, which is about ε ‖|L| |x|‖.
            limit = max(limit, 4 * np.finfo(float).eps * np.linalg.norm(abs(L) @ abs(x)))
        return stopping | {"rtol": 0.0, "atol": max(limit, self.absolute_tolerance)}

    def _require_known_criterion(self) -> None:
        if self.criterion not in _CRITERIA:
            choices = ", ".join(_CRITERIA)
            raise InputError(f"unknown criterion {self.criterion!r}: choose from {choices}")
