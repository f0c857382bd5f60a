"""Stand-ins for `scipy.sparse.linalg`, so that changing one import moves a program over.

>>> import numpy as np, warpla
>>> from warpla.scipy import gmres, spilu
>>> A = warpla.gallery("convection2d:30").to_scipy()
>>> x, info = gmres(A, np.ones(900), M=spilu(A))
>>> info
0
"""

from warpla.scipy._krylov import bicgstab, cg, gmres, minres
from warpla.scipy._spilu import SuperLU, spilu
from warpla.scipy._splu import factorized, splu, spsolve

__all__ = ["SuperLU", "bicgstab", "cg", "factorized", "gmres", "minres", "spilu", "splu", "spsolve"]
