"""The six transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from warpla.spectral._running import polarity_of, run


def reed_muller_fourier(
    f: Any,
    *,
    radix: int,
    sign: str = "pascal",
    polarity: Sequence[int] | None = None,
    inverse: bool = False,
    engine: str = "auto",
    out: Any = None,
    device: str = "auto",
) -> Any:
    """Compute the Reed-Muller-Fourier transform, as uint8.

    Its matrix is `P[i][j] = (-1)**j * C(i, j)` modulo the radix, and it is its own inverse.

    Args:
        f: The functions, with values from 0 to `radix - 1`.
        radix: The number of values of each variable, from 2 to 8.
        sign: "pascal" applies P along every variable, and "gibbs" applies -P. "negated" applies P,
            and negates the result once.
        polarity: A constant c for each variable. The function is expanded in the literals x + c.
    """
    options = ("sign", sign), ("polarity", polarity_of(polarity))
    return run(("reed-muller-fourier", radix, inverse, engine, device, options), f, out)


def vilenkin_chrestenson(
    f: Any,
    *,
    radix: int,
    encoding: str,
    exponent_sign: int = -1,
    norm: str = "backward",
    order: str = "natural",
    exact: bool = False,
    inverse: bool = False,
    engine: str = "auto",
    out: Any = None,
    device: str = "auto",
) -> Any:
    """Compute the Vilenkin-Chrestenson transform, the Fourier transform along every variable.

    The spectrum at w is the sum over x of `v(x) * exp(exponent_sign * 2πi * w·x / radix)`.

    Args:
        f: The functions.
        radix: The number of values of each variable, from 2 to 8.
        encoding: With "value", v is f. With "root", v is `exp(2πi f / radix)`, and the inverse
            gives uint8.
        exponent_sign: -1 or 1.
        norm: "backward", "ortho" or "forward", as in NumPy's FFT.
        order: "natural", or "paley" to reverse the digits of each position.
        exact: In radix 4, whether to give integers with a last axis of (real, imaginary) instead of
            complex numbers. They are int32, or int64 if the largest value times the length is
            beyond int32. The input may have that axis too, and an inverse that is not whole is an
            error.
    """
    options = (
        ("encoding", encoding),
        ("exponent_sign", exponent_sign),
        ("norm", norm),
        ("order", order),
        ("exact", exact),
    )
    return run(("vilenkin-chrestenson", radix, inverse, engine, device, options), f, out)


def walsh_hadamard(
    f: Any,
    *,
    encoding: str,
    norm: str = "backward",
    order: str = "natural",
    inverse: bool = False,
    engine: str = "auto",
    out: Any = None,
    device: str = "auto",
) -> Any:
    """Compute the Walsh-Hadamard transform.

    The spectrum at w is the sum over x of `v(x) * (-1)**(w·x)`. Without scaling, integers give
    int32, or int64 if the largest value times the length is beyond int32.

    Args:
        f: The functions.
        encoding: With "value", v is f. With "root", v is `(-1)**f`, and the inverse gives uint8.
        norm: "backward", "ortho" or "forward", as in NumPy's FFT.
        order: "natural", "paley" to reverse the bits of each position, or "sequency" to sort by the
            number of sign changes.
    """
    options = ("encoding", encoding), ("norm", norm), ("order", order)
    return run(("walsh-hadamard", 2, inverse, engine, device, options), f, out)


def gf_reed_muller(
    f: Any,
    *,
    radix: int,
    polarity: Sequence[int] | None = None,
    inverse: bool = False,
    engine: str = "auto",
    out: Any = None,
    device: str = "auto",
) -> Any:
    """Compute the coefficients of a function's polynomial over a finite field, as uint8.

    The digits of a coefficient's position are the exponents of its term.

    Args:
        f: The functions, with values from 0 to `radix - 1`.
        radix: The size of the field, which is 4 or a prime below 256.
        polarity: A constant c for each variable. The function is expanded in the literals x + c.
    """
    options = (("polarity", polarity_of(polarity)),)
    return run(("gf-reed-muller", radix, inverse, engine, device, options), f, out)


def reed_muller(
    f: Any,
    *,
    polarity: Sequence[int] | None = None,
    inverse: bool = False,
    engine: str = "auto",
    out: Any = None,
    device: str = "auto",
) -> Any:
    """Compute the algebraic normal form of a Boolean function, as uint8.

    The bits of a coefficient's position say which variables are in its term. `polarity` has a bit
    for each variable, and a 1 complements that variable.
    """
    options = (("polarity", polarity_of(polarity)),)
    return run(("reed-muller", 2, inverse, engine, device, options), f, out)


def arithmetic(
    f: Any, *, inverse: bool = False, engine: str = "auto", out: Any = None, device: str = "auto"
) -> Any:
    """Compute the coefficients of a function's ordinary polynomial in binary variables.

    The values may be integer, real or complex. Integers give int32, or int64 if the largest value
    times the length is beyond int32.
    """
    return run(("arithmetic", 2, inverse, engine, device, ()), f, out)
