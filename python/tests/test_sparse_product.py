"""A @ B for two sparse matrices."""

import numpy as np
import pytest
import scipy.sparse as sp
import warpla
from conftest import REAL_GPU
from scaled_systems import laplacian


def random_matrix(random, shape, density, dtype=np.float64):
    a = sp.random_array(shape, density=density, rng=random).tocsr()
    imaginary = 1j * random.normal(size=a.nnz) if np.dtype(dtype).kind == "c" else 0
    a.data = (random.normal(size=a.nnz) + imaginary).astype(dtype)
    return a


def check(a, b, device):
    found = (warpla.SparseMatrix(a, device=device) @ b).to_scipy()
    pattern = (abs(a).sign() @ abs(b).sign()).sorted_indices()
    assert found.shape == pattern.shape
    assert np.array_equal(found.indptr, pattern.indptr)
    assert np.array_equal(found.indices, pattern.indices)
    wide = a.astype(np.complex128) @ b.astype(np.complex128)
    allowed = 8 * np.finfo(found.dtype).eps * (abs(a) @ abs(b)) * np.sqrt(max(a.shape[1], 1))
    assert (abs(found - wide) > allowed).nnz == 0
    return found


@pytest.mark.parametrize(
    ("sizes", "densities"),
    [
        ((50, 40, 60), (0.1, 0.1)),
        ((70, 90, 80), (0.1, 0.01)),
        ((40, 100, 300), (0.3, 0.2)),
        ((3, 400, 20_000), (0.5, 0.002)),
        ((1, 1, 1), (1, 1)),
        ((7, 3, 4), (0, 0.5)),
        ((0, 3, 4), (0.5, 0.5)),
        ((3, 0, 4), (0.5, 0.5)),
        ((3, 4, 0), (0.5, 0.5)),
    ],
)
def test_products_equal_scipys(device, sizes, densities):
    random = np.random.default_rng(0)
    a = random_matrix(random, sizes[:2], densities[0])
    check(a, random_matrix(random, sizes[1:], densities[1]), device)


def test_a_few_long_rows_among_many_short_ones(device):
    random = np.random.default_rng(1)
    n = 60_000 if device == "cpu" or REAL_GPU else 1500
    lengths = np.minimum(n, (1 / random.random(n)).astype(int))
    lengths[7] = n
    rows = np.repeat(np.arange(n), lengths)
    a = sp.csr_array((random.normal(size=rows.size), (rows, random.integers(n, size=rows.size))))
    b = laplacian(a.shape[1])
    first = check(a, b, device)
    assert first.data.tobytes() == check(a, b, device).data.tobytes()


def test_entries_that_cancel_stay_stored(device):
    a = warpla.SparseMatrix(sp.csr_array([[1.0, 1.0]]), device=device)
    product = a @ warpla.SparseMatrix(sp.csr_array([[1.0], [-1.0]]), device="cpu")
    assert (product.nnz, product.device) == (1, device)
    assert product.to_scipy().data.tolist() == [0]


def test_the_type_holds_both_factors():
    random = np.random.default_rng(2)
    a = random_matrix(random, (20, 20), 0.2, np.complex64)
    b = random_matrix(random, (20, 20), 0.2, np.float64)
    assert check(a, b, "cpu").dtype == np.complex128
    assert check(a, a, "cpu").dtype == np.complex64


def test_wrong_shapes_and_options_are_refused():
    a = warpla.SparseMatrix(sp.eye_array(3, 4), device="cpu")
    with pytest.raises(warpla.InputError, match="a 3 x 4 matrix cannot multiply a 3 x 4 one"):
        a @ a
    with pytest.raises(warpla.InputError, match="takes no out, alpha or beta"):
        a.matvec(a.T, alpha=2)


def test_a_sparse_tensor_after_a_dense_one(torch_on):
    torch, device = torch_on
    dense = torch.tensor([[1.0, 2.0], [0.0, 3.0]], dtype=torch.float64, device=device)
    a = warpla.SparseMatrix(dense, device=device)
    assert (a @ dense[0].clone()).tolist() == [5, 6]
    assert (a @ dense.to_sparse()).to_scipy().toarray().tolist() == [[1, 8], [0, 9]]
