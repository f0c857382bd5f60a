"""A steel cantilever under its own weight, in trilinear bricks, solved by multigrid.

The nodes' coordinates tell multigrid how the part moves as a rigid body. A stiffer material in a
second design has the same pattern, so the solver keeps its coarsening.
"""

import itertools

import numpy as np
import numpy.typing as npt
import scipy.sparse as sp
import warpla

Floats = npt.NDArray[np.float64]

LENGTH, HEIGHT = 1.0, 0.1
CELLS = (60, 6, 6)
YOUNG, POISSON, WEIGHT = 2.1e11, 0.3, 7850 * 9.81
CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
side = LENGTH / CELLS[0]


def brick_stiffness() -> Floats:
    """The 24 x 24 matrix of one cube, by Gauss quadrature."""
    shear = YOUNG / (2 + 2 * POISSON)
    lame = 2 * shear * POISSON / (1 - 2 * POISSON)
    stiffness = np.zeros((8, 3, 8, 3))
    for point in 0.5 + (CORNERS - 0.5) / np.sqrt(3):
        factors = np.where(CORNERS, point, 1 - point)
        gradients = (2 * CORNERS - 1) * factors.prod(axis=1, keepdims=True) / factors / side
        outer = np.einsum("ai,bj->aibj", gradients, gradients)
        dots = np.einsum("ak,bk,ij->aibj", gradients, gradients, np.eye(3))
        stiffness += (lame * outer + shear * (outer.transpose(0, 3, 2, 1) + dots)) * side**3 / 8
    return stiffness.reshape(24, 24)


shape = tuple(count + 1 for count in CELLS)
points = np.indices(shape).reshape(3, -1).T * side
origins = np.indices(CELLS).reshape(3, -1).T
nodes = np.ravel_multi_index(tuple((origins[:, None] + CORNERS).transpose(2, 0, 1)), shape)
unknowns = (3 * nodes[:, :, None] + np.arange(3)).reshape(-1, 24)
places = np.repeat(unknowns, 24, axis=1).ravel(), np.tile(unknowns, 24).ravel()
K = sp.coo_array((np.tile(brick_stiffness().ravel(), len(nodes)), places)).tocsr()
load = np.zeros_like(points)
load[:, 2] = -WEIGHT * side**3 / 8 * np.bincount(nodes.ravel())

# The wall holds the nodes at x = 0. Each other node keeps its three rows together.
is_free = points[:, 0] > 0
K = K[np.repeat(is_free, 3)][:, np.repeat(is_free, 3)]
solver = warpla.Solver(K, preconditioner="amg", coordinates=points[is_free])
result = solver.solve(load[is_free].ravel())
print(solver, result, sep="\n")

sag = -result.x[2::3].min()
by_beam_theory = 1.5 * WEIGHT * LENGTH**4 / (YOUNG * HEIGHT**2)
print(f"the tip sags by {1e6 * sag:.1f} µm, and by beam theory {1e6 * by_beam_theory:.1f} µm")
assert abs(sag / by_beam_theory - 1) < 0.03

solver.update(2 * K)
assert abs(-solver.solve(load[is_free].ravel()).x[2::3].min() / sag - 0.5) < 1e-6
