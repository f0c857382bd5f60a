"""Markov chains from Python, against dense linear algebra."""

import math

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp
import warpla
from numpy.testing import assert_allclose, assert_array_equal
from warpla import markov


def random_rates(seed, n=30):
    """Sparse enough to have several bottom components, and states that lead to them."""
    random = np.random.default_rng(seed)
    rates = random.uniform(0.2, 2, (n, n)) * (random.random((n, n)) < random.uniform(0.03, 0.1))
    np.fill_diagonal(rates, 0)
    return rates, random


def generator(rates):
    return rates - np.diag(rates.sum(axis=1))


def within(answer, expected):
    # The dense references are good to about 1e-10.
    assert_allclose(answer.value, expected, rtol=1e-8, atol=1e-10)
    assert np.all(answer.error <= 1e-6 * np.maximum(np.max(answer.value), 1e-3))


@pytest.mark.parametrize("kind", ["ctmc", "dtmc"])
@pytest.mark.parametrize("seed", range(12))
def test_every_query_against_the_definition(seed, kind, device):
    rates, random = random_rates(seed)
    n, q = len(rates), generator(rates)
    if kind == "dtmc":
        q = q / (1.01 * np.abs(q).max())
    start = random.random(n) * (random.random(n) < 0.2) * (seed % 2) + np.eye(n)[0]
    start /= start.sum()
    target, avoid, reward = random.random(n) < 0.25, random.random(n) < 0.1, random.random(n)
    given = sp.csr_array(q if kind == "ctmc" else q + np.eye(n))
    labels = {"a": target, "b": avoid}
    chain = markov.Chain(
        given, kind=kind, initial=start, labels=labels, rewards={"r": reward}, device=device
    )

    def after(matrix, t):
        if kind == "dtmc":
            return np.linalg.matrix_power(matrix + np.eye(len(matrix)), t)
        return scipy.linalg.expm(matrix * t)

    def limit(matrix):
        power = np.eye(len(matrix)) + matrix / (2 * np.abs(matrix).max())
        for _ in range(60):
            power = power @ power
            power /= power.sum(axis=1, keepdims=True)
        return power

    times, stopped = [5, 0, 2], q * ~(target | avoid)[:, None]
    assert_allclose(chain.apply(reward), reward @ given, atol=1e-13)
    within(chain.transient(times), [start @ after(q, t) for t in times])
    within(chain.transient(times, target="a"), [start @ after(q, t) @ target for t in times])
    within(chain.transient(2, reward="r"), start @ after(q, 2) @ reward)
    growing = np.block([[q, reward[:, None]], [np.zeros(n + 1)]])
    within(
        chain.cumulative(times, reward=reward), [start @ after(growing, t)[:n, n] for t in times]
    )
    reached = [start @ after(stopped, t) @ target for t in times]
    within(chain.reach("a", avoid="b", times=times), reached)
    within(chain.reach(target, avoid=avoid), start @ limit(stopped) @ target)
    within(chain.steady_state(), start @ limit(q))
    within(chain.steady_state(target="a & !b"), start @ limit(q) @ (target & ~avoid))
    within(chain.steady_state(reward="r"), start @ limit(q) @ reward)

    sure = limit(q * ~target[:, None]) @ target > 1 - 1e-9
    before, time, earned = sure & ~target, np.inf, np.inf
    if sure[start > 0].all():
        visits = np.linalg.solve(-q[before][:, before].T, start[before])
        time, earned = visits.sum(), visits @ reward[before]
    within(chain.time_to("a"), time)
    within(chain.reward_to("a", "r"), earned)


def test_every_form_of_input_gives_the_same_chain(monkeypatch):
    monkeypatch.setattr(markov._inputs, "_CHUNK", 7)
    rates, random = random_rates(1)
    coo, csr, x = sp.coo_array(rates), sp.csr_array(rates), random.random(30)
    matrices = [rates, generator(rates), rates.tolist(), coo, csr.tocsc(), csr.tobsr((2, 2))]
    chains = [markov.Chain(q, kind="ctmc") for q in [*matrices, warpla.SparseMatrix(csr)]]
    halves = [(coo.row, coo.col.astype(np.uint8), coo.data / 2), ([], [], [])] * 2
    for chunks in iter(halves), (csr[k : k + 8] for k in range(0, 30, 8)):
        chains.append(markov.Chain.from_chunks(chunks, n_states=30, kind="ctmc"))
    for chain in chains:
        assert (chain.n_states, chain.n_transitions, chain.kind) == (30, coo.nnz, "ctmc")
        assert_allclose(chain.apply(x), x @ generator(rates), atol=1e-14)
    assert_allclose(chains[0].apply(x * 1j), 1j * x @ generator(rates), atol=1e-14)
    same = x.copy()
    assert chains[0].apply(same, out=same) is same
    assert_allclose(same, x @ generator(rates), atol=1e-14)


def test_rounded_probabilities_do_not_leak():
    chain = markov.Chain(np.full((3, 3), 0.333333), kind="dtmc")
    assert abs(chain.transient(50_000).distribution.sum() - 1) < 1e-10


def test_sets_and_the_shapes_of_answers():
    chain = markov.Chain(1 - np.eye(4), kind="ctmc", labels={"a": [1, 3]}, rewards={"r": range(4)})
    for target in "a", [1, 3], {3, 1}, [False, True] * 2, np.array([0, 1, 0, 1]), range(1, 4, 2):
        assert chain.steady_state(target=target).value == pytest.approx(0.5)
    assert chain.steady_state(target=[]).value == chain.time_to(0).value == 0
    assert_array_equal(chain.mask("!a"), [True, False, True, False])
    assert_array_equal(chain.reward_values("r"), range(4))
    assert (chain.labels, chain.rewards) == (("a",), ("r",))
    assert isinstance(chain.transient(1, target="a").value, float)
    assert chain.transient([1], target="a").error.shape == (1,)
    shapes = [chain.transient(times).distribution.shape for times in (1, [1, 2], [])]
    assert shapes == [(4,), (2, 4), (0, 4)]
    assert chain.steady_state(target="a").distribution is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: markov.Chain([[-1, 2], [1, -2]], kind="ctmc"), "transposed"),
        (lambda c: markov.Chain([[0, -1], [1, 0]], kind="ctmc"), "from state 0 to state 1"),
        (lambda c: markov.Chain([[1, 0], [0.5, 0.4]], kind="dtmc"), "state 1 sum to 0.9"),
        (lambda c: markov.Chain([[1]], kind="mdp"), "choose from ctmc, dtmc"),
        (lambda c: markov.Chain(np.ones((2, 3)), kind="ctmc"), "square"),
        (lambda c: markov.Chain([[1]], kind="dtmc", initial=1), "from 0 to 0"),
        (lambda c: markov.Chain([[1]], kind="dtmc", initial=[0.5]), "sums to 0.5"),
        (lambda c: markov.Chain([[1]], kind="dtmc", rewards={"r": [1, 2]}), "reward 'r'"),
        (lambda c: markov.Chain([[1j]], kind="dtmc"), "real numbers"),
        (lambda c: markov.Chain.from_chunks([([0], [1.5], [1])], n_states=2, kind="ctmc"), "integ"),
        (lambda c: markov.Chain.from_chunks([sp.eye(1, 2)], n_states=2, kind="ctmc"), "1 rows"),
        (lambda c: markov.Chain.from_chunks([[(0, 1, 1)] * 3], n_states=2, kind="ctmc"), "three"),
        (lambda c: c.steady_state(target="b"), "choose from a"),
        (lambda c: c.steady_state(reward="r"), "has no rewards"),
        (lambda c: c.steady_state(target="a", reward=[1, 1]), "not both"),
        (lambda c: c.steady_state(reward=[1, np.nan]), "reward of state 1"),
        (lambda c: c.steady_state(target=[0, 1]), "could be a mask"),
        (lambda c: c.steady_state(target=[True]), "shape"),
        (lambda c: c.steady_state(target=[1, 1, 0]), "shape"),
        (lambda c: c.steady_state(rtol=-1), "rtol"),
        (lambda c: c.time_to([2]), "has state 2"),
        (lambda c: c.time_to(None), "None"),
        (lambda c: c.transient(0.5), "counts steps"),
        (lambda c: c.transient([-1]), "at least 0"),
    ],
)
def test_bad_input_is_named(call, message):
    chain = markov.Chain([[0, 1], [1, 0]], kind="dtmc", labels={"a": [True, False]})
    with pytest.raises(warpla.Error, match=message):
        call(chain)


def test_an_unreachable_tolerance_is_a_failure():
    chain = markov.gallery("ncd:5")
    for query in chain.steady_state, lambda **options: chain.transient(1, **options):
        with pytest.raises(warpla.ConvergenceError, match="rtol"):
            query(target="empty", rtol=1e-18)


def test_a_large_elimination_says_when_its_error_is_an_estimate():
    chain = markov.Chain(
        sp.diags_array([1.0, 2.0], offsets=[1, -1], shape=(5000, 5000)), kind="ctmc"
    )
    exact = 0.5
    answer = chain.steady_state(target=[0], rtol=1e-11)
    assert (answer.method, answer.error_is_bound) == ("elimination", False)
    assert abs(answer.value - exact) <= answer.error


def test_cupy_in_and_out(cupy):
    import cupyx.scipy.sparse

    rates, _ = random_rates(2)
    start = cupy.full(30, 1 / 30)
    q = cupyx.scipy.sparse.csr_matrix(cupy.asarray(rates))
    chain = markov.Chain(q, kind="ctmc", initial=start, labels={"a": cupy.arange(30) < 5})
    expected = start.get() @ scipy.linalg.expm(generator(rates))
    assert chain.device == "cuda:0"
    with cupy.cuda.Stream(non_blocking=True):
        assert_allclose(chain.apply(start).get(), start.get() @ generator(rates), atol=1e-15)
        assert_allclose(chain.transient(1).distribution.get(), expected, atol=1e-12)
    within(chain.transient(cupy.ones(1), target="a"), [expected[:5].sum()])


def test_pytorch_in_and_out(torch_on):
    torch, device = torch_on
    rates, _ = random_rates(2)
    q, start = torch.tensor(rates, device=device), torch.full((30,), 1 / 30, device=device)
    chain = markov.Chain(q.to_sparse(), kind="ctmc", initial=start)
    found = chain.transient([1]).distribution
    assert chain.device == str(found.device) == device
    assert_allclose(found[0].cpu(), scipy.linalg.expm(generator(rates)).mean(axis=0), atol=1e-12)


def test_a_front_that_travels_far_leaves_nothing_behind():
    """The CPU skips rows that are zero, which here lie both ahead of the front and behind it."""
    n, steps, jump = 40_000, 45, 1500
    sources = np.tile(np.arange(n), 2)
    targets = (sources + np.repeat([jump, jump + 1], n)) % n
    p = sp.csr_array((np.full(2 * n, 0.5), (sources, targets)), shape=(n, n))
    expected = np.zeros(n)
    for k in range(steps + 1):
        expected[(steps * jump + k) % n] = math.comb(steps, k) / 2**steps
    chain = markov.Chain(p, kind="dtmc", device="cpu")
    np.testing.assert_allclose(chain.transient(steps).distribution, expected, rtol=1e-12, atol=0)
