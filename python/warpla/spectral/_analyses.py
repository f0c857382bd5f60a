"""Properties of functions that are computed from their spectra.

One function gives a Python number, and a batch gives an array of the input's library.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from warpla import _checks, _core
from warpla._arrays import Array, OtherArray, on_host
from warpla._errors import InputError, own_memory_errors
from warpla.spectral._running import value_type, wrap_functions

_MOST_OUTPUT_BITS = 32
_WITH_POLARITY = "reed_muller_fourier", "gf_reed_muller", "reed_muller"


@dataclass(frozen=True)
class BestPolarity:
    """The result of `best_polarity`. For a batch, each field is an array."""

    polarity: Any
    """The first polarity with the fewest terms, in the form that the transforms take."""
    nonzero: Any
    """The number of nonzero coefficients with that polarity."""
    nonzero_by_polarity: Any
    """The number of nonzero coefficients for every polarity, indexed like a function's values."""


def _like(f: Array, tensor: _core.Tensor, shape: tuple[int, ...]) -> Any:
    """A result as an array of the functions' library and device."""
    result = f.empty(shape, np.dtype(tensor.dtype))
    result.tensor(result.dtype).copy_from(tensor)
    result.release()
    return result.result()


def _numbers(f: Array, tensor: _core.Tensor) -> Any:
    """The answer for each function. A batch from an unknown library gets a NumPy array."""
    if len(f.shape) == 1 or isinstance(f, OtherArray):
        numbers = on_host(OtherArray(tensor, None)).reshape(f.shape[:-1])
        return numbers if numbers.ndim else numbers.item()
    return _like(f, tensor, f.shape[:-1])


def _analyze(question: str, value: Any, radix: int, device: str) -> tuple[Array, _core.Tensor]:
    f = wrap_functions(value, "f")
    radix = _checks.count(radix, "radix")
    answers = _core.analyze(question, f.tensor(value_type(f.dtype)), radix, str(device))
    f.release()
    return f, answers


def _analyze_sbox(
    question: str, value: Any, output_bits: int, device: str
) -> tuple[Array, _core.Tensor]:
    sbox = wrap_functions(value, "sbox")
    bits = _checks.count(output_bits, "output_bits")
    if bits > _MOST_OUTPUT_BITS:
        raise InputError(
            f"an S-box must have from 1 to {_MOST_OUTPUT_BITS} output bits, not {bits}"
        )
    return sbox, _core.analyze_sbox(
        question, sbox.tensor(value_type(sbox.dtype)), bits, str(device)
    )


def _of_sbox(question: str, sbox: Any, output_bits: int, device: str) -> Any:
    return _numbers(*_analyze_sbox(question, sbox, output_bits, device))


def _table(question: str, sbox: Any, output_bits: int, device: str) -> Any:
    outputs, table = _analyze_sbox(question, sbox, output_bits, device)
    return _like(outputs, table, (*outputs.shape, table.shape[-1]))


@own_memory_errors
def is_bent(f: Any, *, radix: int = 2, device: str = "auto") -> Any:
    """Whether the spectrum of `exp(2πi f / radix)` has exactly the same magnitude everywhere."""
    return _numbers(*_analyze("is_bent", f, radix, device)) != 0


@own_memory_errors
def nonlinearity(f: Any, *, output_bits: int | None = None, device: str = "auto") -> Any:
    """The Hamming distance from a Boolean function to the nearest affine one.

    With `output_bits`, f is an S-box, and this is the least for any XOR of its output bits.
    """
    if output_bits is not None:
        return _of_sbox("nonlinearity", f, output_bits, device)
    return _numbers(*_analyze("nonlinearity", f, 2, device))


@own_memory_errors
def algebraic_degree(
    f: Any, *, radix: int = 2, output_bits: int | None = None, device: str = "auto"
) -> Any:
    """The total degree of a function's polynomial over GF(4) or a prime field.

    A constant has degree 0. With `output_bits`, f is an S-box, and this is the largest for any XOR
    of its output bits.
    """
    if output_bits is None:
        return _numbers(*_analyze("algebraic_degree", f, radix, device))
    if radix != 2:
        raise InputError(f"an S-box has radix 2, not {radix}")
    return _of_sbox("algebraic_degree", f, output_bits, device)


@own_memory_errors
def minimum_degree(sbox: Any, *, output_bits: int, device: str = "auto") -> Any:
    """The least algebraic degree of any XOR of an S-box's output bits."""
    return _of_sbox("minimum_degree", sbox, output_bits, device)


@own_memory_errors
def correlation_immunity(f: Any, *, device: str = "auto") -> Any:
    """The largest m for which a Boolean function's Walsh spectrum is zero at the weights 1 to m."""
    return _numbers(*_analyze("correlation_immunity", f, 2, device))


@own_memory_errors
def autocorrelation(f: Any, *, device: str = "auto") -> Any:
    """For each a, the sum over x of `(-1)**(f(x) ^ f(x ^ a))`, as int32."""
    functions, table = _analyze("autocorrelation", f, 2, device)
    return _like(functions, table, functions.shape)


@own_memory_errors
def absolute_indicator(f: Any, *, device: str = "auto") -> Any:
    """The largest magnitude of a Boolean function's autocorrelation at any a other than 0."""
    return _numbers(*_analyze("absolute_indicator", f, 2, device))


@own_memory_errors
def best_polarity(
    f: Any, *, radix: int = 2, transform: str = "reed_muller_fourier", device: str = "auto"
) -> BestPolarity:
    """Search all polarities for the one in which a transform has the fewest terms.

    `transform` is "reed_muller_fourier", "gf_reed_muller" or "reed_muller". In radix 2, all three
    agree.
    """
    functions = wrap_functions(f, "f")
    radix = _checks.count(radix, "radix")
    kind = _checks.word(transform, "transform").replace("_", "-")
    shape = functions.shape
    if kind.replace("-", "_") not in _WITH_POLARITY:
        raise InputError(f"transform must be one of {', '.join(_WITH_POLARITY)}, not {transform!r}")
    given = functions.tensor(value_type(functions.dtype))
    best, nonzero, counts = _core.best_polarity(kind, given, radix, str(device))
    if len(shape) == 1:
        polarity = tuple(on_host(OtherArray(best, None)).tolist())
    else:
        variables = round(np.log(shape[-1]) / np.log(radix))
        polarity = _like(functions, best, (*shape[:-1], variables))
    return BestPolarity(polarity, _numbers(functions, nonzero), _like(functions, counts, shape))


@own_memory_errors
def lat(sbox: Any, *, output_bits: int, device: str = "auto") -> Any:
    """The linear approximation table of an S-box with N inputs, as int32.

    The entry (a, b) is the number of x with a·x = b·S(x), minus N/2.
    """
    return _table("lat", sbox, output_bits, device)


@own_memory_errors
def ddt(sbox: Any, *, output_bits: int, device: str = "auto") -> Any:
    """The difference distribution table of an S-box, as int32.

    The entry (a, b) is the number of x with `S(x) ^ S(x ^ a) == b`.
    """
    return _table("ddt", sbox, output_bits, device)


@own_memory_errors
def differential_uniformity(
    sbox: Any, *, output_bits: int = _MOST_OUTPUT_BITS, device: str = "auto"
) -> Any:
    """The largest entry of `ddt` outside row 0. The whole table is never stored."""
    return _of_sbox("differential_uniformity", sbox, output_bits, device)


@own_memory_errors
def bct(sbox: Any, *, device: str = "auto") -> Any:
    """The boomerang connectivity table of an S-box that is a permutation, as int32.

    With T as the inverse of S, the entry (a, b) is the number of x with
    `T(S(x) ^ b) ^ T(S(x ^ a) ^ b) == a`.
    """
    return _table("bct", sbox, _MOST_OUTPUT_BITS, device)


@own_memory_errors
def boomerang_uniformity(sbox: Any, *, device: str = "auto") -> Any:
    """The largest entry of `bct` outside row 0 and column 0. The whole table is never stored."""
    return _of_sbox("boomerang_uniformity", sbox, _MOST_OUTPUT_BITS, device)
