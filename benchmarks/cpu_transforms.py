"""The Vilenkin-Chrestenson transform on the CPU, against `scipy.fft.fftn` on the same threads."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.fft
from measure import heading, require, row, wall_ms
from warpla import spectral

_exact = partial(spectral.vilenkin_chrestenson, radix=4, exact=True)
TRANSFORMS: dict[str, Callable[..., Any]] = {
    "RMF": partial(spectral.reed_muller_fourier, radix=4),
    "VC, values": partial(_exact, encoding="value"),
    "VC, roots": partial(_exact, encoding="root"),
}


def own_ms(name: str, variables: int) -> float:
    f = np.random.default_rng(1).integers(4, size=4**variables, dtype=np.uint8)
    return wall_ms(lambda: len(TRANSFORMS[name](f)), 5 if variables < 13 else 1)[1]


def run() -> None:
    heading(
        "Vilenkin-Chrestenson on the CPU: ms",
        "Radix",
        "Variables",
        "Input",
        "Result",
        "warpla",
        "SciPy",
        "Ratio",
    )
    random, workers = np.random.default_rng(1), len(os.sched_getaffinity(0))
    for radix, variables, dtype, exact in [
        (4, 12, "uint8", True),
        (4, 12, "uint8", False),
        (4, 12, "complex64", False),
        (4, 12, "complex128", False),
        (3, 15, "complex128", False),
        (5, 10, "complex128", False),
        (8, 8, "complex128", False),
    ]:
        f = random.integers(radix, size=radix**variables, dtype=np.uint8).astype(dtype)
        ours = partial(spectral.vilenkin_chrestenson, f, radix=radix, encoding="value", exact=exact)
        found, ms = wall_ms(ours, 5)
        expected, scipy_ms = wall_ms(
            partial(scipy.fft.fftn, f.reshape((radix,) * variables), workers=workers), 3
        )
        gap = abs((found @ [1, 1j] if exact else found) - expected.ravel()).max()
        require(gap <= 10 * np.finfo(expected.dtype).eps * abs(expected).max(), f"radix {radix}")
        result = "int32 pairs" if exact else found.dtype
        row(
            radix, variables, dtype, result, f"{ms:.0f}", f"{scipy_ms:.0f}", f"{scipy_ms / ms:.1f}x"
        )
