"""Sparse solves that PyTorch can differentiate.

>>> import torch, warpla
>>> values = torch.tensor([2.0, 1.0, 4.0], requires_grad=True)
>>> A = torch.sparse_coo_tensor([[0, 0, 1], [0, 1, 1]], values, check_invariants=True)
>>> warpla.torch.solve(A, torch.tensor([3.0, 4.0])).sum().backward()
>>> values.grad
tensor([-0.5000, -0.5000, -0.1250])
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from warpla._arrays import scalar_type
from warpla._differentiable import (
    COPIES,
    Problem,
    check_square,
    check_vectors,
    clear_cache,
    transposition,
)
from warpla._errors import InputError, InputTypeError
from warpla._formats import Parts
from warpla._snapshots import Snapshot
from warpla._torch_entries import entries_of, outer_products, product

__all__ = ["clear_cache", "solve"]


def solve(A: Any, b: Any, *, x0: Any = None, trans: str = "N", **options: Any) -> Any:
    """Solve A x = b, with derivatives for the values of `A` and for `b`.

    The backward pass is one solve with Aᴴ, which uses the same set-up. A later call refactors that
    set-up if only the values have changed. The latest set-ups are kept until `clear_cache`.

    Args:
        A: A sparse tensor of any layout, or a dense one. Or the arrays `(values, (rows, columns))`
            or `(values, columns, offsets)`, which forward mode, `torch.func` and second
            derivatives need for the values. Or a constant warpla, SciPy or CuPy matrix.
        b: A tensor of the shape (n,), or (n, k) for several right-hand sides.
        x0: The starting guess, which has no gradient.
        trans: "T" solves with Aᵀ, and "H" with Aᴴ.
        options: Those of `warpla.solve`. The solves for derivatives ignore `atol`.

    Returns:
        x, as a tensor of the shape and on the device of `b`.

    Raises:
        ConvergenceError: If the solve misses its tolerance. So does a derivative whose solve does.
    """
    if torch.compiler.is_compiling():
        # There is nothing to compile here. As a decorator, this would slow down the import.
        return torch.compiler.disable(solve)(A, b, x0=x0, trans=trans, **options)
    _require_dense(b, "b")
    if x0 is not None:
        _require_dense(x0, "x0")
    check_vectors(b, x0)
    trans = transposition(trans)
    size = len(b)

    a: Parts | Snapshot
    if isinstance(A, tuple | torch.Tensor):
        a = entries_of(A, size)
        if a.values.device != b.device:
            raise InputError(f"A is on {a.values.device}, but b is on {b.device}: move one of them")
        dtype = _common_type(a.values.dtype, b.dtype)
        given = {"outer": a.outer, "inner": a.inner, "values": a.values.to(dtype)}
        arrays = [_Copy.apply(array, role) for role, array in given.items()]
    else:
        a = Snapshot.of(A, COPIES)
        check_square(a.shape, size)
        dtype = _common_type(a.dtype, b.dtype)
        arrays = [None, None, None]
    if x0 is not None and x0.is_complex() and not dtype.is_complex:
        raise InputTypeError("x0 is complex, but A and b are real")

    def conjugated(vectors: Any) -> Any:
        """Aᵀ x = b is the conjugate of Aᴴ x̄ = b̄."""
        return vectors.conj().resolve_conj() if trans == "T" else vectors

    def as_columns(vectors: Any) -> Any:
        return conjugated((vectors if b.ndim == 2 else vectors[:, None]).to(dtype))

    problem = Problem.of(a, options, is_adjoint=trans != "N")
    guess = None if x0 is None else as_columns(x0.detach())
    x = conjugated(_Solve.apply(problem, *arrays, as_columns(b), guess))
    return x if b.ndim == 2 else x[:, 0]


def _require_dense(value: Any, name: str) -> None:
    if not isinstance(value, torch.Tensor):
        raise InputTypeError(f"{name} must be a PyTorch tensor, not {type(value).__name__}")
    if value.layout != torch.strided:
        raise InputTypeError(f"{name} must be a dense tensor, not {value.layout}")


def _common_type(of_a: Any, of_b: Any) -> Any:
    """The type that `warpla.solve` would work in."""
    return getattr(torch, np.promote_types(scalar_type(of_a, "A"), scalar_type(of_b, "b")).name)


class _Copy(torch.autograd.Function):  # type: ignore[misc]
    """The identity, whose result nobody writes to.

    Autograd would miss a write to the array that a sparse tensor was built from.
    """

    @staticmethod
    def forward(array: Any, role: str) -> Any:
        # A later solve may save the same copy, which it could not do with an inference tensor.
        with torch.inference_mode(False):
            return COPIES.of(array.detach(), role).detach()

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None]:
        return gradient, None

    @staticmethod
    def jvp(context: Any, tangent: Any, _: None) -> Any:
        return tangent

    @staticmethod
    def vmap(batch: Any, axes: tuple[Any, ...], array: Any, role: str) -> tuple[Any, int]:
        return _Copy.apply(array, role), axes[0]


class _Solve(torch.autograd.Function):  # type: ignore[misc]
    """X = A⁻¹ B, or A⁻ᴴ B. Its derivatives are such solves too, and so have derivatives."""

    @staticmethod
    def forward(problem: Problem, outer: Any, inner: Any, values: Any, b: Any, x0: Any) -> Any:
        a = problem.constant or Snapshot(problem.parts(outer, inner, values.detach()))
        return problem.solve(a, a.entries, b.detach(), x0)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], x: Any) -> None:
        problem, outer, inner, values, _, _ = inputs
        context.problem = problem
        context.save_for_backward(outer, inner, values, x)
        context.save_for_forward(outer, inner, values, x)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        """The gradient of B is Y = A⁻ᴴ G, and that of A is −Y Xᴴ at the stored entries."""
        problem = context.problem
        *arrays, x = context.saved_tensors
        y = _Solve.apply(problem.adjoint(), *arrays, gradient, None)
        of_values = None
        if context.needs_input_grad[3]:
            left, right = (x, y) if problem.is_adjoint else (y, x)
            of_values = -outer_products(problem.parts(*arrays), left, right)
        return None, None, None, of_values, y, None

    @staticmethod
    def jvp(context: Any, *tangents: Any) -> Any:
        """dX = A⁻¹ (dB − dA X)."""
        problem = context.problem
        outer, inner, values, x = context.saved_tensors
        _, _, _, of_values, side, _ = tangents
        # PyTorch has turned forward mode off here, so an enclosing `jvp` would silently get zeros.
        with forward_ad._set_fwd_grad_enabled(True):
            if values is not None:
                values = forward_ad.unpack_dual(values).primal
                side = side - product(problem.parts(outer, inner, of_values), x, problem.is_adjoint)
            return _Solve.apply(problem.tangent(), outer, inner, values, side, None)

    @staticmethod
    def vmap(batch: Any, axes: tuple[Any, ...], problem: Problem, *inputs: Any) -> tuple[Any, int]:
        """Right-hand sides of one matrix become the columns of one solve. Matrices take turns."""

        def stacked(array: Any, axis: int | None) -> Any:
            if axis is not None:
                return array.movedim(axis, 0)
            return None if array is None else array.expand(batch.batch_size, *array.shape)

        batches = [stacked(array, axis) for array, axis in zip(inputs, axes[1:], strict=True)]
        if any(axis is not None for axis in axes[1:4]):
            solutions = [
                _Solve.apply(problem, *(None if array is None else array[k] for array in batches))
                for k in range(batch.batch_size)
            ]
            return torch.stack(solutions), 0
        wide = [None if array is None else array.movedim(0, 1).flatten(1) for array in batches[3:]]
        x = _Solve.apply(problem, *inputs[:3], *wide)
        return x.unflatten(1, (batch.batch_size, batches[3].shape[2])), 1
