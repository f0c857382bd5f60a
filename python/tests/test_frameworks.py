"""FiPy and scikit-fem, against their own solvers and against exact solutions."""

import doctest
import runpy
import subprocess
import sys

import numpy as np
import pytest
import warpla
from adjoint_systems import work as work
from conftest import ROOT
from numpy.testing import assert_allclose


@pytest.fixture(scope="module")
def fipy():
    """FiPy would start MPI, after which this process could no longer run `mpirun`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FIPY_SOLVERS", "scipy")
        patch.setitem(sys.modules, "mpi4py", None)
        return pytest.importorskip("fipy", minversion="4")


def rod(fipy, cells=50):
    """A variable on [0, 1] that is held at 1 on the left and at 2 on the right."""
    mesh = fipy.Grid1D(nx=cells, dx=1 / cells)
    phi = fipy.CellVariable(mesh=mesh, value=1.0, hasOld=True)
    phi.constrain(1, mesh.facesLeft)
    phi.constrain(2, mesh.facesRight)
    return phi, mesh.x.value


def exact_solver(fipy):
    return fipy.LinearLUSolver(tolerance=1e-14)


def test_convection_and_diffusion_have_their_exact_solution(fipy, device):
    phi, x = rod(fipy)
    equation = fipy.DiffusionTerm() == fipy.ExponentialConvectionTerm((3.0,))
    solver = warpla.fipy.Solver(rtol=1e-12, device=device)
    equation.solve(phi, solver=solver)
    assert_allclose(phi.value, 1 + np.expm1(3 * x) / np.expm1(3), rtol=1e-9)
    assert solver.result.device == device
    assert isinstance(solver.convergence, fipy.solvers.convergence.Convergence)
    assert solver.convergence.iterations == solver.result.iterations


def test_sweeps_of_a_nonlinear_equation_refactor_and_agree_with_fipys_solver(fipy, work):
    outcomes = []
    for solver in warpla.fipy.Solver(rtol=1e-13), exact_solver(fipy):
        phi, x = rod(fipy)
        equation = fipy.DiffusionTerm(phi.faceValue)
        options = {"solver": solver, "underRelaxation": 0.9999, "cacheError": True}
        residuals = [equation.sweep(phi, **options) for _ in range(8)]
        outcomes.append((phi.value, residuals, equation.errorVector.value))
    for ours, theirs in zip(*outcomes, strict=True):
        assert_allclose(ours, theirs, atol=1e-8)
    # The equation says that φ² is linear.
    assert_allclose(outcomes[0][0], np.sqrt(1 + 3 * x), rtol=1e-3)
    assert (work["set-ups"], work["updates"]) == (1, 7)


def test_coupled_equations_on_a_triangular_mesh_agree_with_fipys_solver(fipy):
    outcomes = []
    for solver in warpla.fipy.Solver(rtol=1e-12), exact_solver(fipy):
        mesh = fipy.Tri2D(nx=4, ny=3)
        u, v = (fipy.CellVariable(mesh=mesh, value=it.value) for it in (mesh.x, mesh.y))
        u.constrain(1, mesh.facesLeft)
        first = fipy.TransientTerm(var=u) == fipy.DiffusionTerm(var=u) - fipy.DiffusionTerm(var=v)
        second = fipy.TransientTerm(var=v) == fipy.DiffusionTerm(var=u) + fipy.DiffusionTerm(var=v)
        for _ in range(3):
            (first & second).solve(dt=0.1, solver=solver)
        outcomes.append((u.value, v.value))
    assert_allclose(*outcomes, atol=1e-10)


@pytest.mark.parametrize("criterion", ["default", "initial"])
@pytest.mark.parametrize("ripple", [0, 1e-13, 1e-10, 1e-6, 0.1])
def test_a_field_without_fixed_values_keeps_its_level(fipy, ripple, criterion):
    widths = np.linspace(0.1, 0.7, 6)
    mesh = fipy.Grid2D(dx=widths, dy=widths)
    phi = fipy.CellVariable(mesh=mesh, value=5.1 + ripple * np.sin(np.arange(36)))
    solver = warpla.fipy.Solver(criterion=criterion, tolerance=1e-8)
    for _ in range(3):
        fipy.DiffusionTerm().solve(phi, solver=solver)
        assert_allclose(phi.value, 5.1, rtol=0, atol=ripple)
        assert np.ptp(phi.value) < 1e-8
    phi.constrain(0, mesh.facesLeft)
    fipy.DiffusionTerm().solve(phi, solver=solver)
    assert_allclose(phi.value, 0, atol=1e-6)


def test_one_solver_serves_two_equations_in_turn(fipy, work):
    outcomes = []
    for solver in warpla.fipy.Solver(rtol=1e-12), exact_solver(fipy):
        both = rod(fipy)[0], rod(fipy)[0]
        for _ in range(5):
            for phi, diffusivity in zip(both, (1.0, 2.0), strict=True):
                phi.updateOld()
                equation = fipy.TransientTerm() == fipy.DiffusionTerm(diffusivity)
                equation.solve(phi, dt=0.01, solver=solver)
        outcomes.append([phi.value for phi in both])
    assert_allclose(*outcomes, rtol=1e-9)
    assert work == {"set-ups": 2, "updates": 1, "N": 10}


@pytest.mark.parametrize("criterion", ["default", "RHS", "initial", "matrix", "unscaled"])
def test_the_tolerance_follows_fipys_criterion(fipy, criterion):
    mesh = fipy.Grid2D(nx=30, ny=30)
    start = 1000 + np.random.default_rng(0).random(900)
    phi = fipy.CellVariable(mesh=mesh, value=start)
    phi.constrain(1000, mesh.exteriorFaces)
    equation = fipy.DiffusionTerm(1000.0)
    equation.cacheMatrix()
    equation.cacheRHSvector()
    solver = warpla.fipy.Solver(tolerance=1, criterion=criterion, preconditioner=None)
    solver.tolerance = 1e-6
    equation.solve(phi, solver=solver)

    a, b = equation.matrix.matrix, np.asarray(equation.RHSvector)
    scale = {
        "initial": np.linalg.norm(b - a @ start),
        "matrix": abs(a).sum(axis=1).max(),
        "unscaled": 1,
    }.get(criterion, np.linalg.norm(b))
    residual = np.linalg.norm(b - a @ phi.value)
    assert 0.2e-6 < residual / scale < 1.05e-6
    assert solver.convergence.residual == pytest.approx(residual, rel=0.1)


def test_the_initial_criterion_can_be_met_at_a_steady_state(fipy):
    phi, x = rod(fipy)
    solver = warpla.fipy.Solver(criterion="initial", preconditioner="jacobi")
    for _ in range(6):
        fipy.DiffusionTerm().sweep(phi, solver=solver)
    assert solver.result.iterations == 0
    assert_allclose(phi.value, 1 + x, rtol=1e-12)


def test_a_failure_raises_or_warns_as_fipy_does(fipy):
    phi, _ = rod(fipy)
    hopeless = {"iterations": 2, "preconditioner": None}
    with pytest.raises(warpla.ConvergenceError):
        fipy.DiffusionTerm().solve(phi, solver=warpla.fipy.Solver(**hopeless))
    assert_allclose(phi.value, 1)

    solver = warpla.fipy.Solver(check=False, **hopeless)
    with pytest.warns(fipy.solvers.convergence.DivergenceWarning, match="maxiter"):
        fipy.DiffusionTerm().solve(phi, solver=solver)
    assert isinstance(solver.convergence, fipy.solvers.convergence.IterationDivergence)
    assert_allclose(phi.value, solver.result.x)
    assert phi.value[-1] > 1.5


def test_bad_options_are_refused(fipy):
    for options, message in [
        ({"tolerance": 1e-6, "rtol": 1e-6}, "the same option"),
        ({"criterion": "natural"}, "unknown criterion"),
        ({"precon": None}, "did you mean preconditioner"),
        ({"trans": "T"}, "trans is not an option here"),
        ({"rtol": "tight"}, "rtol must be a number"),
    ]:
        with pytest.raises(warpla.Error, match=message):
            warpla.fipy.Solver(**options)


def test_the_docstring_is_right(fipy):
    assert doctest.testmod(warpla.fipy) == (0, 7)


def test_the_example_for_fipy_checks_its_own_result(fipy, work, capsys):
    runpy.run_path(ROOT / "python/examples/fipy_cooling.py")
    assert "converged" in capsys.readouterr().out
    assert work == {"set-ups": 1, "N": 20}


def test_the_example_for_scikit_fem_checks_its_own_result(capsys):
    pytest.importorskip("skfem")
    runpy.run_path(ROOT / "python/examples/skfem_membrane.py")
    assert "largest error" in capsys.readouterr().out


def test_warpla_imports_no_framework_until_its_adapter_is_used():
    code = "import sys; from warpla import *; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "warpla" in loaded
    assert {"fipy", "jax", "scipy", "torch"}.isdisjoint(loaded)
    assert not hasattr(warpla, "tensorflow")
