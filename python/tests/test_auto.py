"""The automatic choices, and solvers that follow new values."""

import numpy as np
import pytest
import scipy.sparse as sp
import warpla


def problem(name):
    return warpla.gallery(name, device="cpu").to_scipy()


def residual(a, x, b):
    return np.linalg.norm(b - a @ x) / np.linalg.norm(b)


@pytest.fixture
def hard():
    """Waves with a drift: indefinite, nonsymmetric and hopeless for ILU(0)."""
    a = problem("convection2d:20:0.1") - 3 * sp.eye_array(400) + 0.1 * sp.eye_array(400, k=2)
    return a.tocsr(), np.random.default_rng(2).random(400)


def slow_to_iterate_on():
    """Waves in a third of a plate. Most rows are dominant, so `auto` starts with ILU(0)."""
    a = problem("poisson2d:45") - sp.diags_array(1.1 * (np.arange(2025) < 700))
    return a.tocsr(), np.random.default_rng(2).random(2025)


def test_auto_climbs_and_tells_its_path(device):
    a, b = slow_to_iterate_on()
    solver = warpla.Solver(a, device=device)
    result = solver.solve(b)
    first, last = result.path
    assert (first.preconditioner, first.reason) == ("ilu", "stagnation")
    assert (last.method, last.iterations) == ("direct", 1)
    assert "predicted to be quicker" in last.why == result.summary["why"]
    assert first.iterations + last.iterations == result.iterations == len(result.history) - 1
    assert residual(a, result.x, b) <= 1e-8
    assert [attempt.method for attempt in solver.solve(b).path] == ["direct"]


def test_small_hard_systems_go_direct_at_once_and_easy_ones_do_not(device, hard):
    (only,) = warpla.solve(*hard, device=device).path
    assert (only.method, only.why.startswith("the matrix is hard")) == ("direct", True)
    (only,) = warpla.solve(problem("poisson2d:10"), np.ones(100), device=device).path
    assert (only.method, only.preconditioner) == ("cg", "ilu")


def test_factors_of_earlier_values_are_renewed_or_blamed(hard):
    a, b = hard
    later = a.copy()
    later.data *= np.random.default_rng(0).uniform(0.5, 2, a.nnz)
    solver, named = warpla.Solver(a), warpla.Solver(a, method="direct")
    for each in solver, named:
        each.update(later, refactor=False)
    result = solver.solve(b)
    assert [attempt.method for attempt in result.path] == ["direct", "direct"]
    assert residual(later, result.x, b) <= 1e-8
    with pytest.raises(warpla.ConvergenceError, match="earlier values"):
        named.solve(b)


def test_many_right_hand_sides_repay_the_factors():
    a = problem("poisson2d:100")
    x = np.random.default_rng(0).random((10_000, 40))
    assert warpla.solve(a, a @ x[:, 0], rtol=1e-3, device="cpu").preconditioner == "ilu"
    many = warpla.solve(a, a @ x, rtol=1e-3, device="cpu")
    assert many.summary["type"] == "direct"
    assert abs(many.x[:, -1] - x[:, -1]).max() < 1e-10


def test_a_dense_row_gets_jacobi(device):
    star = sp.lil_array((1500, 1500))
    star[0, 1:] = star[1:, 0] = -1
    a = sp.csr_array(star + sp.diags_array(1 - star.sum(axis=1)))
    result = warpla.solve(a, a @ np.arange(1500.0), device=device)
    assert [attempt.preconditioner for attempt in result.path] == ["jacobi"]
    assert abs(result.x - np.arange(1500)).max() < 1e-3


def test_what_is_named_is_never_swapped(hard):
    def tried(**options):
        return {
            (step.method, step.preconditioner)
            for step in warpla.solve(*hard, check=False, **options).path
        }

    assert tried(method="bicgstab") == {("bicgstab", "ilu"), ("bicgstab", "direct")}
    assert tried(preconditioner="ilu") == {("bicgstab", "ilu"), ("gmres", "ilu")}
    assert tried(method="gmres", preconditioner="ilu") == {("gmres", "ilu")}


def test_a_slow_method_keeps_going_when_there_is_nothing_stronger():
    result = warpla.solve(problem("poisson1d:2000"), np.ones(2000), preconditioner=None)
    assert [(attempt.method, attempt.iterations) for attempt in result.path] == [("cg", 1000)]


def test_auto_stays_within_its_limits(hard):
    with pytest.raises(warpla.ConvergenceError, match="too much memory") as failure:
        warpla.solve(*hard, memory_budget=10_000)
    assert {attempt.preconditioner for attempt in failure.value.result.path} == {"ilu"}
    limited = warpla.solve(*hard, maxiter=50, memory_budget=10_000, check=False)
    assert (limited.reason, limited.iterations) == ("maxiter", 50)


def test_a_singular_system_is_solved_just_if_it_is_consistent():
    random = np.random.default_rng(3)
    thin = sp.random_array(
        (300, 200), density=0.015, rng=random, data_sampler=random.standard_normal
    )
    a = sp.csr_array(thin @ sp.random_array((200, 300), density=0.015, rng=random))
    b = a @ random.random(300)
    assert residual(a, warpla.solve(a, b).x, b) <= 1e-8
    with pytest.raises(warpla.ConvergenceError, match="singular and b inconsistent"):
        warpla.solve(a, random.random(300))


@pytest.mark.parametrize("preconditioner", ["auto", "jacobi", "ilut", None, {"levels": 1}])
def test_update_matches_a_new_solver(device, preconditioner):
    def solver(a):
        built = isinstance(preconditioner, dict) and warpla.ilu(a, device=device, **preconditioner)
        return warpla.Solver(a, preconditioner=built or preconditioner, device=device)

    b, reused = np.ones(100), solver(problem("poisson2d:10"))
    for name in "diffusion2d:10", "convection2d:10", "diffusion2d:10:0.5":
        a = problem(name)
        reused.update(a)
        expected, kept = solver(a).solve(b), a.copy()
        a.data[:] = np.nan
        result = reused.solve(b)
        assert (result.method, result.iterations) == (expected.method, expected.iterations)
        assert residual(kept, result.x, b) <= 1e-8

    with pytest.raises(ValueError, match="another pattern"):
        reused.update(sp.eye_array(100))
    assert residual(kept, reused.solve(b).x, b) <= 1e-8


def test_update_can_keep_the_factors_or_follow_the_callers(device):
    a, later, b = problem("poisson2d:8"), problem("diffusion2d:8"), np.ones(64)
    exact = warpla.ilu(a, levels=64, device=device)
    solver, before = warpla.Solver(a, preconditioner=exact), exact @ b
    solver.update(later)
    assert solver.solve(b).iterations == 1
    assert (exact @ b == before).all()
    solver.update(a, refactor=False)
    assert solver.solve(b).iterations > 1
    exact.refactor(a)
    solver.update(a, refactor=False)
    assert solver.solve(b).iterations == 1


def test_update_can_keep_the_factors_where_two_colours_suffice(device):
    size = 460 if device == "cpu" else 10  # On the CPU, colours start at a million entries.
    a, later = problem(f"poisson2d:{size}"), problem(f"diffusion2d:{size}")

    def first_steps(solver):
        return solver.solve(np.ones(size**2), maxiter=5, check=False).history

    old_factors = warpla.ilu(a, ordering="multicolor", device=device)
    solver = warpla.Solver(a, preconditioner="ilu", device=device)
    for _ in range(2):
        solver.update(later, refactor=False)
        expected = first_steps(warpla.Solver(later, preconditioner=old_factors, device=device))
        assert first_steps(solver) == pytest.approx(expected)
    solver.update(later)
    fresh = warpla.Solver(later, preconditioner="ilu", device=device)
    assert first_steps(solver) == pytest.approx(first_steps(fresh))


@pytest.mark.parametrize(("contrast", "expected"), [(1, "ilu"), (1e4, "amg")])
def test_jumps_that_few_rows_show_still_lead_to_multigrid(contrast, expected):
    side = 64
    pattern = warpla.gallery(f"poisson3d:{side}", device="cpu").to_scipy()
    rows, columns = sp.triu(pattern, 1).nonzero()
    is_stiff = (np.indices((side,) * 3) // 16).sum(0).ravel() % 2 == 1
    own = np.where(is_stiff, contrast, 1.0)
    upper = sp.csr_array((2 / (1 / own[rows] + 1 / own[columns]), (rows, columns)), pattern.shape)
    couplings = upper + upper.T
    walls = own * (6 - np.diff(couplings.indptr))
    a = sp.csr_array(sp.diags_array(couplings.sum(1) + walls) - couplings)
    x = np.random.default_rng(0).random(side**3)
    result = warpla.solve(a, a @ x, rtol=1e-12, device="cpu")
    assert result.path[0].preconditioner == expected
    assert abs(result.x - x).max() < 1e-5
