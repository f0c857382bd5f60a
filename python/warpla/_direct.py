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
    """The complete factors of a matrix, as made by `direct`. `M @ b` solves A x = b.

    `refactor` keeps the order and the analysis, and computes only the numbers again.
    """

    def solve(self, b: Any, *, trans: str = "N", out: Any = None) -> Any:
        """Solve with A ("N"), Aᵀ ("T") or Aᴴ ("H"), for a vector or for the columns of a matrix.

        The solution is refined, but not checked. `warpla.solve` with `method="direct"` does both.
        """
        return self._apply_with(trans, b, out, "b")


def direct(A: Any, *, refuse_singular: bool = True, memory_budget: int | None = None) -> Direct:
    """Factor A completely: by Cholesky, L D Lᴴ or L U, as it allows.

    The factors are computed and kept on the CPU, and take vectors from any device.

    Args:
        refuse_singular: Whether a singular matrix raises `SingularMatrixError`. Otherwise its
            dependent unknowns become zero, which solves a consistent system.
        memory_budget: The most bytes for the factorisation. By default half of what is available.
            If the `forecast` is above it, `OutOfMemoryError` is raised before the work starts.
    """

    def build() -> Direct:
        options = {"refuse_singular": refuse_singular, "memory_budget": memory_budget}
        matrix = native_matrix(A, "cpu")
        return Direct(_core.Preconditioner(matrix, as_json({"type": "direct", **options})), matrix)

    return together(ranks_in(A), build)


@dataclass(frozen=True)
class Forecast:
    """What `direct` would cost. Pivoting in an indefinite or nonsymmetric matrix can add to it."""

    entries: int
    """The entries of the factors."""
    bytes: int
    """The most memory in use at a time."""
    flops: float
    seconds: float
    """The time with this process's threads, on a current server. Other machines differ."""


def forecast(A: Any) -> Forecast:
    """Predict the cost of `direct(A)`. It orders the matrix, and computes nothing else."""

    def predict() -> Forecast:
        return Forecast(**json.loads(_core.Preconditioner.forecast(native_matrix(A, "cpu"))))

    return together(ranks_in(A), predict)
