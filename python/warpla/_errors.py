"""Exceptions. Each is a `warpla.Error`, and also the built-in one that callers would catch."""

from __future__ import annotations

import builtins
import contextlib
import errno
import functools
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

if TYPE_CHECKING:
    from warpla._results import SolveResult

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Error(Exception):
    """The base of all of warpla's exceptions."""


class InputError(Error, ValueError):
    """A shape, an index, an option, a value or a file's content is wrong."""


class RangeError(InputError, OverflowError):
    """A result might not fit its type. warpla never lets an integer wrap around."""


class InputTypeError(Error, TypeError):
    """An argument has a type that cannot be used."""


class FixedAttributeError(InputTypeError, AttributeError):
    """An assignment to an attribute that would have no effect."""


class FileError(Error, OSError):
    """A file could not be read or written.

    Where that is the cause, it is also a `FileNotFoundError` or a `PermissionError`.
    """


class MissingFileError(FileError, FileNotFoundError):
    """A file or its folder does not exist."""


class ForbiddenFileError(FileError, PermissionError):
    """A file may not be read or written."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation failed on the host or on a GPU, or a `memory_budget` would be exceeded."""


class DeviceError(Error, RuntimeError):
    """A GPU cannot be used. The message says what is missing and how to get it."""


class ZeroPivotError(Error, np.linalg.LinAlgError):
    """A preconditioner would have to divide by zero. The attribute `row` says in which row."""

    def __init__(self, message: str, row: int) -> None:
        super().__init__(message)
        self.row = row

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.row)


class SingularMatrixError(Error, np.linalg.LinAlgError):
    """A sparse matrix is singular, or some members of a batch are singular or not finite.

    The attribute `indices` is a NumPy array. For a batch, it lists the bad members, counting in C
    order. For a sparse matrix, it holds a column that depends on the others.
    """

    def __init__(self, message: str, indices: np.ndarray[Any, Any]) -> None:
        super().__init__(message)
        self.indices = indices

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.indices)


class SingularFactorError(SingularMatrixError, RuntimeError):
    """A singular matrix in `warpla.scipy`, where programs catch a `RuntimeError`."""


class ConvergenceError(Error, np.linalg.LinAlgError):
    """A solve, or a query on a Markov chain, missed its tolerance.

    For a solve, the attribute `result` is the `SolveResult` with the best iterate. For a query it
    is None.
    """

    def __init__(self, message: str, result: SolveResult | None = None) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.result)


def own_memory_errors(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Turns a failed allocation of NumPy's or Python's into an `OutOfMemoryError`."""

    @functools.wraps(function)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except OutOfMemoryError:
            raise
        except MemoryError as error:
            raise OutOfMemoryError(f"out of memory: {error}".removesuffix(": ")) from error

    return run


def remote_error(message: str) -> BaseException:
    """For another rank's exception, whose message holds "on rank N: Class: text"."""
    place, _, rest = message[max(message.find("on rank"), 0) :].partition(": ")
    name, _, text = rest.partition(": ")
    kind = globals().get(name) or getattr(builtins, name, None)
    if isinstance(kind, type) and issubclass(kind, BaseException):
        with contextlib.suppress(TypeError):
            return kind(f"{place}: {text}")
    return Error(f"{place}: {rest}" if rest else message)


def singular_error(message: str, column: int) -> SingularMatrixError:
    return SingularMatrixError(message, np.array([column]))


def file_error(code: int | None, message: str, path: str) -> FileError:
    if code is None:
        return FileError(f"{path}: {message}")
    kind = {errno.ENOENT: MissingFileError, errno.EACCES: ForbiddenFileError}.get(code, FileError)
    return kind(code, os.strerror(code), path)
