"""Solves with Aᵀ and Aᴴ."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import warpla
from conftest import REAL_GPU
from numpy.testing import assert_allclose
from test_command import report

ROWS = 28


def transposed(a, trans):
    return sp.csr_array({"N": a, "T": a.T, "H": a.conj().T}[trans])


@pytest.fixture
def complex_system():
    """It is small, because the shim is slow where kernels wait for each other."""
    random = np.random.default_rng(3)
    a = sp.csr_array(
        sp.random_array((ROWS, ROWS), density=0.1, rng=random) + 3 * sp.eye_array(ROWS)
    )
    b = random.random(ROWS)
    turned = a.copy()
    turned.data = a.data * np.exp(0.5j * np.random.default_rng(2).normal(size=a.nnz))
    return turned, b + 1j * b[::-1]


BUILDERS = {
    "jacobi": lambda a: warpla.jacobi(a),
    "block jacobi": lambda a: warpla.jacobi(a, block_size=3),
    "natural": lambda a: warpla.ilu(a, ordering="natural"),
    "colours": lambda a: warpla.ilu(a, ordering="multicolor"),
    "fill": lambda a: warpla.ilu(a, levels=1, ordering="rcm"),
    "blocks": lambda a: warpla.ilu(a, block_size=4),
    "overlap": lambda a: warpla.ilu(a, subdomains=4, overlap=1),
    "tiles": lambda a: warpla.ilut(a, fill=3, ordering="tiles"),
    "pivoting": lambda a: warpla.ilut(a, fill=4, enhanced=True),
}


@pytest.mark.parametrize("trans", ["T", "H"])
@pytest.mark.parametrize("name", BUILDERS)
def test_the_preconditioner_is_the_transpose_of_the_one_given(device, complex_system, name, trans):
    a, b = complex_system
    # It is built from other values, so factoring the transpose afresh would take other steps.
    other = sp.csr_array(a + 0.5 * sp.eye_array(ROWS))
    if name == "pivoting":
        a, other = a[::-1], other[::-1]
    built = BUILDERS[name](warpla.SparseMatrix(other, device=device))
    inverse = transposed(sp.csr_array(built @ np.eye(ROWS, dtype=complex)), trans)
    options = {"method": "gmres", "device": device}
    expected = warpla.solve(
        transposed(a, trans), b, preconditioner=sla.aslinearoperator(inverse), **options
    )
    result = warpla.solve(a, b, trans=trans, preconditioner=built, **options)
    assert_allclose(result.history[:3], expected.history[:3], rtol=1e-7)
    assert_allclose(result.x, sla.spsolve(transposed(a, trans), b), atol=1e-6)


@pytest.mark.parametrize("name", ["convection2d:5", "diffusion2d:5"])
@pytest.mark.parametrize(
    "preconditioner",
    [
        "auto",
        None,
        {"type": "ilu", "ordering": "multicolor"},
        {"type": "ilu", "levels": 1, "precision": "single"},
        {"type": "chebyshev", "inner": "ilu"},
        {"type": "schwarz", "subdomains": 3, "overlap": 1},
    ],
    ids=str,
)
def test_one_solver_serves_both_ways_and_follows_new_values(device, name, preconditioner):
    a, b = warpla.gallery(name).to_scipy(), np.linspace(1, 2, 25)
    solver = warpla.Solver(a, preconditioner=preconditioner, device=device)
    for refactor in True, False, None:
        for trans in "TN":
            expected = sla.spsolve(transposed(a, trans), b)
            assert_allclose(solver.solve(b, trans=trans).x, expected, rtol=1e-5)
        if refactor is not None:
            a = sp.csr_array(a + 0.1 * sp.eye_array(25))
            solver.update(a, refactor=refactor)


@pytest.mark.parametrize("name", ["convection2d:30", "diffusion2d:30"])
def test_multigrid_keeps_its_coarsening_for_the_transpose(name):
    a, b = warpla.gallery(name).to_scipy(), np.linspace(1, 2, 900)
    # Other values coarsen in another way, so levels that were built anew would differ.
    built = warpla.amg(
        sp.csr_array(a + 0.05 * a.diagonal().max() * sp.eye_array(900)), device="cpu"
    )
    solver = warpla.Solver(a, method="gmres", preconditioner=built, device="cpu")
    forward, adjoint = solver.solve(b), solver.solve(b, trans="T")
    assert_allclose(adjoint.x, sla.spsolve(transposed(a, "T"), b), rtol=1e-5)
    assert adjoint.summary["preconditioner"]["level_nnz"] == built.summary["level_nnz"]
    assert adjoint.iterations <= 1.5 * forward.iterations


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize("is_one_sided", [False, True])
def test_multigrid_for_rows_in_their_own_units_serves_the_transpose(
    device, is_complex, is_one_sided
):
    side = 40 if device == "cpu" or REAL_GPU else 12
    random = np.random.default_rng(0)
    units = 10 ** random.uniform(-4, 4, side**2)
    units = units * np.exp(2j * random.random(side**2)) if is_complex else units
    plate = warpla.gallery(f"poisson2d:{side}").to_scipy()
    if is_one_sided:
        plate = plate + 0.05 * (sp.eye_array(side**2) - sp.eye_array(side**2, k=2))
    a = sp.csr_array(sp.diags_array(units) @ plate)
    x = random.random((side**2, 2))
    multigrid = {"type": "amg", "coarse_size": 20}
    solver = warpla.Solver(a, method="gmres", preconditioner=multigrid, device=device, rtol=1e-11)
    forward = solver.solve(a @ x)
    # The adjoint's unknowns have the inverse units.
    adjoint = solver.solve((plate.T @ x).astype(a.dtype), trans="H")
    assert forward.summary["preconditioner"]["scaled_rows"]
    assert_allclose(units.conj()[:, None] * adjoint.x, x, atol=1e-7)
    assert adjoint.iterations <= 1.5 * forward.iterations


def test_a_hermitian_matrix_keeps_any_preconditioner_for_its_transpose():
    a, b = warpla.gallery("diffusion2d:5").to_scipy(), np.linspace(1, 2, 25)
    own = sla.aslinearoperator(sp.diags_array(1 / a.diagonal()))
    assert_allclose(warpla.solve(a, b, preconditioner=own, trans="T").x, sla.spsolve(a, b), 1e-5)


def test_a_guess_is_for_the_transposed_system_and_the_config_says_so(complex_system):
    a, b = complex_system
    first = warpla.solve(a, b, trans="T", rtol=1e-12)
    assert warpla.solve(a, b, trans="T", x0=first.x).iterations == 0
    assert_allclose(warpla.solve(a, b, **first.config).x, first.x)
    assert_allclose(warpla.Solver(a, **first.config).solve(b).x, first.x)


def test_what_has_no_transpose_is_refused(system):
    a, b = system
    with pytest.raises(warpla.InputError, match="operator has no transpose"):
        warpla.solve(sla.aslinearoperator(a), b, trans="T")
    with pytest.raises(warpla.InputError, match="has no transpose"):
        warpla.solve(a, b, preconditioner=sla.aslinearoperator(sp.eye_array(200)), trans="H")
    with pytest.raises(warpla.InputError, match="N, T, H"):
        warpla.solve(a, b, trans="C")


def test_the_command_takes_trans(tmp_path, system):
    a, b = system
    scipy.io.mmwrite(tmp_path / "a.mtx", a)
    np.save(tmp_path / "b.npy", b)
    report(
        "solve",
        tmp_path / "a.mtx",
        "--rhs",
        tmp_path / "b.npy",
        "--trans",
        "T",
        "-o",
        tmp_path / "x.npy",
    )
    assert_allclose(np.load(tmp_path / "x.npy"), sla.spsolve(transposed(a, "T"), b), atol=1e-7)
