"""Preconditioners for systems with several kinds of unknown."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from warpla import _core
from warpla._config import as_json
from warpla._matrix import native_matrix, ranks_in
from warpla._nodes import Nodes
from warpla._preconditioners import Preconditioner
from warpla._ranks import together

Choice = str | Mapping[str, Any]


class CPR(Preconditioner):
    """Multigrid on a reservoir's pressure, and then block ILU(0), as made by `cpr`."""


class FieldSplit(Preconditioner):
    """A preconditioner for each field of a coupled system, as made by `field_split`."""


def cpr(
    A: Any,
    *,
    block_size: int | None = None,
    pressure: int | str = "auto",
    pressure_solver: Choice | None = None,
    smoother: Choice | None = None,
    device: str = "auto",
) -> CPR:
    """Build the constrained pressure residual preconditioner, for a reservoir's Jacobian.

    Args:
        A: A square matrix whose unknowns are numbered cell by cell.
        block_size: The number of unknowns in a cell, which is at least 2. It can be left out if the
            matrix is BSR, or stores full blocks of up to 6 x 6.
        pressure: The pressure's position within a cell, counting from 0. "auto" takes the unknown
            whose entries most nearly cancel in each row.
        pressure_solver: Any preconditioner's name or dictionary, in place of multigrid.
        smoother: Any preconditioner's name or dictionary, in place of block ILU(0).
        device: Where it is built and applied. "auto" is the matrix's device.
    """

    def build() -> CPR:
        config = {
            "type": "cpr",
            "block_size": block_size,
            "pressure": pressure,
            "pressure_solver": pressure_solver,
            "smoother": smoother,
        }
        matrix = native_matrix(A, device)
        return CPR(_core.Preconditioner(matrix, as_json(config)), matrix)

    return together(ranks_in(A), build)


def field_split(
    A: Any,
    *,
    fields: Any = None,
    form: str = "triangular",
    preconditioners: Sequence[Choice] | None = None,
    device: str = "auto",
) -> FieldSplit:
    """Build a block preconditioner for a saddle point, or for other coupled fields.

    Args:
        A: A square matrix.
        fields: Each row's field, counting from 0, with the constraints as the last field. By
            default, the constraints are the rows whose diagonal entry is zero or negative, and all
            other rows are field 0.
        form: "triangular" takes fewer iterations. "diagonal" is positive definite, as CG and MINRES
            need.
        preconditioners: A name or a dictionary for each field. In a saddle point, the last one is
            built from an approximate Schur complement. The default, "auto", is multigrid, or ILU(0)
            for a weak diagonal, or Jacobi for the pressure of a viscous flow.
        device: Where it is built and applied. "auto" is the matrix's device.
    """

    def build() -> FieldSplit:
        config = {"type": "field-split", "form": form, "preconditioners": preconditioners}
        matrix = Nodes(fields=fields).attached_to(native_matrix(A, device), ranks_in(A))
        return FieldSplit(_core.Preconditioner(matrix, as_json(config)), matrix)

    return together(ranks_in(A), build)
