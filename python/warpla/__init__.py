"""Fast, verified sparse linear algebra on NVIDIA GPUs and CPUs.

>>> import numpy as np, warpla
>>> A = warpla.gallery("poisson3d:20")
>>> warpla.solve(A, np.ones(A.shape[0])).residual <= 1e-8
True
"""

from warpla import batched
from warpla._core import VERSION as __version__
from warpla._devices import DeviceInfo, devices, release_memory
from warpla._errors import (
    ConvergenceError,
    DeviceError,
    Error,
    FileError,
    InputError,
    InputTypeError,
    OutOfMemoryError,
    SingularMatrixError,
    ZeroPivotError,
)
from warpla._matrix import SparseMatrix, gallery, read_matrix, write_matrix
from warpla._preconditioners import ILU, Factors, ILUSummary, Jacobi, ilu, jacobi
from warpla._solve import Solver, SolveResult, solve

__all__ = [
    "ILU",
    "ConvergenceError",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "Factors",
    "FileError",
    "ILUSummary",
    "InputError",
    "InputTypeError",
    "Jacobi",
    "OutOfMemoryError",
    "SingularMatrixError",
    "SolveResult",
    "Solver",
    "SparseMatrix",
    "ZeroPivotError",
    "__version__",
    "batched",
    "devices",
    "gallery",
    "ilu",
    "jacobi",
    "read_matrix",
    "release_memory",
    "solve",
    "write_matrix",
]
