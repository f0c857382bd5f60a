"""Keeping set-ups between calls, for callers who hand over the whole matrix with each solve."""

from __future__ import annotations

import collections
import threading
from collections.abc import Hashable
from typing import Any, Protocol

import numpy as np

from warpla._errors import ConvergenceError, InputError
from warpla._formats import Parts
from warpla._keywords import Keywords
from warpla._matrix import SparseMatrix
from warpla._preconditioners import Preconditioner
from warpla._results import SolveResult
from warpla._solve import Solver

#: The most set-ups that a cache holds.
_CAPACITY = 4


class Identity(Protocol):
    """Stands for a matrix's entries, and equals another only if those are the same."""

    @property
    def kind(self) -> Hashable:
        """What all matrices with its pattern, type and device have in common."""

    @property
    def checksum(self) -> Hashable:
        """A small value that unequal matrices rarely share."""


class _Kept:
    """A solver, with what is known of its present matrix."""

    def __init__(self, identity: Identity, a: SparseMatrix, keywords: Keywords) -> None:
        self.identity = identity
        self.keywords = keywords
        self.is_refactored = False
        #: Whether its values have moved so far that a new set-up would pay.
        self.is_worn = False
        self._solver = Solver(a, **keywords.of_setup)
        self._is_hermitian = False
        self._steps_when_new = 0

    def refactor(self, identity: Identity, a: SparseMatrix) -> bool:
        """Takes new values. Nothing changes if they have another pattern, or cannot be factored."""
        try:
            self._solver.update(a)
        except (InputError, np.linalg.LinAlgError):
            return False
        self.identity = identity
        self.is_refactored = True
        self._is_hermitian = False
        return True

    def solve(self, b: Any, x0: Any, is_adjoint: bool, stopping: dict[str, Any]) -> SolveResult:
        # A Hermitian matrix is its own adjoint, which then needs no transposed copy of anything.
        trans = "H" if is_adjoint and not self._is_hermitian else "N"
        result = self._solver.solve(b, x0=x0, trans=trans, **stopping)
        # "auto" takes CG only after testing the matrix. A method that is named is taken on trust.
        if result.method == "cg" and self.keywords.of_setup.get("method", "auto") == "auto":
            self._is_hermitian = True
        if self.is_refactored:
            self.is_worn |= result.iterations > 2 * self._steps_when_new + 10
        else:
            self._steps_when_new = max(self._steps_when_new, result.iterations)
        return result


class SolverCache:
    """The latest set-ups. Each serves its own matrix as it is, and new values by refactoring.

    A sequence of matrices with one pattern needs only one set-up. But a matrix that comes back
    after its set-up went to other values gets one of its own, so that a few can take turns.
    """

    def __init__(self) -> None:
        #: The least recently used is first. One that is in use is not here, so none is shared.
        self._idle: collections.deque[_Kept] = collections.deque(maxlen=_CAPACITY)
        #: The checksums of the latest matrices whose set-ups went to other values.
        self._displaced: collections.deque[Hashable] = collections.deque(maxlen=_CAPACITY)
        self._lock = threading.Lock()

    def solve(
        self,
        identity: Identity,
        entries: Parts | SparseMatrix,
        keywords: Keywords,
        b: Any,
        x0: Any = None,
        is_adjoint: bool = False,
    ) -> SolveResult:
        """Solves A x = b or Aᴴ x = b, or raises. `entries` need to last only for this call."""
        system = b, x0, is_adjoint, keywords.of_stopping
        kept = self._taken(identity, entries, keywords)
        try:
            result = kept.solve(*system)
        except ConvergenceError as error:
            if not kept.is_refactored or (error.result and error.result.reason == "callback"):
                raise
            # What was chosen for earlier values may be to blame.
            del kept
            kept = _Kept(identity, _assembled(entries, keywords), keywords)
            result = kept.solve(*system)
        with self._lock:
            self._idle.append(kept)
        return result

    def clear(self) -> None:
        with self._lock:
            self._idle.clear()
            self._displaced.clear()

    def _taken(
        self, identity: Identity, entries: Parts | SparseMatrix, keywords: Keywords
    ) -> _Kept:
        """A solver for these very entries, which no other thread has."""
        with self._lock:
            alike = [
                kept
                for kept in self._idle
                if kept.identity.kind == identity.kind and kept.keywords.set_up_like(keywords)
            ]
            for kept in reversed(alike):
                if kept.identity == identity:
                    self._idle.remove(kept)
                    return kept
            spare = None
            if alike and (len(alike) == _CAPACITY or identity.checksum not in self._displaced):
                spare = alike[0]
                self._idle.remove(spare)

        a = _assembled(entries, keywords)
        if spare and not spare.is_worn:
            displaced = spare.identity.checksum
            is_refactored = spare.refactor(identity, a)
            with self._lock:
                if is_refactored:
                    self._displaced.append(displaced)
                    return spare
                self._idle.append(spare)
        # A worn set-up is freed before its successor takes memory.
        del alike, spare
        return _Kept(identity, a, keywords)


def _assembled(entries: Parts | SparseMatrix, keywords: Keywords) -> SparseMatrix:
    """The matrix, on the device that `warpla.solve` would choose."""
    if isinstance(entries, SparseMatrix):
        return entries
    device = str(keywords.of_setup.get("device", "auto"))
    preconditioner = keywords.of_setup.get("preconditioner")
    if device == "auto" and isinstance(preconditioner, Preconditioner):
        device = preconditioner.device
    return SparseMatrix._of(entries.assemble(device), prepare=False)
