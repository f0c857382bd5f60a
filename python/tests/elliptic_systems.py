"""Small matrices of the kinds that multigrid is for."""

import itertools

import numpy as np
import scipy.sparse as sp
from scipy.spatial import Delaunay


def diffusion(*sides, contrast=1.0, insulated=False):
    """Finite volumes on a box, with log-normal conductances of this deviation."""
    random = np.random.default_rng(0)
    cells = np.arange(np.prod(sides)).reshape(sides)
    along = [np.moveaxis(cells, axis, 0) for axis in range(len(sides))]
    near = np.concatenate([own[:-1].ravel() for own in along])
    far = np.concatenate([own[1:].ravel() for own in along])
    conductances = np.exp(contrast * random.normal(size=near.size))
    links = sp.coo_array((conductances, (near, far)), (cells.size, cells.size))
    on_wall = np.isin(cells.ravel(), along[0][0]) & (not insulated)
    return (sp.diags_array((links + links.T).sum(axis=1) + on_wall) - links - links.T).tocsr()


def _simplices(sides, jitter):
    """A jittered grid, cut into triangles or tetrahedra, with their gradients and volumes."""
    grid = np.array(list(itertools.product(*map(range, sides))), float)
    is_inner = ((grid > 0) & (grid < np.array(sides) - 1)).all(axis=1, keepdims=True)
    shifts = np.random.default_rng(0).uniform(-1, 1, grid.shape)
    cells = Delaunay(grid + 1e-3 * shifts).simplices
    corners = np.concatenate([np.ones((*cells.shape, 1)), grid[cells]], axis=2)
    cells = cells[abs(np.linalg.det(corners)) > 1e-6]
    points = grid + jitter * is_inner * shifts
    corners = np.concatenate([np.ones((*cells.shape, 1)), points[cells]], axis=2)
    return points, cells, np.linalg.inv(corners)[:, 1:], abs(np.linalg.det(corners))


def _assembled(unknowns, local):
    size = unknowns.shape[1]
    places = np.repeat(unknowns, size, axis=1).ravel(), np.tile(unknowns, size).ravel()
    a = sp.coo_array((local.ravel(), places)).tocsr()
    return (a + a.T) / 2


def poor_elements(*sides):
    """Linear elements that are so distorted that many couplings are positive."""
    points, cells, gradients, volumes = _simplices(sides, 0.4)
    a = _assembled(cells, np.einsum("c,cka,ckb->cab", volumes, gradients, gradients))
    is_free = points[:, 0] > 0
    return a[is_free][:, is_free]


def elasticity(*sides, clamped=True):
    """A beam of linear elements, in two or three dimensions, and its nodes' coordinates."""
    points, cells, gradients, volumes = _simplices(sides, 0.1)
    dimension = len(sides)
    outer = np.einsum("c,cia,cjb->caibj", volumes, gradients, gradients)
    dots = np.einsum("cakbk,ij->caibj", outer, np.eye(dimension))
    unknowns = (dimension * cells[:, :, None] + np.arange(dimension)).reshape(len(cells), -1)
    a = _assembled(unknowns, 1e11 * (1.5 * outer + outer.transpose(0, 1, 4, 3, 2) + dots))
    is_free = (points[:, 0] > 0) | (not clamped)
    kept = np.repeat(is_free, dimension)
    return a[kept][:, kept], points[is_free]


def rigid_modes(points):
    """The translations and the rotations, as columns."""
    count, dimension = points.shape
    modes = [np.tile(direction, count) for direction in np.eye(dimension)]
    for first, second in itertools.combinations(range(dimension), 2):
        rotation = np.zeros_like(points)
        rotation[:, first] = points[:, second]
        rotation[:, second] = -points[:, first]
        modes.append(rotation.ravel())
    return np.stack(modes, axis=1)
