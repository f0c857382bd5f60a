"""The incomplete LU factorisations."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from warpla import _checks, _core
from warpla._arrays import on_host, wrap
from warpla._config import as_json
from warpla._errors import InputError, own_memory_errors
from warpla._formats import parts_of
from warpla._matrix import SparseMatrix, native_matrix, ranks_in, to_scipy
from warpla._preconditioners import Preconditioner
from warpla._ranks import together


@dataclass(frozen=True)
class ILUSummary:
    """What a factorisation chose, and what it had to repair."""

    levels: int | None
    """The k of ILU(k). ILUT has `fill`, `drop_tol` and `enhanced` instead."""
    block_size: int
    fill: int | None
    drop_tol: float | None
    enhanced: bool
    symmetric: bool
    """Whether it has the form that suits CG."""
    ordering: str
    subdomains: int | None
    overlap: int
    precision: str
    nnz: int
    stages: int
    """The colours, levels or sets of tiles that a triangular solve works through in turn."""
    added_diagonals: int
    """Diagonal entries that the matrix did not store."""
    equilibrated: bool
    """Whether rows and columns were scaled."""
    matched_rows: int
    """Rows that were moved to bring large entries onto the diagonal."""
    swapped_columns: int
    """Rows of the enhanced ILUT that pivot on another column than their own."""
    shifted_pivots: int
    """Pivots that were zero to working precision, and were moved away from it."""
    diagonal_shift: float
    """The relative shift of the whole diagonal that kept pivots positive and entries finite."""


class Factors(NamedTuple):
    """`L @ U` approximates `(row_scale[:, None] * A * column_scale)[row_order][:, column_order]`.

    L and U are SciPy CSR arrays, and L's unit diagonal is stored. A block ILU's U has whole blocks
    on its diagonal.
    """

    L: Any
    U: Any
    row_order: np.ndarray[Any, Any]
    column_order: np.ndarray[Any, Any]
    row_scale: np.ndarray[Any, Any]
    column_scale: np.ndarray[Any, Any]


class Factored(Preconditioner):
    """A preconditioner that consists of triangular factors."""

    @property
    def nnz(self) -> int:
        """Entries of strict L, the diagonal and strict U."""
        nnz: int = self._facts()["nnz"]
        return nnz

    @own_memory_errors
    def factors(self) -> Factors:
        """Copies of L and U on the host, with the orders and scales that relate them to A.

        Overlapping subdomains have none.
        """
        triangles, orders, scales = self._native.factors()
        lower, upper = map(to_scipy, triangles)
        return Factors(lower, upper, *(on_host(wrap(part, "factors")) for part in orders + scales))

    def _apply_with(self, trans: Any, x: Any, out: Any, name: str) -> Any:
        word = _checks.word(trans, "trans").upper()
        if word not in ("N", "T", "H"):
            raise InputError(f"trans must be N, T or H, not {trans!r}")
        return self._apply(word, x, out, name)


class ILU(Factored):
    """An incomplete LU factorisation, as made by `ilu` or `ilut`."""

    @property
    def summary(self) -> ILUSummary:
        """What was chosen and what was repaired."""
        return ILUSummary(**self._facts())

    def _refactor_without_assembly(self, A: Any) -> bool:
        if isinstance(A, SparseMatrix) or self._ranks:
            return False
        parts = parts_of(A)
        tensors = parts.as_plain_csr(self.dtype) if parts.shape == self.shape else []
        return bool(tensors) and self._native.refactor_same_csr(*tensors)


def ilu(
    A: Any,
    *,
    levels: int = 0,
    block_size: int = 1,
    ordering: str = "auto",
    subdomains: int | None = None,
    overlap: int = 0,
    symmetric: bool | None = None,
    precision: str = "auto",
    safeguards: bool = True,
    memory_budget: int | None = None,
    device: str = "auto",
) -> ILU:
    """The ILU(k) preconditioner, on the matrix's device.

    Args:
        levels: The k: the highest level of fill that is kept.
        block_size: Dense blocks of this size, up to 16, count as single entries.
        ordering: "natural" for the textbook factors, "rcm", "amd", or the parallel "multicolor"
            and "tiles".
        subdomains: Cuts the matrix into this many parts that are solved apart (additive Schwarz).
        overlap: The rings of neighbours by which each subdomain grows, or with `comm` each rank.
        symmetric: Whether to take the form that suits CG. By default, if A looks definite.
        precision: How L and U are stored: "full" or "single".
        safeguards: Whether rows are scaled and matched, and pivots shifted, where that is needed.
            `summary` reports what was done. Without them, a zero pivot is an error.
        memory_budget: The most bytes for fill and overlap. By default half of what is available.
    """

    return _factor("ilu", **locals())


def ilut(
    A: Any,
    *,
    fill: int | None = None,
    drop_tol: float = 1e-3,
    enhanced: bool = False,
    compensation: float = 0.9,
    ordering: str = "auto",
    subdomains: int | None = None,
    overlap: int = 0,
    symmetric: bool | None = None,
    precision: str = "auto",
    safeguards: bool = True,
    memory_budget: int | None = None,
    device: str = "auto",
) -> ILU:
    """The ILUT preconditioner, factored on the CPU's threads for use on the matrix's device.

    Args:
        fill: The most entries in a row of L, and in a row of U. By default twice the mean row of
            A, and at least 10.
        drop_tol: Entries up to this share of their row's norm are dropped.
        enhanced: Whether to swap columns for larger pivots, and add what is dropped to the pivots.
        compensation: The share of it that `enhanced` adds, from 0 to 1.

    The other options are those of `ilu`.
    """

    return _factor("ilut", **locals())


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    "levels": _checks.count,
    "block_size": _checks.count,
    "fill": _checks.optional_count,
    "drop_tol": _checks.number,
    "enhanced": _checks.flag,
    "compensation": _checks.number,
    "ordering": _checks.word,
    "subdomains": _checks.optional_count,
    "overlap": _checks.count,
    "symmetric": lambda value, name: None if value is None else _checks.flag(value, name),
    "precision": _checks.word,
    "safeguards": _checks.flag,
    "memory_budget": _checks.optional_count,
}


def _factor(kind: str, A: Any, device: str, **options: Any) -> ILU:
    def factor() -> ILU:
        checked = {name: _CHECKS[name](value, name) for name, value in options.items()}
        matrix = native_matrix(A, device)
        return ILU(_core.Preconditioner(matrix, as_json({"type": kind, **checked})), matrix)

    return together(ranks_in(A), factor)
