"""What counts as solved, whatever units the rows have, and what a failure says."""

import os
from pathlib import Path

import numpy as np
import pytest
import scaled_systems as scaled
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import warpla
from conftest import REAL_GPU
from scaled_systems import laplacian
from test_command import report

METHODS = ["auto", "bicgstab", "gmres"]


@pytest.fixture
def side(device):
    """Picks a size that the device gets through in seconds. The host shim is slow."""
    return lambda full, on_shim: full if device == "cpu" or REAL_GPU else on_shim


def error(found, expected):
    return abs(found - expected).max() / abs(expected).max()


def backward_error(a, x, b):
    """From its definition, in extended precision."""
    a, x = a.astype(np.clongdouble), x.astype(np.clongdouble)
    nearly_zero = 1e-8 * abs(a).max(axis=1).toarray().ravel() * abs(x).max()
    return float((abs(b - a @ x) / (abs(a) @ abs(x) + abs(b) + nearly_zero)).max())


@pytest.mark.parametrize("method", METHODS)
def test_one_huge_diagonal_entry(device, method):
    a = sp.csr_array([[1e30, -1, 0, 0], [-1, 3, -1, -1], [0, -1, 1, 0], [0, -1, 0, 1]])
    result = warpla.solve(a, [1e30, 0, 0, 0], method=method, device=device)
    assert error(result.x, np.ones(4)) < 1e-12


@pytest.mark.parametrize(
    ("system", "size", "scale"),
    [
        (scaled.penalty, 50, 1e12),
        (scaled.penalty, 50, 1e30),
        (scaled.identity_rows, 50, 1e-13),
        (scaled.two_bodies, 40, 1e-12),
        (scaled.scaled_rows, 40, 9),
    ],
)
def test_rows_of_unlike_scale_are_all_solved(device, side, system, size, scale):
    a, b, x = system(side(size, 12), scale)
    result = warpla.solve(a, b, device=device)
    assert error(result.x, x) < 1e-5
    assert result.backward_error == pytest.approx(backward_error(a, result.x, b), rel=1e-3)
    assert result.backward_error <= 1e-6
    assert not result.limited_by_rounding
    for method in METHODS:
        for preconditioner in side([None, "jacobi", "ilu", "ilut"], ["jacobi"]):
            options = {"method": method, "preconditioner": preconditioner, "device": device}
            # Restarted GMRES leaves its error in the slowest modes, of condition 10⁴.
            assert error(warpla.solve(a, b, **options).x, x) < 2e-4, options


def test_a_guess_that_is_right_only_in_the_largest_rows(device, side):
    a, b, x = scaled.heated_spot(side(50, 12), 1e10)
    assert error(warpla.solve(a, b, x0=1.0 * (b > 0), device=device).x, x) < 1e-5


def test_the_flows_of_an_interior_point_step(device, side):
    size = side(40, 6)
    a, b, x = scaled.interior_point(size, 10)
    flows = slice(2 * size * (size - 1))
    assert error(warpla.solve(a, b, device=device).x[flows], x[flows]) < 1e-5


@pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres"])
def test_scipys_interface_solves_every_row_too(device, side, name):
    a, b, x = scaled.penalty(side(50, 12), 1e12)
    on_device = warpla.SparseMatrix(a, device=device)
    found, info = getattr(warpla.scipy, name)(on_device, b, M=warpla.scipy.spilu(on_device))
    assert info == 0
    assert error(found, x) < 1e-4


def test_a_tiny_row_needs_no_preconditioner(device):
    a = sp.csr_array([[1, 2], [3e-30, -1e-30]])
    result = warpla.solve(a, a @ np.ones(2), preconditioner=None, device=device)
    assert error(result.x, np.ones(2)) < 1e-12


def random_system(random, n):
    """A definite, a lopsided, an indefinite or a complex matrix, with its condition number."""
    kind = random.integers(4)
    a = sp.random_array((n, n), density=3 / n, rng=random, data_sampler=random.standard_normal)
    a = a + sp.eye_array(n, k=1)
    if kind == 0:
        couplings = abs(a + a.T)
        a = sp.diags_array(couplings.sum(axis=1) + 10 ** random.uniform(-3, 0)) - couplings
    elif kind == 1:
        a = sp.diags_array(abs(a).sum(axis=1) + 10 ** random.uniform(-3, 0)) + a
    elif kind == 2:
        a = (a + sp.diags_array(random.choice([-2.0, 2.0], n))).tocsr()[random.permutation(n)]
    else:
        a = a + sp.diags_array(random.standard_normal(n) + 2j)
    return sp.csr_array(a), np.linalg.cond(a.toarray())


def test_the_solution_does_not_depend_on_the_rows_units(device, side):
    random = np.random.default_rng(18)
    trials, failures = side(300, 20), 0
    for trial in range(trials):
        n = int(random.integers(2, side(120, 30)))
        a, condition = random_system(random, max(n, 4))
        b = random.standard_normal(a.shape[0])
        x = np.linalg.solve(a.toarray(), b)
        # Each row has a unit of its own, or a few large groups share theirs.
        groups = random.choice([2, 3, len(b)])
        units = (10 ** random.uniform(-12, 12, groups))[np.arange(len(b)) * groups // len(b)]
        options = {"method": METHODS[trial % 3], "check": False, "device": device}
        result = warpla.solve(sp.diags_array(units) @ a, units * b, **options)
        if result.converged:
            assert np.linalg.norm(result.x - x) <= 1e-7 * condition * np.linalg.norm(x), trial
        failures += not result.converged
    print(f"{failures} of {trials} failed")
    assert failures <= 0.05 * trials


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("stiffness", "weight"), [(1e6, 1e20), (1e8, 1e8), (1e8, 1e30)])
def test_a_penalty_does_not_hide_the_forces_on_stiff_links(device, side, method, stiffness, weight):
    a, b, x = scaled.tied_columns(side(50, 8), stiffness, weight)
    for sign in 1, -1:
        assert error(warpla.solve(sign * a, sign * b, method=method, device=device).x, x) < 1e-5


def test_a_guess_that_only_the_stiff_links_agree_with(device):
    c = 1e9
    a = sp.csr_array([[1e20, -1, 0, 0], [-1, 1 + c, -c, 0], [0, -c, 1 + c, -1], [0, 0, -1, 1e20]])
    result = warpla.solve(a, [1e20, 0, 0, 1e20], x0=[1, 0.3, 0.3, 1], device=device)
    assert error(result.x, np.ones(4)) < 1e-6


def test_only_the_norm_is_known_of_an_operator(system):
    a, b = system
    assert warpla.solve(sla.aslinearoperator(a), b).backward_error is None
    assert warpla.solve(a, 0 * b).backward_error == 0


def test_equations_that_are_left_unsolved_are_a_failure(device):
    a, b, _ = scaled.penalty(12, 1e12)
    with pytest.raises(warpla.ConvergenceError, match=r"equations unsolved.*backward error"):
        warpla.solve(a, b, maxiter=3, device=device)


def test_an_x_that_is_exact_to_rounding_is_a_success(device, side):
    a, b, x = scaled.identity_rows(side(50, 12), 2e11)
    result = warpla.solve(a, b, device=device)
    assert result.limited_by_rounding
    assert result.residual > 1e-8
    assert "converged to rounding" in repr(result)
    assert error(result.x, x) < 1e-13


def test_single_precision_does_what_it_can_unless_more_is_asked(device, side):
    a = laplacian(*side((200, 200), (300,)))
    a, b = a * np.float32(side(1, 1.1)), np.ones(a.shape[0], "f")
    x = sla.spsolve(a.astype("f").astype("d").tocsc(), b.astype("d"))
    a = warpla.SparseMatrix(a.astype("f"), device=device)
    result = warpla.solve(a, b)
    assert result.limited_by_rounding
    assert result.residual > 1e-4
    assert error(result.x, x) < 1e-5
    for tolerance in {"rtol": 1e-6}, {"rtol": 1e-4}:
        with pytest.raises(warpla.ConvergenceError, match="rounding allows no better") as failure:
            warpla.solve(a, b, **tolerance)
        assert len(failure.value.result.path) == 1
    factors = warpla.ilu(a)
    assert warpla.scipy.cg(a, b, M=factors)[1] == 0
    assert warpla.scipy.cg(a, b, M=factors, rtol=1e-5)[1] > 0


def test_a_beam_whose_residual_is_mostly_rounding():
    elements = 1000
    stiffness = np.array([[12, 6, -12, 6], [6, 4, -6, 2], [-12, -6, 12, -6], [6, 2, -6, 4]])
    ends = 2 * np.arange(elements)[:, None] + np.arange(4)
    places = np.repeat(ends, 4, 1).ravel(), np.tile(ends, 4).ravel()
    a = sp.csr_array((np.tile(stiffness.ravel(), elements), places), dtype=float)[2:, 2:]
    b = np.tile([0.1, 0], elements)
    result = warpla.solve(a, b, device="cpu")
    assert result.limited_by_rounding
    # A load P at a distance d from the clamp lowers the tip by P d² (3 L − d) / 6.
    d = np.arange(1.0, elements + 1)
    assert result.x[-2] == pytest.approx(sum(0.1 * d**2 * (3 * elements - d) / 6), rel=1e-6)


def test_a_solution_beyond_the_range_is_named():
    with pytest.raises(warpla.ConvergenceError, match="beyond the range"):
        warpla.solve(laplacian(12, 12) * 1e-200, np.full(144, 1e200), device="cpu")


@pytest.mark.parametrize(("dtype", "source"), [("d", 1e-4), ("d", 1e-6), ("d", 1e-8), ("f", 1)])
def test_a_floating_body_with_a_weak_source_beside_a_held_one(dtype, source):
    held, b, _ = scaled.penalty(30, 1e12)
    a = sp.block_diag([held, laplacian(10, 10, insulated=True)], "csr", dtype)
    b = np.concatenate([b + 300 * (held @ np.ones(900)), np.full(100, source)]).astype(dtype)
    with pytest.raises(warpla.ConvergenceError, match="singular and b inconsistent"):
        warpla.solve(a, b, device="cpu")


def floating_beside_held(random, dtype):
    """Two bodies, and the number of rows of the first. The second is insulated, and its net source
    is near the default tolerance."""
    side = random.choice([4, 10])
    upper = sp.triu(laplacian(*[(2,), (30,), (3, 3), (4, 4, 4)][random.integers(4)]), 1, "csr")
    # Even conductances cancel exactly, and uneven ones only to rounding.
    upper.data *= random.choice([1, 1000]) * random.lognormal(0, random.integers(2), upper.nnz)
    floating = upper + upper.T
    floating = floating - sp.diags_array(np.ravel(floating.sum(axis=1)))
    rows = floating.shape[0]
    source = [np.ones(rows), np.eye(rows)[1]][random.integers(2)]
    share = {"f": 1e-4, "d": 1e-8}[dtype] * 10 ** random.uniform(-3, 1.5)
    b = np.concatenate([np.ones(side**2), share * side * np.sqrt(rows) * source / source.sum()])
    a = sp.block_diag([laplacian(side, side), floating], "csr", dtype)
    return a, b.astype(dtype), side**2


@pytest.mark.parametrize("dtype", ["f", "d"])
def test_a_floating_body_never_passes_by_growing_until_its_source_is_lost(device, side, dtype):
    random = np.random.default_rng(3)
    refused = 0
    for trial in range(side(90, 6)):
        a, b, held = floating_beside_held(random, dtype)
        try:
            result = warpla.solve(a, b, method=METHODS[trial % 3], device=device)
        except warpla.ConvergenceError as failure:
            refused += "singular and b inconsistent" in str(failure)
        else:
            # A source below the tolerance may pass, with an x of ordinary size.
            assert abs(result.x[held:]).max() < 1000 * abs(result.x[:held]).max(), trial
            # Rounding errors on that body may excuse the residual only if b is consistent.
            imbalance = b[held:].sum() / np.sqrt(len(b) - held) / np.linalg.norm(b)
            assert imbalance < np.finfo(dtype).eps ** 0.5 or not result.limited_by_rounding, trial
    assert refused > 0


@pytest.mark.parametrize(("dtype", "source", "level"), [("f", 1e-5, 1e6), ("d", 1e-9, 1e12)])
def test_a_guess_that_has_grown_on_a_floating_body(device, dtype, source, level):
    held = laplacian(4, 4)
    a = sp.block_diag([held, laplacian(3, 3, insulated=True)], "csr", dtype)
    x0 = np.concatenate([np.ones(16), np.full(9, level)]).astype(dtype)
    b = np.concatenate([held @ np.ones(16), np.full(9, source)]).astype(dtype)
    with pytest.raises(warpla.ConvergenceError, match="singular and b inconsistent"):
        warpla.solve(a, b, x0=x0, device=device)
    # With no net source, it is one of the solutions.
    b[16:] = 0
    assert warpla.solve(a, b, x0=x0, device=device).iterations == 0


def test_insulated_walls_with_sources_that_do_not_balance(device, side):
    a = laplacian(*[side(47, 5)] * 3, insulated=True)
    b = np.random.default_rng(0).random(a.shape[0])
    with pytest.raises(warpla.ConvergenceError, match="singular and b inconsistent") as failure:
        warpla.solve(a, b, device=device)
    assert f"{b.sum() / np.sqrt(len(b)) / np.linalg.norm(b):.1e}"[:3] in str(failure.value)
    # It tries no further iteration. Only a tiny matrix's factors come cheaper than the search.
    later = [attempt.method for attempt in failure.value.result.path[1:]]
    assert later == [] or (later == ["direct"] and a.shape[0] < 1000)


@pytest.mark.parametrize("excess", [1, 1e-3, 1e-6])
@pytest.mark.parametrize("decades", [0, 12])
@pytest.mark.parametrize("options", [{}, {"method": "gmres"}, {"preconditioner": "jacobi"}])
def test_no_huge_x_passes_for_the_solution_of_an_inconsistent_system(excess, decades, options):
    random = np.random.default_rng(0)
    # With uneven conductances the rows cancel only to rounding.
    upper = sp.triu(laplacian(10, 10, 10), 1, "csr")
    upper.data *= random.lognormal(size=upper.nnz)
    a = upper + upper.T
    a = a - sp.diags_array(np.ravel(a.sum(axis=1)))
    units = sp.diags_array(10 ** random.uniform(-decades, decades, 1000))
    x = random.random(1000)
    found = warpla.solve(units @ a, units @ (a @ x), **options).x
    assert error(found - found.mean(), x - x.mean()) < 1e-4
    with pytest.raises(warpla.ConvergenceError, match="singular and b inconsistent"):
        warpla.solve(units @ a, units @ (a @ x + 10 * excess), **options)


def test_an_empty_row_is_named(device):
    a = sp.csr_array(np.diag([2.0, 1, 0, 3]))
    assert warpla.solve(a, [2, 1, 0, 3], device=device).x[[0, 1, 3]] == pytest.approx(1)
    with pytest.raises(warpla.ConvergenceError, match=r"row 2 .* zero in A but not in b"):
        warpla.solve(a, np.ones(4), device=device)


def test_the_noise_of_assembly_does_not_turn_cg_off(device, side):
    size = side(60, 8)

    def method(above, below):
        a = laplacian(size, size).tolil()
        a[0, size + 1], a[size + 1, 0] = above, below
        result = warpla.solve(a.tocsr(), np.ones(size**2), device=device)
        assert error(result.x, sla.spsolve(a.tocsc(), np.ones(size**2))) < 1e-6
        return result.method

    assert method(1e-17, -2e-17) == method(1e-16, 0) == "cg"
    assert method(1e-9, 0) == "bicgstab"


def corpus_systems():
    if "WARPLA_CORPUS" not in os.environ:
        return [pytest.param(None, marks=pytest.mark.skip("WARPLA_CORPUS is not set"))]
    paths = sorted(Path(os.environ["WARPLA_CORPUS"], "systems").glob("*.npz"))
    assert paths
    return [pytest.param(path, id=path.stem) for path in paths]


@pytest.mark.parametrize("path", corpus_systems())
def test_the_command_agrees_with_a_direct_solve_on_simulators_systems(path, tmp_path):
    rhs, output = path.with_suffix(".rhs.npy"), tmp_path / "x.npy"
    device = "cuda" if REAL_GPU else "cpu"
    facts = report("solve", path, "--rhs", rhs, "-o", output, "--device", device)
    a, b, x = sp.load_npz(path), np.load(rhs), np.load(output)
    assert facts["converged"]
    assert facts["backward_error"] <= 1e-6
    assert backward_error(a, x, b) <= 1e-6
    # That one's pressure has a free constant, so only its velocities are determined.
    unknowns = slice(8450 if path.stem == "fasp4ns_stokes" else None)
    gap = error(x[unknowns], sla.splu(a.tocsc()).solve(b)[unknowns])
    print(f"{path.stem} differs by {gap:.1e}")
    assert gap < 1e-5
