"""The sparse direct solver."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from warpla import _core
from warpla._config import as_json
from warpla._ilu import Factored
from warpla._matrix import native_matrix, ranks_in
from warpla._ranks import together


class Direct(Factored):
    """The complete factors of a matrix, as made by `direct`. `factors @ b` solves A x = b.

    `refactor` keeps the ordering and the symbolic analysis, and computes only the numbers again.
    """

    def solve(self, b: Any, *, trans: str = "N", out: Any = None) -> Any:
        """Solve with A ("N"), Aᵀ ("T") or Aᴴ ("H"), for a vector or for each column of an array.

        The solution is refined, but its residual is not tested. `warpla.solve` with
        `method="direct"` does both.
        """
        return self._apply_with(trans, b, out, "b")


def direct(A: Any, *, refuse_singular: bool = True, memory_budget: int | None = None) -> Direct:
    """Factor a square matrix completely, by Cholesky, L D Lᴴ or L U as it allows.

    The factors are computed and kept on the CPU in double precision. They take vectors from any
    device.

    Args:
        A: A square matrix with fewer than 2³⁰ entries.
        refuse_singular: Whether a singular matrix raises. Otherwise its dependent unknowns are set
            to zero, which solves a consistent system.
        memory_budget: The most bytes for the factorisation. The default is half of the available
            memory.

    Raises:
        SingularMatrixError: A is singular to working precision, and `refuse_singular` is true.
        OutOfMemoryError: The factors are predicted to exceed `memory_budget`.
    """

    def build() -> Direct:
        options = {"refuse_singular": refuse_singular, "memory_budget": memory_budget}
        matrix = native_matrix(A, "cpu")
        return Direct(_core.Preconditioner(matrix, as_json({"type": "direct", **options})), matrix)

    return together(ranks_in(A), build)


@dataclass(frozen=True)
class Forecast:
    """The predicted cost of `direct`, as made by `forecast`.

    The real cost is somewhat higher, because small fronts are merged. Pivoting in an indefinite or
    nonsymmetric matrix can add more.
    """

    entries: int
    """The number of entries in the factors. For a Hermitian matrix, only one triangle counts."""
    bytes: int
    """The most memory in use at a time."""
    flops: float
    """The number of real floating-point operations."""
    seconds: float
    """The time with this process's threads on a current server, without the ordering."""


def forecast(A: Any) -> Forecast:
    """Predict the cost of `direct(A)`. That orders the matrix, but does not factor it."""

    def predict() -> Forecast:
        return Forecast(**json.loads(_core.Preconditioner.forecast(native_matrix(A, "cpu"))))

    return together(ranks_in(A), predict)
