"""No call loses an input, answers from stale values, or ignores what it was told."""

import gc
import sys
import threading

import numpy as np
import pytest
import scipy.sparse as sp
import warpla
from numpy.testing import assert_allclose, assert_array_equal
from test_processes import interrupted
from warpla import markov, spectral


@pytest.mark.parametrize("aliased", ["b", "x0", "reversed b"])
def test_a_solve_that_raises_leaves_its_inputs_alone(system, device, aliased):
    a, given = system
    solver, out = warpla.Solver(a, preconditioner=None, device=device), given.copy()
    b = {"b": out, "x0": given, "reversed b": out[::-1]}[aliased]
    x0 = out if aliased == "x0" else None
    with pytest.raises(warpla.ConvergenceError) as failure:
        solver.solve(b, x0=x0, out=out, maxiter=1)
    assert_array_equal(out, given)
    best = failure.value.result
    assert np.linalg.norm(b - a @ best.x) / np.linalg.norm(b) == pytest.approx(best.residual)

    with pytest.raises(ZeroDivisionError):
        solver.solve(b, x0=x0, out=out, callback=lambda *_: 1 / 0, check=False)
    assert_array_equal(out, given)

    expected = np.linalg.solve(a.toarray(), b)
    assert solver.solve(b, x0=x0, out=out).x is out
    assert_allclose(out, expected, atol=1e-6)


def test_the_best_iterate_goes_to_out_where_that_loses_nothing_or_was_asked_for(system, device):
    a, b = system
    solver, x = warpla.Solver(a, preconditioner=None, maxiter=1, device=device), np.zeros_like(b)
    with pytest.raises(warpla.ConvergenceError) as failure:
        solver.solve(b, out=x)
    assert failure.value.result.x is x
    first = np.linalg.norm(b - a @ x)
    assert solver.solve(b, x0=x, out=x, check=False).x is x
    assert np.linalg.norm(b - a @ x) < first < np.linalg.norm(b)


def test_no_result_overwrites_the_values_that_a_matrix_shares(system, device):
    a, b = system
    given = a.data.copy()
    A = warpla.SparseMatrix(a, prepare=False, device="cpu")
    solver = warpla.Solver(A, device=device)
    for call in A.matvec, A.rmatvec, solver.solve:
        for out in a.data[:200], a.data[:400:2], a.data[-200:]:
            with pytest.raises(warpla.InputError, match="out overlaps the values"):
                call(b, out=out)
    assert_array_equal(a.data, given)
    # A prepared matrix has a copy, so that array is the caller's to write.
    expected = a @ b
    assert_allclose(warpla.SparseMatrix(a, device=device).matvec(b, out=a.data[:200]), expected)


def test_a_tensor_survives_a_failed_solve_into_itself(system, torch_on):
    torch, device = torch_on
    b = torch.tensor(system[1], device=device)
    solver = warpla.Solver(system[0], preconditioner=None, device=device)
    with pytest.raises(warpla.ConvergenceError) as failure:
        solver.solve(b, out=b, maxiter=1)
    assert failure.value.result.x.device == b.device
    assert_array_equal(b.cpu(), system[1])
    assert solver.solve(b, out=b).x is b
    assert_allclose(system[0] @ b.cpu().numpy(), system[1], atol=1e-6)


def test_ctrl_c_at_any_point_leaves_the_input_or_the_whole_result(device):
    A = warpla.gallery("convection2d:4", device=device)
    solver, M = warpla.Solver(A), warpla.ilu(A, ordering="multicolor")
    for call in (
        lambda x: solver.solve(x, out=x),
        lambda x: A.matvec(x, out=x, beta=1),
        lambda x: M.matvec(x[::-1], out=x),
        lambda x: spectral.walsh_hadamard(x, encoding="value", out=x),
    ):
        given, expected = np.arange(16.0), np.arange(16.0)
        call(expected)
        for at in range(1000):
            x = given.copy()
            if not interrupted(lambda: call(x), at):  # noqa: B023
                break
            assert (x == given).all() or (x == expected).all()
        assert 0 < at < 999


@pytest.mark.parametrize("view", [lambda f: f, lambda f: f[::-1], lambda f: f.reshape(2, -1).T.T])
def test_a_failed_transform_leaves_any_view_of_its_input_alone(device, view):
    memory = np.ones((2, 2**21 if device == "cpu" else 2**8), np.uint8)
    memory[:, -1] = 7
    given = memory.copy()
    with pytest.raises(warpla.InputError, match="holds 7"):
        spectral.reed_muller(view(memory), out=memory, device=device)
    assert_array_equal(memory, given)


def scrambled(a, format):
    """The same matrix, with the entries of each row or column in falling order."""
    if format == "coo":
        a = a.tocoo()
        return sp.coo_array((a.data[::-1].copy(), (a.row[::-1], a.col[::-1])), shape=a.shape)
    a = a.tobsr((2, 2)) if format == "bsr" else a.asformat(format)
    a = a.sorted_indices()
    order = np.concatenate(
        [line[::-1] for line in np.split(np.arange(len(a.data)), a.indptr[1:-1])]
    )
    return type(a)((a.data[order], a.indices[order], a.indptr), shape=a.shape)


FORMATS = ["csr", "csc", "bsr", "coo"]


@pytest.mark.parametrize("prepare", [True, False])
@pytest.mark.parametrize("format", FORMATS)
def test_new_values_after_scipy_has_sorted_the_source(system, device, format, prepare):
    a, expected = scrambled(system[0], format), system[0].toarray()
    A = warpla.SparseMatrix(a, device=device, prepare=prepare)
    a.data *= 2
    A.update_values(a.data)
    assert_array_equal(A.to_scipy().toarray(), 2 * expected)

    a.sum_duplicates()
    a.data *= 1.5
    A.update_values(a.data)
    assert_array_equal(A.to_scipy().toarray(), 3 * expected)
    for matrix in A, warpla.SparseMatrix(A):
        with pytest.raises(warpla.InputError, match="sorted in place"):
            matrix.update_values(2 * a.data)
    assert_array_equal(A.to_scipy().toarray(), 3 * expected)


@pytest.mark.parametrize("format", ["csr", "csc", "bsr"])
def test_the_data_of_a_copy_that_may_have_been_sorted_is_refused(system, format):
    a = scrambled(system[0], format)
    doubled = 2 * a
    A, of_copy = warpla.SparseMatrix(a), warpla.SparseMatrix(a.copy())
    doubled.sort_indices()
    for matrix in A, of_copy:
        with pytest.raises(warpla.InputError, match="a matrix instead of its data"):
            matrix.update_values(doubled.data)
        matrix.update_values(doubled)
        assert_array_equal(matrix.to_scipy().toarray(), doubled.toarray())


def test_sorting_is_noticed_through_another_matrix_and_after_the_source_is_gone(system, device):
    a = scrambled(system[0], "csr")
    of_matrix = warpla.SparseMatrix(a, device=device)
    of_arrays = warpla.SparseMatrix.from_csr(a.data, a.indices, a.indptr, shape=a.shape)
    of_arrays.update_values(2 * a.data)
    a.T.sort_indices()
    data = a.data
    del a
    gc.collect()
    for A in of_matrix, of_arrays:
        with pytest.raises(warpla.InputError, match="sorted in place"):
            A.update_values(data)


def test_new_values_after_scipy_has_summed_the_source(device):
    data = np.array([1.0, 2, 3, 4, 5])
    a = sp.csr_array((data, [0, 0, 1, 0, 1], [0, 3, 5]))
    A = warpla.SparseMatrix(a, device=device)
    a.sum_duplicates()
    A.update_values(np.array([10.0, 20, 30, 40, 50]))
    assert A.to_scipy().toarray().tolist() == [[30, 30], [40, 50]]
    A.update_values(a.data)
    assert A.to_scipy().toarray().tolist() == [[3, 3], [4, 5]]
    with pytest.raises(warpla.InputError, match="sorted in place"):
        A.update_values(data)


@pytest.mark.parametrize("prepare", [True, False])
def test_new_values_from_a_matrix_in_any_format(system, device, prepare):
    a, x = system
    source = scrambled(a, "coo")
    A = warpla.SparseMatrix(source, device=device, prepare=prepare)
    forms = [
        sp.csc_array,
        sp.lil_array,
        lambda a: a.toarray(),
        lambda a: scrambled(a, "csr"),
        lambda a: warpla.SparseMatrix(a, device=device),
        lambda a: warpla.SparseMatrix(a.astype(np.float32), device="cpu"),
    ]
    for factor, form in enumerate(forms, start=2):
        A.update_values(form(factor * a))
        assert_allclose(A @ x, factor * a @ x, atol=1e-4)
        assert_allclose(A.T @ x, factor * a.T @ x, atol=1e-4)
    A.update_values(source.data)
    for wrong, cause in (a.T, "another pattern"), (a[:, :199], "200 x 199"), (1j * a, "complex"):
        with pytest.raises(warpla.Error, match=cause):
            A.update_values(wrong)
    assert_array_equal(A.to_scipy().toarray(), a.toarray())


def test_new_values_from_a_sparse_tensor(system, torch_on):
    torch, device = torch_on
    a, x = system
    A = warpla.SparseMatrix(a.astype(np.float32), device=device)
    A.update_values(torch.tensor(2 * a.toarray(), device=device).to_sparse_coo())
    assert_allclose(A @ x, 2 * a @ x, atol=1e-4)


def with_another_thread_between(call, other, at):
    """Whether `call` reached its `at`th call or return, where another thread runs `other`."""
    events = iter(range(at + 1))

    def switch(*_):
        if next(events, None) == at:
            thread = threading.Thread(target=other)
            thread.start()
            thread.join()

    sys.setprofile(switch)
    try:
        call()
    finally:
        sys.setprofile(None)
    return next(events, None) is None


@pytest.mark.parametrize("use", ["T", "H", "product", "solve"])
def test_a_copy_made_during_an_update_is_not_kept(device, use):
    a, b = sp.csr_array([[2.0, 1], [0, 4]], dtype=np.complex64), np.ones(2, np.complex128)
    narrow = b.astype(np.complex64)
    call, expected = {
        "T": (lambda A: A.T @ narrow, 2 * a.T @ b),
        "H": (lambda A: A.H @ narrow, 2 * a.T @ b),
        "product": (lambda A: A @ b, 2 * a @ b),
        "solve": (lambda A: warpla.solve(A, b).x, np.linalg.solve(2 * a.toarray(), b)),
    }[use]

    def is_fresh_after_an_update(at):
        A = warpla.SparseMatrix(a, device=device)
        if not with_another_thread_between(
            lambda: call(A), lambda: A.update_values(2 * a.data), at
        ):
            return False
        assert_allclose(call(A), expected)
        return True

    at = 0
    while is_fresh_after_an_update(at):
        at += 1 if use in "TH" else 13
    assert at > 13


def test_ctrl_c_at_any_point_of_an_update_leaves_a_solver_with_one_matrix(device):
    a, b = sp.csr_array([[2.0, 1], [1, 4]]), np.array([3.0, 5])

    def is_consistent_after_ctrl_c(at):
        solver = warpla.Solver(a, device=device)
        solver.solve(1j * b)
        was_reached = interrupted(lambda: solver.update(2 * a), at)
        assert_allclose(solver.solve(1j * b).x, 1j * solver.solve(b).x, atol=1e-7)
        return was_reached

    at = 0
    while is_consistent_after_ctrl_c(at):
        at += 7
    assert at > 7


def test_a_solver_follows_its_preconditioner_whatever_types_it_has_solved_in(device):
    a, b = sp.diags_array([1.0, 2, 3], format="csr"), np.ones(3)
    M = warpla.jacobi(sp.eye_array(3, format="csr"), device=device)
    solver = warpla.Solver(a, preconditioner=M)
    M.refactor(a)
    solver.solve(1j * b)
    solver.update(a, refactor=False)
    assert solver.solve(b).iterations == 1


def test_what_is_built_owns_its_data(system, device):
    pristine, b = system
    a = pristine.copy()
    a.indices, a.indptr = a.indices.astype(np.int32), a.indptr.astype(np.int32)
    A, solver = warpla.SparseMatrix(a, device=device), warpla.Solver(a, device=device)
    factors = [warpla.ilu(a, ordering="natural", device=device), warpla.ilut(a, device=device)]
    own = warpla.Solver(a, preconditioner="ilu", device=device)
    own.update(a)
    images = [M @ b for M in factors]
    a.data[:] = 0
    a.indices[:] = 0
    a.eliminate_zeros()

    assert_allclose(A @ b, pristine @ b)
    for each in solver, own:
        assert_allclose(pristine @ each.solve(b).x, b, atol=1e-6)
        each.update(2 * pristine)
        assert_allclose(2 * pristine @ each.solve(b).x, b, atol=1e-6)
    for M, image in zip(factors, images, strict=True):
        assert_array_equal(M @ b, image)
        M.refactor(pristine)
        assert_allclose(M @ b, image)


def test_a_plain_matrix_follows_its_values_even_where_auto_would_take_a_gpu():
    a, x = sp.eye_array(10**6, format="csr"), np.ones(10**6)
    A = warpla.SparseMatrix(a, prepare=False)
    a.data *= 2
    assert_array_equal(A @ x, 2 * x)


def test_an_assignment_that_would_do_nothing_is_an_error(device):
    A, chain = warpla.gallery("poisson1d:4", device=device), markov.gallery("ncd:1", device=device)
    for target, name in [
        (chain, "initial"),
        (chain, "labels"),
        (A, "data"),
        (A, "device"),
        (warpla.Solver(A), "rtol"),
        (warpla.ilu(A), "levels"),
        (warpla.jacobi(A), "block_size"),
        (warpla.scipy.spilu(A), "L"),
    ]:
        with pytest.raises(warpla.Error, match=f"{name} cannot be set") as refusal:
            setattr(target, name, 1)
        assert isinstance(refusal.value, AttributeError)

    class Named(warpla.SparseMatrix):
        pass

    named = Named(A)
    named.name = "stiffness"
    assert named.name == "stiffness"


def test_an_option_that_would_do_nothing_is_an_error(system):
    for call, cause in [
        (lambda: warpla.ilut(system[0], compensation=0.5), "needs enhanced"),
        (lambda: warpla.gallery("poisson1d:4", dtype=int), "floating-point"),
        (lambda: warpla.scipy.spilu(system[0], options={"ILU_Droptol": 0}), "ILU_DropTol"),
    ]:
        with pytest.raises(warpla.Error, match=cause):
            call()


def exact_spectrum(values, radix):
    """In Python's integers, as real and imaginary parts."""
    powers = [(1, 0), (0, -1), (-1, 0), (0, 1)]
    digits = [[x // radix**k % radix for k in range(8)] for x in range(len(values))]
    spectrum = []
    for w in digits:
        roots = [powers[int(np.dot(w, x)) * (4 // radix) % 4] for x in digits]
        parts = [
            sum(int(v) * root[k] for v, root in zip(values, roots, strict=True)) for k in (0, 1)
        ]
        spectrum.append(complex(*parts))
    return np.array(spectrum)


def test_an_inverse_walsh_transform_rounds_once(device):
    options = {"encoding": "value", "inverse": True, "device": device}
    assert spectral.walsh_hadamard([2**60 + 1, 2**60 - 1], **options).tolist() == [2**60, 1]


@pytest.mark.parametrize("size", [2**40, 2**55, 2**63 - 9, -(2**63) + 9])
def test_sums_of_large_integers_are_rounded_only_at_the_end(device, size):
    f = size + np.random.default_rng(1).integers(-9, 9, size=64)
    options = {"encoding": "value", "device": device}
    walsh = exact_spectrum(f, 2).real
    assert_array_equal(spectral.walsh_hadamard(f, inverse=True, **options), walsh / 64)
    reversal = [int(f"{k:06b}"[::-1], 2) for k in range(64)]
    batch = spectral.walsh_hadamard([f, f], norm="ortho", order="paley", **options)
    assert_array_equal(batch, [walsh[reversal] / 8] * 2)
    for radix in 2, 4:
        found = spectral.vilenkin_chrestenson(f, radix=radix, **options)
        assert_array_equal(found, exact_spectrum(f, radix))


def test_a_long_round_trip_of_large_integers_is_exact():
    f = np.random.default_rng(1).integers(-9, 9, size=2**18)
    f[0] = 2**44 + 1
    spectrum = spectral.walsh_hadamard(f, encoding="value")
    assert_array_equal(spectral.walsh_hadamard(spectrum, encoding="value", inverse=True), f)


def test_half_precision_is_widened_but_never_written():
    A, half = warpla.gallery("poisson1d:4", dtype="float32"), np.ones(4, np.float16)
    assert_array_equal(A @ half, np.float32([1, 0, 0, 1]), strict=True)
    assert_array_equal(warpla.batched.inv(np.diag(half)), np.eye(4, dtype="f"), strict=True)
    for call in (
        lambda: A.matvec(half, out=half),
        lambda: warpla.gallery("poisson1d:4", dtype="float16"),
    ):
        with pytest.raises(warpla.InputTypeError, match=r"float16.*convert it"):
            call()


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float8_e5m2"])
def test_half_precision_tensors_are_widened_but_never_written(torch_on, name):
    torch, device = torch_on
    A = warpla.gallery("poisson1d:4", dtype="float32", device=device)
    half = torch.ones(4, device=device).to(getattr(torch, name))
    assert (A @ half).tolist() == [1, 0, 0, 1]
    assert warpla.solve(A, half).x.tolist() == pytest.approx([2, 3, 3, 2], rel=1e-4)
    ones = half.reshape(4, 1, 1)
    for call in (
        lambda: A.matvec(half, out=half),
        lambda: warpla.batched.inv_ex(ones, out=ones),
        lambda: spectral.arithmetic(half, out=half),
    ):
        with pytest.raises(warpla.InputTypeError, match=f"{name}.*convert it"):
            call()
