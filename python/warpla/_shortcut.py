"""Which arrays a job may take the short way, with no conversion and on their own stream."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import numpy as np

from warpla._arrays import DType
from warpla._core import Shortcut


def shortcut_for(kind: type, dtype: DType, device: str) -> Shortcut | None:
    """The shortcut for arrays of exactly this class, if there is one."""
    cupy = sys.modules.get("cupy")
    torch = sys.modules.get("torch")
    if kind is np.ndarray and device == "cpu":
        return Shortcut(np, dtype, None, partial(np.empty, dtype=dtype), None)
    # Before version 13, CuPy cannot be asked for the stream of a given device.
    if (
        cupy
        and kind is cupy.ndarray
        and device != "cpu"
        and int(cupy.__version__.split(".")[0]) >= 13
    ):
        empty = partial(cupy.ndarray, dtype=dtype)
        ordinal = int(device.removeprefix("cuda:"))
        return Shortcut(cupy, dtype, ordinal, empty, cupy.cuda.get_current_stream)
    if torch and kind is torch.Tensor:
        own_type = getattr(torch, dtype.name)
        own_device = torch.device(device)
        # The private function, which PyTorch's own compiler calls, saves building a Stream.
        stream_of = getattr(torch._C, "_cuda_getCurrentRawStream", None) or (
            lambda ordinal: torch.cuda.current_stream(ordinal).cuda_stream
        )
        empty = partial(torch.empty, dtype=own_type, device=own_device)
        return Shortcut(torch, own_type, own_device, empty, stream_of)
    return None


def gpu_of(a: Any) -> int:
    """The number of the GPU that holds a CuPy or PyTorch array, or else -1."""
    if type(a) is getattr(sys.modules.get("cupy"), "ndarray", None):
        return int(a.data.device_id)
    is_tensor = type(a) is getattr(sys.modules.get("torch"), "Tensor", None)
    return int(a.get_device()) if is_tensor and a.is_cuda else -1
