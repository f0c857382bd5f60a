"""SciPy's direct solvers: `splu`, `factorized` and `spsolve`."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from warpla._direct import direct
from warpla._errors import ConvergenceError, SingularFactorError, SingularMatrixError
from warpla._solve import solve
from warpla.scipy._spilu import SuperLU, ordering_named, settings_of


def splu(
    A: Any,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> SuperLU:
    """The complete factors of A. A singular matrix raises a `RuntimeError`.

    The other arguments tune SuperLU's own algorithm, and are ignored.
    """
    named = {"ColPerm": permc_spec, "DiagPivotThresh": diag_pivot_thresh}
    ordering_named(settings_of(named, options)["ColPerm"])
    try:
        return SuperLU(direct(A))
    except SingularMatrixError as error:
        raise SingularFactorError(str(error), error.indices) from None


def factorized(A: Any) -> Callable[..., Any]:
    """Factor A, and return the function that solves with it."""
    return splu(A).solve


def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    """Solve A x = b directly. `b` is a vector, or a dense or sparse matrix of them.

    If A is singular and the system has no solution, this warns and returns NaN, as SciPy does.
    `permc_spec` and `use_umfpack` are ignored.
    """
    ordering_named(permc_spec)
    is_sparse = hasattr(b, "toarray")
    dense = b.toarray() if is_sparse else b if hasattr(b, "shape") else np.asarray(b)
    if isinstance(dense, np.matrix):
        dense = np.asarray(dense)
    if len(dense.shape) == 2 and dense.shape[1] == 1:
        dense = dense[:, 0]
    try:
        x = solve(A, dense, method="direct", device="cpu").x
    except ConvergenceError as error:
        warnings.warn(str(error), _rank_warning(), stacklevel=2)
        x = getattr(error.result, "x", dense) * np.nan
    return type(b)(x) if is_sparse and len(x.shape) == 2 else x


def _rank_warning() -> type[Warning]:
    """SciPy's own category, so that a program's filters still apply."""
    try:
        from scipy.sparse.linalg import MatrixRankWarning
    except ImportError:
        return UserWarning
    category: type[Warning] = MatrixRankWarning
    return category
