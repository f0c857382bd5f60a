"""Exact spectral transforms of binary and multiple-valued functions, and their properties.

A function of n variables in radix p is the array of its pⁿ values along the last axis, with the
first variable changing slowest. An S-box is the array of its outputs. Any other axes are a batch. A
property of one function is a Python number, and that of a batch is an array.

>>> from warpla import spectral
>>> spectral.walsh_hadamard([0, 0, 0, 1], encoding="root").tolist()
[2, 2, 2, -2]
>>> spectral.is_bent([0, 0, 0, 1])
True

Every transform also takes these arguments:

- `inverse=True` undoes the transform with the same options.
- `engine` is "auto", "butterfly" or "tensor-cores". The last needs a GPU, radix 4 and integers.
- `out` receives the result. After an error its contents are unspecified, unless it overlaps `f`,
  which is then unchanged.
- `device` is where the work runs. With "auto" that is where `f` is.
"""

from warpla.spectral._analyses import (
    BestPolarity,
    absolute_indicator,
    algebraic_degree,
    autocorrelation,
    bct,
    best_polarity,
    boomerang_uniformity,
    correlation_immunity,
    ddt,
    differential_uniformity,
    is_bent,
    lat,
    minimum_degree,
    nonlinearity,
)
from warpla.spectral._transforms import (
    arithmetic,
    gf_reed_muller,
    reed_muller,
    reed_muller_fourier,
    vilenkin_chrestenson,
    walsh_hadamard,
)

__all__ = [
    "BestPolarity",
    "absolute_indicator",
    "algebraic_degree",
    "arithmetic",
    "autocorrelation",
    "bct",
    "best_polarity",
    "boomerang_uniformity",
    "correlation_immunity",
    "ddt",
    "differential_uniformity",
    "gf_reed_muller",
    "is_bent",
    "lat",
    "minimum_degree",
    "nonlinearity",
    "reed_muller",
    "reed_muller_fourier",
    "vilenkin_chrestenson",
    "walsh_hadamard",
]
