"""Systems that scikit-fem assembles, on the CPU."""

from typing import Any

import numpy as np
import scipy.sparse as sp
import skfem
from engineering import System
from skfem.models.elasticity import lame_parameters, linear_elasticity
from skfem.models.general import divergence
from skfem.models.poisson import vector_laplace


def _box(cells: tuple[int, int, int]) -> Any:
    """Tetrahedra, of which six make a cube."""
    return skfem.MeshTet.init_tensor(*(np.arange(count + 1) / min(cells) for count in cells))


def _without(a: Any, fixed: Any) -> System:
    free = np.setdiff1d(np.arange(a.shape[0]), fixed)
    a = sp.csr_matrix(a)[free][:, free]
    return System(sp.csr_matrix((a + a.T) / 2), np.random.default_rng(1).random(len(free)))


def elastic_beam(cells: tuple[int, int, int], poisson_ratio: float, order: int = 1) -> System:
    """Displacements alone, in a beam that is clamped at one end."""
    element = skfem.ElementTetP1() if order == 1 else skfem.ElementTetP2()
    basis = skfem.Basis(_box(cells), skfem.ElementVector(element), intorder=2 * order - 1)
    stiffness = linear_elasticity(*lame_parameters(1.0, poisson_ratio)).assemble(basis)
    return _without(stiffness, basis.get_dofs(lambda x: x[0] == 0).all())


def taylor_hood(side: int) -> System:
    """Stokes flow in a closed cube, with quadratic velocities and a linear pressure that has a free
    constant."""
    velocity = skfem.Basis(_box((side,) * 3), skfem.ElementVector(skfem.ElementTetP2()), intorder=2)
    constraints = divergence.assemble(velocity, velocity.with_element(skfem.ElementTetP1()))
    blocks = [[vector_laplace.assemble(velocity), constraints.T], [constraints, None]]
    system = _without(sp.bmat(blocks), velocity.get_dofs().all())
    system.b[-constraints.shape[0] :] = 0
    return system
