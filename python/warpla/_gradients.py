"""Batches with PyTorch's gradients. This is imported only once a tensor needs them.

Each backward pass is made of the public functions, so higher derivatives work too.
"""

from __future__ import annotations

from typing import Any

import torch

from warpla import _batches, batched


def _to(gradient: Any, given: Any) -> Any:
    """A gradient in the shape, type and place of what was given."""
    gradient = gradient.sum_to_size(given.shape)
    return (gradient if given.is_complex() else gradient.real).to(given.device, given.dtype)


class Inverse(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, a: Any, device: str) -> tuple[Any, Any]:
        inverses, info = _batches.invert(a.detach(), None, device)
        context.save_for_backward(inverses)
        context.mark_non_differentiable(info)
        return inverses, info

    @staticmethod
    def backward(context: Any, gradient: Any, _: Any) -> tuple[Any, None]:
        adjoints = context.saved_tensors[0].mH
        return -adjoints @ gradient @ adjoints, None


class Solution(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, a: Any, b: Any, device: str) -> tuple[Any, Any]:
        x, info = _batches.solve(a.detach(), b.detach(), device)
        context.save_for_backward(a, b, x)
        context.mark_non_differentiable(info)
        context.device = device
        return x, info

    @staticmethod
    def backward(context: Any, gradient: Any, _: Any) -> tuple[Any, Any, None]:
        a, b, x = context.saved_tensors
        of_b, _ = batched.solve_ex(a.mH, gradient, device=context.device)
        return _to(-of_b @ x.mH, a), _to(of_b, b), None


class Determinant(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, a: Any, device: str) -> Any:
        (determinants,) = _batches.measure("det", a.detach(), device)
        context.save_for_backward(a, determinants)
        context.device = device
        return determinants

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None]:
        a, determinants = context.saved_tensors
        inverses, _ = batched.inv_ex(a, device=context.device)
        return (gradient * determinants.conj())[..., None, None] * inverses.mH, None


class LogDeterminant(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, a: Any, device: str) -> tuple[Any, Any]:
        signs, logarithms = _batches.measure("slogdet", a.detach(), device)
        context.save_for_backward(a, signs)
        context.device = device
        return signs, logarithms

    @staticmethod
    def backward(context: Any, of_sign: Any, of_logarithm: Any) -> tuple[Any, None]:
        a, signs = context.saved_tensors
        # A complex sign turns with the imaginary part of the logarithm.
        factor = (
            of_logarithm + 1j * (of_sign * signs.conj()).imag if a.is_complex() else of_logarithm
        )
        inverses, _ = batched.inv_ex(a, device=context.device)
        return factor[..., None, None] * inverses.mH, None
