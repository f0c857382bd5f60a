"""Slow flow in a closed square, on a staggered grid, solved with a field split.

The zero block tells warpla which rows are the constraints. No wall fixes the pressure, so it has a
free constant. The force is that of a known vortex, with which the flow is compared.
"""

import numpy as np
import scipy.sparse as sp
import warpla

CELLS = 64
h = 1 / CELLS
faces, centres = h * np.arange(1, CELLS), h * (np.arange(CELLS) + 0.5)

# A velocity lies on the faces along its own direction, and at the cells' centres across it.
difference = sp.diags_array([1.0, -1.0], offsets=[0, -1], shape=(CELLS, CELLS - 1)) / h
along = difference.T @ difference
across = difference @ difference.T + sp.diags_array(np.r_[2, np.zeros(CELLS - 2), 2]) / h**2
identity = sp.eye_array(CELLS)
viscous = sp.block_diag([sp.kronsum(across, along), sp.kronsum(along, across)])
divergence = sp.hstack([sp.kron(difference, identity), sp.kron(identity, difference)])
A = sp.block_array([[viscous, -divergence.T], [-divergence, None]], format="csr")

# The stream function is f(x) f(y), with f = x² (1 − x)².
f = np.polynomial.Polynomial([0, 0, 1, -2, 1])
vortex = np.outer(f(faces), f.deriv()(centres))
force = -np.outer(f.deriv(2)(faces), f.deriv()(centres)) - np.outer(f(faces), f.deriv(3)(centres))
b = np.concatenate([force.ravel(), -force.T.ravel(), np.zeros(CELLS**2)])

solver = warpla.Solver(A, preconditioner="field-split")
result = solver.solve(b)
print(solver, result, sep="\n")

error = abs(result.x[: vortex.size] - vortex.ravel()).max() / abs(vortex).max()
print(f"the velocity differs from the vortex's by {error:.2%}")
assert error < 0.005
