"""What the differentiable solves of PyTorch and JAX share: their arguments, and their set-ups."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from warpla import _checks
from warpla._errors import ConvergenceError, InputError, InputTypeError
from warpla._formats import Parts
from warpla._keywords import Keywords
from warpla._reuse import Identity, SolverCache
from warpla._snapshots import Copies, Snapshot

COPIES = Copies()
_SOLVERS = SolverCache()


def clear_cache() -> None:
    """Free the set-ups and the copies of matrices that differentiable solves have kept.

    A later solve or backward pass sets up again. `warpla.release_memory` then hands the GPU's
    memory back to other libraries.
    """
    _SOLVERS.clear()
    COPIES.clear()


@dataclass(frozen=True)
class Problem:
    """All that a solve needs beside the framework's own arrays."""

    keywords: Keywords
    size: int
    #: That of the framework's arrays, unless the matrix is a constant.
    format: str
    #: A matrix from outside the framework, which has no derivatives.
    constant: Snapshot | None
    #: Whether the system is Aᴴ x = b.
    is_adjoint: bool
    is_derivative: bool = False

    @classmethod
    def of(cls, a: Parts | Snapshot, options: dict[str, Any], is_adjoint: bool) -> Problem:
        options = dict(options)
        if not _checks.flag(options.pop("check", True), "check"):
            raise InputError("check must be True: only a converged solve has the right gradients")
        keywords = Keywords.of(options)
        if isinstance(a, Snapshot):
            return cls(keywords, a.shape[0], "", a, is_adjoint)
        return cls(keywords, a.shape[0], a.format, None, is_adjoint)

    def tangent(self) -> Problem:
        """The problem that forward mode solves.

        `atol` is in the units of b, so it could pass zero for a small derivative, and is dropped.
        """
        stopping = self.keywords.of_stopping
        relative = stopping | {"rtol": stopping["rtol"] or None, "atol": 0.0}
        keywords = replace(self.keywords, of_stopping=relative)
        return replace(self, keywords=keywords, is_derivative=True)

    def adjoint(self) -> Problem:
        """The problem that reverse mode solves."""
        return replace(self.tangent(), is_adjoint=not self.is_adjoint)

    def parts(self, outer: Any, inner: Any, values: Any) -> Parts:
        return Parts(self.format, (self.size, self.size), outer, inner, values)

    def solve(self, identity: Identity, entries: Any, b: Any, x0: Any) -> Any:
        """The solution, as an array like `b`."""
        try:
            return _SOLVERS.solve(identity, entries, self.keywords, b, x0, self.is_adjoint).x
        except (ConvergenceError, InputError) as error:
            if self.is_derivative:
                error.args = (f"in the solve for a derivative: {error}",)
            raise


def transposition(trans: Any) -> str:
    """The option `trans`, checked."""
    letter = _checks.word(trans, "trans").upper()
    if letter not in ("N", "T", "H"):
        raise InputError(f"unknown trans {trans!r}: choose from N, T, H")
    return letter


def parts_of_tuple(a: tuple[Any, ...], size: int) -> Parts:
    """Reads `(values, (rows, columns))` or `(values, columns, offsets)`, as SciPy does."""
    shape = size, size
    if len(a) == 3:
        values, columns, offsets = a
        return Parts("csr", shape, offsets, columns, values)
    try:
        values, (rows, columns) = a
    except (TypeError, ValueError):
        raise InputTypeError(
            "as a tuple, A must be (values, (rows, columns)) or (values, columns, offsets)"
        ) from None
    return Parts("coo", shape, rows, columns, values)


def check_flat(a: Parts) -> None:
    """Checks the lengths of a caller's own arrays. Their elements are checked in the solve."""
    of_values = tuple(a.values.shape)
    if len(of_values) != 1:
        raise InputError(f"A's values must be flat, not {of_values}")
    outer = ("rows", of_values) if a.format == "coo" else ("offsets", (a.shape[0] + 1,))
    for array, (name, needed) in (a.inner, ("columns", of_values)), (a.outer, outer):
        if tuple(array.shape) != needed:
            raise InputError(f"A's {name} must have the shape {needed}, not {tuple(array.shape)}")


def check_vectors(b: Any, x0: Any) -> None:
    shape = tuple(b.shape)
    if len(shape) not in (1, 2):
        raise InputError(f"b must have the shape (n,) or (n, k), not {shape}")
    if x0 is not None and tuple(x0.shape) != shape:
        raise InputError(f"x0 must have the shape of b, {shape}, not {tuple(x0.shape)}")


def check_square(shape: tuple[int, ...], size: int) -> None:
    if len(shape) > 2:
        raise InputError(f"A must be one matrix, but its shape is {shape}: use vmap for a batch")
    if shape != (size, size):
        raise InputError(f"A must be {size} x {size}, as b has {size} rows, but it is {shape}")
