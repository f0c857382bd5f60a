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

    It takes the options of `warpla.solve`, except `b` and `x0`. The values of `rtol`, `atol`,
    `maxiter`, `trans`, `callback` and `check` become the defaults of `Solver.solve`. The solver
    does not follow later changes to `A`, so give those to `update`. `print(solver)` shows what was
    built.

    >>> import numpy as np, warpla
    >>> solver = warpla.Solver(warpla.gallery("poisson2d:10"), preconditioner="ilu")
    >>> [solver.solve(np.full(100, load)).converged for load in (1.0, 2.0)]
    [True, True]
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

        The options are those of `warpla.solve`. One that is None keeps the solver's own value.

        `out` is an array that receives x, or the best iterate if the solve fails. It may be `b` or
        `x0`, and is then left unchanged if the solve raises.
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

        Args:
            A: A matrix that stores the same entries as the old one, explicit zeros included. Any
                other is an error, after which nothing has changed.
            refactor: Whether to compute the preconditioner for the new values. If you built it, the
                solver refactors a copy and leaves yours alone. Your own operator is never changed.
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
    """Solve A x = b until the true residual ‖b − A x‖ is at most max(rtol ‖b‖, atol).

    The residual must also be small row by row, so that the units of the rows do not matter. If `A`
    is an operator, only the norm can be tested. To solve with one matrix many times, use a
    `Solver`.

    >>> import numpy as np, warpla
    >>> result = warpla.solve(warpla.gallery("poisson1d:3"), np.ones(3))
    >>> result.x.round(6).tolist()
    [1.5, 2.0, 1.5]

    Args:
        A: A square warpla, SciPy, CuPy or PyTorch matrix, or a dense array. It may also be an
            operator: any object with `shape`, `dtype` and `matvec`, which is called with arrays
            like `b`. If `A` was made with `comm`, all ranks call this with their own parts of the
            vectors.
        b: A NumPy, CuPy, PyTorch or other DLPack vector, or several as the columns of an array.
            Each column must meet the tolerance.
        method: "cg", "minres", "bicgstab", "gmres" or "direct". "auto" starts with CG for a
            Hermitian matrix with a positive diagonal, and otherwise with BiCGStab. It may also take
            the direct solver, or go on to GMRES. With your own operator it is GMRES.
        preconditioner: None or "none", "jacobi", "ilu", "ilut", "chebyshev", "schwarz", "amg",
            "cpr", "field-split" or "direct". It may also be a dictionary with such a "type" and its
            options, a preconditioner that you built, or your own operator. "auto" takes the one
            that is predicted to be quickest, and stronger ones if that is slow. If `A` is an
            operator, "auto" means none.
        block_size: The number of unknowns at each node or cell, for `amg` and `cpr`. For ILU or
            Jacobi in blocks, give it in the preconditioner's dictionary instead.
        coordinates: The nodes' positions, of the shape (nodes, 2) or (nodes, 3), from which
            multigrid gets the rigid-body modes of an elastic part.
        near_nullspace: In place of `coordinates`, the modes themselves, of the shape (rows, k).
        fields: Each row's field, counting from 0. See `field_split`.
        rtol: The relative tolerance. The default is 1e-8 in double precision and 1e-4 in single, or
            as near to that as rounding allows. A value that you give is never relaxed.
        atol: The absolute tolerance.
        maxiter: The most iterations in all, counting each one within a GMRES cycle. By default,
            each choice that is tried gets ten for each row, but from 1,000 to 100,000.
        restart: The number of iterations in a GMRES cycle.
        trans: "N" solves with A, "T" with Aᵀ and "H" with Aᴴ. The preconditioner is always given
            for A.
        x0: The initial guess, of the shape of `b`. The default is zero.
        callback: A function of the iteration number and the estimated relative residual, which
            returns True to stop the solve. On a GPU it is not called for every iteration.
        check: Whether a failed solve raises. Otherwise it returns its best iterate.
        memory_budget: The most bytes for the preconditioner that the solve builds. The default is
            half of the available memory.
        device: "cpu", "cuda" or "cuda:N". "auto" is where the matrix is, or a usable GPU for a
            large matrix on the host.

    Returns:
        The solution as `x`, of the library and shape of `b`, with a report on how it was found.

    Raises:
        ConvergenceError: The solve missed its tolerance, and `check` is true.
        InputError: An option or a shape is wrong, or the input holds NaN or infinity.
    """

    def run() -> Outcome:
        stopping = Stopping().overridden(rtol, atol, maxiter, callback, trans)
        at_least = scalar_type(wrap(b, "b").dtype, "b")
        config = config_of(method, restart, memory_budget)
        nodes = Nodes(block_size, coordinates, near_nullspace, fields)
        setups = Setups(A, preconditioner, config, str(device), at_least, nodes=nodes)
        return setups.solve(b, x0, None, stopping)

    return together(ranks_in(A), run).checked(check)
