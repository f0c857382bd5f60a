"""When the adapters keep a set-up, refactor it, or set up afresh."""

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import warpla
from adjoint_systems import disagreement, like, matrix
from adjoint_systems import work as work
from warpla._keywords import Keywords
from warpla._reuse import SolverCache
from warpla._snapshots import Copies, Snapshot


@pytest.fixture
def solve():
    """Solves through one cache, and checks the solution against SciPy's."""
    cache, copies = SolverCache(), Copies()

    def solve(a, is_adjoint=False, **options):
        snapshot, b = Snapshot.of(a, copies), like(a, 1, a.shape[:1])
        keywords = Keywords.of({"rtol": 1e-12} | options)
        result = cache.solve(snapshot, snapshot.entries, keywords, b, None, is_adjoint)
        expected = sla.spsolve(sp.csc_array(a.conj().T if is_adjoint else a), b)
        assert disagreement(result.x, expected) < 1e-8
        return result

    return solve


def test_matrices_that_take_turns_get_a_set_up_each(solve, work):
    a = matrix("nonsymmetric")
    for _ in range(3):
        for factor in 1, 2, 3:
            solve(factor * a)
    work.clear()
    for factor in 1, 2, 3:
        solve(factor * a)
    assert work == {"N": 3}


def test_more_matrices_than_the_cache_holds_are_refactored(solve, work):
    a = matrix("nonsymmetric")
    for factor in [*range(1, 7), *range(6, 0, -1)] * 3:
        solve(factor * a)
    assert work["set-ups"] <= 4


def test_another_pattern_with_as_many_entries_is_set_up_afresh(solve, work):
    a = sp.csr_array(sp.triu(matrix("nonsymmetric")))
    for each in a, sp.csr_array(a.T), a:
        solve(each)
    assert work == {"set-ups": 2, "N": 3}


def test_only_the_options_of_the_set_up_call_for_a_new_one(solve, work):
    a = matrix("symmetric")
    preconditioner, modes = {"type": "amg"}, np.ones((9, 1))
    solve(a, preconditioner=preconditioner, near_nullspace=modes)
    solve(a, preconditioner={"type": "amg"}, near_nullspace=modes.copy(), rtol=1e-11)
    assert work["set-ups"] == 1
    modes[0] = 2
    solve(a, preconditioner=preconditioner, near_nullspace=modes)
    assert work["set-ups"] == 2
    preconditioner["type"] = "jacobi"
    assert solve(a, preconditioner=preconditioner, near_nullspace=modes).preconditioner == "jacobi"


@pytest.mark.parametrize("method", ["auto", "cg"])
def test_a_matrix_that_is_only_nearly_hermitian_is_not_its_own_adjoint(solve, work, method):
    a = matrix("hermitian")
    solve(a, method=method)
    a.data[1] += 1e-6
    solve(a, is_adjoint=True, method=method)
    solve(a, method=method)
    solve(a, is_adjoint=True, method=method)
    assert work == {"set-ups": 1, "updates": 1, "N": 2, "H": 2}


def anisotropic(ratio):
    line = sp.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(60, 60))
    return sp.csr_array(sp.kronsum(line, ratio * line))


def test_multigrid_is_set_up_afresh_once_its_coarsening_is_out_of_date(solve, work):
    steps = [solve(anisotropic(it), preconditioner="amg").iterations for it in (1e-3, 1e3, 2e3)]
    assert steps[1] > 3 * max(steps[0], steps[2])
    assert (work["set-ups"], work["updates"]) == (2, 1)


def test_a_refactored_set_up_that_fails_gives_way_to_a_new_one(solve, work):
    for ratio in 1e-3, 1e3:
        solve(anisotropic(ratio), preconditioner="amg", maxiter=40)
    assert (work["set-ups"], work["updates"]) == (2, 1)


def test_bad_values_leave_the_set_up_as_it_was(solve, work):
    a = matrix("nonsymmetric")
    solve(a)
    with pytest.raises(warpla.InputError, match="NaN"):
        solve(a * np.nan)
    solve(a)
    assert work == {"set-ups": 1, "N": 2}
