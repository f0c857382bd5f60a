"""Matrices and vectors in files."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from warpla import _checks, _core
from warpla._errors import InputError
from warpla._matrix import SparseMatrix, native_matrix, ranks_in
from warpla._ranks import ranks_of, together

Columns = Sequence[str | int] | str | int | None


class Options(NamedTuple):
    """What decides how a file is read, as the native half takes it."""

    columns: list[str]
    index_base: int | None
    shape: tuple[int, int] | None
    variable: str | None
    format: str | None


def _options(
    columns: Columns,
    index_base: int | None,
    shape: Sequence[int] | None,
    variable: str | int | None,
    format: str | None,
) -> Options:
    def name(given: Any, what: str) -> str:
        return given if isinstance(given, str) else str(_checks.count(given, what))

    if index_base is not None and _checks.count(index_base, "index_base") > 1:
        raise InputError(f"index_base must be 0 or 1, not {index_base}")
    if shape is not None and np.shape(shape) != (2,):
        raise InputError(f"shape must be the rows and columns, not {shape!r}")
    listed = np.atleast_1d(np.array(() if columns is None else columns, object))
    return Options(
        [name(column, "a column") for column in listed],
        index_base,
        None
        if shape is None
        else (_checks.count(shape[0], "shape"), _checks.count(shape[1], "shape")),
        None if variable is None else name(variable, "variable"),
        None if format is None else _checks.word(format, "format"),
    )


def read_matrix(
    path: _checks.Path,
    *,
    columns: Columns = None,
    index_base: int | None = None,
    shape: Sequence[int] | None = None,
    variable: str | int | None = None,
    format: str | None = None,
    device: str = "auto",
    prepare: bool = True,
    comm: Any = None,
) -> SparseMatrix:
    """Read a matrix from a file, as float64 or complex128.

    The format is recognised from the contents. It may be Matrix Market, Harwell-Boeing,
    Rutherford-Boeing, .npz, .npy, .mat, Octave's text, PETSc's binary, hypre's IJ, an archive of
    the SuiteSparse collection, or a table in text or CSV. A file that could mean two things raises
    an error, which names the option that decides.

    Args:
        path: The file, which may be compressed with gzip or xz.
        columns: Which columns of a table hold the row, the column, the value and any imaginary
            part, by name or by position from 0.
        index_base: What a table's indices count from. The default is 0 if any index is 0, and
            otherwise 1.
        shape: The numbers of rows and columns. By default, a table's largest indices give them.
        variable: A variable's name in a file of MATLAB or Octave, or an object's number from 0 in a
            file of PETSc.
        format: "triplets", "dense" or "decimal-comma" for a table, and "petsc-float64" or
            "petsc-complex64" for a file of PETSc.
        device: Where to put the matrix, as for `SparseMatrix`.
        prepare: Whether to prepare it for fast products, as for `SparseMatrix`.
        comm: An mpi4py communicator. Each of its ranks keeps an even share of the rows.

    Raises:
        FileError: The file cannot be opened or read.
        InputError: Its content is invalid or ambiguous.
    """
    options = _options(columns, index_base, shape, variable, format)
    return _read(path, None, options, device, prepare, comm)[0]


def read_system(
    path: _checks.Path,
    *,
    rhs: int = 0,
    variable: str | int | None = None,
    format: str | None = None,
    device: str = "auto",
    prepare: bool = True,
    comm: Any = None,
) -> tuple[SparseMatrix, np.ndarray[Any, Any]]:
    """Read a matrix and the right-hand side that is stored with it, and return both.

    If the file has several right-hand sides, `rhs` picks one, counting from 0. The other options
    are those of `read_matrix`.
    """
    options = _options(None, None, None, variable, format)
    A, b = _read(path, _checks.count(rhs, "rhs"), options, device, prepare, comm)
    return A, _writable(b)


def read_vector(
    path: _checks.Path,
    *,
    columns: Columns = None,
    shape: Sequence[int] | int | None = None,
    variable: str | int | None = None,
    format: str | None = None,
) -> np.ndarray[Any, Any]:
    """Read a vector as float64 or complex128, from text, CSV or any matrix format.

    The file holds one row or one column. `columns` names a table's value and any imaginary part,
    and `shape` is the vector's length. The other options are those of `read_matrix`.
    """
    sizes = None if shape is None else [*np.atleast_1d(shape).tolist(), 1][:2]
    options = _options(columns, None, sizes, variable, format)
    return _writable(_core.read_vector(_checks.path(path), options))


def _writable(vector: Any) -> np.ndarray[Any, Any]:
    """A copy, because an older NumPy takes what is shared with it as read-only."""
    return np.array(np.from_dlpack(vector))


def _read(
    path: _checks.Path, rhs: int | None, options: Options, device: str, prepare: bool, comm: Any
) -> tuple[SparseMatrix, Any]:
    ranks = ranks_of(comm)

    def read() -> tuple[SparseMatrix, Any]:
        native, b = _core.Matrix.read(_checks.path(path), str(device), ranks, rhs, options)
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
    """Write a matrix as a Matrix Market file, which appears whole or not at all.

    A `field` or a `symmetry` that would lose values is refused, except for "pattern".

    Args:
        path: The file. It is compressed if its name ends in ".gz".
        A: Any matrix that was made without `comm`.
        layout: "coordinate" for a sparse file, or "array" for a dense one.
        field: "real", "complex", "integer" or "pattern". The default follows the matrix's type.
        symmetry: "general", "symmetric", "skew-symmetric" or "hermitian".
    """
    if ranks_in(A):
        raise InputError("a matrix with comm cannot be written: write each rank's A.to_scipy()")
    field = None if field is None else _checks.word(field, "field")
    variant = _checks.word(layout, "layout"), field, _checks.word(symmetry, "symmetry")
    native_matrix(A, "cpu").write(_checks.path(path), *variant)
