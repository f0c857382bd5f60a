"""Matrices and vectors in files."""

from __future__ import annotations

from typing import Any

import numpy as np

from warpla import _checks, _core
from warpla._errors import InputError
from warpla._matrix import SparseMatrix, native_matrix, ranks_in
from warpla._ranks import ranks_of, together


def read_matrix(
    path: _checks.Path, *, device: str = "auto", prepare: bool = True, comm: Any = None
) -> SparseMatrix:
    """Read a matrix as float64 or complex128.

    The file may be Matrix Market, Harwell-Boeing, Rutherford-Boeing, .npz, .npy, .mat, an archive
    of the SuiteSparse collection or a table of triplets, packed with gzip or xz or not. With
    `comm`, each rank keeps an even share of the rows.
    """
    return _read(path, None, device, prepare, comm)[0]


def read_system(
    path: _checks.Path,
    *,
    rhs: int = 0,
    device: str = "auto",
    prepare: bool = True,
    comm: Any = None,
) -> tuple[SparseMatrix, np.ndarray[Any, Any]]:
    """Read a matrix as `read_matrix` does, and the right-hand side that is stored with it.

    Of several, `rhs` picks one, counting from 0.
    """
    A, b = _read(path, _checks.count(rhs, "rhs"), device, prepare, comm)
    return A, _writable(b)


def read_vector(path: _checks.Path) -> np.ndarray[Any, Any]:
    """Read a row or column as float64 or complex128, from text, CSV or any matrix format."""
    return _writable(_core.read_vector(_checks.path(path)))


def _writable(vector: Any) -> np.ndarray[Any, Any]:
    """A copy, because an older NumPy takes what is shared with it as read-only."""
    return np.array(np.from_dlpack(vector))


def _read(
    path: _checks.Path, rhs: int | None, device: str, prepare: bool, comm: Any
) -> tuple[SparseMatrix, Any]:
    ranks = ranks_of(comm)

    def read() -> tuple[SparseMatrix, Any]:
        native, b = _core.Matrix.read(_checks.path(path), str(device), ranks, rhs)
        return SparseMatrix._of(native, prepare), b

    return together(ranks, read)


def write_matrix(
    path: _checks.Path,
    A: Any,
    *,
    layout: str = "coordinate",
    field: str | None = None,
    symmetry: str = "general",
) -> None:
    """Write a Matrix Market file, gzipped if its name ends in ".gz", whole or not at all.

    `layout` is "coordinate" or "array". `field` is "real", "complex", "integer" or "pattern", and
    by default follows the matrix. `symmetry` is "general", "symmetric", "skew-symmetric" or
    "hermitian". A choice that would lose values is refused, except "pattern".
    """
    if ranks_in(A):
        raise InputError("a matrix with comm cannot be written: write each rank's A.to_scipy()")
    field = None if field is None else _checks.word(field, "field")
    variant = _checks.word(layout, "layout"), field, _checks.word(symmetry, "symmetry")
    native_matrix(A, "cpu").write(_checks.path(path), *variant)
