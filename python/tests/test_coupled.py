"""CPR and field splits, against their formulas in dense algebra and against known solutions."""

import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import warpla
from numpy.testing import assert_allclose
from test_command import report
from test_convergence import laplacian


def reservoir(side, pressure=0, units=(1.0, 1.0)):
    """Water and oil flow along x through uneven rock. The pressure is elliptic, and the saturation
    is carried downstream."""
    random = np.random.default_rng(0)
    links = sp.triu(laplacian(side, side), 1, "csr")
    links.data *= random.lognormal(0, 1, links.nnz)
    links = links + links.T
    flow = links - sp.diags_array(links.sum(axis=1) - 1e-4)
    carried = sp.kron(
        sp.eye_array(side), sp.diags_array([3.0, -2], offsets=[0, -1], shape=(side, side))
    )
    a = sp.kron(flow, [[0.7, 0], [0.3, 0]]) + sp.kron(carried, [[0, 1], [0, -0.9]])
    a = sp.csr_array(a)[:, np.arange(2 * side**2) ^ pressure]
    of_rows, of_columns = (sp.diags_array(np.tile([unit, 1.0], side**2)) for unit in units)
    return sp.csr_array(of_rows @ a @ of_columns)


def stokes(side, dimension=2):
    """On a staggered grid in a closed box, with the number of velocities."""
    difference = sp.diags_array([1.0, -1.0], offsets=[0, -1], shape=(side, side - 1))
    viscous, divergence = [], []
    for axis in range(dimension):
        line = [laplacian(side - (k == axis)) for k in range(dimension)]
        own, derivative = line[0], difference if axis == 0 else sp.eye_array(side)
        for k in range(1, dimension):
            own = sp.kronsum(line[k], own)
            derivative = sp.kron(derivative, difference if k == axis else sp.eye_array(side))
        viscous.append(own)
        divergence.append(derivative)
    constraints = sp.hstack(divergence)
    a = sp.block_array([[sp.block_diag(viscous), constraints.T], [constraints, None]], format="csr")
    return a, constraints.shape[1]


def stored(name):
    if "WARPLA_CORPUS" not in os.environ:
        pytest.skip("needs the corpus")
    path = Path(os.environ["WARPLA_CORPUS"]) / "systems" / name
    return sp.load_npz(f"{path}.npz").tocsr(), np.load(f"{path}.rhs.npy")


@pytest.mark.parametrize("pressure", [0, 1])
def test_cpr_is_the_two_stages_of_its_formula(device, pressure):
    a = reservoir(6, pressure)
    dense, r = a.toarray(), np.random.default_rng(1).random(72)
    blocks = [np.linalg.inv(dense[k : k + 2, k : k + 2]) for k in range(0, 72, 2)]
    weights = scipy.linalg.block_diag(*(block[pressure] for block in blocks))
    expected = np.zeros(72)
    expected[pressure::2] = np.linalg.solve(weights @ dense[:, pressure::2], weights @ r)
    expected += scipy.linalg.block_diag(*blocks) @ (r - dense @ expected)
    smoother = {"type": "jacobi", "block_size": 2}
    m = warpla.cpr(a, block_size=2, pressure_solver="direct", smoother=smoother, device=device)
    assert m.summary["pressure"] == pressure
    assert_allclose(m @ r, expected, rtol=1e-8)


def test_cpr_takes_the_same_steps_in_any_units(device):
    steps = []
    for pressure, units in (0, (1, 1)), (1, (1, 1)), (0, (1e9, 1e-7)), (1, (1e-12, 1e5)):
        a = reservoir(20, pressure, units)
        x = np.random.default_rng(2).random(800) / np.tile([units[1], 1], 400)
        result = warpla.solve(a, a @ x, preconditioner="cpr", block_size=2, device=device)
        assert result.summary["preconditioner"]["pressure"] == pressure
        assert abs((result.x - x) * np.tile([units[1], 1], 400)).max() < 1e-4
        steps.append(result.iterations)
    assert max(steps) <= min(steps) + 3 <= 20


@pytest.mark.parametrize(
    ("name", "place"), [("opm_spe9_step18_newton0", 1), ("geos_compflow6k", 0)]
)
def test_cpr_halves_the_steps_on_simulators_systems(name, place):
    a, b = stored(name)
    ilu = warpla.solve(a, b, preconditioner=warpla.ilu(a, block_size=3, device="cpu"))
    m = warpla.cpr(a, block_size=3, device="cpu")
    result = warpla.solve(a, b, preconditioner=m)
    assert m.summary["pressure"] == place
    assert 2 * result.iterations <= ilu.iterations
    assert np.linalg.norm(b - a @ result.x) <= 1.01e-8 * np.linalg.norm(b)


def test_cpr_serves_the_adjoint_system_as_well(device):
    a = reservoir(20, 1)
    x = np.random.default_rng(2).random(800)
    solver = warpla.Solver(a, preconditioner="cpr", block_size=2, device=device)
    adjoint = solver.solve(a.T @ x, trans="T")
    assert adjoint.iterations <= solver.solve(a @ x).iterations + 4
    assert_allclose(adjoint.x, x, atol=1e-3)


def test_cpr_says_what_is_wrong():
    a = reservoir(4)
    with pytest.raises(warpla.InputError, match="block_size of at least 2"):
        warpla.cpr(laplacian(6, 6))
    with pytest.raises(warpla.InputError, match="does not divide"):
        warpla.cpr(a, block_size=5)
    with pytest.raises(warpla.InputError, match="pressure must be below"):
        warpla.cpr(a, block_size=2, pressure=2)
    a.data[a.indptr[6] : a.indptr[7]] = 0
    with pytest.raises(warpla.ZeroPivotError, match=r"CPR .* row 6"):
        warpla.cpr(a, block_size=2)


@pytest.mark.parametrize("form", ["triangular", "diagonal"])
def test_a_split_is_its_formula_in_any_order_of_the_rows(device, form):
    a, velocities = stokes(4)
    a = sp.csr_array(a - sp.diags_array(0.1 * (np.arange(a.shape[0]) >= velocities)))
    dense, r = a.toarray(), np.random.default_rng(1).random(a.shape[0])
    first, last = slice(velocities), slice(velocities, None)
    eliminated = dense[last, first] / dense.diagonal()[first] @ dense[first, last]
    dense[last, last] -= eliminated
    dense[last, first] = 0
    if form == "diagonal":
        dense[first, last] = 0
        dense[last, last] *= -1
    order = np.random.default_rng(2).permutation(len(r))
    for fields in None, order >= velocities:
        m = warpla.field_split(
            a[order][:, order],
            fields=fields,
            form=form,
            preconditioners=["direct"] * 2,
            device=device,
        )
        assert_allclose(m @ r[order], np.linalg.solve(dense, r)[order], rtol=1e-9)


@pytest.mark.parametrize("method", ["auto", "gmres", "minres"])
def test_stokes_flow_with_a_free_pressure_constant(device, method):
    a, velocities = stokes(12)
    x = np.random.default_rng(0).random(a.shape[0])
    result = warpla.solve(a, a @ x, method=method, preconditioner="field-split", device=device)
    error = result.x - x
    error[velocities:] -= error[velocities:].mean()
    assert abs(error).max() < 1e-5
    assert abs(result.x).max() < 100
    assert result.iterations < 80


def test_a_multiplier_for_the_mean_pressure_does_not_fill_the_schur_complement(device):
    side = 40 if device == "cpu" else 8
    flow, velocities = stokes(side)
    mean = sp.csr_array(1.0 * (np.arange(flow.shape[0]) >= velocities)[None])
    a = sp.block_array([[flow, mean.T], [mean, None]], format="csr")
    x = np.random.default_rng(0).random(a.shape[0])
    result = warpla.solve(a, a @ x, preconditioner="field-split", device=device)
    assert result.summary["preconditioner"]["field_1"]["nnz"] < 10 * side**2
    assert abs(result.x - x).max() < 1e-4


def test_auto_recognises_large_coupled_systems():
    flow, _ = stokes(24, 3)
    for a, hints, name in (flow, {}, "field-split"), (reservoir(240), {"block_size": 2}, "cpr"):
        b = a @ np.random.default_rng(0).random(a.shape[0])
        result = warpla.solve(a, b, device="cpu", **hints)
        assert [attempt.preconditioner for attempt in result.path] == [name]
        assert result.iterations < 40
        assert warpla.solve(a, b, device="cpu", **result.config).iterations == result.iterations


def test_three_fields_of_a_definite_matrix_suit_cg():
    a = sp.csr_array(sp.kron(laplacian(10, 10), np.eye(3) + 0.2))
    x = np.random.default_rng(0).random(300)
    result = warpla.solve(a, a @ x, preconditioner="field-split", fields=np.arange(300) % 3)
    assert (result.method, result.summary["preconditioner"]["field_rows"]) == ("cg", [100] * 3)
    assert_allclose(result.x, x, atol=1e-6)


@pytest.mark.parametrize("name", ["cpr", "field_split"])
def test_refactor_gives_what_a_new_set_up_does(device, name):
    a = reservoir(8) if name == "cpr" else stokes(6)[0]
    options = {"block_size": 2} if name == "cpr" else {}
    m = getattr(warpla, name)(a, device=device, **options)
    r = np.random.default_rng(0).random(a.shape[0])
    before = m @ r
    m.refactor(4 * a)
    assert_allclose(4 * (m @ r), before, atol=1e-5 * abs(before).max())
    with pytest.raises(ValueError, match="another pattern"):
        m.refactor(sp.eye_array(a.shape[0], format="csr"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs fields"),
        ({"fields": [0, 1]}, "2 elements, but the matrix has 4 rows"),
        ({"fields": [0, 0, 2, 2]}, "no row is in the field 1"),
        ({"fields": [0, 0.5, 1, 1]}, "row 1 has 0.5"),
        ({"fields": [0, -1, 1, 1]}, "row 1 has -1"),
        ({"fields": [0, 0, 1, 1], "preconditioners": ["ilu"]}, "2 fields, but 1"),
        ({"fields": [0, 0, 1, 1], "preconditioners": ["ilu", "jacobo"]}, "jacobi"),
    ],
)
def test_a_split_says_what_is_wrong(options, message):
    with pytest.raises(warpla.InputError, match=message):
        warpla.field_split(laplacian(4), **options)


def test_the_command_takes_fields_and_the_new_names(tmp_path):
    a, velocities = stokes(5)
    scipy.io.mmwrite(tmp_path / "a.mtx", a)
    np.savetxt(tmp_path / "fields.txt", np.arange(a.shape[0]) >= velocities, "%d")
    flags = "--preconditioner", "field-split", "--fields", tmp_path / "fields.txt"
    split = report("solve", tmp_path / "a.mtx", *flags)
    assert split["summary"]["preconditioner"]["field_rows"] == [velocities, 25]
    assert report("solve", tmp_path / "a.mtx", "--method", "direct")["method"] == "direct"
    scipy.io.mmwrite(tmp_path / "r.mtx", reservoir(5))
    flags = "--preconditioner", "cpr", "--block-size", 2
    assert report("solve", tmp_path / "r.mtx", *flags)["converged"]
