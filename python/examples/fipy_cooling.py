"""A square plate cools through its edges, in FiPy.

The matrix is the same in each time step, so it is set up once.
"""

import fipy
import numpy as np
import warpla

side = 40
mesh = fipy.Grid2D(nx=side, ny=side, dx=1 / side, dy=1 / side)
x, y = mesh.cellCenters.value
start = np.sin(np.pi * x) * np.sin(np.pi * y)
temperature = fipy.CellVariable(mesh=mesh, value=start)
temperature.constrain(0, mesh.exteriorFaces)
equation = fipy.TransientTerm() == fipy.DiffusionTerm()

solver = warpla.fipy.Solver()
steps = 20
dt = 5e-4
for _ in range(steps):
    equation.solve(temperature, dt=dt, solver=solver)

exact = start * np.exp(-2 * np.pi**2 * steps * dt)
error = abs(temperature.value - exact).max()
print(f"largest error {error:.1e}, last step {solver.result}")
assert error < 2e-3
