"""Many small dense matrices at once, as arrays of the shape (..., n, n).

>>> import numpy as np, warpla
>>> warpla.batched.inv(np.array([[[0.0, 2.0], [4.0, 0.0]]]))[0].tolist()
[[0.0, 0.25], [0.5, 0.0]]

Results are arrays like `a`, on its device. `device` says where the work runs: "auto", "cpu", "cuda"
or "cuda:N". Host data streams through a GPU, and may be larger than its memory. For PyTorch
tensors, gradients flow through all but `rcond`.
"""

from __future__ import annotations

import importlib
import sys
from typing import Any, NamedTuple

from warpla import _batches
from warpla._errors import InputTypeError, SingularMatrixError

__all__ = [
    "SingularMatrixError",
    "cholesky",
    "cholesky_ex",
    "cholesky_solve",
    "cholesky_solve_ex",
    "det",
    "inv",
    "inv_ex",
    "rcond",
    "slogdet",
    "solve",
    "solve_ex",
]


class _LogDeterminant(NamedTuple):
    sign: Any
    logabsdet: Any


def _gradients(*arrays: Any) -> Any:
    """The module of functions with gradients, if any of the arrays needs them."""
    for array in arrays:
        if getattr(array, "requires_grad", False):
            return importlib.import_module("warpla._gradients")
    return None


def inv_ex(
    a: Any, *, modulus: int | None = None, out: Any = None, device: str = "auto"
) -> tuple[Any, Any]:
    """The inverses and their statuses, with no wait for a GPU. `out` may be `a`.

    A status is int32: 0 fine, positive singular, -1 not finite. An inverse that is not fine is NaN.
    A matrix counts as singular if its inverse would have no correct digit, however it is scaled.

    With a `modulus`, from 2 to 2**31 - 1, `a` holds integers and the inverses are exact residues.
    One that does not exist is all zeros.
    """
    if modulus is not None:
        return _batches.invert_modulo(a, modulus, out, device, raises=False)
    if gradients := _gradients(a):
        if out is not None:
            raise InputTypeError("a requires gradients, which cannot flow through out")
        return gradients.Inverse.apply(a, device)  # type: ignore[no-any-return]
    return _batches.invert(a, out, device)


def inv(a: Any, *, modulus: int | None = None, out: Any = None, device: str = "auto") -> Any:
    """The inverses. If any is singular or not finite, it raises `SingularMatrixError`.

    `a` is then unchanged, even if it is `out`. Any other `out` is written, with NaN for those,
    unless there is a `modulus`.
    """
    if modulus is not None:
        return _batches.invert_modulo(a, modulus, out, device, raises=True)[0]
    if not _gradients(a):
        return _batches.invert_or_raise(a, out, device)
    inverses, info = inv_ex(a, out=out, device=device)
    _batches.raise_failures(info)
    return inverses


def _solve(job: str, a: Any, b: Any, device: str) -> tuple[Any, Any]:
    if not (gradients := _gradients(a, b)):
        return _batches.solve(job, a, b, device)
    a, b = map(sys.modules["torch"].as_tensor, (a, b))
    function = gradients.Solution if job == "solve" else gradients.CholeskySolution
    x, info = function.apply(a, b[:, None] if b.ndim == 1 else b, device)
    return x[..., 0] if b.ndim == 1 else x, info


def solve_ex(a: Any, b: Any, *, device: str = "auto") -> tuple[Any, Any]:
    """The solutions of `a @ x = b` and their statuses, as for `inv_ex`.

    `b` is one vector, or has the shape (..., n, k) and is broadcast with `a`. Results are arrays
    like `b`, or like `a` if only that is on a GPU.
    """
    return _solve("solve", a, b, device)


def solve(a: Any, b: Any, *, device: str = "auto") -> Any:
    """The solutions of `a @ x = b`, for arguments as in `solve_ex`.

    If a matrix is singular or a member is not finite, it raises `SingularMatrixError`.
    """
    x, info = solve_ex(a, b, device=device)
    _batches.raise_failures(info)
    return x


def cholesky_ex(a: Any, *, device: str = "auto") -> tuple[Any, Any]:
    """The lower factors L with L @ Lᴴ = a, and their statuses. Only a's lower triangles are read.

    A positive status is the order of the first leading minor that is not positive definite, and -1
    means not finite. Such a factor is NaN.
    """
    if gradients := _gradients(a):
        return gradients.Cholesky.apply(a, device)  # type: ignore[no-any-return]
    return _batches.cholesky(a, device)


def cholesky(a: Any, *, device: str = "auto") -> Any:
    """The lower factors L with L @ Lᴴ = a. Only a's lower triangles are read.

    If a matrix is not positive definite or not finite, it raises `SingularMatrixError`.
    """
    factors, info = cholesky_ex(a, device=device)
    _batches.raise_failures(info, "not positive definite")
    return factors


def cholesky_solve_ex(factor: Any, b: Any, *, device: str = "auto") -> tuple[Any, Any]:
    """The solutions of `L @ Lᴴ @ x = b` for lower factors L, and their statuses, as `solve_ex`."""
    return _solve("cholesky_solve", factor, b, device)


def cholesky_solve(factor: Any, b: Any, *, device: str = "auto") -> Any:
    """The solutions of `L @ Lᴴ @ x = b` for lower factors L, with `b` as in `solve_ex`.

    If one would have no correct digit or is not finite, it raises `SingularMatrixError`.
    """
    x, info = cholesky_solve_ex(factor, b, device=device)
    _batches.raise_failures(info)
    return x


def det(a: Any, *, modulus: int | None = None, device: str = "auto") -> Any:
    """The determinants: 0 if singular, and NaN if not finite. With a `modulus`, they are exact."""
    if modulus is not None:
        return _batches.determinants_modulo(a, modulus, device)
    if gradients := _gradients(a):
        return gradients.Determinant.apply(a, device)
    return _batches.measure("det", a, device)[0]


def slogdet(a: Any, *, device: str = "auto") -> _LogDeterminant:
    """Each determinant's `sign` and `logabsdet`, for any size of it: (0, -inf) if singular."""
    if gradients := _gradients(a):
        return _LogDeterminant(*gradients.LogDeterminant.apply(a, device))
    return _LogDeterminant(*_batches.measure("slogdet", a, device))


def rcond(a: Any, *, device: str = "auto") -> Any:
    """1 / (‖A‖₁ ‖A⁻¹‖₁): 0 if singular, and NaN if not finite.

    It depends on the scales of the rows and columns, which the accuracy of the inverse does not.
    """
    return _batches.measure("rcond", a, device)[0]
