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
    """What an incomplete factorisation chose, and what it had to repair."""

    levels: int | None
    """The k of ILU(k), or None for ILUT."""
    block_size: int
    """The size of the dense blocks that count as single entries."""
    fill: int | None
    """ILUT's limit on the entries in a row of L and of U, or None for ILU(k)."""
    drop_tol: float | None
    """ILUT's drop tolerance, or None for ILU(k)."""
    enhanced: bool
    """Whether it is the enhanced ILUT."""
    symmetric: bool
    """Whether it has the Hermitian positive definite form that CG needs."""
    ordering: str
    """The ordering that was used."""
    subdomains: int | None
    """The number of subdomains, or None if the matrix was not cut."""
    overlap: int
    """The layers of neighbours by which each subdomain grew."""
    precision: str
    """How L and U are stored: "full" or "single"."""
    nnz: int
    """The number of entries in the factors, with the diagonal counted once."""
    stages: int
    """The number of colours, levels or sets of tiles that a triangular solve takes in turn."""
    added_diagonals: int
    """The number of diagonal entries that the matrix did not store."""
    equilibrated: bool
    """Whether rows and columns were scaled."""
    matched_rows: int
    """The number of rows that were moved to bring large entries onto the diagonal."""
    swapped_columns: int
    """The number of rows in which the enhanced ILUT pivots on another column than their own."""
    shifted_pivots: int
    """The number of pivots that were zero to working precision, and were replaced."""
    diagonal_shift: float
    """The relative shift of the whole diagonal that kept pivots positive and entries finite."""


class Factors(NamedTuple):
    """Triangular factors on the host, with the orders and scales that relate them to A.

    `L @ U` approximates `(row_scale[:, None] * A * column_scale)[row_order][:, column_order]`.
    """

    L: Any
    """The lower factor as a SciPy CSR array. Its unit diagonal is stored."""
    U: Any
    """The upper factor as a SciPy CSR array. A block ILU's has whole blocks on its diagonal."""
    row_order: np.ndarray[Any, Any]
    """The row of A that each row of the factors comes from."""
    column_order: np.ndarray[Any, Any]
    """The column of A that each column of the factors comes from."""
    row_scale: np.ndarray[Any, Any]
    """The factor by which each row of A was multiplied."""
    column_scale: np.ndarray[Any, Any]
    """The factor by which each column of A was multiplied."""


class Factored(Preconditioner):
    """A preconditioner that consists of triangular factors."""

    @property
    def nnz(self) -> int:
        """The number of entries that the factors store, with the diagonal counted once."""
        nnz: int = self._facts()["nnz"]
        return nnz

    @own_memory_errors
    def factors(self) -> Factors:
        """Copies of L and U on the host, with the orders and scales that relate them to A.

        This needs SciPy. It is an error with overlapping subdomains, and on ranks.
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
    """Build the incomplete LU factorisation ILU(k), which keeps fill by its level.

    Args:
        A: A square matrix.
        levels: The highest level of fill that is kept. With 0, the factors have the pattern of A.
        block_size: Dense blocks of this size count as single entries. It is at most 16, and must
            divide the number of rows.
        ordering: "natural" gives the textbook's factors. The others are "rcm", "amd", and the
            parallel "multicolor" and "tiles". "auto" takes a parallel one for a large matrix, and
            for ILU(0) on a GPU.
        subdomains: The number of parts to factor and solve separately (additive Schwarz).
        overlap: The layers of neighbours by which each subdomain grows, or with `comm` each rank.
        symmetric: Whether to build the positive definite form that CG needs. By default that is
            done for a Hermitian matrix with a positive diagonal.
        precision: How L and U are stored: "full" or "single". "auto" is single from a million
            entries on.
        safeguards: Whether to scale and permute rows and to shift pivots where that is needed.
            `summary` reports what was done.
        memory_budget: The most bytes for fill, blocks and overlap. The default is half of the
            available memory.
        device: Where it is applied. "auto" is the matrix's device.

    Raises:
        ZeroPivotError: A pivot is zero, and `safeguards` is false.
        OutOfMemoryError: The factors would exceed `memory_budget`.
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
    """Build the incomplete LU factorisation ILUT, which keeps fill by its size.

    It is computed on the CPU's threads, and applied on the matrix's device. The options that are
    not listed here are those of `ilu`.

    Args:
        A: A square matrix.
        fill: The most entries in a row of L, and in a row of U. The default is twice the mean row
            length of A, and at least 10.
        drop_tol: An entry is dropped if it is at most this fraction of its row's norm.
        enhanced: Whether to swap columns for larger pivots, and to add dropped entries to the
            pivots.
        compensation: The fraction of the dropped entries that `enhanced` adds, from 0 to 1.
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
