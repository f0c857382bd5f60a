"""Markov chains that are not in the gallery."""

from functools import reduce

import numpy as np
import scipy.sparse as sp
from warpla import markov


def four_states() -> markov.Chain:
    """A unit that fails about twice a year, is switched over at once, and is repaired in hours."""
    rates = np.zeros((4, 4))
    rates[[0, 1, 1, 2, 2], [1, 2, 3, 0, 3]] = 2e-4, 3600, 1e-4, 0.25, 1e-4
    return markov.Chain(rates, kind="ctmc", device="cpu")


def toggle_switch(side: int) -> markov.Chain:
    """Two genes that repress each other (Gardner, Cantor and Collins, 2000), counted to `side`."""
    first, second = np.divmod(np.arange(side * side), side)
    made = [
        30 / (1 + other.astype(float) ** 10) * (own < side - 1)
        for own, other in ((first, second), (second, first))
    ]
    diagonals = made[0][:-side], made[1][:-1], first[side:], second[1:]
    rates = sp.diags_array(diagonals, offsets=(side, 1, -side, -1), dtype=float)
    labels = {"ahead": first > second}
    return markov.Chain(rates, kind="ctmc", initial=10 * side, labels=labels, device="cpu")


def components(count: int) -> tuple[markov.Chain, float]:
    """Units that fail and are repaired independently, and the share of time that all are up."""
    failures = 0.01 * np.arange(1, count + 1)
    units = (sp.csr_array([[0, rate], [1, 0]]) for rate in failures)
    chain = markov.Chain(
        reduce(sp.kronsum, units), kind="ctmc", labels={"empty": [0]}, device="cpu"
    )
    return chain, float(np.prod(1 / (1 + failures)))
