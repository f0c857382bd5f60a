"""A membrane sags under a load, in scikit-fem.

Its `solve` takes any function of a SciPy matrix and a vector, so it needs no adapter.
"""

import numpy as np
import skfem
import warpla
from skfem.models.poisson import laplace, mass

basis = skfem.Basis(skfem.MeshTri().refined(5), skfem.ElementTriP2())
x, y = basis.doflocs
exact = np.sin(np.pi * x) * np.sin(np.pi * y)
stiffness = laplace.assemble(basis)
load = mass.assemble(basis) @ (2 * np.pi**2 * exact)

system = skfem.condense(stiffness, load, D=basis.get_dofs())
deflection = skfem.solve(*system, solver=lambda A, b: warpla.solve(A, b).x)

error = abs(deflection - exact).max()
print(f"{basis.N} unknowns, largest error {error:.1e}")
assert error < 1e-5
