"""Listing devices, and telling the native half where pip keeps NVRTC."""

import os
import sys
from dataclasses import dataclass

from warpla import _core


@dataclass(frozen=True)
class DeviceInfo:
    """A usable device."""

    device: str
    """What to pass as `device=`: "cpu" or "cuda:N"."""
    name: str
    """The model."""
    memory: int
    """Total memory in bytes, or 0 if unknown."""


def devices() -> list[DeviceInfo]:
    """The CPU and each usable GPU. The command `warpla devices` says what a GPU is missing."""
    return [
        DeviceInfo(device, name, memory)
        for device, name, memory, problem in _core.devices()
        if problem is None
    ]


def release_memory(device: str = "auto") -> None:
    """Hand back the freed GPU memory that warpla keeps for reuse, for other libraries to have.

    "auto" is each GPU that warpla has used.
    """
    _core.release_memory(str(device))


def _announce_nvrtc_wheels() -> None:
    for packages in sys.path:
        for folder in "cu13/lib", "cu13/bin/x86_64", "cuda_nvrtc/lib", "cuda_nvrtc/bin":
            if os.path.isdir(candidate := os.path.join(packages, "nvidia", folder)):
                _core.add_nvrtc_folder(candidate)


_announce_nvrtc_wheels()
