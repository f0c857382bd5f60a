"""SciPy's `spilu`, as the enhanced ILUT."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from warpla import _checks, _core
from warpla._arrays import DType
from warpla._errors import InputError, own_memory_errors
from warpla._fixed import Fixed
from warpla._ilu import ILU, Factored, Factors
from warpla._matrix import native_matrix, ranks_in
from warpla._ranks import together

_ORDERINGS = {"NATURAL": "natural", "MMD_ATA": "amd", "MMD_AT_PLUS_A": "amd", "COLAMD": "amd"}
#: SuperLU's other options, which tune its own algorithm.
_TUNING = (
    "ConditionNumber Equil Fact ILU_DropRule ILU_FillTol ILU_MILU ILU_Norm IterRefine PanelSize "
    "PivotGrowth PrintStat RefineInitialized Relax ReplaceTinyPivot RowPerm SolveInitialized "
    "SymmetricMode Trans"
)


class SuperLU(Fixed):
    """What `splu` and `spilu` return. As in SciPy, `L @ U` stands for `Pr @ A @ Pc`.

    It can also be passed as `M` itself, which keeps the vectors on the device.
    """

    def __init__(self, factored: Factored) -> None:
        self._factored = factored

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._factored.shape

    @property
    def dtype(self) -> DType:
        """The NumPy type of its entries."""
        return self._factored.dtype

    @property
    def nnz(self) -> int:
        """The entries of L and U, both diagonals included."""
        if self._factored._facts().get("factorisation", "lu") != "lu":
            return 2 * self._factored.nnz
        return self._factored.nnz + self.shape[0]

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        """Solve with the factors ("N"), their transpose ("T") or their adjoint ("H").

        `rhs` is a vector, or has one in each column.
        """
        return self._factored._apply_with(trans, rhs, None, "rhs")

    def matvec(self, x: Any) -> Any:
        """The same as `solve`, so that SciPy's solvers take it as `M`."""
        return self.solve(x)

    __matmul__ = matvec

    @functools.cached_property
    def L(self) -> Any:
        """The unit lower triangle, as a CSC array."""
        scales = self._factors.row_scale[self._factors.row_order]
        return self._scaled(self._factors.L, 1 / scales, scales)

    @functools.cached_property
    def U(self) -> Any:
        """The upper triangle, as a CSC array."""
        _, upper, rows, columns, row_scale, column_scale = self._factors
        return self._scaled(upper, 1 / row_scale[rows], 1 / column_scale[columns])

    @functools.cached_property
    def perm_r(self) -> np.ndarray[Any, Any]:
        """Each row's place in the factors."""
        return np.argsort(self._factors.row_order).astype(np.int32)

    @functools.cached_property
    def perm_c(self) -> np.ndarray[Any, Any]:
        """Each column's place in the factors."""
        return np.argsort(self._factors.column_order).astype(np.int32)

    @functools.cached_property
    def _factors(self) -> Factors:
        return self._factored.factors()

    @own_memory_errors
    def _scaled(self, triangle: Any, of_rows: Any, of_columns: Any) -> Any:
        entries = triangle.tocoo(copy=True)
        entries.data *= of_rows[entries.row] * of_columns[entries.col]
        return entries.tocsc()


def settings_of(named: dict[str, Any], options: Mapping[str, Any] | None) -> dict[str, Any]:
    """The arguments under SuperLU's names, with its `options` in their place."""
    settings = {**named, **(options or {})}
    for key in settings:
        if key not in named and key not in _TUNING.split():
            raise InputError(f"unknown option {key!r}: warpla follows {', '.join(named)}")
    return settings


def ordering_named(order: Any) -> str | None:
    """The ordering for one of SuperLU's."""
    ordering = None if order is None else _ORDERINGS.get(str(order).upper())
    if order is not None and ordering is None:
        raise InputError(f"unknown permc_spec {order!r}: choose from {', '.join(_ORDERINGS)}")
    return ordering


def spilu(
    A: Any,
    drop_tol: float | None = None,
    fill_factor: float | None = None,
    drop_rule: str | None = None,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: Mapping[str, Any] | None = None,
) -> SuperLU:
    """An incomplete LU factorisation with at most `fill_factor` (10) times A's entries.

    `drop_tol` is 1e-4 by default, and `diag_pivot_thresh=0` turns pivoting off. `drop_rule`,
    `relax`, `panel_size` and SuperLU's further `options` tune its own algorithm, and are ignored.
    """
    named = {
        "ILU_DropTol": 1e-4 if drop_tol is None else drop_tol,
        "ILU_FillFactor": 10 if fill_factor is None else fill_factor,
        "ColPerm": permc_spec,
        "DiagPivotThresh": diag_pivot_thresh,
    }
    settings = settings_of(named, options)
    ordering = ordering_named(settings["ColPerm"])

    def factor() -> SuperLU:
        matrix = native_matrix(A)
        factors = _core.Preconditioner.spilu(
            matrix,
            _checks.number(settings["ILU_DropTol"], "drop_tol"),
            _checks.number(settings["ILU_FillFactor"], "fill_factor"),
            bool(settings["DiagPivotThresh"] != 0),
            ordering,
        )
        return SuperLU(ILU(factors, matrix))

    return together(ranks_in(A), factor)
