"""One fully implicit time step of a water flood, by Newton's method with CPR.

Water enters a slab of uneven rock in one corner, and fluid leaves it in the opposite one. Each cell
balances water and oil, and its unknowns are the pressure in Pa and the water's saturation.
"""

import numpy as np
import numpy.typing as npt
import scipy.sparse as sp
import warpla

Floats = npt.NDArray[np.float64]

SIDE = 40
PORE_VOLUME, STEP = 200.0, 86400.0
VISCOSITIES = (1e-3, 4e-3)
INJECTION, WELL_INDEX, WELL_PRESSURE = 2e-3, 1e-11, 1e7

cells = np.arange(SIDE**2).reshape(SIDE, SIDE)
left = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
right = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
transmissibility = 1e-12 * np.random.default_rng(0).lognormal(0, 1, len(left))
producer, every = np.array([SIDE**2 - 1]), cells.ravel()
old_saturation = np.full(SIDE**2, 0.2)


def linearise(unknowns: Floats) -> tuple[sp.csr_array, Floats]:
    """The Jacobian and the residual, in m³/s. Both cells of a face get an entry for each other's
    saturation, so that the pattern stays the same when the flow turns."""
    p, s = unknowns[0::2], unknowns[1::2]
    drop, drawdown = p[left] - p[right], p[producer] - WELL_PRESSURE
    upwind = np.where(drop >= 0, left, right)
    residual = np.zeros_like(unknowns)
    residual[0] = -INJECTION
    entries = []
    for phase, (share, sign) in enumerate([(s, 1), (1 - s, -1)]):
        mobility, slope = share**2 / VISCOSITIES[phase], sign * 2 * share / VISCOSITIES[phase]
        for own, outward in (left, transmissibility), (right, -transmissibility):
            rows = 2 * own + phase
            np.add.at(residual, rows, outward * mobility[upwind] * drop)
            for other, way in (left, 1), (right, -1):
                entries.append((rows, 2 * other, way * outward * mobility[upwind]))
                by_saturation = (other == upwind) * outward * slope[upwind] * drop
                entries.append((rows, 2 * other + 1, by_saturation))
        storage = np.full(len(s), sign * PORE_VOLUME / STEP)
        residual[phase::2] += storage * (s - old_saturation)
        entries.append((2 * every + phase, 2 * every + 1, storage))
        row = 2 * producer + phase
        residual[row] += WELL_INDEX * mobility[producer] * drawdown
        entries.append((row, 2 * producer, WELL_INDEX * mobility[producer]))
        entries.append((row, 2 * producer + 1, WELL_INDEX * slope[producer] * drawdown))
    rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
    return sp.coo_array((values, (rows, columns))).tocsr(), residual


unknowns = np.column_stack([np.full(SIDE**2, WELL_PRESSURE), old_saturation]).ravel()
jacobian, residual = linearise(unknowns)
solver = warpla.Solver(jacobian, preconditioner="cpr", block_size=2)
for _ in range(20):
    result = solver.solve(-residual)
    print(f"imbalance {abs(residual).max():.1e} m³/s: {result}")
    unknowns[0::2] += result.x[0::2]
    unknowns[1::2] += np.clip(result.x[1::2], -0.2, 0.2)
    jacobian, residual = linearise(unknowns)
    if abs(residual).max() < 1e-9 * INJECTION:
        break
    solver.update(jacobian)

# The water that went in is in the rock, or has left by the well.
gained = PORE_VOLUME * (unknowns[1::2] - old_saturation).sum()
produced = STEP * WELL_INDEX * unknowns[-1] ** 2 / VISCOSITIES[0] * (unknowns[-2] - WELL_PRESSURE)
print(f"{STEP * INJECTION:.1f} m³ injected, {gained:.1f} stored and {produced:.1f} produced")
assert abs(gained + produced - STEP * INJECTION) < 1e-6 * STEP * INJECTION
