"""`warpla.torch.solve`, against finite differences and against PyTorch's dense solve."""

import doctest
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import warpla
from adjoint_systems import KINDS, disagreement, finite_differences, like, matrix
from adjoint_systems import work as work

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")


@pytest.fixture
def torch(torch_on):
    """PyTorch, whose new tensors are on the device under test."""
    torch, device = torch_on
    with torch.device(device):
        yield torch


def leaves(torch, *arrays):
    return [torch.tensor(array, requires_grad=True) for array in arrays]


def sparse_solve(values, a, b, **options):
    return warpla.torch.solve((values, (a.row, a.col)), b, **{"rtol": 1e-13} | options)


def dense_solve(torch, values, a, b):
    places = torch.tensor(a.row), torch.tensor(a.col)
    dense = torch.zeros(a.shape, dtype=values.dtype).index_put(places, values, accumulate=True)
    dtype = torch.promote_types(values.dtype, b.dtype)
    return torch.linalg.solve(dense.to(dtype), b.to(dtype))


def gradients(torch, x, *inputs):
    return torch.autograd.grad(x.abs().square().sum(), inputs)


def assert_same_gradients(torch, x, expected, *inputs, tolerance=1e-9):
    close = {"rtol": tolerance, "atol": tolerance}
    torch.testing.assert_close(x, expected, **close)
    torch.testing.assert_close(
        gradients(torch, x, *inputs), gradients(torch, expected, *inputs), **close
    )


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["auto", "gmres", "direct"])
def test_gradients_agree_with_finite_differences(torch, kind, method):
    a = matrix(kind)
    side, weights = like(a, 1, (9, 2)), like(a, 2, (9, 2))
    values, b = leaves(torch, a.data, side)
    A = torch.sparse_coo_tensor(torch.tensor(np.array(a.coords)), values, a.shape)
    x = warpla.torch.solve(A, b, method=method, rtol=1e-13)
    assert x.device == b.device
    x.backward(torch.tensor(weights))
    for tensor, expected in zip((values, b), finite_differences(a, side, weights), strict=True):
        assert disagreement(tensor.grad.cpu(), expected) < 1e-9


@pytest.mark.parametrize("kind", ["symmetric", "hermitian", "complex nonsymmetric"])
@pytest.mark.parametrize("trans", ["N", "T", "H"])
def test_forward_mode_and_second_derivatives_agree_with_finite_differences(torch, kind, trans):
    a = matrix(kind, 2)
    values, b = leaves(torch, a.data, like(a, 1, (4,)))

    def solution(values, b):
        return sparse_solve(values, a, b, trans=trans)

    transposed = {"N": a, "T": a.T, "H": a.conj().T}[trans]
    x = solution(values, b).numpy(force=True)
    assert disagreement(transposed @ x, b.numpy(force=True)) < 1e-12
    # Sums by atomic operations on a GPU may differ in their last bits.
    quick = {"fast_mode": True, "nondet_tol": 1e-10}
    assert torch.autograd.gradcheck(solution, (values, b), check_forward_ad=True, **quick)
    assert torch.autograd.gradgradcheck(solution, (values, b), check_fwd_over_rev=True, **quick)


@pytest.mark.parametrize("outer", ["jacrev", "jacfwd"])
@pytest.mark.parametrize("inner", ["jacrev", "jacfwd"])
def test_each_nesting_of_modes_gives_the_hessian(torch, outer, inner):
    a = matrix("nonsymmetric", 2)
    point = torch.tensor(np.r_[a.data, like(a, 1, (4,))])
    first, second = getattr(torch.func, inner), getattr(torch.func, outer)
    actual = second(first(lambda it: sparse_solve(it[:-4], a, it[-4:]).square().sum()))(point)
    expected = torch.autograd.functional.hessian(
        lambda it: dense_solve(torch, it[:-4], a, it[-4:]).square().sum(), point
    )
    torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-9)


def test_vmap_takes_right_hand_sides_together_and_matrices_in_turn(torch, work):
    a = matrix("nonsymmetric")
    values, sides = torch.tensor(a.data), torch.tensor(like(a, 1, (9, 3, 2)))
    x = torch.func.vmap(lambda b: sparse_solve(values, a, b, x0=sides[:, 0]), 1, 1)(sides)
    torch.testing.assert_close(x.flatten(1), dense_solve(torch, values, a, sides.flatten(1)))
    assert work == {"set-ups": 1, "N": 1}

    batch = torch.stack([values, values + 0.01, 2 * values], 1)
    gradient = torch.func.grad(lambda values, b: sparse_solve(values, a, b).square().sum())
    actual = torch.func.vmap(gradient, 1)(batch, sides)
    for k in range(3):
        own = batch[:, k].clone().requires_grad_()
        (expected,) = gradients(torch, dense_solve(torch, own, a, sides[:, k]), own)
        torch.testing.assert_close(actual[k], expected)


def scrambled(a):
    """The same matrix, with each entry twice and the columns of each row falling."""
    order = np.lexsort((-a.col, a.row)).repeat(2)
    return sp.coo_array((a.data[order] / 2, (a.row[order], a.col[order])), shape=a.shape)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "pairs", "offsets", "dense"])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_each_layout_passes_the_gradient_to_the_values_it_was_built_from(torch, layout, is_sorted):
    a = matrix("nonsymmetric") if is_sorted else scrambled(matrix("nonsymmetric"))
    values, b = leaves(torch, a.data, like(a, 1, (9,)))
    indices = torch.tensor(np.array(a.coords))
    offsets = torch.searchsorted(indices[0], torch.arange(10, dtype=indices.dtype), out_int32=True)
    columns = indices[1].int()
    A = {
        "coo": lambda: torch.sparse_coo_tensor(indices, values, a.shape),
        "csr": lambda: torch.sparse_csr_tensor(offsets, columns, values, a.shape),
        "csc": lambda: torch.sparse_csc_tensor(offsets, columns, values, a.shape),
        "pairs": lambda: (values, indices),
        "offsets": lambda: (values, columns, offsets),
        "dense": lambda: torch.sparse_coo_tensor(indices, values, a.shape).to_dense(),
    }[layout]()
    expected = dense_solve(torch, values, a.T if layout == "csc" else a, b)
    assert_same_gradients(torch, warpla.torch.solve(A, b, rtol=1e-13), expected, values, b)


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc", "strided"])
@pytest.mark.parametrize("kind", ["nonsymmetric", "complex nonsymmetric"])
def test_a_tensor_gets_its_gradient_at_the_entries_that_it_stores(torch, layout, kind):
    a = matrix(kind, 4)
    (dense,) = leaves(torch, a.toarray())
    b = torch.tensor(like(a, 1, (16, 5)))
    A, is_stored = dense.detach(), torch.ones(a.shape, dtype=torch.bool)
    if layout != "strided":
        height, width = (2, 4) if layout[0] == "b" else (1, 1)
        blocks = {"blocksize": (height, width)} if layout[0] == "b" else {}
        A = A.to_sparse(layout=getattr(torch, f"sparse_{layout}"), **blocks)
        is_used = (dense != 0).reshape(16 // height, height, -1, width).any(3).any(1)
        is_stored = is_used.repeat_interleave(height, 0).repeat_interleave(width, 1)
    (actual,) = gradients(torch, warpla.torch.solve(A.requires_grad_(), b, rtol=1e-13), A)
    (expected,) = gradients(torch, torch.linalg.solve(dense, b), dense)
    torch.testing.assert_close(actual.to_dense(), expected * is_stored)


def test_the_gradient_of_a_large_csr_tensor_is_never_made_dense(torch):
    n = 300_000
    values = torch.full((n,), 2.0, requires_grad=True)
    A = torch.sparse_csr_tensor(torch.arange(n + 1), torch.arange(n), values, (n, n))
    warpla.torch.solve(A, torch.ones(n), preconditioner="jacobi").sum().backward()
    torch.testing.assert_close(values.grad, torch.full((n,), -0.25))


def test_second_derivatives_that_pytorch_would_lose_are_refused(torch):
    a = matrix("nonsymmetric", 2)
    values, b = leaves(torch, a.data, like(a, 1, (4,)))
    A = torch.sparse_coo_tensor(torch.tensor(np.array(a.coords)), values, a.shape)
    with pytest.raises(warpla.InputTypeError, match=r"second derivatives.*\(values, \(rows"):
        torch.autograd.grad(warpla.torch.solve(A, b).sum(), values, create_graph=True)
    assert torch.autograd.gradgradcheck(
        lambda b: warpla.torch.solve(A.detach(), b, rtol=1e-13), b, nondet_tol=1e-10
    )


@pytest.mark.parametrize("library", ["scipy", "numpy", "warpla", "plain"])
def test_a_constant_matrix_is_set_up_once_and_may_change_before_the_backward_pass(
    torch, library, device, work
):
    a = matrix("complex nonsymmetric")
    csr = a.tocsr()
    A = {
        "scipy": lambda: csr,
        "numpy": a.toarray,
        "warpla": lambda: warpla.SparseMatrix(csr, device=device),
        "plain": lambda: warpla.SparseMatrix(csr, device=device, prepare=False),
    }[library]()
    (b,) = leaves(torch, like(a.data.real, 1, (9,)))
    options = {"rtol": 1e-13, "device": device}
    x = warpla.torch.solve(A, warpla.torch.solve(A, b, **options), **options)
    assert work["set-ups"] == 1
    # A plain matrix shares its values, so nothing tells that they are the same.
    assert work["updates"] == (library == "plain")

    if library == "warpla":
        A.update_values(2 * csr)
    elif library == "numpy":
        A *= 2
    else:
        csr.data *= 2
    values = torch.tensor(a.data)
    once = dense_solve(torch, values, a, b)
    if library != "plain" or device == "cpu":
        torch.testing.assert_close(warpla.torch.solve(A, b, **options), once / 2)
    assert_same_gradients(torch, x, dense_solve(torch, values, a, once), b)


def test_a_cupy_matrix_is_a_constant(torch, cupy):
    import cupyx.scipy.sparse

    a = matrix("nonsymmetric")
    (b,) = leaves(torch, like(a, 1, (9,)))
    x = warpla.torch.solve(cupyx.scipy.sparse.csr_matrix(a.tocsr()), b, rtol=1e-13)
    assert_same_gradients(torch, x, dense_solve(torch, torch.tensor(a.data), a, b), b)


@pytest.mark.parametrize(
    ("of_a", "of_b", "of_x"),
    [
        ("float32", "float32", "float32"),
        ("float32", "float64", "float64"),
        ("float64", "complex64", "complex128"),
        ("complex64", "float32", "complex64"),
        ("float16", "bfloat16", "float32"),
    ],
)
def test_types_are_promoted(torch, of_a, of_b, of_x):
    a = matrix("nonsymmetric")
    values = torch.tensor(a.data).to(getattr(torch, of_a)).requires_grad_()
    b = torch.ones(9, dtype=getattr(torch, of_b), requires_grad=True)
    x = sparse_solve(values, a, b, rtol=None)
    wide = getattr(torch, of_x)
    expected = dense_solve(torch, values.to(wide), a, b.to(wide))
    assert_same_gradients(torch, x, expected, values, b, tolerance=1e-2)


@pytest.mark.parametrize(("kind", "adjoints"), [("hermitian", "N"), ("nonsymmetric", "H")])
@pytest.mark.parametrize("preconditioner", ["auto", "amg"])
def test_an_optimisation_sets_up_once(torch, work, kind, adjoints, preconditioner):
    a = matrix(kind, 4)
    base, b = torch.tensor(a.data), torch.tensor(like(a, 1, (16,)))
    is_diagonal = torch.tensor(a.row == a.col)
    target = dense_solve(torch, base + 0.7 * is_diagonal, a, b)
    shift = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
    optimiser = torch.optim.SGD([shift], lr=0.5)
    for _ in range(12):
        optimiser.zero_grad()
        x = sparse_solve(base + shift * is_diagonal, a, b, preconditioner=preconditioner)
        ((x - target).abs().square().sum() / target.abs().square().sum()).backward()
        optimiser.step()
    assert shift.item() == pytest.approx(0.7, abs=1e-2)
    assert (work["set-ups"], work["updates"], work["N"] + work["H"]) == (1, 11, 24)
    assert work[adjoints] >= 12
    assert adjoints == "H" or not work["H"]


@pytest.mark.parametrize("count", [2, 7])
def test_a_chain_of_matrices_with_one_pattern_gets_each_ones_own_gradient(torch, count):
    a = matrix("nonsymmetric")
    *each, b = leaves(
        torch, *(a.data * (1 + 0.01 * like(a.data, k)) * 2 for k in range(count)), like(a, 1, (9,))
    )
    x = expected = b
    for values in each:
        x = sparse_solve(values, a, x)
        expected = dense_solve(torch, values, a, expected)
    assert_same_gradients(torch, x, expected, *each, b)


@pytest.mark.parametrize("layout", ["coo", "csr", "pairs"])
def test_the_backward_pass_sees_the_values_of_the_forward_pass(torch, layout):
    a = matrix("nonsymmetric")
    values, original, b = leaves(torch, a.data, a.data, like(a, 1, (9,)))
    indices = torch.tensor(np.array(a.coords, np.int64))
    offsets = torch.tensor(a.tocsr().indptr, dtype=torch.int64)
    A = {
        "coo": lambda: torch.sparse_coo_tensor(indices, values, a.shape, is_coalesced=True),
        "csr": lambda: torch.sparse_csr_tensor(offsets, indices[1], values, a.shape),
        "pairs": lambda: (values, indices),
    }[layout]()
    x = warpla.torch.solve(A, b, rtol=1e-13)
    with torch.no_grad():
        values *= 3
    torch.testing.assert_close(warpla.torch.solve(A, b, rtol=1e-13), x / 3)
    expected = gradients(torch, dense_solve(torch, original, a, b), original, b)
    torch.testing.assert_close(gradients(torch, x, values, b), expected)


def test_a_gradient_outlives_the_cache_and_inference_mode_does_not_spoil_it(torch, work):
    a = matrix("nonsymmetric")
    values, b = leaves(torch, a.data, like(a, 1, (9,)))
    with torch.inference_mode():
        sparse_solve(values, a, b)
    x = sparse_solve(values, a, b)
    warpla.torch.clear_cache()
    assert_same_gradients(torch, x, dense_solve(torch, values, a, b), values, b)
    assert work == {"set-ups": 2, "N": 2, "H": 1}


def test_threads_with_one_pattern_do_not_disturb_each_other(torch):
    a = matrix("nonsymmetric", 6)
    b = torch.ones(36, dtype=torch.float64)
    each = leaves(torch, *(a.data * (1 + k % 5) for k in range(20)))
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda it: gradients(torch, sparse_solve(it, a, b), it), each))
    for values, actual in zip(each, found, strict=True):
        expected = gradients(torch, dense_solve(torch, values, a, b), values)
        torch.testing.assert_close(actual, expected)


def test_a_compiled_function_may_solve(torch):
    a = matrix("nonsymmetric")
    values, b = leaves(torch, a.data, like(a, 1, (9,)))
    rows, columns = torch.tensor(np.array(a.coords))

    @torch.compile(backend="eager")
    def solution(values, b):
        return warpla.torch.solve((2 * values, (rows, columns)), b, rtol=1e-13)

    expected = dense_solve(torch, 2 * values, a, b)
    assert_same_gradients(torch, solution(values, b), expected, values, b)


def test_a_guess_and_an_absolute_tolerance_do_not_reach_the_gradient(torch):
    a = matrix("nonsymmetric", 6)
    side = like(a, 1, (36,))
    b, guess = leaves(torch, side, sla.spsolve(a.tocsc(), side))
    steps = []
    options = {"rtol": 0, "atol": 1e-9, "callback": lambda step, _: steps.append(step)}
    x = warpla.torch.solve(a, b, x0=guess, **options)
    assert not any(steps)
    (1e-20 * x.sum()).backward()
    assert guess.grad is None
    assert disagreement(b.grad.cpu(), 1e-20 * sla.spsolve(a.T.tocsc(), np.ones(36))) < 1e-6


def test_a_solve_that_fails_raises_in_either_pass(torch):
    a = matrix("nonsymmetric", 6)
    side = like(a, 1, (36,))
    (b,) = leaves(torch, side)
    hopeless = {"preconditioner": None, "maxiter": 2}
    with pytest.raises(warpla.ConvergenceError):
        warpla.torch.solve(a, b, **hopeless)
    x = warpla.torch.solve(a, b, x0=torch.tensor(sla.spsolve(a.tocsc(), side)), **hopeless)
    with pytest.raises(warpla.ConvergenceError, match="in the solve for a derivative"):
        x.sum().backward()
    assert b.grad is None

    # A singular system may have a solution, but then has no gradient.
    (b,) = leaves(torch, [1.0, -1.0])
    x = warpla.torch.solve(torch.tensor([[1.0, -1], [-1, 1]]), b)
    with pytest.raises(warpla.ConvergenceError, match="in the solve for a derivative"):
        x[0].backward()


def test_bad_input_is_refused(torch):
    eye, b, every = torch.eye(3).to_sparse_csr(), torch.ones(3), torch.arange(3)
    for A, side, options, message in [
        (eye, np.ones(3), {}, "b must be a PyTorch tensor"),
        (eye, eye, {}, "b must be a dense tensor"),
        (eye, b[:2], {}, "A must be 2 x 2"),
        (eye, b[0], {}, r"b must have the shape \(n,\)"),
        (eye, b, {"x0": b[:2]}, "x0 must have the shape of b"),
        (eye, b, {"x0": 1j * b}, "x0 is complex"),
        (eye, b, {"check": False}, "check must be True"),
        (eye, b, {"trans": "C"}, "unknown trans"),
        (eye, b, {"rtoll": 1e-3}, "did you mean rtol"),
        (eye, b, {"method": "lu"}, "lu"),
        (eye, b * torch.nan, {}, "NaN"),
        (torch.ones(2, 3, 3), b, {}, "use vmap"),
        (torch.eye(3).to_sparse(1), b, {}, "sparse in both"),
        ((b, every), b, {}, "as a tuple"),
        ((b.cpu().numpy(), (every, every)), b, {}, "values must be a PyTorch tensor"),
        ((b, (every, every[:2])), b, {}, r"columns must have the shape \(3,\)"),
        ((b, every, every), b, {}, r"offsets must have the shape \(4,\)"),
        ((b, (every, every + 1)), b, {}, "column"),
        ((b, (every, b)), b, {}, "must be integers"),
        (sla.aslinearoperator(np.eye(3)), b, {}, "is an operator"),
        ("A.mtx", b, {}, "not str"),
    ]:
        with pytest.raises(warpla.Error, match=message):
            warpla.torch.solve(A, side, **options)


def test_the_docstring_is_right():
    pytest.importorskip("torch")
    assert doctest.testmod(warpla.torch) == (0, 5)
