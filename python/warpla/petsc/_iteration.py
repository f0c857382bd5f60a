"""One solve of a KSP. `crates/warpla-c/petsc/solve.c` does the same for programs in C.

warpla iterates until its own tests pass at PETSc's tolerance, and then the KSP's convergence test
judges the true residual. If that asks for more, as a program's own test may, warpla goes on to a
tenth of the residual.
"""

from __future__ import annotations

import math
from typing import Any

from warpla._ranks import ranks_of, together
from warpla._setups import Outcome, Setups, Stopping
from warpla.petsc._comm import mpi_communicator, on_any_rank
from warpla.petsc._mirror import NDArray, NotFiniteError
from warpla.petsc._options import asks_for_monitor

#: PETSc's reasons for warpla's. Any other is a breakdown.
_FAILURES = {"maxiter": "DIVERGED_MAX_IT", "divergence": "DIVERGED_DTOL"}


class Iteration:
    """Solves for `x`, and tells the KSP of the steps, the residual and the reason."""

    def __init__(self, ksp: Any, solver: Setups, b: Any, x: Any, is_transposed: bool) -> None:
        self._ksp = ksp
        self._solver = solver
        self._b = b
        self._x = x
        self._is_transposed = is_transposed
        self._a = ksp.getOperators()[0]
        self._b_norm = b.norm()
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
        norm = self._residual_norm() if ksp.getInitialGuessNonzero() else self._b_norm
        if not math.isfinite(norm):
            raise NotFiniteError("b or the starting guess holds NaN or infinity")
        ksp.norm = norm
        ksp.logConvergenceHistory(norm)
        ksp.monitor(0, norm)
        ksp.reason = min(ksp.callConvergenceTest(0, ksp.norm), 0)
        return not ksp.reason

    def _converge(self) -> str | None:
        ksp = self._ksp
        reasons = ksp.ConvergedReason
        target = max(ksp.rtol * self._b_norm, ksp.atol)
        has_passed = False
        while True:
            outcome = self._iterate(target)
            ksp.reason = ksp.callConvergenceTest(ksp.its, ksp.norm)
            if outcome.failure:
                break
            if not ksp.reason and ksp.norm == 0:
                ksp.reason = reasons.CONVERGED_HAPPY_BREAKDOWN
            if ksp.reason:
                return None
            has_passed = True
            target = ksp.norm / 10
        # A small norm is no success while warpla knows of unsolved rows.
        is_premature = not has_passed and ksp.reason > 0 and ksp.reason != reasons.CONVERGED_ITS
        if not ksp.reason or is_premature:
            ksp.reason = getattr(
                reasons, _FAILURES.get(outcome.result.reason, "DIVERGED_BREAKDOWN")
            )
        return outcome.failure

    def _iterate(self, target: float) -> Outcome:
        """Lets warpla take the steps that are left, until the residual's norm is at most this."""
        ksp = self._ksp
        earlier_steps = ksp.its
        stopping = Stopping(
            rtol=0.0,
            atol=target,
            maxiter=ksp.max_it - earlier_steps,
            trans="T" if self._is_transposed else "N",
            observer=self._monitor_step if self._is_monitored else None,
            last_iterate=True,
        )
        is_guessed = ksp.getInitialGuessNonzero() or earlier_steps > 0
        b = self._b.array_r.copy()
        x0 = self._x.array_r.copy() if is_guessed else None
        ranks = ranks_of(mpi_communicator(ksp))
        outcome = together(ranks, lambda: self._solver.solve(b, x0, None, stopping))

        result = outcome.result
        self._take(result.x)
        ksp.its = earlier_steps + result.iterations
        ksp.norm = result.residual * self._b_norm
        for estimate in result.history[1:-1]:
            ksp.logConvergenceHistory(estimate * self._b_norm)
        if result.iterations > 0:
            ksp.logConvergenceHistory(ksp.norm)
        if self._monitored < ksp.its:
            ksp.monitor(ksp.its, ksp.norm)
        self._monitored = ksp.its
        return outcome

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
        a = self._a
        null_space = a.getTransposeNullSpace() if self._is_transposed else a.getNullSpace()
        if null_space:
            self._work.setArray(iterate)
            self._work.axpy(-1, self._x)
            null_space.remove(self._work)
            self._x.axpy(1, self._work)
        else:
            self._x.setArray(iterate)

    def _residual_norm(self) -> float:
        multiply = self._a.multTranspose if self._is_transposed else self._a.mult
        multiply(self._x, self._work)
        self._work.aypx(-1, self._b)
        return float(self._work.norm())
