"""The C library's functions, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.sparse as sp
import warpla
from c_library import Failure, Library, needs_library
from conftest import REAL_GPU, SHIM
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import spsolve

pytestmark = needs_library

SCALARS = ["float32", "float64", "complex64", "complex128"]


@pytest.fixture
def c(device):
    return Library(device, str(SHIM or "libcuda.so.1"))


@pytest.fixture
def host():
    return Library()


def random(shape, dtype="float64", seed=0):
    real, imaginary = np.random.default_rng(seed).uniform(-1, 1, (2, *np.atleast_1d(shape)))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def in_type(a, dtype):
    """The same pattern, with an imaginary part if the type has one."""
    a = a.astype(dtype)
    a.data += random(a.data.shape, dtype) / 10
    return a


def assert_near(found, wanted, digits=7):
    digits = 3 if np.finfo(found.dtype).bits == 32 else digits
    assert_allclose(found, wanted, rtol=0, atol=10.0**-digits * abs(wanted).max())


def test_the_version_is_the_packages(host):
    assert host.ffi.string(host.lib.warpla_version()).decode() == warpla.__version__


@pytest.mark.parametrize("base", [0, 1])
@pytest.mark.parametrize("types", ["ii", "ll", "li", "il"])
@pytest.mark.parametrize("form", ["csr", "row_major", "column_major"])
def test_each_form_of_a_matrix_and_its_new_values(c, form, types, base):
    a = sp.csr_array(random((12, 18)) * (random((12, 18), seed=1) > 0.8))
    a, order = (a, "row_major") if form == "csr" else (a.tobsr((3, 3)), form)
    matrix = c.matrix(a, types=types, base=base, order=order)
    x = random(18)
    assert_near(c.multiply(matrix, x, np.full(12, np.nan)), a.toarray() @ x, 14)
    a.data = random(a.data.shape, seed=2)
    c.update(matrix, a, order)
    assert_near(c.multiply(matrix, x, np.zeros(12)), a.toarray() @ x, 14)


def test_unsorted_entries_are_summed_and_updated_in_their_own_order(c):
    a = sp.csr_array(([1.0, 2, 4, 8], [1, 0, 1, 1], [0, 3, 4]), shape=(2, 2))
    matrix = c.matrix(a)
    assert_array_equal(c.multiply(matrix, np.array([1.0, 100]), np.zeros(2)), [502, 800])
    a.data = np.array([8.0, 4, 2, 1])
    c.update(matrix, a)
    assert_array_equal(c.multiply(matrix, np.array([1.0, 100]), np.zeros(2)), [1004, 100])


@pytest.mark.parametrize("rows", [5, 3000])
def test_a_matrix_keeps_no_pointer_to_its_arrays(host, rows):
    a = sp.random_array((rows, rows), density=3 / rows, format="csr", random_state=0)
    x = random(rows)
    wanted = a @ x
    values = a.data.copy()
    arrays = {"offsets": a.indptr, "indices": a.indices, "values": a.data}
    matrix = host.matrix(a, **{name: host.ffi.from_buffer(it) for name, it in arrays.items()})
    for array in arrays.values():
        array[:] = 0
    assert_near(host.multiply(matrix, x, np.zeros(rows)), wanted, 14)
    host.call("matrix_update_values", matrix, host.ffi.from_buffer(values), None)
    values[:] = 0
    assert_near(host.multiply(matrix, x, np.zeros(rows)), wanted, 14)


@pytest.mark.parametrize("dtype", SCALARS)
@pytest.mark.parametrize("order", ["C", "F"])
def test_products_with_several_vectors_and_the_transposes(c, dtype, order):
    a = sp.csr_array(random((9, 14), dtype) * (random((9, 14), seed=1) > 0))
    matrix = c.matrix(a)
    for trans, dense in (b"\0", a.toarray()), (b"T", a.toarray().T), (b"h", a.toarray().conj().T):
        x = np.asarray(random((dense.shape[1], 3), dtype), order=order)
        y = np.asarray(random((dense.shape[0], 3), dtype, seed=1), order=order)
        found = c.multiply(matrix, x, y, trans=trans, alpha=2, beta=-3)
        assert_near(found, 2 * dense @ x - 3 * y, 14)


@pytest.mark.parametrize("dtype", SCALARS)
def test_solves_in_each_type(c, system, dtype):
    a = in_type(system[0], dtype)
    b = random(200, dtype)
    solver = c.solver(c.matrix(a), method="bicgstab", preconditioner="jacobi")
    x, result, failure = c.solve(solver, b)
    assert_near(x, np.linalg.solve(a.toarray(), b))
    assert (failure, c.name("reason", result.reason)) == (None, "CONVERGED")
    assert result.gpu == (0 if c.is_gpu else -1)
    true_residual = np.linalg.norm(b - a.astype(complex) @ x) / np.linalg.norm(b)
    assert result.residual == pytest.approx(true_residual, rel=1e-3)
    assert result.history_length == result.iterations + 1 > 3
    assert result.history[0] == pytest.approx(1)


@pytest.mark.parametrize("order", ["C", "F"])
def test_several_right_hand_sides_with_guesses(c, system, order):
    a = system[0]
    b = np.asarray(random((200, 3)), order=order)
    wanted = np.asarray(np.linalg.solve(a.toarray(), b), order=order)
    solver = c.solver(c.matrix(a), preconditioner="jacobi")
    assert_near(c.solution(solver, b), wanted)
    assert len(c.describe(solver, "report")["right_hand_sides"]) == 3
    x, result, _ = c.solve(solver, b, x0=wanted)
    assert result.iterations == 0
    assert_array_equal(x, wanted)


def test_transposed_solves(host, system):
    a = in_type(system[0], "complex128")
    b = random(200, "complex128")
    solver = host.solver(host.matrix(a), trans="T")
    dense = a.toarray()
    for trans, op in (b"\0", dense.T), (b"N", dense), (b"T", dense.T), (b"H", dense.conj().T):
        assert_near(host.solution(solver, b, trans=trans), np.linalg.solve(op, b))


def test_a_matrix_may_run_on_another_device_than_its_vectors(c, system):
    if not (SHIM or REAL_GPU):
        pytest.skip("needs a GPU or the shim")
    a, b = system
    matrix = c.matrix(a, device=b"cpu" if c.is_gpu else b"cuda")
    assert_near(c.multiply(matrix, b, b, beta=1), a @ b + b, 14)
    solver = c.solver(matrix, preconditioner="jacobi")
    for scale in 1, 2:
        x, result, _ = c.solve(solver, b)
        assert result.gpu == (-1 if c.is_gpu else 0)
        assert_near(x, spsolve(scale * a, b))
        # The solver stays where it is, though this matrix is with the vectors.
        c.call("solver_update", solver, c.matrix(2 * a), True)


def test_x_may_be_b_and_the_options_and_the_result_may_be_null(host, system):
    a, b = system
    vector = host.put(b)
    host.call("solver_solve", host.solver(host.matrix(a)), vector, vector, None, None)
    assert_near(host.get(vector, b), spsolve(a, b))


def test_a_solver_follows_new_values_only_when_it_is_updated(host, system):
    a, b = system
    other = in_type(a, "float64")
    matrix = host.matrix(a)
    solver = host.solver(matrix, method="gmres", preconditioner="direct")
    host.update(matrix, other)
    assert_near(host.solution(solver, b), spsolve(a, b))
    steps = {}
    for refactor in False, True:
        host.call("solver_update", solver, matrix, refactor)
        x, result, _ = host.solve(solver, b)
        assert_near(x, spsolve(other, b))
        steps[refactor] = result.iterations
    assert steps[False] > steps[True] == 1

    with pytest.raises(Failure, match=r"INVALID_INPUT.*pattern"):
        host.call("solver_update", solver, host.matrix(sp.csr_array(a + a.T)), True)
    with pytest.raises(Failure, match="is float32, but the solver is float64"):
        host.call("solver_update", solver, host.matrix(a.astype("float32")), True)
    host.ffi.release(matrix)
    host.call("release_memory")
    assert_near(host.solution(solver, b), spsolve(other, b))


def test_tolerances(host, system):
    a, b = system
    solver = host.solver(host.matrix(a), preconditioner="none", rtol=1e-3)

    def residual_after(rtol, atol, maxiter):
        host.call("solver_set_tolerances", solver, rtol, atol, maxiter)
        x, result, failure = host.solve(solver, b)
        return np.linalg.norm(b - a @ x), result, failure

    size = np.linalg.norm(b)
    assert 1e-6 * size < residual_after(-1, -1, -1)[0] <= 1e-3 * size
    assert residual_after(1e-12, -1, -1)[0] <= 1e-12 * size
    assert 1e-8 < residual_after(-1, 1e-5, -1)[0] <= 1e-5
    residual, result, failure = residual_after(-1, -1, 2)
    assert "NOT_CONVERGED: bicgstab reached maxiter after 2 iterations" in failure
    assert (host.name("reason", result.reason), result.iterations) == ("MAXITER", 2)
    assert residual == pytest.approx(result.residual * size)
    with pytest.raises(Failure, match="rtol must be finite"):
        residual_after(np.nan, -1, -1)


def test_the_last_iterate_is_the_textbooks_even_if_it_is_worse(host):
    a = sp.csr_array(np.diag([1.0, 100]))
    b = np.array([10.0, 1])
    solver = host.solver(host.matrix(a), method="cg", preconditioner="none", maxiter=1)
    assert_array_equal(host.solve(solver, b)[0], 0)
    assert_near(host.solve(solver, b, last_iterate=True)[0], b @ b / (b @ a @ b) * b)


def test_a_callback_stops_the_solve_and_cannot_use_the_solver(host, system):
    a, b = system
    solver = host.solver(host.matrix(a), preconditioner="none")
    statuses = []

    @host.ffi.callback("int32_t(void*, int64_t, double)")
    def callback(context, iteration, estimate):
        statuses.append(host.lib.warpla_solver_set_tolerances(solver, 1, 1, 1))
        return iteration >= host.ffi.from_handle(context)

    last_step = host.ffi.new_handle(3)
    _, result, _ = host.solve(solver, b, callback=callback, context=last_step)
    assert (host.name("reason", result.reason), result.iterations) == ("CALLBACK", 3)
    assert {host.name("status", status) for status in statuses} == {"INVALID_INPUT"}


def test_an_observer_sees_each_iterate(c):
    a = sp.csr_array(np.diag([1.0, 2, 3, 4, 5]))
    b = np.ones(5)
    solver = c.solver(c.matrix(a), method="cg", preconditioner="none")
    x = c.put(np.zeros(5))
    seen = []

    @c.ffi.callback("int32_t(void*)")
    def observer(context):
        seen.append(c.get(x, b))
        return 17 if len(seen) == 2 else 0

    options = c.struct("solve_options", layout=c.layout(b), observer=observer)
    with pytest.raises(Failure, match="FAILED: the observer has failed with the code 17"):
        c.call("solver_solve", solver, c.put(b), x, options, None)
    # CG's iterates are the Galerkin solutions in the Krylov spaces.
    for found, basis in zip(seen, [np.c_[b], np.c_[b, a @ b]], strict=True):
        assert_near(found, basis @ np.linalg.solve(basis.T @ a @ basis, basis.T @ b))
    with pytest.raises(Failure, match="an observer needs a single vector"):
        c.solve(solver, np.ones((5, 2)), observer=observer)


def test_the_descriptions_are_pythons_and_the_config_runs_again(host, system):
    a, b = system
    matrix = host.matrix(a)
    config = {"method": "gmres", "preconditioner": {"type": "ilu", "levels": 1}}
    solver = host.solver(matrix, **config)
    with pytest.raises(Failure, match="no solve to report on"):
        host.describe(solver, "report")
    x = host.solution(solver, b)
    theirs = warpla.solve(a, b, **config, device="cpu")
    report = host.describe(solver, "report")
    assert (report["config"], report["iterations"]) == (theirs.config, theirs.iterations)
    assert host.describe(solver, "summary")["preconditioner"]["levels"] == 1
    assert host.describe(solver, "tree").startswith("gmres\n")
    assert_array_equal(host.solution(host.solver(matrix, **report["config"]), b), x)


def truss(side=14):
    """A square of springs that is held at one edge, with its nodes and its rigid-body modes."""
    points = np.indices((side, side), dtype=float).reshape(2, -1).T
    gaps = points[:, None] - points
    starts, ends = np.nonzero(np.triu((gaps**2).sum(axis=2) <= 2, 1))
    stretches = np.zeros((len(starts), side * side, 2))
    stretches[np.arange(len(starts)), starts] = gaps[starts, ends]
    stretches[np.arange(len(starts)), ends] = -gaps[starts, ends]
    stretches = sp.csr_array(stretches.reshape(len(starts), -1))
    held = sp.diags_array(np.repeat(points[:, 0] == 0, 2).astype(float))
    modes = np.c_[np.tile(np.eye(2), (side * side, 1)), (points[:, ::-1] * [-1, 1]).ravel()]
    return sp.csr_array(stretches.T @ stretches + held), points, modes


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("given", ["coordinates", "near_nullspace"])
def test_multigrid_gets_the_nodes(c, given, order):
    a, points, modes = truss()
    b = random(a.shape[0])
    table = np.asarray(points if given == "coordinates" else modes, order=order)
    matrix = c.matrix(a, device=b"cpu")
    arguments = c.put(table), c.struct("layout", **c.layout(table))
    c.call("matrix_set_block_size", matrix, 2)
    c.call(f"matrix_set_{given}", matrix, *([len(table)] * (given == "coordinates")), *arguments)
    x = c.solution(c.solver(matrix, preconditioner="amg"), b)
    assert_near(x, spsolve(a, b), 6)
    options = {"preconditioner": "amg", "block_size": 2, "device": "cpu"}
    assert_array_equal(x, warpla.solve(a, b, **options, **{given: table}).x)
    assert np.any(x != warpla.solve(a, b, **options).x)


def test_a_field_split_gets_the_fields(c, system):
    a, b = system
    fields = (np.arange(200) % 3).astype("int32")
    matrix = c.matrix(a, device=b"cpu")
    c.call("matrix_set_fields", matrix, c.put(fields), c.struct("memory", **c.memory))
    x = c.solution(c.solver(matrix, preconditioner="field-split"), b)
    assert_near(x, spsolve(a, b))
    assert_array_equal(x, warpla.solve(a, b, preconditioner="field-split", fields=fields).x)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"rows": -1}, "rows must be at least 0, not -1"),
        ({"columns": 2**40}, "is too large"),
        ({"columns": 2}, "column index 2 is out of range"),
        ({"nnz": 2}, "offsets .* must rise from 0 to the number of entries, 2"),
        ({"nnz": 2**62}, "larger than any array"),
        ({"scalar": 0}, "scalar must be a warpla_scalar, not 0"),
        ({"index_type": 3}, "index_type must be a warpla_index, not 3"),
        ({"offset_type": -1}, "offset_type must be a warpla_index"),
        ({"index_base": 2}, "index_base must be 0 or 1"),
        ({"index_base": 1}, "is -1; the index base of 1 has been subtracted"),
        ({"block_size": -2}, "block_size must be at least 0"),
        ({"block_size": 2}, "cannot be cut into blocks of 2"),
        ({"block_size": 3, "block_order": 0}, "block_order must be a warpla_order"),
        ({"memory": {"location": 2}}, "location must be a warpla_location"),
        ({"memory": {"location": 1, "gpu": -1}}, "gpu must be at least 0"),
        ({"device": b"tpu"}, "unknown device 'tpu'"),
        ({"device": b"\xff"}, "device is not valid UTF-8"),
    ],
)
def test_a_wrong_description_is_refused(host, wrong, message):
    with pytest.raises(Failure, match=f"INVALID_INPUT: .*{message}"):
        host.matrix(sp.csr_array(np.eye(3)), **wrong)


def test_null_and_misaligned_pointers_are_refused(host, system):
    a, b = system
    null = host.ffi.NULL
    for name in "offsets", "indices", "values":
        with pytest.raises(Failure, match=f"INVALID_INPUT: {name} is null"):
            host.matrix(a, **{name: null})
    vector = host.put(b)
    with pytest.raises(Failure, match="values is not aligned to 8 bytes"):
        host.matrix(a, values=host.ffi.cast("char*", vector) + 1)

    matrix = host.matrix(a)
    solver = host.solver(matrix)
    new_matrix = host.ffi.new("warpla_matrix**", matrix)
    calls = [
        ("csr", "matrix_create", None, None, None, new_matrix),
        ("matrix", "matrix_create", host.struct("csr"), None, None, None),
        ("matrix", "matrix_update_values", None, vector, None),
        ("values", "matrix_update_values", matrix, None, None),
        ("matrix", "matrix_set_block_size", None, 2),
        ("layout", "matrix_set_coordinates", matrix, 100, vector, None),
        ("vectors", "matrix_set_near_nullspace", matrix, None, None),
        ("fields", "matrix_set_fields", matrix, None, None),
        ("matrix", "matrix_multiply", None, b"N", 1, vector, 0, vector, None),
        ("x", "matrix_multiply", matrix, b"N", 1, None, 0, vector, None),
        ("y", "matrix_multiply", matrix, b"N", 1, vector, 0, None, None),
        ("matrix", "solver_create", None, None, host.ffi.new("warpla_solver**")),
        ("solver", "solver_create", matrix, None, None),
        ("solver", "solver_update", None, matrix, True),
        ("matrix", "solver_update", solver, None, True),
        ("solver", "solver_set_tolerances", None, 1, 1, 1),
        ("solver", "solver_solve", None, vector, vector, None, None),
        ("b", "solver_solve", solver, None, vector, None, None),
        ("x", "solver_solve", solver, vector, None, None, None),
        ("text", "solver_describe", solver, 1, None),
        ("communicator", "ranks_create", None, host.ffi.new("warpla_ranks**")),
    ]
    for name, *call in calls:
        with pytest.raises(Failure, match=f"INVALID_INPUT: {name} is null"):
            host.call(*call)
    assert new_matrix[0] == null
    for kind in "matrix", "solver", "ranks":
        host.call(f"{kind}_destroy", None)
    assert_near(host.solution(solver, b), spsolve(a, b))


def test_each_kind_of_failure_has_its_status(host, system):
    a, b = system
    matrix = host.matrix(a)
    solver = host.solver(matrix)
    vector = host.put(b)
    singular = host.matrix(sp.csr_array([[0.0, 1], [1, 0]]))
    unordered = host.struct("layout", count=2)
    failures = {
        "INVALID_INPUT: .*no valid JSON": lambda: host.create("solver", matrix, b"{"),
        "INVALID_INPUT: metod: .*nearest is 'method'": lambda: host.solver(matrix, metod="cg"),
        "INVALID_INPUT: .*must be square": lambda: host.solver(host.matrix(a[:100])),
        "INVALID_INPUT: unknown trans 'C'": lambda: host.solve(solver, b, trans=b"C"),
        "INVALID_INPUT: x and y overlap": lambda: host.call(
            "matrix_multiply", matrix, b"N", 1, vector, 0, vector, None
        ),
        "INVALID_INPUT: order must be a warpla_order": lambda: host.call(
            "matrix_set_near_nullspace", matrix, vector, unordered
        ),
        "NOT_FINITE: b holds NaN or infinity in row 0": lambda: host.solve(solver, b * np.inf),
        "SINGULAR: .*zero pivot in row 0": lambda: host.solver(singular, preconditioner="jacobi"),
        "OUT_OF_MEMORY: .*budget": lambda: host.solver(matrix, method="direct", memory_budget=10),
        "DEVICE_ERROR": lambda: host.matrix(a, device=b"cuda:99"),
    }
    for message, call in failures.items():
        with pytest.raises(Failure, match=message):
            call()


def test_a_communicator_that_is_refused_is_destroyed(host):
    destroyed = []
    destroy = host.ffi.callback("void(void*)", destroyed.append)
    sizes = {"size": 2, "local_size": 2}
    for fields, message in ({"rank": 2}, "no rank 2 among 2"), ({}, "add_up is null"):
        with pytest.raises(Failure, match=message):
            host.create("ranks", host.struct("communicator", destroy=destroy, **sizes, **fields))
    assert len(destroyed) == 2
