"""Newton's method for gas flowing through layered rock, from one well to another.

The Jacobian's pattern never changes, so its ILU is analysed once and then only refactored.
"""

import numpy as np
import numpy.typing as npt
import scipy.sparse as sp
import warpla

side = 40
cells = np.arange(side * side).reshape(side, side)
near = np.concatenate([cells[:, :-1].ravel(), cells[:-1].ravel()])
far = np.concatenate([cells[:, 1:].ravel(), cells[1:].ravel()])
permeability = np.where(near // side % 8 < 4, 1.0, 0.05)
links = sp.coo_array((permeability, (near, far)), shape=(cells.size, cells.size))
flow = sp.diags_array((links + links.T).sum(axis=1)) - links - links.T

is_well, well_pressure = np.zeros(cells.size), np.zeros(cells.size)
is_well[[0, -1]], well_pressure[[0, -1]] = 1, [3, 1]


def jacobian(p: npt.NDArray[np.float64]) -> sp.csr_array:
    """A gas flows with the difference in p²."""
    return flow @ sp.diags_array(2 * p) + sp.diags_array(is_well)


p = np.linspace(2.5, 1.5, cells.size)
M = warpla.ilu(jacobian(p), levels=1)
for step in range(20):
    outflow = flow @ p**2 + is_well * (p - well_pressure)
    if abs(outflow).max() < 1e-11:
        break
    J = jacobian(p)
    M.refactor(J)
    result = warpla.solve(J, outflow, preconditioner=M)
    p -= result.x
    print(f"step {step}: imbalance {abs(outflow).max():.1e}, {result}")

injected, produced = 3 - p[0], p[-1] - 1
print(f"injected {injected:.6f}, produced {produced:.6f}")
assert abs(injected - produced) < 1e-7
