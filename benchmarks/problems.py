"""Seeded test matrices as float64 CSR with sorted rows: CuPy's if it is installed, else SciPy's.

Values are random wherever the structure allows, so that a format which stores repeated values once
gains only where real problems repeat them too.
"""

import importlib.util
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

Array = Any
Matrix = Any

_HAS_CUPY = importlib.util.find_spec("cupy") is not None
xp = importlib.import_module("cupy" if _HAS_CUPY else "numpy")
sp = importlib.import_module("cupyx.scipy.sparse" if _HAS_CUPY else "scipy.sparse")


def assemble(rows: Array, columns: Array, values: Array, n: int) -> Matrix:
    a = sp.coo_matrix((values, (rows.astype(xp.int32), columns.astype(xp.int32))), (n, n)).tocsr()
    a.sum_duplicates()
    return a


def _grid_edges(side: int, offsets: Iterable[tuple[int, ...]]) -> Iterator[tuple[Array, Array]]:
    """(from, to) cell numbers of a square or cubic grid, one pair of arrays per offset."""
    for offset in offsets:
        cell = xp.arange(side ** len(offset), dtype=xp.int32).reshape((side,) * len(offset))
        source = tuple(slice(max(0, -d), side - max(0, d)) for d in offset)
        target = tuple(slice(max(0, d), side - max(0, -d)) for d in offset)
        yield cell[source].ravel(), cell[target].ravel()


def _laplacian(i: Array, j: Array, weights: Array, n: int, anchor: Array) -> Matrix:
    diagonal = xp.bincount(i, weights, n) + xp.bincount(j, weights, n) + anchor
    every = xp.arange(n, dtype=xp.int32)
    rows, columns = xp.concatenate([i, j, every]), xp.concatenate([j, i, every])
    return assemble(rows, columns, xp.concatenate([-weights, -weights, diagonal]), n)


def diffusion(side: int, points: int = 7, contrast: float = 1.0, seed: int = 1) -> Matrix:
    """SPD diffusion with log-normal face coefficients of deviation `contrast` (0 is Poisson)."""
    dimensions, reach = {5: (2, 1), 9: (2, 2), 7: (3, 1), 27: (3, 3)}[points]
    cube = itertools.product((-1, 0, 1), repeat=dimensions)
    offsets = [o for o in cube if o > (0,) * dimensions and sum(map(abs, o)) <= reach]
    i, j = (xp.concatenate(part) for part in zip(*_grid_edges(side, offsets), strict=True))
    n = side**dimensions
    weights = xp.exp(contrast * xp.random.RandomState(seed).standard_normal(i.size))
    missing_neighbours = points - 1 - xp.bincount(i, minlength=n) - xp.bincount(j, minlength=n)
    return _laplacian(i, j, weights, n, missing_neighbours)


def blocks(side: int, size: int = 3, points: int = 27, seed: int = 2) -> Matrix:
    """Dense `size` x `size` blocks on a grid: the pattern of elasticity or a reservoir Jacobian."""
    a = sp.kron(diffusion(side, points, seed=seed), sp.csr_matrix(xp.eye(size) + 0.2), "csr")
    a.sum_duplicates()
    a.data *= 1 + 1e-4 * xp.random.RandomState(seed).standard_normal(a.nnz)
    return a


def _flow(side: int, peclet: float, seed: int) -> Matrix:
    """Upwind transport in a swirl that rises through a cube, with cell Péclet numbers near this."""
    n, faces = side**3, []
    for axis, (i, j) in enumerate(_grid_edges(side, [(0, 0, 1), (0, 1, 0), (1, 0, 0)])):
        x, y = (i % side + 0.5) / side, (i // side % side + 0.5) / side
        faces.append((i, j, peclet * (1 - 2 * y, 2 * x - 1, 0 * x + 0.5)[axis]))
    i, j, flux = (xp.concatenate(part) for part in zip(*faces, strict=True))
    flux *= 0.9 + 0.2 * xp.random.RandomState(seed).rand(flux.size)
    source, target = xp.where(flux > 0, i, j), xp.where(flux > 0, j, i)
    rows, columns = xp.concatenate([target, target]), xp.concatenate([source, target])
    return assemble(rows, columns, xp.concatenate([-abs(flux), abs(flux)]), n)


def convection(side: int, peclet: float = 10.0, seed: int = 9) -> Matrix:
    """Convection-diffusion on a cube: `diffusion` and an upwind flow."""
    a = (diffusion(side, contrast=0.5, seed=seed) + _flow(side, peclet, seed)).tocsr()
    a.sum_duplicates()
    return a


def reservoir(side: int, seed: int = 10) -> Matrix:
    """A Jacobian with three unknowns a cell: a pressure that diffuses through uneven rock and
    drives two saturations, which a flow carries along and each time step accumulates."""
    rock, flow, n = diffusion(side, contrast=1.5, seed=seed), _flow(side, 4.0, seed), side**3
    step = sp.diags(1 + xp.random.RandomState(seed).rand(n))
    terms = [
        (rock, [[1.0, 0.02, 0.03], [0.4, 0.1, 0.01], [0.3, 0.01, 0.1]]),
        (flow, [[0.02, 0.1, 0.05], [0.01, 1.0, 0.2], [0.01, -0.1, 0.7]]),
        (step, [[1e-4, -0.05, -0.05], [1e-4, 0.3, 0.02], [1e-4, 0.03, 0.3]]),
    ]
    parts = [sp.kron(cells, sp.csr_matrix(xp.array(block)), "csr") for cells, block in terms]
    a = (parts[0] + parts[1] + parts[2]).tocsr()
    a.sum_duplicates()
    return a


def unstructured(n: int, neighbours: int = 12, seed: int = 3) -> Matrix:
    """SPD Laplacian of a 3-D point cloud's nearest-neighbour graph, in k-d tree order."""
    points = np.random.default_rng(seed).random((n, 3))
    points = points[cKDTree(points).indices]
    nearest: Array = cKDTree(points).query(points, neighbours + 1, workers=-1)[1]
    j = xp.asarray(nearest[:, 1:].ravel(), xp.int32)
    i = xp.repeat(xp.arange(n, dtype=xp.int32), neighbours)
    on_wall = xp.asarray(points[:, 0] < 0.02)
    return _laplacian(i, j, 0.5 + xp.random.RandomState(seed).rand(i.size), n, on_wall + 1e-6)


def power_law(scale: int, degree: int = 16, seed: int = 4) -> Matrix:
    """An R-MAT graph (0.57, 0.19, 0.19, 0.05) with random weights."""
    random, n = xp.random.RandomState(seed), 1 << scale
    rows, columns = xp.zeros((2, n * degree), xp.int32)
    for _ in range(scale):
        u = random.rand(n * degree)
        rows = 2 * rows + (u > 0.76)
        columns = 2 * columns + ((u > 0.95) | ((u > 0.57) & (u <= 0.76)))
    return assemble(rows, columns, random.rand(rows.size), n)


def uniform(n: int, degree: int, seed: int = 5) -> Matrix:
    """A graph whose edges are all equally likely."""
    random = xp.random.RandomState(seed)
    rows, columns = random.randint(0, n, (2, n * degree))
    return assemble(rows, columns, random.rand(rows.size), n)


def chain(n: int) -> Matrix:
    """Three diagonals of ones."""
    return sp.diags([xp.ones(n - 1), xp.ones(n), xp.ones(n - 1)], [-1, 0, 1], format="csr")


def arrow(n: int, dense: int, seed: int = 6) -> Matrix:
    """Three diagonals, with `dense` full rows and columns at the end."""
    every = xp.arange(n)
    i, j = xp.tile(every, dense), xp.repeat(every[-dense:], n)
    rows = xp.concatenate([every, every[1:], every[:-1], i, j])
    columns = xp.concatenate([every, every[:-1], every[1:], j, i])
    return assemble(rows, columns, xp.random.RandomState(seed).rand(rows.size), n)


def shuffled(a: Matrix, window: int, seed: int = 7) -> Matrix:
    """Renumbered at random within each run of `window` rows."""
    n, entries = a.shape[0], a.tocoo()
    place = xp.argsort(xp.arange(n) // window + xp.random.RandomState(seed).rand(n))
    return assemble(place[entries.row], place[entries.col], entries.data, n)


def kronecker(a: Matrix, b: Matrix, seed: int = 8) -> Matrix:
    """The pattern of the Kronecker product of two square matrices, with random values."""
    outer, inner, size = a.tocoo(), b.tocoo(), b.shape[0]
    rows = (outer.row[:, None] * size + inner.row).ravel()
    columns = (outer.col[:, None] * size + inner.col).ravel()
    return assemble(rows, columns, xp.random.RandomState(seed).rand(rows.size), a.shape[0] * size)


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

NONSYMMETRIC_SUITE: dict[str, Callable[[], Matrix]] = {
    "convection": lambda: convection(150),
    "reservoir": lambda: reservoir(80),
}
