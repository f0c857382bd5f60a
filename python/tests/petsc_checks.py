"""A petsc4py program that knows nothing of warpla, and checks the KSP that its options choose.

test_petsc.py runs it with each adapter, in PETSc's own Python, which may have neither SciPy nor
pytest. Answers are compared with NumPy's dense solves.
"""

import json
import sys
import tempfile
import weakref
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import petsc4py
from numpy.testing import assert_allclose, assert_array_equal

petsc4py.init(sys.argv)
from petsc4py import PETSc  # noqa: E402

Reason = PETSc.KSP.ConvergedReason
OPTIONS = PETSc.Options()
#: The options that choose the adapter.
ADAPTER = {name: value for name, value in OPTIONS.getAll().items() if name.startswith("ksp_")}
RANK = PETSc.COMM_WORLD.rank
IS_COMPLEX = np.dtype(PETSc.ScalarType).kind == "c"


def laplacian(side, ends=2.0):
    """On a square. With `ends` of 1, nothing holds it."""
    line = 2 * np.eye(side) - np.eye(side, k=1) - np.eye(side, k=-1)
    line[0, 0] = line[-1, -1] = ends
    return np.kron(line, np.eye(side)) + np.kron(np.eye(side), line)


def random(*shape, seed=0):
    real, imaginary = np.random.default_rng(seed).uniform(-1, 1, (2, *shape))
    return real + 1j * imaginary if IS_COMPLEX else real


SYMMETRIC = laplacian(12)
ROWS = len(SYMMETRIC)
GENERAL = SYMMETRIC * (1 + random(ROWS, ROWS) / 4) + np.eye(ROWS)
HERMITIAN = (GENERAL + GENERAL.conj().T) / 2
B = random(ROWS, seed=1)


def fill(a, dense):
    for row in range(*a.getOwnershipRange()):
        (columns,) = np.nonzero(dense[row])
        a.setValues(row, columns.astype(PETSc.IntType), dense[row, columns])
    a.assemble()
    return a


def matrix(dense, kind="aij", block_size=1, own=None):
    size = PETSc.DECIDE if own is None else own, len(dense)
    a = PETSc.Mat().create()
    a.setSizes((size, size), block_size)
    a.setType(kind)
    a.setUp()
    a.setOption(PETSc.Mat.Option.NEW_NONZERO_ALLOCATION_ERR, False)
    if kind == "sbaij":
        a.setOption(PETSc.Mat.Option.IGNORE_LOWER_TRIANGULAR, True)
    return fill(a, dense)


def vector(a, whole):
    x = a.createVecLeft()
    x.setArray(whole[slice(*x.getOwnershipRange())])
    return x


def gathered(x):
    scatter, whole = PETSc.Scatter.toAll(x)
    scatter.scatter(x, whole)
    return whole.array_r.copy()


@contextmanager
def options(**given):
    for name, value in given.items():
        OPTIONS[name] = value
    try:
        yield
    finally:
        for name in given:
            del OPTIONS[name]


def solver(a, p=None, **given):
    ksp = PETSc.KSP().create()
    ksp.setOperators(a, p)
    ksp.setTolerances(rtol=1e-11)
    with options(**given):
        ksp.setFromOptions()
    return ksp


def solve(ksp, b=B, x0=None, how="solve"):
    a = ksp.getOperators()[0]
    # Without the flag, whatever x holds must be ignored.
    x = vector(a, np.full(len(b), 1e9) if x0 is None else x0)
    ksp.setInitialGuessNonzero(x0 is not None)
    getattr(ksp, how)(vector(a, b), x)
    return gathered(x)


def assert_solves(ksp, dense, b=B, **how):
    assert_allclose(solve(ksp, b, **how), np.linalg.solve(dense, b), rtol=0, atol=1e-8)
    assert ksp.reason == Reason.CONVERGED_RTOL, ksp.reason


def view_of(ksp):
    """What -ksp_view shows, on rank 0."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "view")
        viewer = PETSc.Viewer().createASCII(str(path))
        ksp.view(viewer)
        viewer.destroy()
        return path.read_text() if RANK == 0 else None


def assert_shows(ksp, *lines):
    view = view_of(ksp)
    assert view is None or all(line in view for line in lines), view


@contextmanager
def refusal(message):
    try:
        yield
    except Exception as error:
        # PETSc keeps the message of an error that all ranks have raised only on rank 0.
        text = f"{error}\n{error.__cause__}"
        assert RANK > 0 or message in text, text
    else:
        raise AssertionError(f"nothing was refused with: {message}")


def check_matrix_types():
    for kind, block_size, dense in [
        ("aij", 1, GENERAL),
        ("aij", 3, GENERAL),
        ("baij", 2, GENERAL),
        ("sbaij", 1, HERMITIAN),
        ("sbaij", 1, GENERAL + GENERAL.T),
        ("sbaij", 4, SYMMETRIC),
        ("dense", 1, GENERAL),
    ]:
        a = matrix(dense, kind, block_size)
        if dense is HERMITIAN:
            a.setOption(PETSc.Mat.Option.HERMITIAN, True)
        ksp = solver(a)
        assert_solves(ksp, dense)
        assert_shows(ksp, *[f"block_size: {block_size}"] * (block_size > 1))
        assert a.getType()[3:] == kind
        a.shift(1)
        assert_solves(ksp, dense + np.eye(ROWS))


def check_an_unassembled_sum_of_subdomains():
    # Each rank holds an equal share of every entry.
    everything = PETSc.LGMap().create(np.arange(ROWS, dtype=PETSc.IntType))
    a = PETSc.Mat().create()
    a.setSizes(ROWS)
    a.setType("is")
    a.setLGMap(everything, everything)
    a.getISLocalMat().setUp()
    for row, values in enumerate(GENERAL / PETSc.COMM_WORLD.size):
        columns = np.flatnonzero(values).astype(PETSc.IntType)
        a.setValuesLocal(row, columns, values[columns], PETSc.InsertMode.ADD_VALUES)
    a.assemble()
    assert_solves(solver(a), GENERAL)


def check_a_rank_without_rows():
    a = matrix(GENERAL, own=ROWS if RANK == 0 else 0)
    a.setNearNullSpace(PETSc.NullSpace().create(constant=True))
    assert_solves(solver(a), GENERAL, x0=B)


def check_tolerances():
    ksp = solver(matrix(SYMMETRIC), ksp_warpla_preconditioner="jacobi")
    size = np.linalg.norm(B)
    ksp.setConvergenceHistory(reset=True)
    for rtol, atol, max_it, reason in [
        (1e-3, 0, 1000, Reason.CONVERGED_RTOL),
        (1e-9, 0, 1000, Reason.CONVERGED_RTOL),
        (1e-14, 1e-4, 1000, Reason.CONVERGED_ATOL),
        (1e-9, 0, 3, Reason.DIVERGED_MAX_IT),
        (1e-30, 0, 1000, Reason.DIVERGED_BREAKDOWN),
    ]:
        ksp.setTolerances(rtol=rtol, atol=atol, max_it=max_it)
        residual = np.linalg.norm(B - SYMMETRIC @ solve(ksp))
        assert ksp.reason == reason, (rtol, ksp.reason)
        assert_allclose(ksp.norm, residual, rtol=1e-4, atol=1e-13)
        history = ksp.getConvergenceHistory()
        assert len(history) == ksp.its + 1
        assert_allclose(history[[0, -1]], [size, ksp.norm])
        if reason > 0:
            assert 1e-3 < residual / max(rtol * size, atol) <= 1


def check_the_steps_are_those_of_petscs_cg():
    a = matrix(SYMMETRIC)
    own = {"ksp_warpla_method": "cg", "ksp_warpla_preconditioner": "none", "ksp_max_it": 5}
    ksp = solver(a, **own)
    theirs = PETSc.KSP().create()
    theirs.setOperators(a)
    theirs.setType("cg")
    theirs.getPC().setType("none")
    theirs.setTolerances(max_it=5)
    seen = {ksp.handle: [], theirs.handle: []}
    for each in ksp, theirs:
        each.setMonitor(
            lambda ksp, step, norm: seen[ksp.handle].append(
                [step, norm, *gathered(ksp.buildSolution(a.createVecRight()))]
            )
        )
    assert_allclose(solve(ksp, x0=B), solve(theirs, x0=B), atol=1e-12)
    assert (ksp.its, ksp.reason) == (theirs.its, theirs.reason) == (5, Reason.DIVERGED_MAX_IT)
    assert_allclose(*seen.values(), atol=1e-12)
    assert_shows(ksp, "reached maxiter")
    ksp.setErrorIfNotConverged(True)
    with refusal("has not converged"):
        solve(ksp)


def check_a_monitor_on_one_rank():
    ksp = solver(matrix(GENERAL), ksp_warpla_preconditioner="jacobi")
    steps = []
    if RANK == 0:
        ksp.setMonitor(lambda ksp, step, norm: steps.append(step))
    assert_solves(ksp, GENERAL)
    assert RANK > 0 or steps == list(range(ksp.its + 1))


def check_starting_guesses():
    ksp = solver(matrix(GENERAL), ksp_warpla_preconditioner="jacobi")
    exact = np.linalg.solve(GENERAL, B)
    assert_array_equal(solve(ksp, x0=exact), exact)
    assert ksp.its == 0
    assert ksp.reason > 0
    assert_array_equal(solve(ksp, 0 * B), 0)
    assert ksp.reason > 0
    assert_allclose(solve(ksp, 0 * B, x0=B), 0, atol=1e-9)
    assert ksp.reason > 0

    near = exact + 1e-4 * B
    relative = {"ksp_converged_use_initial_residual_norm": 1, "ksp_rtol": 1e-3}
    ksp = solver(matrix(GENERAL), ksp_warpla_preconditioner="jacobi", **relative)
    before, after = (np.linalg.norm(B - GENERAL @ x) for x in (near, solve(ksp, x0=near)))
    assert ksp.reason == Reason.CONVERGED_RTOL
    assert 1e-6 < after / before <= 1e-3


def check_a_zero_b_keeps_the_level_of_a_guess():
    # With uneven conductances, a constant leaves a residual of rounding errors.
    links = -abs(np.triu(GENERAL, 1))
    links += links.T
    floating = links - np.diag(links.sum(axis=1))
    for has_null_space in False, True:
        a = matrix(floating)
        if has_null_space:
            a.setNullSpace(PETSc.NullSpace().create(constant=True))
        ksp = solver(a)
        assert_array_equal(solve(ksp, 0 * B, x0=np.full(ROWS, 5.1)), 5.1)
        assert (ksp.its, ksp.reason) == (0, Reason.CONVERGED_ATOL)
        for ripple in 1e-13, 1e-11, 1e-8, 1e-5, 0.1:
            x = solve(ksp, 0 * B, x0=5 + ripple * B)
            assert ksp.reason > 0, (ripple, ksp.reason)
            assert_allclose(x, 5, atol=ripple)
            assert_allclose(x, x[0], rtol=0, atol=1e-10)
            assert_allclose(ksp.norm, np.linalg.norm(floating @ x), atol=1e-13)

    # Rows in large units must not pass off the others' residuals as rounding.
    floating[:12] *= 1e20
    guess = np.where(np.arange(ROWS) < 24, 5, 5 + B)
    ksp = solver(matrix(floating))
    x = solve(ksp, 0 * B, x0=guess)
    assert ksp.reason < 0 or abs(x - x[0]).max() < 1e-6


def check_a_programs_own_convergence_test():
    ksp = solver(matrix(GENERAL), ksp_warpla_preconditioner="jacobi", ksp_rtol=1e-2)
    ksp.setConvergenceTest(lambda ksp, step, norm: Reason.CONVERGED_ATOL if norm < 1e-9 else 0)
    assert np.linalg.norm(B - GENERAL @ solve(ksp)) < 1e-9
    assert ksp.reason == Reason.CONVERGED_ATOL


def check_a_penalty_hides_no_rows():
    dense = SYMMETRIC.copy()
    b = B.copy()
    dense[0, 0] = b[0] = 1e30
    ksp = solver(matrix(dense), ksp_warpla_preconditioner="jacobi")
    assert_allclose(solve(ksp, b), np.linalg.solve(dense, b), atol=1e-6)
    ksp.setTolerances(max_it=2)
    solve(ksp, b)
    assert ksp.norm <= 1e-11 * np.linalg.norm(b)
    assert ksp.reason == Reason.DIVERGED_MAX_IT


def check_a_guess_that_ignores_a_penalty_has_not_diverged():
    dense = SYMMETRIC.copy()
    dense[0, 0] = 1e30
    ksp = solver(matrix(dense), ksp_warpla_preconditioner="jacobi")
    assert_solves(ksp, dense, x0=np.ones(ROWS))
    ksp.setTolerances(max_it=0)
    solve(ksp, x0=np.ones(ROWS))
    assert ksp.reason == Reason.DIVERGED_MAX_IT


def check_transposes_and_several_vectors():
    a = matrix(GENERAL)
    ksp = solver(a)
    assert_solves(ksp, GENERAL.T, how="solveTranspose", x0=B)
    assert_solves(ksp, GENERAL)
    # Older versions of petsc4py lack it.
    if not hasattr(ksp, "matSolve"):
        return
    b = random(ROWS, 3)
    sides = PETSc.Mat().createDense((a.getSizes()[0], (PETSc.DECIDE, 3)))
    sides.setUp()
    x = fill(sides, b).duplicate()
    ksp.matSolve(sides, x)
    own = slice(*a.getOwnershipRange())
    assert_allclose(x.getDenseArray(), np.linalg.solve(GENERAL, b)[own], atol=1e-8)


#: With these, the factors of the present values take one step, and those of any others take more.
EXACT = {"ksp_warpla_method": "gmres", "ksp_warpla_preconditioner": "direct"}


def check_new_values_and_reuse():
    a = matrix(GENERAL)
    ksp = solver(a, **EXACT)
    assert_solves(ksp, GENERAL)
    for shift, reuse in (1, False), (2, True), (2, False):
        dense = GENERAL + shift * np.eye(ROWS)
        if reuse or shift == 1:
            fill(a, dense)
        ksp.getPC().setReusePreconditioner(reuse)
        assert_solves(ksp, dense)
        assert (ksp.its > 1) == reuse, (shift, reuse, ksp.its)

    # Another object with the same pattern only has new values.
    ksp.getPC().setReusePreconditioner(True)
    ksp.setOperators(matrix(GENERAL))
    assert_solves(ksp, GENERAL)
    assert ksp.its > 1


def check_new_values_of_another_kind():
    a = matrix(SYMMETRIC)
    ksp = solver(a)
    for dense in SYMMETRIC, GENERAL, SYMMETRIC - 1.5 * np.eye(ROWS):
        fill(a, dense)
        assert_solves(ksp, dense)


def check_new_patterns_and_sizes():
    a = matrix(GENERAL)
    ksp = solver(a, **EXACT)
    assert_solves(ksp, GENERAL)
    dense = GENERAL.copy()
    for reuse in False, True:
        # Only the last rank's rows change.
        dense[-1, int(reuse)] = 0.5
        fill(a, dense)
        ksp.getPC().setReusePreconditioner(reuse)
        assert_solves(ksp, dense)
        assert ksp.its == 1
    ksp.reset()
    ksp.setOperators(matrix(GENERAL[:50, :50]))
    assert_solves(ksp, GENERAL[:50, :50], B[:50])


def check_changes_that_petsc_does_not_count():
    a = matrix(GENERAL)
    for operator in a, PETSc.Mat().createNest([[a]]):
        ksp = solver(operator)
        for scale in 1, 2:
            state = a.stateGet()
            fill(a, scale * GENERAL)
            a.stateSet(state)
            assert_solves(ksp, scale * GENERAL)


def check_the_operator_is_solved_and_not_the_preconditioners_matrix():
    assert_solves(solver(matrix(GENERAL), matrix(SYMMETRIC)), GENERAL)


def check_null_spaces():
    dense = laplacian(12, ends=1)
    a = matrix(dense)
    constants = PETSc.NullSpace().create(constant=True)
    a.setNullSpace(constants)
    a.setTransposeNullSpace(constants)
    least_squares = np.linalg.pinv(dense, 1e-10) @ B
    for preconditioner in "auto", "amg":
        ksp = solver(a, ksp_warpla_preconditioner=preconditioner)
        assert_allclose(solve(ksp), least_squares, atol=1e-8)
        assert_allclose(solve(ksp, x0=B + 3), least_squares + B.mean() + 3, atol=1e-8)
        assert ksp.reason > 0

    ksp = solver(matrix(dense))
    solve(ksp, B + 1)
    assert ksp.reason < 0
    assert_shows(ksp, "singular")


def check_a_null_space_that_is_none():
    b = B - B.mean()
    for anchor, how in (1, "solve"), (1e-3, "solveTranspose"), (1e-6, "solve"):
        dense = laplacian(12, ends=1)
        dense[0, 0] += anchor
        a = matrix(dense)
        a.setNullSpace(PETSc.NullSpace().create(constant=True))
        a.setTransposeNullSpace(a.getNullSpace())
        ksp = solver(a)
        ksp.setConvergenceHistory()
        residual = np.linalg.norm(b - dense @ solve(ksp, b, how=how))
        assert ksp.reason == Reason.DIVERGED_BREAKDOWN, ksp.reason
        assert_allclose([ksp.norm, ksp.getConvergenceHistory()[-1]], residual, rtol=1e-4)
        assert ksp.its < 200
        assert_shows(ksp, "does not annihilate")
    ksp.setTolerances(rtol=1e-5)
    assert np.linalg.norm(b - dense @ solve(ksp, b)) <= 1e-5 * np.linalg.norm(b)
    assert ksp.reason == Reason.CONVERGED_RTOL


def check_an_inconsistent_b_needs_the_transposes_null_space():
    dense = laplacian(12, ends=1)
    a = matrix(dense)
    a.setNullSpace(PETSc.NullSpace().create(constant=True))
    b = B - B.mean() + 1e-3
    ksp = solver(a)
    solve(ksp, b)
    assert ksp.reason < 0
    assert_shows(ksp, "singular", "MatSetTransposeNullSpace")
    a.setOption(PETSc.Mat.Option.SYMMETRIC, True)
    assert_allclose(solve(ksp, b), np.linalg.pinv(dense, 1e-10) @ b, atol=1e-8)
    assert ksp.reason > 0


def check_more_near_null_vectors_than_multigrid_takes():
    a = matrix(SYMMETRIC)
    basis = np.linalg.qr(np.c_[np.ones(ROWS), random(ROWS, 40).real])[0].T
    vectors = [vector(a, column.copy()) for column in basis[1:]]
    for has_constant, preconditioner in (False, "auto"), (True, "amg"):
        a.setNearNullSpace(PETSc.NullSpace().create(has_constant, vectors))
        assert_solves(solver(a, ksp_warpla_preconditioner=preconditioner), SYMMETRIC)


def check_near_null_spaces():
    # In these units the matrix nearly annihilates `units`, which multigrid cannot guess.
    dense = laplacian(32)
    units = np.where(random(len(dense)).real > 0, 1.0, -1.0)
    dense *= np.outer(units, units)
    b = random(len(dense), seed=1)
    a = matrix(dense)
    p = a.copy()
    config = {"method": "cg", "preconditioner": {"type": "amg", "coarsening": "aggregation"}}
    steps = []
    for holder in None, a, p:
        if holder:
            a.setNearNullSpace(PETSc.NullSpace())
            holder.setNearNullSpace(PETSc.NullSpace().create(vectors=[vector(a, units / 32)]))
        ksp = solver(a, p, ksp_warpla_config=json.dumps(config))
        assert_solves(ksp, dense, b)
        steps.append(ksp.its)
    assert steps[0] / 2 > steps[1] == steps[2], steps


def check_bad_values_are_reasons():
    a = matrix(GENERAL)
    ksp = solver(a, ksp_warpla_preconditioner="jacobi")
    solve(ksp, np.where(np.arange(ROWS) == ROWS - 1, np.nan, B))
    assert ksp.reason == Reason.DIVERGED_NANORINF
    for value, reason in (np.nan, Reason.DIVERGED_NANORINF), (0, Reason.DIVERGED_PCSETUP_FAILED):
        a.setValue(ROWS - 1, ROWS - 1, value)
        a.assemble()
        assert not np.isfinite(solve(ksp)).any()
        assert ksp.reason == reason, ksp.reason
        fill(a, GENERAL)
        assert_solves(ksp, GENERAL)


def check_options_and_prefixes():
    a = matrix(GENERAL)
    ksp = PETSc.KSP().create()
    ksp.setOptionsPrefix("flow_")
    ksp.setOperators(a)
    own = ADAPTER | {"ksp_warpla_method": "gmres", "ksp_warpla_device": "cpu", "ksp_rtol": 1e-11}
    others = {"ksp_warpla_preconditioner": "none", "pc_type": "lu"}
    with options(**{f"flow_{name}": value for name, value in own.items()}, **others):
        ksp.setFromOptions()
    assert_solves(ksp, GENERAL)
    assert_shows(ksp, "warpla 0.", "gmres", "preconditioner: ", f"rows: {ROWS}")

    # PETSc's tolerances, and the kind of its solve, take the place of the file's.
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump({"method": "gmres", "restart": 7, "rtol": 0.1, "maxiter": 1, "trans": "T"}, file)
        file.flush()
        ksp = solver(a, ksp_warpla_config=file.name)
    assert_solves(ksp, GENERAL)
    assert_shows(ksp, "restart: 7")


def check_petscs_preconditioner_is_not_built():
    class Refuses:
        def setUp(self, pc):
            raise AssertionError("it was set up")

    ksp = solver(matrix(GENERAL))
    own = ksp.getPC()
    own.setType("python")
    own.setPythonContext(Refuses())
    for dense in GENERAL, SYMMETRIC:
        ksp.setOperators(matrix(dense))
        assert_solves(ksp, dense)
    assert isinstance(own.getPythonContext(), Refuses)


#: A PC of the type `jacobi` solves with this exactly, on any number of ranks.
DIAGONAL = np.diag(np.arange(1.0, ROWS + 1))


def assert_applies_jacobi(ksp, scale=1):
    for how in "solve", "solveTranspose":
        assert_allclose(solve(ksp, how=how), B / np.diag(scale * DIAGONAL))


def check_a_shared_preconditioner_still_works():
    other = PETSc.KSP().create()
    other.setOperators(matrix(DIAGONAL))
    other.setType("preonly")
    other.getPC().setType("jacobi")
    ksp = PETSc.KSP().create()
    ksp.setPC(other.getPC())
    with options(ksp_rtol=1e-11):
        ksp.setFromOptions()
    # The operators belong to the PC, so both solvers get those that either is given.
    for scale, setter in enumerate([other, other, ksp, other], 1):
        setter.setOperators(matrix(scale * DIAGONAL))
        solve(ksp)
        assert_allclose(solve(ksp), B / np.diag(scale * DIAGONAL))
        assert_applies_jacobi(other, scale)
    ksp.destroy()
    assert_applies_jacobi(other, scale)


def check_another_method_gets_the_programs_preconditioner():
    for when in "before", "by an old handle", "by a new handle", "between solves":
        ksp = solver(matrix(DIAGONAL))
        old = ksp.getPC()
        old.setType("jacobi" if when == "before" else "none")
        solve(ksp)
        if when == "between solves":
            for kind in "sor", "none", "jacobi":
                ksp.getPC().setType(kind)
                ksp.setOperators(matrix(DIAGONAL))
                solve(ksp)
        new = ksp.getPC()
        ksp.setType("preonly")
        if when.endswith("handle"):
            (old if "old" in when else new).setType("jacobi")
        assert_applies_jacobi(ksp)
        ksp.setOperators(matrix(2 * DIAGONAL))
        assert_applies_jacobi(ksp, 2)


def check_reuse_is_taken_from_the_programs_preconditioner():
    a = matrix(GENERAL)
    ksp = solver(a, **EXACT)
    own = ksp.getPC()
    own.setReusePreconditioner(True)
    assert_solves(ksp, GENERAL)
    a.shift(1)
    for reuse in True, False:
        own.setReusePreconditioner(reuse)
        assert_solves(ksp, GENERAL + np.eye(ROWS))
        assert (ksp.its > 1) == reuse


def check_a_program_can_ask_for_the_solvers_of_blocks():
    ksp = solver(matrix(GENERAL))
    own = ksp.getPC()
    own.setType("asm")
    ksp.setUp()
    (block,) = own.getASMSubKSP()
    block.getPC().setType("lu")
    assert_solves(ksp, GENERAL)
    assert block.its == 0


def check_replaced_matrices_are_freed():
    class Tag:
        pass

    tags = weakref.WeakSet()

    def tagged(petsc_object):
        tags.add(tag := Tag())
        petsc_object.setAttr("tag", tag)
        return petsc_object

    ksp = PETSc.KSP().create()
    ksp.setFromOptions()
    for _ in range(3):
        a = tagged(matrix(GENERAL))
        space = tagged(PETSc.NullSpace().create(constant=True))
        a.setNearNullSpace(space)
        ksp.setOperators(a)
        solve(ksp)
        a.destroy()
        space.destroy()
        assert len(tags) == 2
    ksp.destroy()
    assert not tags


def check_refusals():
    class Identity:
        def mult(self, a, x, y):
            x.copy(y)

    a = matrix(GENERAL)
    for message, given in [
        ("cannot use -pc_type gamg", {"pc_type": "gamg"}),
        ("unknown method 'qmr'", {"ksp_warpla_method": "qmr"}),
        ("unknown device", {"ksp_warpla_device": "tpu"}),
        ("unknown option 'metod'", {"ksp_warpla_config": '{"metod": "cg"}'}),
        ("cannot read the configuration", {"ksp_warpla_config": "missing.json"}),
        ("within it", {"ksp_warpla_config": "{}", "ksp_warpla_method": "cg"}),
    ]:
        with refusal(message):
            solve(solver(a, **given))
    free = PETSc.Mat().createPython(a.getSizes(), Identity())
    free.setUp()
    ksp = solver(free, a)
    with refusal("needs the entries of the operator"):
        solve(ksp)
    ksp.setOperators(a)
    assert_solves(ksp, GENERAL)


def check_newtons_method():
    """A x + x³ = b has one solution, from which b is made."""
    exact = random(ROWS).real
    a = matrix(SYMMETRIC)

    def function(snes, x, f):
        a.mult(x, f)
        f.array[:] += x.array_r**3

    def jacobian(snes, x, j, p):
        a.copy(j)
        diagonal = x.duplicate()
        diagonal.setArray(3 * x.array_r**2)
        j.setDiagonal(diagonal, PETSc.InsertMode.ADD_VALUES)

    for given, is_lagged in [
        ({}, False),
        ({"snes_ksp_ew": 1}, False),
        ({"snes_type": "newtontr", "ksp_pc_side": "right"}, False),
        ({"snes_lag_preconditioner": -2}, True),
    ]:
        snes = PETSc.SNES().create()
        snes.setFunction(function, a.createVecLeft())
        snes.setJacobian(jacobian, a.copy())
        x = vector(a, np.zeros(ROWS))
        with options(**given, **EXACT, snes_rtol=1e-11):
            snes.setFromOptions()
        snes.solve(vector(a, SYMMETRIC @ exact + exact**3), x)
        assert snes.reason > 0, (given, snes.reason)
        assert_allclose(gathered(x), exact, atol=1e-7)
        assert (snes.getLinearSolveIterations() > 2 * snes.its) == is_lagged, given
        assert_shows(snes.ksp, "warpla 0.")


def check_time_steps():
    """Backward Euler on x' = -A x multiplies x by the inverse of I + h A in each step."""
    a = matrix(-GENERAL)
    ts = PETSc.TS().create()
    ts.setProblemType(PETSc.TS.ProblemType.LINEAR)
    ts.setType("beuler")
    ts.setRHSFunction(lambda ts, time, x, rate: a.mult(x, rate), a.createVecLeft())
    ts.setRHSJacobian(lambda ts, time, x, j, p: a.copy(j), a.copy())
    ts.setTimeStep(0.5)
    ts.setMaxSteps(3)
    with options(ksp_rtol=1e-11):
        ts.setFromOptions()
    x = vector(a, B)
    ts.solve(x)
    step = np.linalg.inv(np.eye(ROWS) + 0.5 * GENERAL)
    assert_allclose(gathered(x), step @ step @ step @ B, atol=1e-9)
    assert_shows(ts.getKSP(), "warpla 0.")


def check_as_an_inner_solver():
    inner = {f"sub_{name}": value for name, value in ADAPTER.items()}
    ksp = PETSc.KSP().create()
    ksp.setOptionsPrefix("outer_")
    ksp.setOperators(matrix(GENERAL))
    given = inner | {"ksp_type": "fgmres", "ksp_rtol": 1e-11, "pc_type": "bjacobi"}
    with options(**{f"outer_{name}": value for name, value in given.items()}):
        ksp.setFromOptions()
        assert_solves(ksp, GENERAL)
    assert_shows(ksp, "warpla 0.")


def check_within_multigrid():
    for level in "coarse", "levels":
        inner = {f"mg_{level}_{name}": value for name, value in ADAPTER.items()}
        ksp = PETSc.KSP().create()
        ksp.setOptionsPrefix("outer_")
        ksp.setOperators(matrix(SYMMETRIC))
        given = inner | {"ksp_type": "fgmres", "ksp_rtol": 1e-11, "pc_type": "gamg"}
        with options(**{f"outer_{name}": value for name, value in given.items()}):
            ksp.setFromOptions()
            assert_solves(ksp, SYMMETRIC)
            ksp.setOperators(matrix(2 * SYMMETRIC))
            assert_solves(ksp, 2 * SYMMETRIC)
        assert_shows(ksp, "warpla 0.")


def check_the_norm_type_none():
    ksp = solver(matrix(GENERAL), ksp_norm_type="none", ksp_warpla_preconditioner="jacobi")
    assert_solves(ksp, GENERAL)
    ksp.setTolerances(max_it=2)
    solve(ksp)
    assert (ksp.its, ksp.reason) == (2, Reason.CONVERGED_ITS)


if __name__ == "__main__":
    checks = [check for name, check in list(globals().items()) if name.startswith("check_")]
    for check in checks:
        check()
    PETSc.Sys.Print(f"{len(checks)} checks have passed")
