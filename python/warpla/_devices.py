"""Listing devices, and telling the native half where pip keeps NVRTC."""

import os
import sys
from dataclasses import dataclass

from warpla import _core


@dataclass(frozen=True)
class DeviceInfo:
    """A usable device, as listed by `devices`."""

    device: str
    """What to pass as `device=`: "cpu" or "cuda:N"."""
    name: str
    """The model of the processor or the GPU."""
    memory: int
    """Total memory in bytes, or 0 if unknown."""


def devices() -> list[DeviceInfo]:
    """List the CPU and each usable GPU. The command `warpla devices` says what a GPU is missing."""
    return [
        DeviceInfo(device, name, memory)
        for device, name, memory, problem in _core.devices()
        if problem is None
    ]


def release_memory(device: str = "auto") -> None:
    """Hand back the freed GPU memory that warpla keeps for reuse, so that others can have it.

    `device` is "cuda:N" for one GPU, or "auto" for every GPU that warpla has used.
    """
    _core.release_memory(str(device))


def _announce_nvrtc_wheels() -> None:
    for packages in sys.path:
        for folder in "cu13/lib", "cu13/bin/x86_64", "cuda_nvrtc/lib", "cuda_nvrtc/bin":
            if os.path.isdir(candidate := os.path.join(packages, "nvidia", folder)):
                _core.add_nvrtc_folder(candidate)


_announce_nvrtc_wheels()
