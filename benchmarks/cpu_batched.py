"""Batched inverses on the CPU against NumPy's."""

from functools import partial

import numpy as np
from measure import heading, require, row, wall_ms
from warpla import batched

NUMBERS = 1 << 22
TYPES = "float32", "float64"


def run() -> None:
    columns = (f"{dtype}: {column}" for dtype in TYPES for column in ("warpla", "NumPy / warpla"))
    heading("Inverses of 4 million numbers: ms", "n", *columns)
    for n in 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32:
        cells = []
        for dtype in TYPES:
            a = np.random.default_rng(n).standard_normal((NUMBERS // n**2, n, n)).astype(dtype)
            (found, _), ours = wall_ms(partial(batched.inv_ex, a, device="cpu"), repeats=7)
            expected, theirs = wall_ms(partial(np.linalg.inv, a), repeats=3)
            norms = partial(np.linalg.norm, ord=1, axis=(1, 2))
            bounds = 4 * n * np.finfo(dtype).eps * norms(a) * norms(expected)
            is_right = norms(found - expected) <= bounds * norms(expected)
            require(np.all(is_right | (bounds > 1)), f"an inverse of size {n}")
            cells += [f"{ours:.1f}", f"{theirs / ours:.1f}x"]
        row(n, *cells)
