"""The methods that PETSc calls on a KSP of the type `python`."""

from __future__ import annotations

import math
from typing import Any

from warpla._core import VERSION
from warpla._errors import SingularMatrixError, ZeroPivotError
from warpla.petsc._iteration import Iteration
from warpla.petsc._mirror import Mirror, NotFiniteError
from warpla.petsc._options import read_options, take_norm_type
from warpla.petsc._stand_in import install_stand_in, is_reused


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
        #: Why the latest solve has failed.
        self._message: str | None = None

    def setFromOptions(self, ksp: Any) -> None:
        take_norm_type(ksp)
        options = self._defaults | read_options(ksp)
        if options != self._options:
            self._options = options
            self.reset(ksp)

    def setUp(self, ksp: Any) -> None:
        install_stand_in(ksp)
        ksp.setNormType(ksp.NormType.UNPRECONDITIONED)
        # The PC is not applied, but only with it on the left does PETSc hand out the iterate.
        ksp.setPCSide(ksp.getPC().Side.LEFT)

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
        self._mirror.release()
        self._mirror = Mirror(**self._options)
        self._message = None

    def destroy(self, ksp: Any) -> None:
        self.reset(ksp)

    def _solve(self, ksp: Any, b: Any, x: Any, is_transposed: bool) -> None:
        # The program may have changed the PC, or the matrix, since PETSc has set the KSP up.
        self.setUp(ksp)
        try:
            solver = self._mirror.follow(ksp, refactor=not is_reused(ksp.getPC()))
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
