"""Applying an operator of one scalar type to vectors of another."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from warpla._arrays import DType, host_tensor
from warpla._core import Tensor
from warpla._linear import Apply
from warpla._ranks import Ranks

_LEAST_EXPONENT = sys.float_info.min_exp - sys.float_info.mant_dig


def _exponent(reals: np.ndarray[Any, Any], ranks: Ranks) -> int:
    """That of the largest finite number on any rank, since the operator mixes their parts."""
    largest = np.abs(reals).max(initial=0, where=np.isfinite(reals))
    own = math.frexp(largest)[1] if largest else _LEAST_EXPONENT
    return max(ranks.gather(own - _LEAST_EXPONENT)) + _LEAST_EXPONENT if ranks else own


def retyped(apply: Apply, own: DType, other: DType, ranks: Ranks) -> Apply:
    """The same square operator for vectors of the other type. They go through the host."""
    own_real, other_real = np.finfo(own).dtype, np.finfo(other).dtype

    def apply_in_place(reals: np.ndarray[Any, Any]) -> None:
        # Scaled, so that a narrower type's range is no limit.
        exponent = _exponent(reals, ranks) if own_real.itemsize < other_real.itemsize else 0
        given = np.ldexp(reals, -exponent).astype(own_real).view(own)
        image = np.empty_like(given)
        apply(host_tensor(given), host_tensor(image))
        reals[:] = np.ldexp(image.view(own_real).astype(other_real), exponent)

    def apply_retyped(x: Tensor, y: Tensor) -> None:
        vector = np.empty(math.prod(x.shape), other)
        shared = host_tensor(vector.reshape(x.shape))
        shared.copy_from(x)
        is_split = other.kind != own.kind
        for reals in (vector.real, vector.imag) if is_split else [vector.view(other_real)]:
            apply_in_place(reals)
        y.copy_from(shared)

    return apply_retyped
