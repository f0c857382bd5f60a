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
    """The transform by P[i][j] = (-1)**j * C(i, j) modulo a radix from 2 to 8, as uint8.

    `sign` is "pascal" for P along every variable, "gibbs" for -P, or "negated" for one negation in
    all. `polarity` has a c for each variable, and expands in the literals x + c.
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
    """S(w) = sum of v(x) * exp(exponent_sign * 2πi * w·x / radix), for a radix from 2 to 8.

    v is f with `encoding="value"`, and exp(2πi f / radix) with "root", whose inverse gives uint8.
    `norm` is NumPy's, and `order` is "natural" or "paley".

    The result is complex. With `exact=True`, in radix 4, it is int32 with a last axis (re, im), or
    int64 if the largest value times the length is beyond int32. The input may then have that axis
    too, and an inverse that is not whole is an error.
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
    """S(w) = sum of v(x) * (-1)**(w·x).

    v is f with `encoding="value"`, and (-1)**f with "root", whose inverse gives uint8. `norm` is
    NumPy's, and `order` is "natural", "paley" or "sequency". Integers that are not scaled give
    int32, or int64 if the largest value times the length is beyond int32.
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
    """The coefficients of f's polynomial over GF(4) or a prime field below 256, as uint8.

    The digits of a position are the exponents. `polarity` expands in the literals x + c.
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
    """The algebraic normal form, as uint8. A 1 in `polarity` complements that variable."""
    options = (("polarity", polarity_of(polarity)),)
    return run(("reed-muller", 2, inverse, engine, device, options), f, out)


def arithmetic(
    f: Any, *, inverse: bool = False, engine: str = "auto", out: Any = None, device: str = "auto"
) -> Any:
    """The coefficients of f's polynomial in binary variables, over the numbers.

    Integers give int32, or int64 if the largest value times the length is beyond int32.
    """
    return run(("arithmetic", 2, inverse, engine, device, ()), f, out)
