"""Solving A x = b."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from warpla import _checks, _core
from warpla._arrays import Array, DType, scalar_type, wrap, wrap_vectors
from warpla._errors import ConvergenceError, InputTypeError
from warpla._formats import has_entries
from warpla._linear import Destination, widened
from warpla._matrix import SparseMatrix, native_matrix
from warpla._operators import UserOperator
from warpla._preconditioners import ILUSummary, Preconditioner

Callback = Callable[[int, float], Any]


@dataclass(frozen=True, eq=False)
class SolveResult:
    """An iterate and how it came about."""

    x: Any = field(repr=False)
    """The solution, or failing that the best finite iterate, as an array like `b`."""
    converged: bool
    reason: str
    """One of "converged", "maxiter", "breakdown", "stagnation", "divergence" and "callback"."""
    iterations: int
    residual: float
    """‖b − A x‖ / ‖b‖, recomputed from `x`."""
    history: np.ndarray[Any, Any] = field(repr=False)
    """The method's estimate of the relative residual after 0, 1, 2, ... steps."""
    method: str
    preconditioner: str
    """One of "none", "jacobi", "ilu" and "custom"."""
    ilu: ILUSummary | None
    """The factorisation's choices and repairs, if there is one."""
    device: str
    setup_seconds: float
    solve_seconds: float


@dataclass(frozen=True)
class _Stopping:
    rtol: float | None = None
    atol: float = 0.0
    maxiter: int | None = None
    callback: Callback | None = None

    def overridden(self, rtol: Any, atol: Any, maxiter: Any, callback: Any) -> _Stopping:
        if callback is not None and not callable(callback):
            raise InputTypeError(f"callback must be callable, not {callback!r}")
        return replace(
            self,
            rtol=self.rtol if rtol is None else _checks.number(rtol, "rtol"),
            atol=self.atol if atol is None else _checks.number(atol, "atol"),
            maxiter=self.maxiter if maxiter is None else _checks.count(maxiter, "maxiter"),
            callback=self.callback if callback is None else callback,
        )


class Solver:
    """A matrix with its preconditioner and workspace, set up once for any number of solves.

    The options are those of `solve`. The tolerances, `maxiter`, `callback` and `check` given here
    are the defaults for `Solver.solve`.
    """

    def __init__(
        self,
        A: Any,
        *,
        method: str = "auto",
        preconditioner: Any = "auto",
        rtol: float | None = None,
        atol: float = 0.0,
        maxiter: int | None = None,
        restart: int = 30,
        callback: Callback | None = None,
        check: bool = True,
        device: str = "auto",
    ) -> None:
        self._stopping = _Stopping().overridden(rtol, atol, maxiter, callback)
        self._check = check
        self._setups = _Setups(A, method, preconditioner, restart, str(device))
        self._lock = threading.RLock()
        self._setups.prepare_for_later()

    def solve(
        self,
        b: Any,
        *,
        x0: Any = None,
        rtol: float | None = None,
        atol: float | None = None,
        maxiter: int | None = None,
        callback: Callback | None = None,
        check: bool | None = None,
        out: Any = None,
    ) -> SolveResult:
        """Solve for one right-hand side.

        `out` receives x, or the best iterate if the solve fails. It may be `b` or `x0`.
        """
        stopping = self._stopping.overridden(rtol, atol, maxiter, callback)
        with self._lock:
            return self._setups.solve(b, x0, out, stopping, self._check if check is None else check)


def solve(
    A: Any,
    b: Any,
    *,
    method: str = "auto",
    preconditioner: Any = "auto",
    rtol: float | None = None,
    atol: float = 0.0,
    maxiter: int | None = None,
    restart: int = 30,
    x0: Any = None,
    callback: Callback | None = None,
    check: bool = True,
    device: str = "auto",
) -> SolveResult:
    """Solve A x = b until the true ‖b − A x‖ is at most max(rtol ‖b‖, atol).

    Args:
        A: A warpla, SciPy, CuPy or PyTorch matrix, or any object with `shape`, `dtype` and
            `matvec`, which is called with arrays like `b`.
        b: A NumPy, CuPy, PyTorch or other DLPack vector. `result.x` is of the same kind.
        method: "cg", "bicgstab" or "gmres". "auto" is CG for a Hermitian matrix with a positive
            diagonal, and GMRES otherwise or if CG fails.
        preconditioner: None, "jacobi", "ilu", the result of `jacobi` or `ilu`, or your own
            operator. "auto" is ILU(0), or none if `A` is an operator.
        rtol: By default 1e-8 in double precision and 1e-4 in single.
        maxiter: The most inner steps. By default ten per row, but from 1,000 to 100,000.
        restart: The steps in a GMRES cycle.
        callback: Gets the iteration and the relative estimate, and returns True to stop. It may
            skip steps.
        check: Whether a missed tolerance raises `ConvergenceError`.
        device: "cpu", "cuda" or "cuda:N". "auto" is where the matrix is, or for a large matrix
            on the host a usable GPU.
    """
    stopping = _Stopping().overridden(rtol, atol, maxiter, callback)
    at_least = scalar_type(wrap(b, "b").dtype, "b")
    setups = _Setups(A, method, preconditioner, restart, str(device), at_least)
    return setups.solve(b, x0, None, stopping, check)


class _Setups:
    """The native solvers for one system: one for each type and device that vectors call for."""

    def __init__(
        self,
        A: Any,
        method: str,
        preconditioner: Any,
        restart: int,
        device: str,
        at_least: DType | None = None,
    ) -> None:
        self._method = _checks.word(method, "method")
        self._restart = _checks.count(restart, "restart")
        self._preconditioner: str | Preconditioner | UserOperator
        if preconditioner is None or isinstance(preconditioner, str | Preconditioner):
            self._preconditioner = "none" if preconditioner is None else preconditioner
        else:
            self._preconditioner = UserOperator(preconditioner, "preconditioner")
        if device == "auto" and isinstance(preconditioner, Preconditioner):
            device = A.device if isinstance(A, SparseMatrix) else preconditioner.device
        self._device = device

        self._a: SparseMatrix | UserOperator
        if isinstance(A, SparseMatrix) or has_entries(A):
            self._a = SparseMatrix._of(native_matrix(A, device, at_least), prepare=False)
        else:
            self._a = UserOperator(A, "A")
        self._dtype = self._a.dtype
        if not isinstance(self._preconditioner, str) and self._preconditioner.dtype.kind == "c":
            self._dtype = np.promote_types(self._dtype, np.complex64)
        self._natives: dict[tuple[DType, str], _core.Solver] = {}

    def prepare_for_later(self) -> None:
        """Sets up now, and lets go of the caller's arrays, which may change before a solve."""
        if isinstance(self._a, SparseMatrix):
            self._native(self._dtype, self._a.device)
            self._a = SparseMatrix._of(self._a._native)

    def solve(self, b: Any, x0: Any, out: Any, stopping: _Stopping, check: bool) -> SolveResult:
        if isinstance(self._a, SparseMatrix) and self._a.shape[0] != self._a.shape[1]:
            self._native(self._dtype, self._a.device)  # raises the better message
        rows = self._a.shape[0]
        vector = wrap_vectors(b, "b", rows)
        guess = None if x0 is None else wrap_vectors(x0, "x0", rows)
        dtype = np.promote_types(self._dtype, scalar_type(vector.dtype, "b"))
        if guess is not None and scalar_type(guess.dtype, "x0").kind == "c":
            dtype = np.promote_types(dtype, np.complex64)

        destination = Destination(vector, rows, dtype, out)
        native = self._native(dtype, self._device_for(vector))
        for operator in self._a, self._preconditioner:
            if isinstance(operator, UserOperator):
                operator.like = vector
        with destination.filling() as x:
            start = None if guess is None else guess.tensor(dtype)
            report = native.solve(vector.tensor(dtype), start, x, stopping)

        failure, summary = report.pop("failure"), report.pop("ilu")
        report |= {"history": np.array(report["history"]), "ilu": summary and ILUSummary(**summary)}
        result = SolveResult(x=destination.result, **report)
        if check and failure:
            raise ConvergenceError(failure, result)
        return result

    def _device_for(self, b: Array) -> str:
        if isinstance(self._a, SparseMatrix):
            return self._a.device
        return _core.choose_device(self._device, b.device, 0)

    def _native(self, dtype: DType, device: str) -> _core.Solver:
        if (dtype, device) not in self._natives:
            a = self._a
            self._natives[dtype, device] = _core.Solver(
                a._as_type(dtype) if isinstance(a, SparseMatrix) else a.native(dtype, device),
                dtype.name,
                self._method,
                self._native_preconditioner(dtype, device),
                self._restart,
            )
        return self._natives[dtype, device]

    def _native_preconditioner(
        self, dtype: DType, device: str
    ) -> str | _core.Preconditioner | _core.Callable:
        given = self._preconditioner
        if isinstance(given, str):
            return given
        if isinstance(given, UserOperator):
            return given.native(dtype, device)
        if given.dtype == dtype:
            return given._native
        return _core.Callable(widened(given._native.apply, given.dtype, dtype), given.shape, device)
