"""Solving A x = b."""

from __future__ import annotations

import os
import threading
from typing import Any

from warpla import _checks
from warpla._arrays import scalar_type, wrap
from warpla._errors import InputError
from warpla._fixed import Fixed
from warpla._matrix import ranks_in
from warpla._nodes import Nodes
from warpla._ranks import collective, together
from warpla._results import SolveResult
from warpla._setups import Callback, Outcome, Setups, Stopping, config_of


class _Turns:
    """Makes threads wait for each other, but never for one that a fork has left behind."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process = os.getpid()

    def next(self) -> threading.RLock:
        """The lock itself: Ctrl-C could cut short an `__exit__` written in Python."""
        while self._process != os.getpid():
            if self._lock.acquire(timeout=1):
                self._process = os.getpid()
                self._lock.release()
            elif self._process != os.getpid():
                raise InputError("another thread was using this Solver at the fork: make a new one")
        return self._lock


class Solver(Fixed):
    """A matrix with its preconditioner and workspace, set up once for any number of solves.

    The options are those of `solve`. The tolerances, `maxiter`, `trans`, `callback` and `check`
    given here are the defaults for `Solver.solve`. `print(solver)` shows what was built.
    """

    _how_to_change = "give a tolerance to solve, new values to update, or build a new Solver"

    def __init__(
        self,
        A: Any,
        *,
        method: str = "auto",
        preconditioner: Any = "auto",
        block_size: int | None = None,
        coordinates: Any = None,
        near_nullspace: Any = None,
        fields: Any = None,
        rtol: float | None = None,
        atol: float = 0.0,
        maxiter: int | None = None,
        restart: int = 30,
        trans: str = "N",
        callback: Callback | None = None,
        check: bool = True,
        memory_budget: int | None = None,
        device: str = "auto",
    ) -> None:
        self._check = check
        self._ranks = ranks_in(A)
        self._turns = _Turns()

        def set_up() -> tuple[Stopping, Setups]:
            stopping = Stopping().overridden(rtol, atol, maxiter, callback, trans)
            config = config_of(method, restart, memory_budget)
            nodes = Nodes(block_size, coordinates, near_nullspace, fields)
            setups = Setups(A, preconditioner, config, str(device), nodes=nodes)
            setups.prepare_for_later()
            return stopping, setups

        self._stopping, self._setups = together(self._ranks, set_up)

    def solve(
        self,
        b: Any,
        *,
        x0: Any = None,
        trans: str | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        maxiter: int | None = None,
        callback: Callback | None = None,
        check: bool | None = None,
        out: Any = None,
    ) -> SolveResult:
        """Solve for one right-hand side, or for several as the columns of `b`.

        `out` receives x, or the best iterate if the solve fails. It may be `b` or `x0`, and is
        then left as it was if the solve raises.
        """
        check = self._check if check is None else check

        def run() -> Outcome:
            raises = _checks.flag(check, "check")
            stopping = self._stopping.overridden(rtol, atol, maxiter, callback, trans)
            with self._turns.next():
                return self._setups.solve(b, x0, out, stopping, raises)

        return together(self._ranks, run).checked(check)

    def __repr__(self) -> str:
        return f"<Solver {self._setups}>"

    def __str__(self) -> str:
        with self._turns.next():
            return self._setups.tree() or repr(self)

    @collective
    def update(self, A: Any, *, refactor: bool = True) -> None:
        """Take new values on the same pattern, as in a Newton or time step.

        With `refactor` the preconditioner follows, unless it is your own operator. One that you
        built is left as it is: the solver refactors a copy.
        """
        with self._turns.next():
            self._setups.update(A, _checks.flag(refactor, "refactor"))


def solve(
    A: Any,
    b: Any,
    *,
    method: str = "auto",
    preconditioner: Any = "auto",
    block_size: int | None = None,
    coordinates: Any = None,
    near_nullspace: Any = None,
    fields: Any = None,
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    restart: int = 30,
    trans: str = "N",
    x0: Any = None,
    callback: Callback | None = None,
    check: bool = True,
    memory_budget: int | None = None,
    device: str = "auto",
) -> SolveResult:
    """Solve A x = b until the true ‖b − A x‖ is at most max(rtol ‖b‖, atol).

    The residual must also be small row by row, so that the rows' units make no difference. Of an
    operator's residual, only the norm can be tested.

    Args:
        A: A warpla, SciPy, CuPy or PyTorch matrix, or any object with `shape`, `dtype` and
            `matvec`, which is called with arrays like `b`. If it was made with `comm`, all ranks
            call this, and each has its own part of the vectors.
        b: A NumPy, CuPy, PyTorch or other DLPack vector, or several as the columns of a matrix.
            `result.x` is of the same kind and shape. Each column is held to the tolerance.
        method: "cg", "minres", "bicgstab", "gmres" or "direct". "auto" is CG for a Hermitian
            matrix with a positive diagonal, otherwise BiCGStab, and GMRES if those fail.
        preconditioner: None; a type's name, such as "jacobi", "ilu", "amg", "cpr" or
            "field-split"; a dictionary with a "type" and its options; one that you built; or your
            own operator. "auto" is whichever is predicted to be the quickest, and stronger ones up
            to the direct solver if that is slow. `result.path` tells what was tried, and why. It
            is none if `A` is an operator.
        block_size, coordinates, near_nullspace: What is known of the nodes. See `amg` and `cpr`.
        fields: Each row's field, counting from 0. See `field_split`.
        rtol: By default 1e-8 in double precision and 1e-4 in single, or as near to that as
            rounding allows, which `result.limited_by_rounding` tells.
        maxiter: The most inner steps. By default, each method that is tried gets ten per row, but
            from 1,000 to 100,000.
        restart: The steps in a GMRES cycle.
        trans: "T" solves with Aᵀ, and "H" with Aᴴ. The preconditioner is still given for A.
        callback: Gets the iteration and the relative estimate, and returns True to stop. It may
            skip steps.
        check: Whether a missed tolerance raises `ConvergenceError`.
        memory_budget: The most bytes for the preconditioner that the solve builds. By default half
            of what is available.
        device: "cpu", "cuda" or "cuda:N". "auto" is where the matrix is, or for a large matrix
            on the host a usable GPU.
    """

    def run() -> Outcome:
        stopping = Stopping().overridden(rtol, atol, maxiter, callback, trans)
        at_least = scalar_type(wrap(b, "b").dtype, "b")
        config = config_of(method, restart, memory_budget)
        nodes = Nodes(block_size, coordinates, near_nullspace, fields)
        setups = Setups(A, preconditioner, config, str(device), at_least, nodes=nodes)
        return setups.solve(b, x0, None, stopping)

    return together(ranks_in(A), run).checked(check)
