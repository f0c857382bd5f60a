"""Large seeded test matrices, built on the GPU as float64 CuPy CSR with sorted rows.

Values are random wherever the structure allows, so that a format which stores repeated values once
gains only where real problems repeat them too.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import cupy as cp
import cupyx.scipy.sparse as sp
import numpy as np
from scipy.spatial import cKDTree

Array = Any
Matrix = Any


def _assemble(rows: Array, columns: Array, values: Array, n: int) -> Matrix:
    a = sp.coo_matrix((values, (rows.astype(cp.int32), columns.astype(cp.int32))), (n, n)).tocsr()
    a.sum_duplicates()
    return a


def _grid_edges(side: int, offsets: Iterable[tuple[int, ...]]) -> Iterator[tuple[Array, Array]]:
    """(from, to) cell numbers of a cubic grid, one pair of arrays per offset."""
    cell = cp.arange(side**3, dtype=cp.int32).reshape(side, side, side)
    for offset in offsets:
        source = tuple(slice(max(0, -d), side - max(0, d)) for d in offset)
        target = tuple(slice(max(0, d), side - max(0, -d)) for d in offset)
        yield cell[source].ravel(), cell[target].ravel()


def _laplacian(i: Array, j: Array, weights: Array, n: int, anchor: Array) -> Matrix:
    diagonal = cp.bincount(i, weights, n) + cp.bincount(j, weights, n) + anchor
    every = cp.arange(n, dtype=cp.int32)
    rows, columns = cp.concatenate([i, j, every]), cp.concatenate([j, i, every])
    return _assemble(rows, columns, cp.concatenate([-weights, -weights, diagonal]), n)


def diffusion(side: int, points: int = 7, contrast: float = 1.0, seed: int = 1) -> Matrix:
    """SPD diffusion with log-normal face coefficients of deviation `contrast` (0 is Poisson)."""
    reach = 1 if points == 7 else 3
    cube = itertools.product((-1, 0, 1), repeat=3)
    offsets = [o for o in cube if o > (0, 0, 0) and sum(map(abs, o)) <= reach]
    i, j = (cp.concatenate(part) for part in zip(*_grid_edges(side, offsets), strict=True))
    n = side**3
    weights = cp.exp(contrast * cp.random.RandomState(seed).standard_normal(i.size))
    missing_neighbours = points - 1 - cp.bincount(i, minlength=n) - cp.bincount(j, minlength=n)
    return _laplacian(i, j, weights, n, missing_neighbours)


def blocks(side: int, size: int = 3, points: int = 27, seed: int = 2) -> Matrix:
    """Dense `size` x `size` blocks on a grid: the pattern of elasticity or a reservoir Jacobian."""
    a = sp.kron(diffusion(side, points, seed=seed), sp.csr_matrix(cp.eye(size) + 0.2), "csr")
    a.sum_duplicates()
    a.data *= 1 + 1e-4 * cp.random.RandomState(seed).standard_normal(a.nnz)
    return a


def unstructured(n: int, neighbours: int = 12, seed: int = 3) -> Matrix:
    """SPD Laplacian of a 3-D point cloud's nearest-neighbour graph, in k-d tree order."""
    points = np.random.default_rng(seed).random((n, 3))
    points = points[cKDTree(points).indices]
    nearest: Array = cKDTree(points).query(points, neighbours + 1, workers=-1)[1]
    j = cp.asarray(nearest[:, 1:].ravel(), cp.int32)
    i = cp.repeat(cp.arange(n, dtype=cp.int32), neighbours)
    on_wall = cp.asarray(points[:, 0] < 0.02)
    return _laplacian(i, j, 0.5 + cp.random.RandomState(seed).rand(i.size), n, on_wall + 1e-6)


def power_law(scale: int, degree: int = 16, seed: int = 4) -> Matrix:
    """An R-MAT graph (0.57, 0.19, 0.19, 0.05) with random weights."""
    random, n = cp.random.RandomState(seed), 1 << scale
    rows, columns = cp.zeros((2, n * degree), cp.int32)
    for _ in range(scale):
        u = random.rand(n * degree)
        rows = 2 * rows + (u > 0.76)
        columns = 2 * columns + ((u > 0.95) | ((u > 0.57) & (u <= 0.76)))
    return _assemble(rows, columns, random.rand(rows.size), n)


SPMV_SUITE: dict[str, Callable[[], Matrix]] = {
    "diffusion7": lambda: diffusion(200),
    "diffusion27": lambda: diffusion(128, 27),
    "elasticity": lambda: blocks(64),
    "reservoir": lambda: blocks(100, points=7),
    "unstructured": lambda: unstructured(3_000_000),
    "power_law": lambda: power_law(22),
    "small": lambda: diffusion(32),
}

SOLVE_SUITE: dict[str, Callable[[], Matrix]] = {
    "poisson": lambda: diffusion(150, contrast=0),
    "diffusion7": lambda: diffusion(150),
    "high_contrast": lambda: diffusion(120, contrast=3),
    "diffusion27": lambda: diffusion(100, 27),
    "unstructured": lambda: unstructured(2_000_000),
}
