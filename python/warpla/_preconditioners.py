"""What all preconditioners share, and Jacobi."""

from __future__ import annotations

import functools
import json
from typing import Any

import numpy as np

from warpla import _checks, _core
from warpla._arrays import DType, scalar_type, wrap_vectors
from warpla._config import as_json
from warpla._linear import Linear, product
from warpla._matrix import native_matrix, new_values, ranks_in
from warpla._ranks import collective, together, widest


class Preconditioner(Linear):
    """An approximate inverse: `M @ r` is close to the solution of `A z = r`."""

    _how_to_change = "call refactor for new values, or build a new one for other options"

    def __init__(self, native: _core.Preconditioner, matrix: _core.Matrix) -> None:
        self._native = native
        self._shape = matrix.shape
        self._dtype = np.dtype(matrix.dtype)
        self._device = matrix.device
        self._ranks = matrix.ranks
        self._local_rows = range(*matrix.rows)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self._shape

    @property
    def dtype(self) -> DType:
        """The NumPy type of its entries."""
        return self._dtype

    @property
    def device(self) -> str:
        """Where it is: "cpu" or "cuda:N"."""
        return self._device

    @property
    def summary(self) -> Any:
        """What was built, as nested dictionaries: its type, choices, sizes and parts."""
        return json.loads(self._native.summary())

    def matvec(self, x: Any, *, out: Any = None) -> Any:
        """Apply the preconditioner, which approximates A⁻¹ x. `M @ x` is the same.

        `x` is a vector, or several as the columns of an array. The result goes into `out`, or else
        into a new array of the library and device of `x`.
        """
        return self._apply("N", x, out, "x")

    @collective
    def _apply(self, trans: str, x: Any, out: Any, name: str) -> Any:
        rows = len(self._local_rows)
        vectors = wrap_vectors(x, name, rows, count=None)
        dtype = widest(self._ranks, np.promote_types(self.dtype, scalar_type(vectors.dtype, name)))
        return product(vectors, rows, out, dtype, functools.partial(self._native.apply, trans))

    @collective
    def refactor(self, A: Any) -> None:
        """Compute the preconditioner again for a matrix with new values and the same pattern.

        That reuses the work which depends only on the pattern. A `Solver` that was given this
        preconditioner follows at its next `update`.
        """
        if not self._refactor_without_assembly(A):
            self._native.refactor(new_values(A, self.device, self.dtype, self._ranks))

    def _refactor_without_assembly(self, A: Any) -> bool:
        """Returns whether that was possible."""
        return False

    def _facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = json.loads(self._native.summary())
        del facts["type"]
        return facts

    def __repr__(self) -> str:
        rows, columns = self.shape
        return f"<{type(self).__name__} {rows} x {columns}, {self.dtype}, on {self.device}>"


class Jacobi(Preconditioner):
    """The inverse of a matrix's diagonal or of its diagonal blocks, as made by `jacobi`."""

    @property
    def nnz(self) -> int:
        """The number of entries in its blocks."""
        block_size: int = self._facts()["block_size"]
        whole, rest = divmod(self.shape[0], block_size)
        return whole * block_size * block_size + rest * rest


def jacobi(A: Any, *, block_size: int = 1, device: str = "auto") -> Jacobi:
    """Build the Jacobi preconditioner, which inverts the diagonal of A.

    Args:
        A: A square matrix.
        block_size: The size of the dense diagonal blocks that are inverted, up to 512. The last
            block may be smaller.
        device: Where it is built and applied. "auto" is the matrix's device.
    """

    def build() -> Jacobi:
        config = {"type": "jacobi", "block_size": _checks.count(block_size, "block_size")}
        matrix = native_matrix(A, device)
        return Jacobi(_core.Preconditioner(matrix, as_json(config)), matrix)

    return together(ranks_in(A), build)
