"""Algebraic multigrid."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from warpla import _core
from warpla._config import as_json
from warpla._matrix import native_matrix, ranks_in
from warpla._nodes import Nodes
from warpla._preconditioners import Preconditioner
from warpla._ranks import together


class AMG(Preconditioner):
    """One V-cycle of algebraic multigrid, as made by `amg`.

    `refactor` keeps the coarsening and the interpolation. It computes the coarse matrices, the
    smoothers and the coarsest solver again.
    """


def amg(
    A: Any,
    *,
    coarsening: str = "auto",
    block_size: int | None = None,
    coordinates: Any = None,
    near_nullspace: Any = None,
    threshold: float | None = None,
    degree: int | None = None,
    smoother: str | Mapping[str, Any] | None = None,
    coarse_size: int = 128,
    coarse_solver: str | Mapping[str, Any] | None = None,
    precision: str = "auto",
    memory_budget: int | None = None,
    device: str = "auto",
) -> AMG:
    """Build an algebraic multigrid preconditioner, for diffusion or elasticity.

    Args:
        A: A square matrix with no zero on its diagonal.
        coarsening: "classical" or "aggregation". "auto" takes smoothed aggregation for several
            unknowns at a node, for a near-null space, and for grids with mild coefficients.
        block_size: The number of unknowns at a node, which must be numbered consecutively. By
            default it is found from the coordinates, from BSR's blocks or from the pattern.
        coordinates: The nodes' positions, of the shape (nodes, 2) or (nodes, 3). They give the
            rigid-body modes of an elastic part.
        near_nullspace: In place of `coordinates`, the vectors that A maps to nearly zero, as the
            columns of an array of the shape (rows, k).
        threshold: A coupling is strong if it is above this fraction of the strongest in its row.
            The default is from 0.15 to 0.4, by the kind of matrix.
        degree: The number of smoothing steps before each coarse correction and after it, up to 6.
            The default is 1, but 2 on aggregation's coarse levels with the default smoother.
        smoother: Any preconditioner's name or dictionary, in place of ℓ₁-Jacobi.
        coarse_size: The number of rows at which coarsening stops. Above 512, it needs a
            `coarse_solver`.
        coarse_solver: Any preconditioner's name or dictionary, in place of a dense inverse.
        precision: The precision of the cycle. "full" is double. "auto" is single, unless the rows
            differ too much in size.
        memory_budget: The most bytes for the hierarchy. The default is half of the available
            memory.
        device: Where it is built and applied. "auto" is the matrix's device.

    Raises:
        ZeroPivotError: The diagonal has a zero, as in a saddle point.
        OutOfMemoryError: The hierarchy would exceed `memory_budget`.
    """

    def build() -> AMG:
        config = {
            "type": "amg",
            "coarsening": coarsening,
            "threshold": threshold,
            "degree": degree,
            "smoother": smoother,
            "coarse_size": coarse_size,
            "coarse_solver": coarse_solver,
            "precision": precision,
            "memory_budget": memory_budget,
        }
        nodes = Nodes(block_size, coordinates, near_nullspace)
        matrix = nodes.attached_to(native_matrix(A, device), ranks_in(A))
        return AMG(_core.Preconditioner(matrix, as_json(config)), matrix)

    return together(ranks_in(A), build)
