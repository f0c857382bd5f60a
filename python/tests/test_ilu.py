"""The ILU family from Python: Schwarz against its definition, safeguards and new values."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse as sp
import warpla
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linear_sum_assignment
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee

COMPLETE = 10**6
KINDS = [
    (warpla.ilu, {}),
    (warpla.ilu, {"levels": 2}),
    (warpla.ilu, {"levels": 1, "block_size": 2}),
    (warpla.ilut, {"fill": 4, "drop_tol": 1e-2}),
    (warpla.ilut, {"drop_tol": 1e-2, "enhanced": True}),
]


def problem(name):
    return warpla.gallery(name, device="cpu").to_scipy()


def dense(m):
    return np.column_stack([m @ unit for unit in np.eye(m.shape[0])])


def subdomain_labels(a, count, device):
    """Read off from factors without overlap, which keep just the entries within subdomains."""
    factors = warpla.ilu(a, subdomains=count, device=device).factors()
    _, labels = connected_components(factors.L + factors.U, directed=False)
    return labels[np.argsort(factors.row_order)]


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("overlap", [0, 1, 3])
@pytest.mark.parametrize("ordering", ["natural", "multicolor"])
def test_schwarz_is_the_sum_of_its_subdomain_solves(device, symmetric, overlap, ordering):
    a = problem("poisson2d:12" if symmetric else "convection2d:12")
    labels, full = subdomain_labels(a, 4, device), a.toarray()
    assert labels.max() == 3
    reach = np.linalg.matrix_power(abs(full), overlap)
    members = [np.flatnonzero(reach[labels == part].sum(axis=0)) for part in range(4)]
    weights = np.bincount(np.concatenate(members)) ** -0.5
    b = np.random.default_rng(0).random(144)
    expected = np.zeros(144)
    for part, rows in enumerate(members):
        inward, outward = (weights[rows],) * 2 if symmetric else (1, labels[rows] == part)
        expected[rows] += outward * np.linalg.solve(full[np.ix_(rows, rows)], inward * b[rows])

    common = {"subdomains": 4, "overlap": overlap, "ordering": ordering, "device": device}
    for m in (
        warpla.ilu(a, levels=COMPLETE, **common),
        warpla.ilut(a, fill=144, drop_tol=0, **common),
    ):
        assert (m.summary.symmetric, m.summary.subdomains) == (symmetric, 4)
        assert_allclose(m @ b, expected, rtol=1e-11)
        if overlap:
            with pytest.raises(ValueError, match="overlapping"):
                m.factors()


def test_the_partition_follows_the_strong_couplings(device):
    # Strong along the columns of the grid, which are far apart in the numbering.
    line, same = problem("poisson1d:16"), sp.eye_array(16)
    labels = subdomain_labels(
        sp.csr_array(sp.kron(same, line) + 1e4 * sp.kron(line, same)), 8, device
    )
    assert (labels.reshape(16, 16) == labels[:16]).all()
    assert_array_equal(np.bincount(labels), [32] * 8)


@pytest.mark.parametrize("count", [1, 2, 7, 150, 200, 1000])
def test_any_number_of_subdomains_of_any_graph(device, system, count):
    star = sp.lil_array(300 * sp.eye_array(200))
    star[0, 1:] = star[1:, 0] = 1
    for a in system[0], sp.csr_array(star), sp.eye_array(200, format="csr"):
        m = warpla.ilu(a, subdomains=count, device=device)
        assert m.summary.subdomains == min(count, 200)
        assert warpla.solve(a, system[1], preconditioner=m).converged
        assert m.nnz == warpla.ilu(a, subdomains=count, device="cpu").nnz


@pytest.mark.parametrize(("make", "options"), KINDS)
@pytest.mark.parametrize("cut", [{}, {"subdomains": 3, "overlap": 1}, {"ordering": "multicolor"}])
def test_symmetric_forms_are_hermitian_and_definite(device, make, options, cut):
    # Far from an M-matrix, so that incomplete pivots can go negative.
    random = np.random.default_rng(3)
    root = sp.random_array((24, 24), density=0.12, dtype=complex, rng=random) - 0.3 * sp.eye_array(
        24
    )
    a = sp.csr_array(root @ root.conj().T + 1e-3 * sp.eye_array(24))
    a = (a + a.conj().T) / 2
    m = make(a, symmetric=True, device=device, **options, **cut)
    inverse = dense(m)
    assert_allclose(inverse, inverse.conj().T, atol=1e-11 * abs(inverse).max())
    assert np.linalg.eigvalsh(inverse).min() > 0
    assert warpla.solve(a, np.ones(24), preconditioner=m).method == "cg"


def test_the_matching_has_the_largest_product(device):
    random = np.random.default_rng(4)
    for _ in range(10):
        a = (
            sp.random_array((40, 40), density=0.1, rng=random)
            + sp.eye_array(40).tocsr()[random.permutation(40)]
        )
        a.data = 10 ** random.uniform(-6, 6, a.nnz)
        m = warpla.ilu(a, levels=COMPLETE, device=device)
        factors, full = m.factors(), a.toarray()
        costs = -np.log(full, where=full > 0, out=np.full_like(full, -1e9))
        best = costs[linear_sum_assignment(costs)].sum()
        assert costs[factors.row_order, factors.column_order].sum() == pytest.approx(best)
        assert m.summary.equilibrated
        assert m.summary.matched_rows == np.count_nonzero(factors.row_order != factors.column_order)
        scaled = factors.row_scale[:, None] * full * factors.column_scale
        assert scaled.max() <= 2
        assert scaled[factors.row_order, factors.column_order].min() >= 0.5


def test_cuthill_mckee_is_as_narrow_as_scipys():
    shuffle = np.random.default_rng(5).permutation(900)
    a = sp.block_diag([problem("poisson2d:30")[shuffle][:, shuffle]] * 2, format="csr")

    def bandwidth(order):
        entries = a[order][:, order].tocoo()
        return abs(entries.row - entries.col).max()

    ours = warpla.ilu(a, ordering="rcm").factors().row_order
    assert bandwidth(ours) <= bandwidth(reverse_cuthill_mckee(a))


def test_compensation_saves_iterations_on_diffusion():
    a, b = problem("diffusion2d:100"), np.ones(10_000)
    plain, enhanced = (
        warpla.solve(a, b, preconditioner=warpla.ilut(a, drop_tol=0.01, enhanced=flag)).iterations
        for flag in (False, True)
    )
    assert enhanced < 0.8 * plain


def test_the_safeguards_leave_a_badly_scaled_matrix_alone(device):
    a, scales = problem("convection2d:12"), 10.0 ** np.random.default_rng(6).choice([-10, 10], 144)
    for size in 1, 2:
        plain, scaled = (warpla.ilu(m, block_size=size, device=device) for m in (a, a * scales))
        assert_allclose(scales * (scaled @ np.ones(144)), plain @ np.ones(144))


def test_a_zero_block_on_the_diagonal_is_matched_away(device):
    m = warpla.ilu(1e200 * np.kron([[0, 1], [1, 0]], np.eye(2)), block_size=2, device=device)
    assert (m.summary.matched_rows, m.summary.shifted_pivots) == (4, 0)
    assert_allclose(m @ (1e200 * np.arange(4)), [2, 3, 0, 1])

    a, b = problem("convection2d:12")[np.roll(np.arange(144), 60)], np.ones(144)
    for cut in {}, {"subdomains": 1}, {"ordering": "multicolor"}:
        m = warpla.ilu(a, levels=COMPLETE, block_size=3, device=device, **cut)
        assert m.summary.matched_rows == 144
        assert_allclose(a @ (m @ b), b)


def test_a_symmetric_form_without_safeguards_refuses_a_negative_pivot():
    kershaw = [[3, -2, 0, 2], [-2, 3, -2, 0], [0, -2, 3, -2], [2, 0, -2, 3]]
    with pytest.raises(warpla.ZeroPivotError, match="row 3"):
        warpla.ilu(kershaw, symmetric=True, safeguards=False)


def test_block_ilu_takes_bsr(device):
    block = np.array([[0, 2, 1], [3, 0, 1], [1, 1, 0.0]])
    a = sp.kron(problem("convection2d:5"), block, format="bsr")
    m = warpla.ilu(a, block_size=3, safeguards=False, ordering="natural", device=device)
    of_cells = warpla.ilu(problem("convection2d:5"), ordering="natural")
    assert m.nnz == 9 * of_cells.nnz
    b = np.arange(75.0)
    assert_allclose(
        m @ b, np.kron(dense(of_cells), np.linalg.inv(block)) @ b, rtol=1e-12, atol=1e-12
    )


@pytest.mark.parametrize(("make", "options"), [*KINDS, (warpla.jacobi, {"block_size": 2})])
def test_refactor_equals_a_fresh_start(device, make, options):
    a, later, b = problem("poisson2d:12"), problem("diffusion2d:12"), np.arange(144.0)
    m = make(a, device=device, **options)
    m.refactor(later)
    expected = make(later, device=device, **options) @ b
    assert_array_equal(m @ b, expected)

    spoilt, moved = later.copy(), later.tolil()
    spoilt.data[7] = np.nan
    moved[0, 1], moved[0, 5] = 0, 1
    bad = [(spoilt, "NaN"), (problem("poisson2d:4"), "16"), (1j * later, "complex128")]
    for matrix, message in bad + [(moved, "another pattern")] * (make is not warpla.jacobi):
        with pytest.raises(warpla.Error, match=message):
            m.refactor(matrix)
    assert_array_equal(m @ b, expected)


def test_refactor_repairs_what_the_new_values_break(device):
    a = sp.csr_array(np.array([[2.0, 1], [1, 2]]))
    m = warpla.ilu(a, device=device)
    a.data[[0, 3]] = 0
    m.refactor(a)
    assert m.summary.matched_rows == 2
    assert_allclose(m @ np.array([1.0, 2]), [2, 1])


@pytest.mark.parametrize(
    ("make", "options", "advice"),
    [
        (warpla.ilu, {"levels": 50}, "lower levels"),
        (warpla.ilut, {"fill": 900, "drop_tol": 0}, "lower fill"),
        (warpla.ilu, {"block_size": 15}, "lower block_size"),
        (warpla.ilu, {"subdomains": 100, "overlap": 50}, "less overlap"),
    ],
)
def test_fill_beyond_the_budget_is_an_error_with_advice(device, make, options, advice):
    with pytest.raises(MemoryError, match=f"budget of 500000 bytes.*{advice}"):
        make(problem("poisson2d:30"), memory_budget=500_000, device=device, **options)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells its limits")
def test_the_default_budget_follows_the_process_limit():
    # Eliminating a first row that meets all others fills the whole matrix: 10¹⁰ entries.
    script = """if True:
        import resource, numpy as np, scipy.sparse as sp, warpla
        a = sp.lil_array(2e5 * sp.eye_array(100_000))
        a[0, 1:] = a[1:, 0] = 1
        a = a.tocsr()
        warpla.ilu(a, device="cpu")
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 2**30,) * 2)
        complete = {"fill": 10**6, "drop_tol": 0}
        for make, options in (warpla.ilu, {"levels": 1}), (warpla.ilut, complete):
            try:
                make(a, ordering="natural", device="cpu", **options)
            except warpla.OutOfMemoryError as error:
                print(error)
    """
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True).count("memory budget")
        == 2
    )


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (warpla.ilu, {"levels": -1}, "levels"),
        (warpla.ilu, {"block_size": 0}, "from 1 to 16"),
        (warpla.ilu, {"block_size": 3}, "does not divide"),
        (warpla.ilu, {"overlap": 1}, "needs subdomains"),
        (warpla.ilu, {"subdomains": 0}, "at least 1"),
        (warpla.ilu, {"symmetric": True}, "Hermitian"),
        (warpla.ilu, {"safeguards": "false"}, "True or False"),
        (warpla.ilut, {"drop_tol": np.nan}, "drop_tol"),
        (warpla.ilut, {"fill": 1.5}, "integer"),
        (warpla.ilut, {"ordering": "best"}, "rcm, amd"),
    ],
)
def test_bad_options_are_named(system, make, options, message):
    with pytest.raises(warpla.Error, match=message):
        make(system[0], **options)


@pytest.mark.parametrize("ordering", ["natural", "rcm", "amd", "multicolor", "tiles"])
@pytest.mark.parametrize("rows", [0, 1])
def test_the_smallest_matrices(device, ordering, rows):
    a = sp.csr_array(2 * np.eye(rows))
    for make in warpla.ilu, warpla.ilut:
        for cut in {}, {"subdomains": 2, "overlap": 1}:
            assert_allclose(
                make(a, ordering=ordering, device=device, **cut) @ np.ones(rows), [0.5] * rows
            )


@pytest.mark.parametrize("own", ["float32", "complex64"])
@pytest.mark.parametrize("scale", [1e-310, 1, 1e300])
def test_a_wider_vector_keeps_its_range_and_its_nan_to_itself(device, own, scale):
    m = warpla.jacobi(sp.diags_array([1.0, 2, 4]).astype(own), device=device)
    image = m @ (scale * np.array([np.nan, 2 + 4j, 4j]))
    assert np.isnan(image[0])
    assert_allclose(image[1:], scale * np.array([1 + 2j, 1j]), rtol=1e-6)
