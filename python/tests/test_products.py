"""Several vectors, new values, and sharing the caller's arrays."""

import numpy as np
import pytest
import scipy.sparse as sp
import warpla
from numpy.testing import assert_allclose, assert_array_equal

both_forms = pytest.mark.parametrize("prepare", [True, False])


@both_forms
@pytest.mark.parametrize("count", [0, 1, 3, 20])
def test_several_vectors(device, prepare, count):
    random = np.random.default_rng(count)
    a = sp.diags_array(random.random((3, 90)), offsets=[0, 2, 5], shape=(90, 100)).tocsr()
    ours, x = warpla.SparseMatrix(a, device=device, prepare=prepare), random.random((100, count))
    for given in x, np.asfortranarray(x), 1j * x, x.astype("f"):
        assert_allclose(ours @ given, a @ given)
    for out in np.ones((90, count)), np.ones((90, count), order="F"), x[:90]:
        expected = 2 * (a @ x) - out
        assert ours.matvec(x, out=out, alpha=2, beta=-1) is out
        assert_allclose(out, expected)
    with pytest.raises(warpla.InputError, match="out must have the shape"):
        ours.matvec(x, out=np.ones((90, count + 1)))


def test_a_vector_may_overlap_out_in_part(system):
    a, x = system
    both = np.concatenate([x, x])
    warpla.SparseMatrix(a).matvec(both[:200], out=both[199:399])
    assert_allclose(both[199:399], a @ x)


@both_forms
@pytest.mark.parametrize("format", ["csr", "unsorted", "csc", "coo", "bsr"])
def test_new_values_come_in_the_original_order(device, prepare, format):
    random = np.random.default_rng(3)
    a = sp.coo_array((np.ones(900), random.integers(60, size=(2, 900))), shape=(60, 90))
    if format == "unsorted":
        a = sp.csr_array((a.data, a.col, np.arange(0, 901, 15)), shape=a.shape)
    a = a.tobsr((2, 3)) if format == "bsr" else a if format == "unsorted" else a.asformat(format)
    ours, x = warpla.SparseMatrix(a, device=device, prepare=prepare), random.random(90)
    old_transpose, old, given = ours.T, a.toarray(), a.data
    assert_allclose(ours @ (1j * x), old @ (1j * x))
    for _ in range(2):
        a.data = random.random(a.data.shape)
        ours.update_values(a.data)
        assert_allclose(ours @ x, a @ x)
        assert_allclose(ours @ (1j * x), a @ (1j * x))
        assert_allclose(ours.rmatvec(x[:60]), a.T @ x[:60])
    assert_array_equal(old_transpose.to_scipy().toarray(), old.T)
    assert_array_equal(given, np.round(given))


def test_bad_new_values_change_nothing(device, system):
    a, x = system
    ours = warpla.SparseMatrix(a, device=device)
    with pytest.raises(warpla.InputError, match=rf"shape \({a.nnz},\)"):
        ours.update_values(a.data[1:])
    with pytest.raises(warpla.InputTypeError, match="complex"):
        ours.update_values(1j * a.data)
    ours.T.update_values(np.zeros(a.nnz, int))
    assert_allclose(ours @ x, a @ x)
    assert_allclose(ours.T @ x, a.T @ x)


def test_from_bsr(device):
    a = sp.bsr_array(np.kron(np.triu(np.ones((3, 3))), [[1, 2, 3], [4, 0, 6]]), blocksize=(2, 3))
    ours = warpla.SparseMatrix.from_bsr(a.data, a.indices, a.indptr, shape=a.shape, device=device)
    assert ours.nnz == a.data.size
    assert_array_equal(ours.to_scipy().toarray(), a.toarray())
    with pytest.raises(warpla.InputError, match="blocks, height, width"):
        warpla.SparseMatrix.from_bsr(a.data.ravel(), a.indices, a.indptr, shape=a.shape)


@pytest.mark.parametrize("of_offsets", [np.int32, np.int64])
@pytest.mark.parametrize("of_columns", [np.int32, np.int64])
def test_only_a_plain_matrix_shares_the_callers_arrays(system, of_offsets, of_columns):
    a, x = system
    arrays = a.data, a.indices.astype(of_columns), a.indptr.astype(of_offsets)
    plain, prepared = (
        warpla.SparseMatrix.from_csr(*arrays, shape=a.shape, prepare=p) for p in (False, True)
    )
    y, z = plain @ x, plain.rmatvec(x)
    a.data *= 2
    assert_allclose(plain @ x, 2 * y)
    assert_allclose(plain.rmatvec(x), 2 * z)
    assert_allclose(prepared @ x, y)
    assert 0 <= plain.nbytes - sum(array.nbytes for array in arrays) < 100

    prepared.update_values(a.data)
    a.data *= 2
    assert_allclose(prepared @ x, 2 * y)


def arrow(n):
    """A product with it takes scratch memory and two launches."""
    a = sp.lil_array(sp.eye_array(n))
    a[0, :] = 1
    return a.tocsr()


@both_forms
def test_a_product_can_be_captured_in_a_graph(cupy, prepare):
    a = arrow(5000)
    ours = warpla.SparseMatrix(a, device="cuda", prepare=prepare)
    with cupy.cuda.Stream() as stream:
        x = cupy.zeros(5000)
        y = ours @ x
        stream.begin_capture()
        ours.matvec(x, out=y)
        graph = stream.end_capture()
        x += 1
        graph.launch()
        assert_array_equal(y.get(), a @ np.ones(5000))


@both_forms
def test_chained_products_on_several_streams_outlive_their_matrix(cupy, prepare):
    n, steps = 200_000, 300
    ours = warpla.SparseMatrix(arrow(n), device="cuda", prepare=prepare)
    streams, results = [cupy.cuda.Stream(non_blocking=True) for _ in range(3)], []
    for size, stream in enumerate(streams, 1):
        with stream:
            x = cupy.full(n, float(size))
            for _ in range(steps):
                x = ours @ x
            results.append(x)
    del ours
    warpla.SparseMatrix(7 * arrow(n), device="cuda", prepare=prepare)
    for size, (stream, x) in enumerate(zip(streams, results, strict=True), 1):
        stream.synchronize()
        assert (float(x[0]), float(x[-1])) == (size * (1 + steps * (n - 1)), size)


def test_a_plain_matrix_waits_for_the_callers_writes_to_its_values(cupy):
    n = 20_000_000
    with cupy.cuda.Stream(non_blocking=True):
        data, offsets = cupy.zeros(n), cupy.arange(n + 1)
        ours = warpla.SparseMatrix.from_csr(data, offsets[:n], offsets, shape=(n, n), prepare=False)
        x = cupy.ones(n)
        for total in 200, 400, 600:
            for _ in range(200):  # the host gets far ahead of the device
                data += 1
            assert float(ours.rmatvec(x)[-1]) == total
