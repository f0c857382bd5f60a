"""Jacobi and ILU."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from warpla import _checks, _core
from warpla._arrays import DType, host_tensor, wrap_vectors
from warpla._errors import InputError
from warpla._linear import Apply, Linear, widened
from warpla._matrix import native_matrix, to_scipy


@dataclass(frozen=True)
class ILUSummary:
    """What a factorisation chose, and what it had to repair."""

    ordering: str
    precision: str
    nnz: int
    colors: int | None
    """The groups of rows that a triangular solve works through in turn, if it is parallel."""
    added_diagonals: int
    """Diagonal entries that the matrix did not store."""
    shifted_pivots: int
    """Pivots that were zero to working precision, and were moved away from it."""
    diagonal_shift: float
    """The relative shift of the whole diagonal that kept pivots positive and entries finite."""


class Factors(NamedTuple):
    """`L @ U` approximates `(row_scale[:, None] * A * column_scale)[row_order][:, column_order]`.

    L and U are SciPy CSR arrays, and L's unit diagonal is stored.
    """

    L: Any
    U: Any
    row_order: np.ndarray[Any, Any]
    column_order: np.ndarray[Any, Any]
    row_scale: np.ndarray[Any, Any]
    column_scale: np.ndarray[Any, Any]


class Preconditioner(Linear):
    """An approximate inverse: `M @ r` is close to the solution of `A z = r`."""

    def __init__(self, native: _core.Preconditioner, matrix: _core.Matrix) -> None:
        self._native, self._shape = native, matrix.shape
        self._dtype, self._device = np.dtype(matrix.dtype), matrix.device
        # The caller may free the matrix's arrays as soon as this returns.
        _core.synchronize(matrix.device)

    @property
    def shape(self) -> tuple[int, int]:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def device(self) -> str:
        """Where it is: "cpu" or "cuda:N"."""
        return self._device

    def matvec(self, x: Any, *, out: Any = None) -> Any:
        """M⁻¹ x, as an array of the kind of `x` on its device, or in `out`."""
        return self._product(wrap_vectors(x, "x", self.shape[1]), out, self.dtype, self._applier)

    def _applier(self, dtype: DType) -> Apply:
        apply = self._native.apply
        return apply if dtype == self.dtype else widened(apply, self.dtype, dtype)

    def __repr__(self) -> str:
        rows, columns = self.shape
        return f"<{type(self).__name__} {rows} x {columns}, {self.dtype}, on {self.device}>"


class Jacobi(Preconditioner):
    """The inverse of a matrix's diagonal or of its diagonal blocks, as made by `jacobi`."""

    def __init__(self, matrix: _core.Matrix, block_size: int) -> None:
        super().__init__(_core.Preconditioner.jacobi(matrix, block_size), matrix)
        self._block_size = block_size

    @property
    def nnz(self) -> int:
        whole, rest = divmod(self.shape[0], self._block_size)
        return whole * self._block_size**2 + rest**2


class ILU(Preconditioner):
    """An incomplete LU factorisation, as made by `ilu`."""

    @property
    def summary(self) -> ILUSummary:
        """What was chosen and what was repaired."""
        return ILUSummary(**self._native.summary() or {})

    @property
    def nnz(self) -> int:
        """Entries of strict L, the diagonal and strict U."""
        return self.summary.nnz

    def factors(self) -> Factors:
        """Copies of L and U on the host, with the orders and scales that relate them to A."""
        order = np.empty(self.shape[0], np.int32)
        lower, upper = self._native.factors(host_tensor(order))
        ones = np.ones(self.shape[0])
        return Factors(to_scipy(lower), to_scipy(upper), order, order.copy(), ones, ones.copy())


def jacobi(A: Any, *, block_size: int = 1, device: str = "auto") -> Jacobi:
    """The Jacobi preconditioner, on the matrix's device.

    It inverts the dense blocks of `block_size` (up to 512) along the diagonal. The last may be
    smaller.
    """
    matrix = native_matrix(A, device)
    return Jacobi(matrix, _checks.count(block_size, "block_size"))


def ilu(
    A: Any,
    *,
    levels: int = 0,
    block_size: int = 1,
    ordering: str = "auto",
    precision: str = "auto",
    safeguards: bool = True,
    device: str = "auto",
) -> ILU:
    """The ILU(0) preconditioner, on the matrix's device. `levels` must be 0 and `block_size` 1.

    `ordering` is "natural" for the textbook factors, or "multicolor" for parallel ones.
    `precision` is how L and U are stored: "full" or "single". A missing diagonal entry is added.
    With `safeguards` a zero pivot is shifted, which `summary` reports; without, it is an error.
    """
    _require("levels", levels, 0)
    _require("block_size", block_size, 1)
    options = _checks.word(ordering, "ordering"), _checks.word(precision, "precision")
    matrix = native_matrix(A, device)
    return ILU(_core.Preconditioner.ilu(matrix, *options, bool(safeguards)), matrix)


def _require(name: str, value: int, only: int) -> None:
    if _checks.count(value, name) != only:
        raise InputError(f"{name}={value} is not supported: it must be {only}")
