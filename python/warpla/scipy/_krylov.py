"""SciPy's iterative solvers."""

from __future__ import annotations

import itertools
import math
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from warpla import _checks
from warpla._arrays import scalar_type, wrap, wrap_vectors
from warpla._errors import InputError
from warpla._formats import has_entries
from warpla._matrix import SparseMatrix, ranks_in
from warpla._preconditioners import Preconditioner
from warpla._results import SolveResult
from warpla._setups import Setups, Stopping, config_of
from warpla.scipy._spilu import SuperLU

_BREAKDOWN = -10
# SciPy's. It is told from a given 1e-5 by identity, because only a default yields to rounding.
_DEFAULT_RTOL = float("1e-5")


def cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = _DEFAULT_RTOL,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
) -> tuple[Any, int]:
    """Conjugate gradients: `(x, info)`, where `info` is 0 or else `maxiter`."""
    system = _System(A, b, x0, M)
    stopping = system.stopping(rtol, atol, maxiter, callback)
    result = system.solve("cg", stopping)
    return result.x, 0 if result.converged else stopping.maxiter or 1


def minres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = _DEFAULT_RTOL,
    shift: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    show: bool = False,
    check: bool = False,
) -> tuple[Any, int]:
    """MINRES on A − shift I: `(x, info)`, where `info` is 0, `maxiter`, or −10 for a breakdown.

    `check` first tests that A and M are Hermitian, and `show` prints the result.
    """
    if ranks_in(A) is not None and (shift or check):
        raise InputError("shift and check need a matrix that is not spread over ranks")
    system = _System(_shifted(A, shift) if shift else A, b, x0, M)
    if check:
        system.require_hermitian()
    maxiter = 5 * system.rows if maxiter is None else maxiter
    stopping = system.stopping(rtol, 0.0, maxiter, callback)
    result = system.solve("minres", stopping)
    if show:
        print(
            f"minres: {result.reason} at step {result.iterations}, residual {result.residual:.1e}"
        )
    return result.x, _info(result, stopping)


def _info(result: SolveResult, stopping: Stopping) -> int:
    """SciPy's code for the end of a method that reports breakdowns."""
    return {"converged": 0, "breakdown": _BREAKDOWN}.get(result.reason, stopping.maxiter or 1)


def _shifted(a: Any, shift: float) -> Any:
    if not has_entries(a):
        dtype = getattr(a, "dtype", None)
        return SimpleNamespace(shape=a.shape, dtype=dtype, matvec=lambda x: a.matvec(x) - shift * x)
    import scipy.sparse

    entries = SparseMatrix(a, prepare=False).to_scipy()
    return entries - shift * scipy.sparse.identity(entries.shape[0], entries.dtype)


def bicgstab(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = _DEFAULT_RTOL,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
) -> tuple[Any, int]:
    """BiCGStab: `(x, info)`, where `info` is 0, `maxiter`, or −10 for a breakdown."""
    system = _System(A, b, x0, M)
    stopping = system.stopping(rtol, atol, maxiter, callback)
    result = system.solve("bicgstab", stopping)
    return result.x, _info(result, stopping)


def gmres(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: float = _DEFAULT_RTOL,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Any = None,
    callback: Callable[[Any], object] | None = None,
    callback_type: str | None = None,
) -> tuple[Any, int]:
    """Restarted GMRES: `(x, info)`, where `info` is 0 or else `maxiter`, which counts cycles.

    With `callback_type="x"` the callback gets the iterate after each cycle, and with "pr_norm" the
    relative residual after each step. "legacy" is the latter, and makes `maxiter` count steps.
    """
    if callback_type not in (None, "x", "pr_norm", "legacy"):
        raise InputError(f"unknown callback_type {callback_type!r}: choose from x, pr_norm, legacy")
    if callback is not None and callback_type is None:
        # Programs filter SciPy's warning by its first words.
        message = (
            "scipy.sparse.linalg.gmres called without specifying `callback_type`. "
            "warpla.scipy takes 'legacy', as SciPy does: name that, 'pr_norm' or 'x'"
        )
        warnings.warn(message, DeprecationWarning, stacklevel=2)
    system = _System(A, b, x0, M)
    steps = min(20 if restart is None else _checks.count(restart, "restart"), max(system.rows, 1))
    stopping = system.stopping(rtol, atol, maxiter, callback)
    limit = stopping.maxiter or 0
    if callback is None or callback_type in ("x", "pr_norm"):
        stopping = replace(stopping, maxiter=min(limit * steps, 2**63 - 1))

    if callback is not None:
        report = callback
        done = itertools.count(1)

        def on_estimate(_: int, estimate: float) -> None:
            if callback_type != "x":
                report(np.float64(estimate))

        def on_iterate(x: Any) -> None:
            if callback_type == "x" and next(done) % steps == 0:
                report(x)

        stopping = replace(stopping, callback=on_estimate, observer=on_iterate)
    result = system.solve("gmres", stopping, steps)
    if callback is not None and callback_type == "x" and result.iterations % steps:
        callback(result.x)
    return result.x, 0 if result.converged else max(limit, 1)


class _System:
    """The arguments that all methods take, in the forms that warpla does."""

    def __init__(self, A: Any, b: Any, x0: Any, M: Any) -> None:
        if len(getattr(A, "shape", ())) > 2:
            raise InputError(f"expected 2-D A, but its shape is {tuple(A.shape)}")
        self._b = _flat(b)
        vector = wrap(self._b, "b")
        if vector.count != 1:
            wrap_vectors(self._b, "b", vector.shape[0])  # raises, with the shape that is needed
        self._dtype = scalar_type(vector.dtype, "b")
        # With ranks, b is only a part, and the defaults must be alike on all.
        self.rows = A.shape[0] if isinstance(A, SparseMatrix) else math.prod(vector.shape[:1])
        self._a = A if has_entries(A) else self._operator(A)
        if M is None and hasattr(A, "psolve"):
            M = SimpleNamespace(shape=A.shape, matvec=A.psolve)
        if isinstance(M, SuperLU):
            M = M._factored
        self._inverse = M if M is None or isinstance(M, Preconditioner) else self._operator(M)
        if isinstance(x0, str) and x0 == "Mb":
            x0 = self._b if self._inverse is None else self._inverse.matvec(self._b)
        self._x0 = None if x0 is None else _flat(x0)
        # As in SciPy, the caller's operator is spared the product with a guess of zero.
        if not has_entries(A) and _is_zero_like(self._x0, self._b):
            self._x0 = None

    def _operator(self, given: Any) -> Any:
        if has_entries(given):
            return SparseMatrix(given)
        if getattr(given, "dtype", None) is not None or not hasattr(given, "shape"):
            return given
        dtype = wrap(given.matvec(self._b), "the result of matvec").dtype
        return SimpleNamespace(shape=given.shape, dtype=dtype, matvec=given.matvec)

    def require_hermitian(self) -> None:
        """Tests that (A b)ᴴ (A b) = bᴴ A (A b), and the same for M."""
        for name, given in ("A", self._a), ("M", self._inverse):
            if given is None:
                continue
            operator = self._operator(given)
            once = operator.matvec(self._b)
            squared = float((once.conj() * once).sum().real)
            crossed = complex((self._b.conj() * operator.matvec(once)).sum())
            if abs(crossed - squared) > np.finfo(self._dtype).eps ** (1 / 3) * squared:
                raise InputError(f"{name} is not Hermitian, which minres needs")

    def stopping(self, rtol: Any, atol: Any, maxiter: Any, callback: Any) -> Stopping:
        maxiter = 10 * self.rows if maxiter is None else maxiter
        rtol = None if rtol is None or rtol is _DEFAULT_RTOL else _tolerance(rtol, "rtol")
        atol = _tolerance(atol, "atol")
        checked = Stopping(default_rtol=_DEFAULT_RTOL).overridden(rtol, atol, maxiter, callback)
        return replace(checked, callback=None, observer=callback, last_iterate=True)

    def solve(self, method: str, stopping: Stopping, restart: int = 1) -> SolveResult:
        setups = Setups(self._a, self._inverse, config_of(method, restart), "auto", self._dtype)
        return setups.solve(self._b, self._x0, None, stopping).result


def _tolerance(value: Any, name: str) -> float:
    """As in SciPy, infinity accepts any x, and None or "legacy" is a `ValueError`."""
    if value is None or (isinstance(value, str) and value == "legacy"):
        raise InputError(f"{name} must be a number of at least 0, not {value!r}")
    return min(_checks.number(value, name), sys.float_info.max)


def _is_zero_like(x0: Any, b: Any) -> bool:
    is_alike = (
        type(x0) is type(b) and hasattr(b, "any") and (x0.shape, x0.dtype) == (b.shape, b.dtype)
    )
    return is_alike and not x0.any()


def _flat(vector: Any) -> Any:
    if isinstance(vector, list | tuple | np.matrix):
        vector = np.asarray(vector)
    return vector[:, 0] if tuple(getattr(vector, "shape", ()))[1:] == (1,) else vector
