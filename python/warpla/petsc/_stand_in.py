"""Keeping PETSc from building the program's PC, which by default is a costly factorisation.

`crates/warpla-c/petsc/stand_in.c` does the same for programs in C.

The KSP gets a stand-in, whose set-up does nothing. warpla never applies it, and for any other
method it applies the program's PC. It stays when the KSP changes its type, because the program may
have got it from `getPC`, and may be about to make it the PC for that type.
"""

from __future__ import annotations

import ctypes
import functools
from typing import Any

_WITH_BLOCKS = "bjacobi", "asm", "gasm", "fieldsplit"


@functools.cache
def _library() -> ctypes.CDLL:
    from petsc4py import PETSc

    return ctypes.CDLL(PETSc.__file__)


def _ask(function: str, pc: Any, count: int) -> list[bool]:
    """Calls a function of PETSc's that gives flags of a PC, and that petsc4py lacks."""
    flags = [ctypes.c_int() for _ in range(count)]
    getattr(_library(), function)(ctypes.c_void_p(pc.handle), *map(ctypes.byref, flags))
    return [bool(flag.value) for flag in flags]


def is_reused(pc: Any) -> bool:
    return _ask("PCGetReusePreconditioner", pc, 1)[0]


def _operators(pc: Any) -> tuple[int, ...]:
    """Their addresses. If there are none, `getOperators` would make empty ones."""
    is_set = any(_ask("PCGetOperatorsSet", pc, 2))
    return tuple(matrix.handle for matrix in pc.getOperators()) if is_set else ()


class StandIn:
    """The context of the PC that stands in for the program's own."""

    def __init__(self, own: Any) -> None:
        self._own = own
        #: The settings of both PCs when they last agreed.
        self._operators: tuple[int, ...] = ()
        self._is_reused = False

    def setUp(self, pc: Any) -> None:
        """The program can reach both PCs, so each takes over what has changed in the other."""
        own = self._own
        ours = _operators(pc)
        theirs = _operators(own)
        if ours != theirs:
            if theirs and ours in ((), self._operators):
                pc.setOperators(*own.getOperators())
            else:
                own.setOperators(*pc.getOperators())
        self._operators = _operators(pc)
        self._is_reused = is_reused(own if is_reused(pc) == self._is_reused else pc)
        for each in pc, own:
            each.setReusePreconditioner(self._is_reused)

    def apply(self, pc: Any, x: Any, y: Any) -> None:
        self.setUp(pc)
        self._own.apply(x, y)
        self._take_failure(pc)

    def applyTranspose(self, pc: Any, x: Any, y: Any) -> None:
        self.setUp(pc)
        self._own.applyTranspose(x, y)
        self._take_failure(pc)

    def reset(self, pc: Any) -> None:
        self._own.reset()

    def destroy(self, pc: Any) -> None:
        self._own.destroy()

    def _take_failure(self, pc: Any) -> None:
        # Older versions of petsc4py lack it. There, only the infinities in y tell of a failure.
        if hasattr(pc, "setFailedReason"):
            pc.setFailedReason(self._own.getFailedReason())


def install_stand_in(ksp: Any) -> None:
    """Gives the KSP a stand-in, or brings the one that it has up to date."""
    pc = ksp.getPC()
    if pc.getType() != "python" or not isinstance(pc.getPythonContext(), StandIn):
        own = pc
        # A program that calls `setUp` itself may ask for the blocks' solvers next. PETSc makes
        # those without factoring the blocks.
        if own.getType() in _WITH_BLOCKS and not ksp.getRhs():
            own.setUp()
        pc = type(own)().createPython(StandIn(own), comm=own.getComm())
        pc.setOptionsPrefix(own.getOptionsPrefix())
        pc.incrementTabLevel(0, own)
        ksp.setPC(pc)
    pc.getPythonContext().setUp(pc)
