"""Sixteen right-hand sides in one call against one at a time, on a solver that is set up."""

import os
from typing import Any

import engineering
import numpy as np
import problems
import warpla
from measure import heading, require, row, wall_ms
from problems import Matrix, xp

COUNT = 16


def compare(name: str, a: Matrix, **options: Any) -> None:
    solver = warpla.Solver(a, **options)
    b = xp.asarray(np.random.default_rng(0).random((a.shape[0], COUNT)))
    columns = [b[:, k].copy() for k in range(COUNT)]
    solver.solve(columns[0])
    alone, one_by_one = wall_ms(lambda: [solver.solve(column).x for column in columns], 1)
    result, together = wall_ms(lambda: solver.solve(b))
    expected = xp.stack(alone, axis=1)
    difference = float(abs(result.x - expected).max() / abs(expected).max())
    require(difference <= 1e-6, f"the solutions differ by {difference:.1e}")
    times = f"{one_by_one:.0f}", f"{together:.0f}", f"{together / one_by_one:.0%}"
    row(
        name,
        f"{a.shape[0]:,}",
        f"{result.method}, {result.preconditioner}",
        result.iterations,
        *times,
    )


def run() -> None:
    heading(
        f"{COUNT} right-hand sides: ms",
        *("Matrix", "Rows", "Method", "Steps", "One by one", "Together", "Share"),
    )
    side = 40 if xp is np else 100
    compare("unstructured", problems.unstructured(side**3))
    compare("diffusion27", problems.diffusion(side, 27))
    compare("blocks", problems.blocks(side * 6 // 10))
    compare("diffusion7", problems.diffusion(side))
    if "WARPLA_CORPUS" in os.environ:
        bracket = engineering.elasticity("bracket.npz", 0 if xp is np else 1)
        compare("bracket_elasticity", bracket.a, **bracket.hints())
        compare("bracket_elasticity", bracket.a, preconditioner="ilu")
