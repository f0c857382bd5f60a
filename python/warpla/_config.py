"""Options as JSON, which the native half checks and reads."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from warpla._errors import InputTypeError


def as_json(options: Mapping[str, Any]) -> str:
    return json.dumps(_plain(options, ""))


def _plain(value: Any, path: str) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(own, f"{path}.{key}") for key, own in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(own, f"{path}[{place}]") for place, own in enumerate(value)]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        # JSON has no such numbers, so this text is refused with the option's path.
        return str(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputTypeError(
        f"{path[1:]} must be a number, a name or a dictionary, not {type(value).__name__}"
    )
