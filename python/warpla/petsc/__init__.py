"""warpla as a KSP of petsc4py: `-ksp_type python -ksp_python_type warpla.petsc.Solver`."""

from warpla.petsc._solver import Solver

__all__ = ["Solver"]
