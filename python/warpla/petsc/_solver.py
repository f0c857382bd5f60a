"""The methods that PETSc calls on a KSP of the type `python`."""

from __future__ import annotations

import math
from typing import Any

from warpla._core import VERSION
from warpla._errors import InputError, SingularMatrixError, ZeroPivotError
from warpla.petsc._iteration import Iteration
from warpla.petsc._mirror import Mirror, NotFiniteError
from warpla.petsc._options import read_options


class _Identity:
    """Takes the place of PETSc's preconditioner, which by default is a costly factorisation.

    petsc4py does not tell whether a preconditioner is to be reused. But PETSc sets this one up just
    when it would build its own anew.
    """

    def __init__(self) -> None:
        self.is_due = True

    def setUp(self, pc: Any) -> None:
        self.is_due = True

    def apply(self, pc: Any, x: Any, y: Any) -> None:
        x.copy(y)

    applyTranspose = apply


class Solver:
    """Solves a KSP's systems with warpla, to PETSc's tolerances and with PETSc's reasons.

    Choose it with `-ksp_type python -ksp_python_type warpla.petsc.Solver`, or give it to
    `ksp.setPythonContext`. Several ranks need mpi4py.

    Args:
        **options: `method`, `preconditioner`, `restart`, `memory_budget` and `device`, as for
            `warpla.solve`. PETSc's `-ksp_warpla_` options take precedence.
    """

    def __init__(self, **options: Any) -> None:
        self._defaults = options
        self._options = options
        self._mirror = Mirror(**options)
        self._identity = _Identity()
        #: Why the latest solve has failed.
        self._message: str | None = None

    def setFromOptions(self, ksp: Any) -> None:
        options = self._defaults | read_options(ksp)
        if options != self._options:
            self._options = options
            self.reset(ksp)

    def setUp(self, ksp: Any) -> None:
        if ksp.getNormType() == ksp.NormType.NONE:
            raise InputError("warpla does not support the norm type NONE")
        ksp.setNormType(ksp.NormType.UNPRECONDITIONED)
        # The identity has no side, but only with it on the left does PETSc hand out the iterate.
        pc = ksp.getPC()
        ksp.setPCSide(pc.Side.LEFT)
        if pc.getType() != "python" or pc.getPythonContext() is not self._identity:
            pc.setType("python")
            pc.setPythonContext(self._identity)
            self._identity.is_due = True

    def solve(self, ksp: Any, b: Any, x: Any) -> None:
        self._solve(ksp, b, x, is_transposed=False)

    def solveTranspose(self, ksp: Any, b: Any, x: Any) -> None:
        self._solve(ksp, b, x, is_transposed=True)

    def view(self, ksp: Any, viewer: Any) -> None:
        if viewer.getType() != "ascii":
            return
        tree = self._mirror.solver and self._mirror.solver.tree()
        text = f"warpla {VERSION}\n{tree or 'not set up'}\n{self._message or ''}"
        for line in text.splitlines():
            viewer.printfASCII(f"  {line}\n")

    def reset(self, ksp: Any) -> None:
        self._mirror = Mirror(**self._options)
        self._message = None

    def _solve(self, ksp: Any, b: Any, x: Any, is_transposed: bool) -> None:
        # The program may have changed the PC, or the matrix, since PETSc has set the KSP up.
        self.setUp(ksp)
        ksp.getPC().setUp()
        try:
            solver = self._mirror.follow(ksp, refactor=self._identity.is_due)
            self._identity.is_due = False
            self._message = Iteration(ksp, solver, b, x, is_transposed).run()
        except NotFiniteError as error:
            self._give_up(ksp, x, ksp.ConvergedReason.DIVERGED_NANORINF, error)
        except (SingularMatrixError, ZeroPivotError) as error:
            self._give_up(ksp, x, ksp.ConvergedReason.DIVERGED_PCSETUP_FAILED, error)

    def _give_up(self, ksp: Any, x: Any, reason: int, error: Exception) -> None:
        """Ends a solve that the values have defeated, so that a time stepper can try again.

        PETSc's own methods leave infinity in x then, so that a program that ignores the reason
        cannot take x for a solution.
        """
        ksp.reason = reason
        x.set(math.inf)
        self._message = str(error)
