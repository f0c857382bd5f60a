"""Algebraic multigrid: that it converges quickly to the right x, and what it refuses."""

import numpy as np
import pytest
import scaled_systems as scaled
import scipy.io
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import warpla
from conftest import REAL_GPU
from elliptic_systems import diffusion, elasticity, poor_elements, rigid_modes
from scaled_systems import laplacian
from test_command import report, run

COARSENINGS = ["classical", "aggregation"]


@pytest.fixture
def fast(device):
    """A device that is not the slow host shim. The Rust suite runs each kernel on that."""
    if device != "cpu" and not REAL_GPU:
        pytest.skip("needs a real GPU: run scripts/test-gpu")
    return device


def amg(**options):
    return {"type": "amg", **options}


def error(found, expected):
    return abs(found - expected).max() / abs(expected).max()


def solved(a, device, most_steps, preconditioner="amg", accuracy=1e-5, **options):
    """Solves for a random b, and compares with SuperLU."""
    b = np.random.default_rng(1).random(a.shape[0]).astype(a.dtype)
    result = warpla.solve(a, b, preconditioner=preconditioner, device=device, **options)
    wide = np.promote_types(a.dtype, np.float64)
    assert error(result.x, sla.spsolve(sp.csc_array(a, dtype=wide), b.astype(wide))) < accuracy
    assert result.iterations <= most_steps
    assert len(result.path) == 1
    return result


def levels(result):
    return result.summary["preconditioner"]


@pytest.mark.parametrize("coarsening", COARSENINGS)
def test_both_devices_build_the_same_levels_and_cycle(device, coarsening):
    a = diffusion(18, 20)
    r = np.random.default_rng(0).normal(size=360)
    ours, on_cpu = (
        warpla.amg(a, coarsening=coarsening, coarse_size=20, device=it) for it in (device, "cpu")
    )
    assert ours.summary["levels"] >= 3
    assert ours.summary["level_nnz"] == on_cpu.summary["level_nnz"]
    assert error(ours @ r, on_cpu @ r) < 1e-4


@pytest.mark.parametrize(
    "options",
    [
        {"coarsening": "classical"},
        {"coarsening": "aggregation", "degree": 3},
        {"smoother": "jacobi"},
        {"smoother": "ilu", "coarse_solver": "ilu"},
        {"smoother": {"type": "chebyshev", "degree": 2}},
    ],
)
def test_the_cycle_is_symmetric_and_a_contraction(fast, options):
    a = diffusion(15, 16)
    inverse = warpla.amg(a, precision="full", coarse_size=20, device=fast, **options) @ np.eye(240)
    assert error(inverse, inverse.T) < 1e-12
    eigenvalues = np.linalg.eigvals(inverse @ a).real
    assert 0.005 < eigenvalues.min() <= eigenvalues.max() < 1.5


@pytest.mark.parametrize("coarsening", COARSENINGS)
@pytest.mark.parametrize(("small", "large"), [((100, 100), (283, 283)), ((22,) * 3, (44,) * 3)])
def test_steps_hardly_grow_with_eight_times_the_rows(fast, coarsening, small, large):
    def steps(sides):
        a = laplacian(*sides)
        x = np.random.default_rng(0).random(a.shape[0])
        result = warpla.solve(a, a @ x, preconditioner=amg(coarsening=coarsening), device=fast)
        assert error(result.x, x) < 1e-5
        return result.iterations

    assert steps(large) <= min(1.3 * steps(small), 20)


@pytest.mark.parametrize(
    ("build", "most_steps"),
    [
        (lambda: diffusion(20, 20, 20, contrast=3), 25),
        (lambda: diffusion(5000), 25),
        (lambda: sp.kronsum(laplacian(80), 1e-4 * laplacian(80)), 20),
        (lambda: poor_elements(70, 70), 45),
        (lambda: poor_elements(15, 15, 15), 80),
        (lambda: warpla.gallery("convection2d:90:1", device="cpu").to_scipy(), 25),
        (lambda: warpla.gallery("convection2d:90:1000", device="cpu").to_scipy(), 35),
        (lambda: warpla.gallery("convection3d:18:10", device="cpu").to_scipy(), 20),
        (lambda: -diffusion(70, 70), 20),
        (lambda: 1e-150 * diffusion(70, 70), 25),
        (lambda: 1e150 * diffusion(70, 70), 25),
        (lambda: diffusion(70, 70) + 0.01j * sp.eye_array(4900), 20),
        (lambda: (1 - 2j) * diffusion(70, 70), 20),
        (lambda: 1e40 * (1 + 1j) * laplacian(30, 30), 20),
    ],
)
def test_hard_scalar_problems(fast, build, most_steps):
    solved(build(), fast, most_steps)


@pytest.mark.parametrize("coarsening", COARSENINGS)
@pytest.mark.parametrize("dtype", [np.float32, np.complex64, np.complex128])
def test_each_scalar_type(fast, coarsening, dtype):
    a = laplacian(40, 40).astype(dtype)
    if np.dtype(dtype).kind == "c":
        twist = sp.eye_array(1600, k=1) - sp.eye_array(1600, k=-1)
        a = (a + 1e-3j * twist).astype(dtype)
    result = solved(a, fast, 20, amg(coarsening=coarsening), accuracy=1e-3)
    assert (result.x.dtype, result.method) == (dtype, "cg")


@pytest.mark.parametrize("coarsening", COARSENINGS)
@pytest.mark.parametrize(
    ("system", "scale"),
    [
        (scaled.penalty, 1e12),
        (scaled.penalty, 1e30),
        (scaled.identity_rows, 1e-13),
        (scaled.identity_rows, 2e11),
        (scaled.two_bodies, 1e-12),
        (scaled.scaled_rows, 9),
        (scaled.heated_spot, 1e10),
    ],
)
def test_rows_in_any_units(fast, coarsening, system, scale):
    a, b, x = system(50, scale)
    result = warpla.solve(a, b, preconditioner=amg(coarsening=coarsening), device=fast)
    assert error(result.x, x) < 1e-5
    assert result.iterations < 70


def test_a_matrix_without_strong_connections_is_only_smoothed(fast):
    result = solved(laplacian(27_000) + 24 * sp.eye_array(27_000), fast, 12)
    assert levels(result)["level_rows"] == [27_000]
    assert levels(result)["coarse_solver"] == {"type": "none"}


@pytest.mark.parametrize("coarsening", COARSENINGS)
def test_lone_rows_reach_no_coarse_level(fast, coarsening):
    a = sp.block_diag([laplacian(100, 100), sp.eye_array(100_000)], "csr")
    result = solved(a, fast, 20, amg(coarsening=coarsening))
    assert levels(result)["level_rows"][1] <= 5000


def test_an_indefinite_matrix_is_solved_or_fails_with_finite_numbers(fast):
    random = np.random.default_rng(0)
    beside = random.random(9999)
    a = sp.diags_array([beside, random.random(10_000), beside], offsets=[-1, 0, 1])
    b = random.random(10_000)
    result = warpla.solve(a, b, preconditioner="amg", check=False, maxiter=500, device=fast)
    assert np.isfinite(result.x).all()
    assert result.converged == (np.linalg.norm(b - a @ result.x) <= 1e-8 * np.linalg.norm(b))


@pytest.mark.parametrize("coarsening", COARSENINGS)
@pytest.mark.parametrize(("dtype", "accuracy"), [(np.float32, 2e-2), (np.float64, 1e-5)])
def test_floating_parts_with_balanced_loads(fast, coarsening, dtype, accuracy):
    sides = [(60, 60), (2, 1), (25, 9), (3, 3), (1, 1), (8, 8, 8)]
    parts = [diffusion(*own, contrast=0.5, insulated=True) for own in sides]
    a = sp.block_diag(parts, "csr")
    x = np.cos(np.arange(a.shape[0]) / 700) + np.random.default_rng(0).random(a.shape[0])
    result = warpla.solve(
        a.astype(dtype),
        (a @ x).astype(dtype),
        preconditioner=amg(coarsening=coarsening),
        device=fast,
    )
    assert result.iterations < 35
    for difference in np.split(result.x - x, np.cumsum([np.prod(own) for own in sides])[:-1]):
        assert np.ptp(difference) < accuracy


@pytest.mark.parametrize("preconditioner", ["auto", "amg"])
def test_a_slight_imbalance_does_not_make_x_grow(fast, preconditioner):
    a = laplacian(220, 220, insulated=True)
    b = np.random.default_rng(0).normal(size=a.shape[0])
    b += 2e-10 - b.mean()
    result = warpla.solve(a, b, preconditioner=preconditioner, device=fast)
    assert (result.preconditioner, result.limited_by_rounding) == ("amg", False)
    assert np.linalg.norm(b - a @ result.x) <= 1e-8 * np.linalg.norm(b)
    assert abs(result.x).max() < 1e3


@pytest.mark.parametrize("size", [1e-100, 1e100])
def test_vectors_of_any_size(fast, size):
    m = warpla.amg(laplacian(30, 30), device=fast)
    r = np.ones(900)
    assert error(m @ (size * r) / size, m @ r) < 1e-4


def test_an_unbalanced_load_on_a_floating_part_is_named(fast):
    a = laplacian(20, 20, 20, insulated=True)
    with pytest.raises(warpla.ConvergenceError, match="seems singular"):
        warpla.solve(a, np.ones(8000), preconditioner="amg", device=fast)


def test_a_saddle_point_is_refused(device):
    a, b, _ = scaled.interior_point(6)
    with pytest.raises(warpla.ZeroPivotError, match=r"row 60 .* field split"):
        warpla.solve(a, b, preconditioner="amg", device=device)


@pytest.mark.parametrize("coarsening", COARSENINGS)
def test_dense_rows_do_not_fill_the_coarse_levels(fast, coarsening):
    links = sp.csr_array(np.full((2, 6400), 1e-3))
    grid = laplacian(80, 80) + 2e-3 * sp.eye_array(6400)
    a = sp.block_array([[grid, -links.T], [-links, 6.5 * sp.eye_array(2)]], format="csr")
    result = solved(a, fast, 25, amg(coarsening=coarsening))
    assert levels(result)["operator_complexity"] < 2.5


@pytest.mark.parametrize("coarsening", COARSENINGS)
def test_a_random_graph_is_not_coarsened_into_a_dense_one(fast, coarsening):
    links = sp.random_array((3000, 3000), density=0.002, rng=np.random.default_rng(0))
    a = sp.diags_array((links + links.T).sum(axis=1) + 1e-2) - links - links.T
    result = solved(a.tocsr(), fast, 40, amg(coarsening=coarsening))
    assert levels(result)["operator_complexity"] <= 6


@pytest.mark.parametrize("sides", [(150, 12), (40, 6, 6)])
def test_rigid_body_modes_make_a_beam_easy(fast, sides):
    a, points = elasticity(*sides)
    by_points = solved(a, fast, 45, coordinates=points + 1e6)
    by_vectors = solved(a, fast, 45, near_nullspace=rigid_modes(points))
    without = solved(a, fast, 1000)
    assert abs(by_points.iterations - by_vectors.iterations) <= 2
    assert without.iterations > 1.5 * by_points.iterations
    assert levels(without)["block_size"] == levels(without)["modes"] == len(sides)
    assert levels(by_points)["modes"] == 3 * (len(sides) - 1)

    b = np.random.default_rng(1).random(a.shape[0])
    assert np.array_equal(warpla.solve(a, b, **by_points.config, device=fast).x, by_points.x)


def test_supports_as_identity_rows_in_single_directions(fast):
    a, points = elasticity(30, 5, 5, clamped=False)
    is_held = (points == 0).ravel()
    free = sp.diags_array(1.0 * ~is_held)
    solved((free @ a @ free + sp.diags_array(1.0 * is_held)).tocsr(), fast, 45, coordinates=points)


def test_a_free_body_under_balanced_forces(fast):
    a, points = elasticity(20, 6, 6, clamped=False)
    x = np.random.default_rng(0).normal(size=a.shape[0])
    result = warpla.solve(a, a @ x, preconditioner="amg", coordinates=points, device=fast)
    modes = rigid_modes(points)
    difference = result.x - x
    assert abs(difference - modes @ np.linalg.lstsq(modes, difference)[0]).max() < 1e-5
    assert result.iterations < 45


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 6])
def test_the_block_size_is_found_from_the_pattern(size):
    a = sp.kron(laplacian(12, 10), np.eye(size) + 0.1, "csr")
    assert warpla.amg(a, device="cpu").summary["block_size"] == size
    assert warpla.amg(a, block_size=1, device="cpu").summary["block_size"] == 1


@pytest.mark.parametrize("coarsening", COARSENINGS)
def test_new_values_keep_the_coarsening(fast, coarsening):
    a = diffusion(70, 70)
    later = (1e3 * diffusion(70, 70, contrast=1.2) + sp.eye_array(4900)).tocsr()
    m = warpla.amg(a, coarsening=coarsening, device=fast)
    before = m.summary["level_nnz"]
    m.refactor(later)
    assert m.summary["level_nnz"] == before
    solved(later, fast, 30, m)

    solver = warpla.Solver(a, preconditioner=amg(coarsening=coarsening), device=fast)
    solver.update(later)
    result = solver.solve(later @ np.ones(4900))
    assert error(result.x, np.ones(4900)) < 1e-6
    assert levels(result)["level_nnz"] == before

    m.refactor(1e100 * a)
    assert m.summary["precision"] == "full"
    with pytest.raises(warpla.InputError, match="another pattern"):
        m.refactor(diffusion(49, 100))
    solved(1e100 * a, fast, 30, m)


@pytest.mark.parametrize("coarsening", COARSENINGS)
@pytest.mark.parametrize("twist", [0, 0.02, 0.02j])
def test_a_refactored_cycle_equals_a_new_one(fast, coarsening, twist):
    """A multiple of a matrix has the same interpolation. Only the real twist is not Hermitian."""
    a = diffusion(30, 30, contrast=0.3)
    a = (a + twist * (sp.tril(a) - sp.triu(a))).tocsr()
    r = np.ones(900)
    m = warpla.amg(a, coarsening=coarsening, precision="full", coarse_size=20, device=fast)
    expected = m @ r
    for factor in 3, 0.5:
        m.refactor(factor * a)
        assert error(factor * (m @ r), expected) < 1e-10


def test_a_growing_time_step_gets_its_levels(fast):
    a = laplacian(60, 60)
    m = warpla.amg(a + 100 * sp.eye_array(3600), device=fast)
    assert m.summary["levels"] == 1
    m.refactor(a)
    solved(a, fast, 20, m)


def test_auto_leaves_multigrid_for_new_values_that_it_cannot_take():
    a = laplacian(150, 150)
    solver = warpla.Solver(a, device="cpu")
    a[5, 5] = 0
    solver.update(a)
    result = solver.solve(a @ np.ones(22_500))
    assert result.preconditioner == "direct"
    assert error(result.x, np.ones(22_500)) < 1e-4


def test_an_update_keeps_the_coordinates_for_other_types_and_transposes(fast):
    a, points = elasticity(60, 10)
    solver = warpla.Solver(a, preconditioner="amg", coordinates=points, device=fast)
    solver.update(2 * a)
    b = np.ones(a.shape[0])
    for result in solver.solve(1j * b), solver.solve(b, trans="T"):
        assert levels(result)["modes"] == 3


def test_it_owns_what_it_keeps(fast):
    a = diffusion(30, 30)
    r = np.ones(900)
    for precision in "single", "full":
        given = a.copy()
        m = warpla.amg(given, precision=precision, smoother="chebyshev", device=fast)
        before = m @ r
        given.data[:] = np.nan
        given.indices[:] = 0
        assert np.array_equal(m @ r, before)


def test_several_right_hand_sides_share_a_cycle(fast):
    a, points = elasticity(20, 6, 6)
    m = warpla.amg(a, coordinates=points, device=fast)
    x = np.random.default_rng(0).random((a.shape[0], 7))
    assert error(m @ x, np.stack([m @ column for column in x.T], axis=1)) < 1e-3
    assert error(warpla.solve(a, a @ x, preconditioner=m).x, x) < 1e-4


def test_two_runs_agree_to_the_bit(fast):
    for a, hints in (poor_elements(25, 25, 25), {}), (elasticity(30, 9, 9)[0], {"block_size": 3}):
        r = np.ones(a.shape[0])
        first, second = (warpla.amg(a, device=fast, **hints) @ r for _ in range(2))
        assert first.tobytes() == second.tobytes()


@pytest.mark.parametrize("n", [0, 1, 2])
def test_the_smallest_matrices(device, n):
    a = sp.csr_array(np.eye(n) + 1)
    result = warpla.solve(a, a @ np.ones(n), preconditioner="amg", device=device)
    assert np.allclose(result.x, 1)


def test_a_hierarchy_past_the_budget_says_what_to_change():
    with pytest.raises(warpla.OutOfMemoryError, match=r"budget of 100000 bytes.*aggregation"):
        warpla.amg(diffusion(60, 60), memory_budget=100_000, device="cpu")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"coordinates": np.zeros((7, 3))}, "7 nodes, but the matrix has 12 rows"),
        ({"coordinates": np.zeros((3, 4))}, "2 or 3 columns"),
        ({"coordinates": np.full((4, 3), np.nan)}, "coordinates holds NaN"),
        ({"coordinates": np.zeros((4, 3)), "block_size": 2}, "give each node 3 rows"),
        ({"coordinates": np.zeros((4, 3)), "near_nullspace": np.ones(12)}, "not both"),
        ({"near_nullspace": np.ones((11, 2))}, "11 rows, but the matrix has 12"),
        ({"near_nullspace": np.ones((12, 1), complex)}, "must be real"),
        ({"block_size": 5}, "blocks of 5"),
        ({"threshold": 1}, "threshold must be"),
        ({"degree": 0}, "degree must be"),
        ({"coarse_size": 1000}, "name a coarse_solver"),
        ({"coarsening": "smoothed"}, "choose from auto, classical, aggregation"),
        ({"smoother": {"type": "chebyshev", "degre": 2}}, r"smoother\.degre.*'degree'"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((warpla.InputError, warpla.InputTypeError), match=message):
        warpla.amg(laplacian(12), device="cpu", **options)


@pytest.mark.parametrize(
    ("build", "first"),
    [
        (lambda: laplacian(300, 300), "amg"),
        (lambda: diffusion(45, 45, 45, contrast=4), "amg"),
        (lambda: elasticity(120, 100)[0], "amg"),
        (lambda: laplacian(30, 30, 30), "ilu"),
        (lambda: laplacian(300, 300) + 0.1 * sp.eye_array(90_000), "ilu"),
        (lambda: laplacian(100, 100), "ilu"),
    ],
)
def test_auto_takes_multigrid_where_it_pays(fast, build, first):
    a = build()
    x = np.random.default_rng(0).random(a.shape[0])
    result = warpla.solve(a, a @ x, device=fast)
    assert [attempt.preconditioner for attempt in result.path] == [first]
    assert error(result.x, x) < 1e-3
    assert np.array_equal(warpla.solve(a, a @ x, **result.config, device=fast).x, result.x)


def test_auto_does_without_multigrid_if_memory_is_short():
    a = laplacian(150, 150)
    assert warpla.solve(a, np.ones(22_500), device="cpu").preconditioner == "amg"
    result = warpla.solve(a, np.ones(22_500), memory_budget=10_000, device="cpu")
    assert result.preconditioner == "ilu"


def test_the_command_takes_coordinates_and_shows_the_levels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    a, points = elasticity(20, 4, 4)
    scipy.io.mmwrite("A.mtx", a)
    np.save("points.npy", points)
    np.savetxt("points.csv", points.round(), "%d", ",", header="x,y,z", comments="")
    np.savetxt("modes.txt", rigid_modes(points))
    common = ["solve", "A.mtx", "--preconditioner", "amg", "--device", "cpu"]
    for flag, name in [
        ("--coordinates", "points.npy"),
        ("--coordinates", "points.csv"),
        ("--near-nullspace", "modes.txt"),
    ]:
        found = report(*common, flag, name, "-o", "x.npy")["summary"]["preconditioner"]
        assert (found["modes"], found["block_size"]) == (6, 3)
        assert error(np.load("x.npy"), np.ones(a.shape[0])) < 1e-5
    assert "operator complexity 1." in run(*common).stdout
    refusal = run(*common, "--coordinates", "points.npy", "-o", "points.npy")
    assert refusal.returncode != 0
    assert "--coordinates" in refusal.stderr
