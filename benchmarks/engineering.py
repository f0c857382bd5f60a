"""Linear systems as engineers have them, from real meshes and rock, as float64 CSR.

They are built on the GPU where CuPy is installed, and with NumPy otherwise. The data is in the
folder `engineering` of the corpus that WARPLA_CORPUS names.
"""

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import warpla
from measure import require
from problems import Array, Matrix, assemble, sp, xp

EDGES = list(itertools.combinations(range(4), 2))
# Corners are 0 to 3, and the midpoints of EDGES 4 to 9. The inner octahedron is cut along 5-8.
CHILDREN = [
    *[(0, 4, 5, 6), (4, 1, 7, 8), (5, 7, 2, 9), (6, 8, 9, 3)],
    *[(4, 5, 6, 8), (4, 5, 7, 8), (5, 6, 8, 9), (5, 7, 8, 9)],
]
HEAD_CONDUCTIVITIES = (0.14, 0.43, 0.008, 1.79, 0.33)
FOOT = 0.3048
MILLIDARCY = 9.869e-16
#: Of water and oil, in Pa s, and of both in 1 / Pa.
VISCOSITIES = (3e-4, 3e-3)
COMPRESSIBILITY = 4e-10


@dataclass
class System:
    a: Matrix
    b: Array
    block_size: int = 1
    coordinates: Array = None

    def hints(self) -> dict[str, Any]:
        """The keywords of a solve, which only systems with blocks need."""
        if self.block_size == 1:
            return {}
        return {"block_size": self.block_size, "coordinates": self.coordinates}

    def checked(self, x: Array, name: str) -> float:
        """Fails unless x has a residual of 1e-8, apart from what rounding x and a plain product
        with it may leave. Returns that limit."""
        b_norm = xp.linalg.norm(self.b)
        limit = 1.001e-8 + float(4e-16 * xp.linalg.norm(abs(self.a) @ abs(x)) / b_norm)
        residual = float(xp.linalg.norm(self.b - self.a @ x) / b_norm)
        require(residual <= limit, f"{name} has a residual of {residual:.2e}")
        return limit


@dataclass
class Mesh:
    points: Array
    cells: Array
    regions: Array


def _stored(name: str) -> Any:
    if "WARPLA_CORPUS" not in os.environ:
        raise SystemExit("the engineering systems need WARPLA_CORPUS")
    return np.load(Path(os.environ["WARPLA_CORPUS"]) / "engineering" / name)


def _tidy(a: Matrix) -> Matrix:
    a = a.tocsr()
    a.sum_duplicates()
    return a


def _random(n: int) -> Array:
    return xp.asarray(np.random.default_rng(1).random(n))


def _z_order(points: Array) -> Array:
    lowest = points.min(0)
    cells = ((points - lowest) / (points.max(0) - lowest).max() * 1023).astype(xp.int64)
    bits = ((cells[:, axis] >> bit & 1) << 3 * bit + axis for bit in range(10) for axis in range(3))
    return xp.argsort(sum(bits), kind="stable")


def mesh(name: str, refinements: int, ordered: bool = True) -> Mesh:
    """Tetrahedra, each cut in eight so many times."""
    stored = _stored(name)
    points = xp.asarray(stored["points"])
    cells = xp.asarray(stored["tets"], dtype=xp.int64)
    regions = xp.asarray(stored["region"]) if "region" in stored else xp.zeros(len(cells), xp.int8)
    for _ in range(refinements):
        n = len(points)
        ends = xp.sort(cells[:, xp.array(EDGES)], axis=2)
        edges, middles = xp.unique((ends[..., 0] * n + ends[..., 1]).ravel(), return_inverse=True)
        points = xp.concatenate([points, (points[edges // n] + points[edges % n]) / 2])
        corners = xp.concatenate([cells, n + middles.reshape(-1, 6)], axis=1)
        cells = corners[:, xp.array(CHILDREN)].reshape(-1, 4)
        regions = xp.repeat(regions, 8)
    if not ordered:
        return Mesh(points, cells, regions)
    order = _z_order(points)
    return Mesh(points[order], xp.argsort(order)[cells], regions)


def _gradients(part: Mesh) -> tuple[Array, Array]:
    """The gradients of each cell's four linear functions, and its volume."""
    u, v, w = (part.points[part.cells[:, k]] - part.points[part.cells[:, 0]] for k in (1, 2, 3))
    normals = xp.stack([xp.cross(v, w), xp.cross(w, u), xp.cross(u, v)], axis=1)
    determinant = (u * normals[:, 0]).sum(1)
    gradients = normals / determinant[:, None, None]
    first = -gradients.sum(1, keepdims=True)
    return xp.concatenate([first, gradients], axis=1), abs(determinant) / 6


def _outer(gradients: Array, i: int, j: int) -> Array:
    return gradients[:, :, None, i] * gradients[:, None, :, j]


def _assembled(part: Mesh, local: Callable[[int, int], Array], load: Sequence[float]) -> System:
    """Sums `local(i, j)`, the (cells, 4, 4) couplings of the components i and j, and fixes the
    lowest 2% along the longest axis."""
    n = len(part.points)
    size = len(load)
    keys = (part.cells[:, :, None] * n + part.cells[:, None, :]).ravel()
    order = xp.argsort(keys, kind="stable").astype(xp.int32)
    keys = keys[order]
    is_first = xp.concatenate([xp.ones(1, bool), keys[1:] != keys[:-1], xp.ones(1, bool)])
    starts = xp.flatnonzero(is_first).astype(xp.int32)
    add_up = sp.csr_matrix((xp.ones(keys.size), order, starts), (starts.size - 1, keys.size))
    rows, columns = xp.divmod(keys[starts[:-1]], n)

    height = part.points[:, int(xp.argmax(part.points.max(0) - part.points.min(0)))]
    is_free = height > height.min() + 0.02 * (height.max() - height.min())
    number = xp.cumsum(is_free) - 1
    nodes = int(is_free.sum())
    is_kept = is_free[rows] & is_free[columns]
    rows, columns = number[rows[is_kept]], number[columns[is_kept]]
    parts = [
        (rows * size + i, columns * size + j, (add_up @ local(i, j).ravel())[is_kept])
        for i, j in itertools.product(range(size), repeat=2)
    ]
    rows, columns, values = (xp.concatenate(all_) for all_ in zip(*parts, strict=True))
    a = assemble(rows, columns, values, nodes * size)
    b = xp.tile(xp.array(load), nodes) * (0.5 + _random(nodes * size))
    return System(_tidy((a + a.T) / 2), b, size, part.points[is_free])


def conduction(
    name: str, refinements: int, conductivities: Sequence[float] = (1.0,), ordered: bool = True
) -> System:
    """Linear elements for heat or current. Region k has conductivities[k], cyclically."""
    part = mesh(name, refinements, ordered)
    gradients, volume = _gradients(part)
    weight = volume * xp.array(conductivities)[part.regions.astype(xp.int32) % len(conductivities)]
    local = weight[:, None, None] * sum(_outer(gradients, k, k) for k in range(3))
    return _assembled(part, lambda i, j: local, [1.0])


def elasticity(name: str, refinements: int, poisson_ratio: float = 0.3) -> System:
    """Linear elements for a steel part that is clamped at one end and loaded all over."""
    part = mesh(name, refinements)
    gradients, volume = _gradients(part)
    shear = 2.1e11 / (2 + 2 * poisson_ratio)
    lame = 2 * shear * poisson_ratio / (1 - 2 * poisson_ratio)

    def local(i: int, j: int) -> Array:
        couplings = lame * _outer(gradients, i, j) + shear * _outer(gradients, j, i)
        if i == j:
            couplings += shear * sum(_outer(gradients, k, k) for k in range(3))
        return volume[:, None, None] * couplings

    return _assembled(part, local, [0.3, -0.2, -1.0])


@dataclass
class Reservoir:
    """SPE10 model 2 in SI units, with five vertical wells."""

    #: The two cells of each face, and its transmissibility.
    faces: tuple[Array, Array, Array]
    #: The cell of each perforation, its well index and its bottom-hole pressure.
    wells: tuple[Array, Array, Array]
    permeability: Array
    cell_volume: float


def _reservoir(layers: slice) -> Reservoir:
    rock = _stored("spe10.npz")
    sides = np.array([2, 10, 20]) * FOOT
    kx, kz = (xp.asarray(rock[name][layers], dtype=float) * MILLIDARCY for name in ("kx", "kz"))
    cell = xp.arange(kx.size).reshape(kx.shape)
    faces = []
    for axis, k in enumerate([kz, kx, kx]):
        low = (slice(None),) * axis + (slice(-1),)
        high = (slice(None),) * axis + (slice(1, None),)
        flow = (2 / (1 / k[low] + 1 / k[high])).ravel() * sides.prod() / sides[axis] ** 2
        faces.append((cell[low].ravel(), cell[high].ravel(), flow))
    wells = []
    producers = {(y, x): 2.76e7 for y in (0, 219) for x in (0, 59)}
    for (y, x), bottom_pressure in ({(110, 30): 6.9e7} | producers).items():
        index = kx[:, y, x] * 2 * np.pi * sides[0] / np.log(0.954 / 0.0635)
        wells.append((cell[:, y, x], index, xp.full(len(index), bottom_pressure)))
    return Reservoir(_joined(faces), _joined(wells), kx.ravel(), float(sides.prod()))


def _joined(triples: Sequence[tuple[Array, Array, Array]]) -> tuple[Array, Array, Array]:
    first, second, third = (xp.concatenate(all_) for all_ in zip(*triples, strict=True))
    return first, second, third


def pressure(layers: slice = slice(None)) -> System:
    """Incompressible flow of one phase through the reservoir."""
    field = _reservoir(layers)
    (i, j, flow), (well, index, bottom_pressure) = field.faces, field.wells
    entries = [(i, j, -flow), (j, i, -flow), (i, i, flow), (j, j, flow), (well, well, index)]
    b = xp.zeros(field.permeability.size)
    b[well] = index * bottom_pressure
    return System(assemble(*_joined(entries), len(b)), b)


def two_phase(layers: slice = slice(None), days: float = 30.0) -> System:
    """A fully implicit step of a water flood. Each cell's rows balance water and oil, and its
    unknowns are the pressure in Pa and the saturation. The porosity is made up from the rock."""
    single = pressure(layers)
    p = warpla.solve(single.a, single.b).x
    field = _reservoir(layers)
    (i, j, flow), (well, index, bottom_pressure) = field.faces, field.wells
    cell = xp.arange(len(p))
    water = xp.clip(0.05 + 4 * (p - p.mean()) / (p.max() - p.mean()), 0.05, 0.95)
    porosity = xp.clip(0.12 + 0.03 * xp.log10(field.permeability / MILLIDARCY), 0.01, 0.4)
    storage = field.cell_volume * porosity / (days * 86400)
    drop, drawdown = p[i] - p[j], p[well] - bottom_pressure
    upwind = xp.where(drop > 0, i, j)
    entries = []
    b = xp.zeros(2 * len(p))
    for phase, (saturation, sign) in enumerate([(water, 1), (1 - water, -1)]):
        mobility = saturation**2 / VISCOSITIES[phase]
        slope = sign * 2 * saturation / VISCOSITIES[phase]
        for side, outward in (i, flow), (j, -flow):
            rows, conductance = 2 * side + phase, outward * mobility[upwind]
            entries += [(rows, 2 * i, conductance), (rows, 2 * j, -conductance)]
            entries.append((rows, 2 * upwind + 1, outward * slope[upwind] * drop))
            b -= xp.bincount(rows, conductance * drop, len(b))
        entries.append((2 * cell + phase, 2 * cell, storage * saturation * COMPRESSIBILITY))
        entries.append((2 * cell + phase, 2 * cell + 1, sign * storage))
        injected = (phase == 0) / VISCOSITIES[0]
        rows = 2 * well + phase
        inflow = index * xp.where(drawdown > 0, mobility[well], injected)
        entries.append((rows, 2 * well, inflow))
        entries.append((rows, 2 * well + 1, index * slope[well] * xp.maximum(drawdown, 0)))
        b[rows] -= inflow * drawdown
    return System(assemble(*_joined(entries), len(b)), b, 2)


def _line(side: int, *bands: float) -> Matrix:
    offsets = (-1, 0, 1)
    diagonals = [xp.full(side - abs(k), float(v)) for k, v in zip(offsets, bands, strict=True)]
    return sp.diags(diagonals, offsets, format="csr")


def _kron(first: Matrix, *others: Matrix) -> Matrix:
    return sp.kron(first, _kron(*others), "csr") if others else first


def poisson(*sides: int) -> System:
    def along(axis: int) -> Matrix:
        factors = [sp.identity(side, format="csr") for side in sides]
        factors[axis] = _line(sides[axis], -1, 2, -1)
        return _kron(*factors)

    return System(_tidy(sum(map(along, range(len(sides))))), _random(int(np.prod(sides))))


def anisotropic(side: int, ratio: float = 1e-3, degrees: float = 22.5) -> System:
    """Bilinear elements for diffusion that is weak across a direction that is no grid line."""
    c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    stiff = _line(side, -1, 2, -1)
    mass = _line(side, 1 / 6, 2 / 3, 1 / 6)
    slope = _line(side, -0.5, 0, 0.5)
    a = (c * c + ratio * s * s) * _kron(mass, stiff) + (s * s + ratio * c * c) * _kron(stiff, mass)
    return System(_tidy(a - 2 * (1 - ratio) * c * s * _kron(slope, slope)), _random(side**2))


def stokes(side: int) -> System:
    """Slow flow in a closed box, on a staggered grid. The pressure comes last, and has a free
    constant."""
    identity = sp.identity(side, format="csr")
    difference = sp.diags([xp.ones(side - 1), -xp.ones(side - 1)], [0, -1], (side, side - 1), "csr")
    blocks: list[list[Matrix]] = [[None] * 4 for _ in range(4)]
    for axis in range(3):
        blocks[axis][axis] = poisson(*(side - (k == axis) for k in range(3))).a
        blocks[3][axis] = _kron(*(difference if k == axis else identity for k in range(3)))
        blocks[axis][3] = blocks[3][axis].T
    forces = _random(3 * (side - 1) * side**2) - 0.5
    return System(_tidy(sp.bmat(blocks)), xp.concatenate([forces, xp.zeros(side**3)]))


def optimal_control(side: int, cost: float = 1e-4) -> System:
    """The optimality system for heating a plate: its state, its control and their multiplier."""
    stiffness = poisson(side, side).a
    mass = sp.identity(side**2, format="csr") / side**2
    blocks = [[mass, None, stiffness], [None, cost * mass, -mass], [stiffness, -mass, None]]
    target = _random(side**2) / side**2
    return System(_tidy(sp.bmat(blocks)), xp.concatenate([target, xp.zeros(2 * side**2)]))


ELLIPTIC_SUITE: dict[str, Callable[[], System]] = {
    "spe10": pressure,
    "bracket_heat": lambda: conduction("bracket.npz", 2),
    "head": lambda: conduction("head_atlas.npz", 2, HEAD_CONDUCTIVITIES, ordered=False),
    "bracket_elasticity": lambda: elasticity("bracket.npz", 1),
    "wheelset_elasticity": lambda: elasticity("wheelset.npz", 2),
    "poisson2d": lambda: poisson(2500, 2500),
    "anisotropic2d": lambda: anisotropic(1500),
    "poisson3d": lambda: poisson(256, 256, 256),
}

#: The same systems with about a million rows or fewer, and an eighth of those in the suite above
#: where that is larger.
SMALL_ELLIPTIC_SUITE: dict[str, Callable[[], System]] = {
    "spe10": pressure,
    "bracket_heat": lambda: conduction("bracket.npz", 1),
    "head": lambda: conduction("head_atlas.npz", 1, HEAD_CONDUCTIVITIES, ordered=False),
    "bracket_elasticity": lambda: elasticity("bracket.npz", 0),
    "wheelset_elasticity": lambda: elasticity("wheelset.npz", 1),
    "poisson2d": lambda: poisson(884, 884),
    "anisotropic2d": lambda: anisotropic(1000),
    "poisson3d": lambda: poisson(100, 100, 100),
}
