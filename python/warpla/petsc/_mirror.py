"""Keeping warpla's matrix and solver in step with a KSP's operator.

PETSc's objects that are kept here must be destroyed by name. On several ranks, petsc4py frees what
Python merely drops only when the program calls `garbage_cleanup`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from warpla._errors import InputError
from warpla._matrix import SparseMatrix
from warpla._nodes import Nodes
from warpla._ranks import ranks_of, together
from warpla._setups import Setups, config_of
from warpla.petsc._comm import mpi_communicator, on_any_rank

NDArray = np.ndarray[Any, Any]

#: SBAIJ stores one triangle, and the other two are made of parts.
_TO_CONVERT = {"seqsbaij", "mpisbaij", "nest", "is"}
#: Parts of the names of the types that give their rows, with their variants for GPUs.
_WITH_ROWS = "aij", "dense", "sell"
#: What warpla's multigrid can take. The vectors only speed it up, so any others are left out.
_MOST_NEAR_NULL_VECTORS = 32


class NotFiniteError(InputError):
    """NaN or infinity in a system, which PETSc takes for a reason and not for an error."""


def _rows_of(a: Any) -> tuple[NDArray, NDArray, NDArray]:
    """This rank's offsets, columns and values."""
    kind = a.getType()
    if kind in _TO_CONVERT:
        # Without a matrix to fill, petsc4py would convert the caller's in place.
        whole = a.convert("aij", type(a)())
        try:
            return _rows_of(whole)
        finally:
            whole.destroy()
    if not any(name in kind for name in _WITH_ROWS):
        raise InputError(
            f"warpla needs the entries of the operator, which a matrix of type {kind} does not "
            "give: use an assembled one, such as aij"
        )
    offsets, columns, values = a.getValuesCSR()
    return offsets, columns, values


def _table_of(space: Any, rows: int) -> NDArray | None:
    """This rank's rows of the vectors that span a near-null space."""
    if not space:
        return None
    vectors = space.getVecs()[: _MOST_NEAR_NULL_VECTORS - space.hasConstant()]
    columns = [vector.array_r for vector in vectors]
    if space.hasConstant():
        columns.append(np.ones(rows))
    if any(np.any(np.imag(column)) for column in columns):
        raise InputError("warpla needs a real near-null space")
    return np.stack(columns, axis=1).real if columns else None


class _Watch:
    """Notices that a matrix has changed.

    PETSc's own methods multiply by the matrix itself, so they stay right if it changes behind
    PETSc's back: in the arrays that it was created with, or in a part of a nest. warpla solves with
    a copy. So besides the object's state, this watches the matrix's product with a random vector.
    """

    def __init__(self, a: Any) -> None:
        self.matrix = a
        self._state = None
        self._probe, self._image = a.createVecs()
        self._probe.setRandom()
        self._new_image = self._image.duplicate()

    def look(self) -> bool:
        """Whether it has changed since the last look."""
        self.matrix.mult(self._probe, self._new_image)
        is_same_image = self._image.equal(self._new_image)
        self._image, self._new_image = self._new_image, self._image
        old_state = self._state
        self._state = self.matrix.stateGet()
        return on_any_rank(self.matrix, not is_same_image or self._state != old_state)

    def release(self) -> None:
        for kept in self.matrix, self._probe, self._image, self._new_image:
            kept.destroy()


class Mirror:
    """warpla's copy of a KSP's matrix, with the solver for it."""

    def __init__(
        self,
        *,
        method: str = "auto",
        preconditioner: Any = "auto",
        restart: int = 30,
        memory_budget: int | None = None,
        device: str = "auto",
    ) -> None:
        self._config = config_of(method, restart, memory_budget)
        self._preconditioner = preconditioner
        self._device = device
        self._watch: _Watch | None = None
        self._matrix: SparseMatrix | None = None
        #: Whether the preconditioner is that of earlier values.
        self._is_stale = False
        #: What the matrix was made from: its offsets and columns, block size and near-null space.
        self._pattern: list[NDArray] = []
        self._nodes: tuple[int, Any] | None = None
        self.solver: Setups | None = None

    def follow(self, ksp: Any, refactor: bool) -> Setups:
        """Does as little as makes the solver that of the operator as it is now."""
        a, p = ksp.getOperators()
        # PETSc's multigrid takes the near-null space from P, so it may have been given only there.
        nodes = a.getBlockSize(), p.getNearNullSpace() or a.getNearNullSpace()
        if self._watch is None or self._watch.matrix != a:
            self._release_watch()
            self._watch = _Watch(a)
        has_changed = self._watch.look()
        # After an error, there must be no solver for earlier values.
        solver = None if refactor and nodes != self._nodes else self.solver
        self.solver = None
        if solver is None or has_changed:
            solver = self._read(a, nodes, solver, refactor)
        elif self._is_stale and refactor:
            self._update(solver, refactor)
        self.solver = solver
        return solver

    def release(self) -> None:
        self._release_watch()
        self._release_nodes()

    def _release_watch(self) -> None:
        if self._watch:
            self._watch.release()
        self._watch = None

    def _release_nodes(self) -> None:
        if self._nodes:
            self._nodes[1].destroy()
        self._nodes = None

    def _read(self, a: Any, nodes: tuple[int, Any], old: Setups | None, refactor: bool) -> Setups:
        *pattern, values = _rows_of(a)
        if on_any_rank(a, not np.isfinite(values).all()):
            raise NotFiniteError("the matrix holds NaN or infinity")
        is_same_pattern = old is not None and all(map(np.array_equal, pattern, self._pattern))
        if old and self._matrix is not None and not on_any_rank(a, not is_same_pattern):
            self._matrix.update_values(values)
            self._update(old, refactor)
            return old
        self._pattern = pattern
        self._release_nodes()
        self._nodes = nodes
        self._is_stale = False
        return together(ranks_of(mpi_communicator(a)), lambda: self._build(a, values, *nodes))

    def _update(self, solver: Setups, refactor: bool) -> None:
        solver.update(self._matrix, refactor)
        self._is_stale = not refactor

    def _build(self, a: Any, values: NDArray, block_size: int, near_null_space: Any) -> Setups:
        rows, columns = a.getLocalSize()
        if rows != columns:
            raise InputError(
                "warpla needs a square matrix whose ranks own the same rows as columns, but this "
                f"one has {rows} rows and {columns} columns"
            )
        offsets, indices = self._pattern
        self._matrix = SparseMatrix.from_csr(
            values,
            indices,
            offsets,
            shape=(rows, a.getSize()[1]),
            device=self._device,
            comm=mpi_communicator(a),
        )
        # Without a block size, warpla looks for blocks in the pattern.
        nodes = Nodes(
            block_size=block_size if block_size > 1 else None,
            near_nullspace=_table_of(near_null_space, rows),
        )
        solver = Setups(self._matrix, self._preconditioner, self._config, "auto", nodes=nodes)
        solver.prepare_for_later()
        return solver
