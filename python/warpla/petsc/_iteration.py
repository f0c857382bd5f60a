"""One solve of a KSP. `crates/warpla-c/petsc/solve.c` does the same for programs in C.

warpla iterates until its own tests pass at PETSc's tolerance, and then the KSP's convergence test
judges the true residual. If that asks for more, as a program's own test may, warpla goes on to a
tenth of the residual.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from warpla._ranks import ranks_of, together
from warpla._setups import Outcome, Setups, Stopping
from warpla.petsc._comm import mpi_communicator, on_any_rank
from warpla.petsc._mirror import NDArray, NotFiniteError
from warpla.petsc._options import asks_for_monitor, has_no_norm

#: PETSc's reasons for warpla's. Any other is a breakdown.
_FAILURES = {"maxiter": "DIVERGED_MAX_IT", "divergence": "DIVERGED_DTOL"}
_WRONG_NULL_SPACE = (
    "x misses the tolerance once the null space is removed from it: the matrix does not annihilate "
    "the vectors of MatSetNullSpace, or not accurately enough"
)
_NO_TRANSPOSE_NULL_SPACE = (
    "If b is inconsistent, PETSc can project it: give the null space to both MatSetNullSpace and "
    "MatSetTransposeNullSpace, or mark a symmetric matrix with MAT_SYMMETRIC"
)


@dataclass(frozen=True)
class _Ending:
    """How a run of warpla has ended."""

    reason: str
    failure: str | None
    #: Whether the iterate has passed warpla's tests, but fails them without the null space.
    is_spoilt: bool = False


class Iteration:
    """Solves for `x`, and tells the KSP of the steps, the residual and the reason."""

    def __init__(self, ksp: Any, solver: Setups, b: Any, x: Any, is_transposed: bool) -> None:
        self._ksp = ksp
        self._solver = solver
        self._b = b
        self._x = x
        self._is_transposed = is_transposed
        self._a = ksp.getOperators()[0]
        spaces = self._a.getNullSpace(), self._a.getTransposeNullSpace()
        self._null_space, self._other_null_space = spaces[::-1] if is_transposed else spaces
        #: warpla's right-hand side. It is b, unless warpla solves for a correction to the origin.
        self._side: NDArray = b.array_r.copy()
        self._side_norm: float = b.norm()
        self._origin: NDArray | None = None
        self._first_norm = self._side_norm
        #: The norm at which a correction has reached rounding, whatever the KSP's test says.
        self._floor = 0.0
        self._work = b.duplicate()
        #: If one rank has a monitor, all compute the residual that it gets.
        self._is_monitored = on_any_rank(ksp, bool(ksp.getMonitor()) or asks_for_monitor(ksp))
        #: The steps that the monitors have seen.
        self._monitored = 0

    def run(self) -> str | None:
        """Returns warpla's message, if it has failed."""
        try:
            return self._converge() if self._start() else None
        finally:
            self._work.destroy()

    def _start(self) -> bool:
        """Tells the monitors and the convergence test of the starting guess.

        The test's reason stands only if it is a failure, because a guess must pass warpla's tests
        of the rows too. Returns whether to go on.
        """
        ksp = self._ksp
        if ksp.getInitialGuessNonzero():
            self._first_norm = self._residual_norm()
        norm = self._first_norm
        if not math.isfinite(norm):
            raise NotFiniteError("b or the starting guess holds NaN or infinity")
        if self._side_norm == 0 and ksp.getInitialGuessNonzero():
            self._start_correction()
        ksp.norm = norm
        ksp.logConvergenceHistory(norm)
        ksp.monitor(0, norm)
        ksp.reason = min(self._test(has_passed=False), 0)
        if not ksp.reason and self._origin is not None and norm <= self._floor:
            ksp.reason = ksp.ConvergedReason.CONVERGED_ATOL
        return not ksp.reason

    def _start_correction(self) -> None:
        """Gives warpla the guess's residual, so that it solves for the correction.

        warpla answers b = 0 with x = 0. But a singular matrix has other solutions, and PETSc's
        methods find one near the guess.
        """
        self._origin = self._x.array_r.copy()
        self._side = self._work.array_r.copy()
        self._side_norm = self._first_norm
        # Below the floor, the residual is only the rounding of x. The rows are divided by their
        # diagonal entries, so that a large one cannot hide the others.
        self._a.getDiagonal(self._work)
        diagonal = self._work.array_r.copy()
        self._work.setArray(self._side / np.where(diagonal == 0, 1, diagonal))
        if scaled_norm := self._work.norm():
            rounding = 8 * float(np.finfo(self._side.dtype).eps) * self._x.norm()
            self._floor = rounding / scaled_norm * self._side_norm

    def _test(self, has_passed: bool) -> int:
        """The reason that the KSP's convergence test gives. The norm type NONE has none to ask."""
        ksp = self._ksp
        reasons = ksp.ConvergedReason
        if has_no_norm(ksp):
            if has_passed:
                return int(reasons.CONVERGED_RTOL)
            return int(reasons.CONVERGED_ITS) if ksp.its >= ksp.max_it else 0
        reason: int = ksp.callConvergenceTest(ksp.its, ksp.norm)
        # PETSc compares with b, which the residual of a guess far exceeds in a row with a penalty.
        if reason == reasons.DIVERGED_DTOL and ksp.norm <= ksp.divtol * self._first_norm:
            return 0
        return reason

    def _converge(self) -> str | None:
        ksp = self._ksp
        reasons = ksp.ConvergedReason
        target = max(ksp.rtol * self._side_norm, ksp.atol)
        has_passed = False
        while True:
            ending = self._reach(max(target, self._floor))
            ksp.reason = self._test(has_passed=not ending.failure)
            if ending.failure:
                break
            if not ksp.reason and ksp.norm == 0:
                ksp.reason = reasons.CONVERGED_HAPPY_BREAKDOWN
            if not ksp.reason and target <= self._floor:
                ksp.reason = reasons.CONVERGED_ATOL
            if ksp.reason:
                return None
            has_passed = True
            target = ksp.norm / 10
        # A small norm is no success while warpla knows of unsolved rows.
        is_premature = not has_passed and ksp.reason > 0 and ksp.reason != reasons.CONVERGED_ITS
        if not ksp.reason or is_premature:
            ksp.reason = getattr(reasons, _FAILURES.get(ending.reason, "DIVERGED_BREAKDOWN"))
        # PETSc projects b only if it has the other null space too, which programs often leave out.
        is_unprojected = self._null_space and not self._other_null_space
        if ksp.reason < 0 and is_unprojected and not ending.is_spoilt:
            return f"{ending.failure}\n{_NO_TRANSPOSE_NULL_SPACE}"
        return ending.failure

    def _reach(self, target: float) -> _Ending:
        """Iterates until x meets the target, or cannot."""
        ending = self._iterate(target, target)
        if not ending.is_spoilt:
            return ending
        # An iterate that has only just passed may fail by rounding, so it gets one chance with a
        # margin.
        ending = self._iterate(target / 10, target)
        if ending.failure and ending.reason != "maxiter":
            return _Ending(ending.reason, _WRONG_NULL_SPACE, is_spoilt=True)
        return ending

    def _iterate(self, aim: float, target: float) -> _Ending:
        """Takes the steps that are left towards `aim`. x then has to meet `target`."""
        ksp = self._ksp
        earlier_steps = ksp.its
        outcome = self._run(aim, ksp.max_it - earlier_steps)
        result = outcome.result
        ending = _Ending(result.reason, outcome.failure)
        self._take(result.x)
        ksp.its = earlier_steps + result.iterations
        for estimate in result.history[1:-1]:
            ksp.logConvergenceHistory(estimate * self._side_norm)
        if self._null_space:
            # Removing the null space has changed x, so warpla tests it again, without a step.
            outcome = self._run(target, 0)
            if not outcome.failure:
                ending = _Ending(result.reason, None)
            elif not ending.failure:
                ending = _Ending(result.reason, _WRONG_NULL_SPACE, is_spoilt=True)
        ksp.norm = outcome.result.residual * self._side_norm
        if result.iterations > 0:
            ksp.logConvergenceHistory(ksp.norm)
        if self._monitored < ksp.its:
            ksp.monitor(ksp.its, ksp.norm)
        self._monitored = ksp.its
        return ending

    def _run(self, target: float, steps: int) -> Outcome:
        """Lets warpla go on from x, until the residual's norm is at most the target."""
        ksp = self._ksp
        stopping = Stopping(
            rtol=0.0,
            atol=target,
            maxiter=steps,
            trans="T" if self._is_transposed else "N",
            observer=self._monitor_step if self._is_monitored else None,
            last_iterate=True,
        )
        x0 = None
        if ksp.getInitialGuessNonzero() or ksp.its > 0:
            x0 = self._x.array_r - (0 if self._origin is None else self._origin)
        ranks = ranks_of(mpi_communicator(ksp))
        return together(ranks, lambda: self._solver.solve(self._side, x0, None, stopping))

    def _monitor_step(self, iterate: NDArray) -> None:
        """Shows the monitors one more step, with its iterate and its true residual."""
        ksp = self._ksp
        self._monitored += 1
        self._take(iterate)
        ksp.its = self._monitored
        ksp.norm = self._residual_norm()
        ksp.monitor(ksp.its, ksp.norm)

    def _take(self, iterate: NDArray) -> None:
        """As with PETSc's own methods, x changes only by what is orthogonal to the null space."""
        if self._origin is not None:
            iterate = self._origin + iterate
        if self._null_space:
            self._work.setArray(iterate)
            self._work.axpy(-1, self._x)
            self._null_space.remove(self._work)
            self._x.axpy(1, self._work)
        else:
            self._x.setArray(iterate)

    def _residual_norm(self) -> float:
        """The residual itself stays in the work vector."""
        multiply = self._a.multTranspose if self._is_transposed else self._a.mult
        multiply(self._x, self._work)
        self._work.aypx(-1, self._b)
        return float(self._work.norm())
