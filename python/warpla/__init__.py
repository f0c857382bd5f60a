"""Fast, verified sparse linear algebra on NVIDIA GPUs and CPUs.

>>> import numpy as np, warpla
>>> A = warpla.gallery("poisson3d:20")
>>> warpla.solve(A, np.ones(A.shape[0])).residual <= 1e-8
True
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from warpla import batched, markov, scipy, spectral
from warpla._amg import AMG, amg
from warpla._core import VERSION as __version__
from warpla._coupled import CPR, FieldSplit, cpr, field_split
from warpla._devices import DeviceInfo, devices, release_memory
from warpla._direct import Direct, Forecast, direct, forecast
from warpla._errors import (
    ConvergenceError,
    DeviceError,
    Error,
    FileError,
    InputError,
    InputTypeError,
    OutOfMemoryError,
    RangeError,
    SingularMatrixError,
    ZeroPivotError,
)
from warpla._files import read_matrix, read_system, read_vector, write_matrix
from warpla._ilu import ILU, Factors, ILUSummary, ilu, ilut
from warpla._matrix import SparseMatrix, gallery
from warpla._preconditioners import Jacobi, jacobi
from warpla._results import Attempt, RightHandSide, SolveResult
from warpla._solve import Solver, solve

__all__ = [
    "AMG",
    "CPR",
    "ILU",
    "Attempt",
    "ConvergenceError",
    "DeviceError",
    "DeviceInfo",
    "Direct",
    "Error",
    "Factors",
    "FieldSplit",
    "FileError",
    "Forecast",
    "ILUSummary",
    "InputError",
    "InputTypeError",
    "Jacobi",
    "OutOfMemoryError",
    "RangeError",
    "RightHandSide",
    "SingularMatrixError",
    "SolveResult",
    "Solver",
    "SparseMatrix",
    "ZeroPivotError",
    "__version__",
    "amg",
    "batched",
    "cpr",
    "devices",
    "direct",
    "field_split",
    "forecast",
    "gallery",
    "ilu",
    "ilut",
    "jacobi",
    "markov",
    "read_matrix",
    "read_system",
    "read_vector",
    "release_memory",
    "scipy",
    "solve",
    "spectral",
    "write_matrix",
]

#: Each of these needs the library that it is named after, and so waits until it is used.
_ADAPTERS = "fipy", "jax", "petsc", "torch"

if TYPE_CHECKING:
    from warpla import fipy as fipy
    from warpla import jax as jax
    from warpla import petsc as petsc
    from warpla import torch as torch
else:

    def __getattr__(name: str) -> ModuleType:
        if name in _ADAPTERS:
            return importlib.import_module(f"warpla.{name}")
        raise AttributeError(f"module 'warpla' has no attribute {name!r}")
