"""Checks of plain arguments, so that a wrong one raises a `warpla.Error` that names it."""

import operator
import os
from typing import Any

from warpla._errors import InputError, InputTypeError

Path = str | os.PathLike[str]


def count(value: Any, name: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputTypeError(f"{name} must be an integer, not {value!r}") from None
    if not 0 <= number < 2**63:
        raise InputError(f"{name} must be from 0 to 2**63 - 1, not {number}")
    return number


def optional_count(value: Any, name: str) -> int | None:
    return None if value is None else count(value, name)


def span(value: Any, name: str, of: str) -> range:
    """Some consecutive numbers from 0 on."""
    if not isinstance(value, range) or value.step != 1 or min(value.start, value.stop) < 0:
        raise InputTypeError(f"{name} must be a range of {of}, not {value!r}")
    return range(count(value.start, name), count(value.stop, name))


def flag(value: Any, name: str) -> bool:
    """A string is refused, because "false" would be true."""
    if not isinstance(value, str):
        # An array of several elements has no truth, and neither has a value that JAX traces.
        try:
            return bool(value)
        except (TypeError, ValueError):
            pass
    raise InputTypeError(f"{name} must be True or False, not {value!r}")


def number(value: Any, name: str) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        raise InputTypeError(f"{name} must be a number, not {value!r}") from None


def parts(value: Any, name: str) -> tuple[float, float]:
    """A number's real and imaginary parts."""
    try:
        both = complex(value)
    except (TypeError, ValueError):
        raise InputTypeError(f"{name} must be a number, not {value!r}") from None
    return both.real, both.imag


def word(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise InputTypeError(f"{name} must be a string, not {value!r}")
    return value


def path(value: Any) -> str:
    try:
        return os.fsdecode(value)
    except TypeError:
        raise InputTypeError(f"expected a file's path, not {type(value).__name__}") from None


def shape(value: Any) -> tuple[int, int]:
    try:
        rows, columns = value
    except (TypeError, ValueError):
        raise InputError(f"a matrix must have two dimensions, but the shape is {value}") from None
    return count(rows, "the number of rows"), count(columns, "the number of columns")
