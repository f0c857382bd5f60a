"""Small systems for the tests of derivatives, and a count of the set-ups that they take."""

import collections

import numpy as np
import pytest
import scipy.sparse as sp
import scipy.sparse.linalg as sla
import warpla
from warpla import _differentiable

KINDS = ["symmetric", "nonsymmetric", "hermitian", "complex symmetric", "complex nonsymmetric"]


def matrix(kind, side=3):
    """A diagonally dominant matrix on a square grid, as sorted COO."""
    random = np.random.default_rng(side)
    line = sp.eye_array(side, k=1)
    upper = sp.coo_array(sp.kronsum(line, line))
    upper.eliminate_zeros()

    def couplings():
        values = -random.uniform(0.5, 1, upper.nnz)
        if "complex" in kind or kind == "hermitian":
            values = values * np.exp(1j * random.uniform(-1, 1, upper.nnz))
        return sp.coo_array((values, upper.coords), shape=upper.shape)

    above = couplings()
    below = couplings() if "nonsymmetric" in kind else above
    whole = above + (below.conj() if kind == "hermitian" else below).T
    whole = whole + sp.diags_array(0.1 + abs(whole).sum(axis=1))
    return whole.tocsr().sorted_indices().tocoo()


def like(array, seed, shape=None):
    """Random numbers, which are complex if the array's are."""
    random = np.random.default_rng(seed)
    real, imaginary = random.standard_normal((2, *(shape or array.shape)))
    return real + 1j * imaginary if array.dtype.kind == "c" else real


def finite_differences(a, b, weights):
    """The gradients of Re Σ conj(w) x by a's values and by b, from SciPy's solves alone.

    Each is ∂/∂Re + i ∂/∂Im, as in PyTorch. JAX's are the conjugates.
    """

    def loss(values, b):
        x = sla.spsolve(sp.csc_array((values, a.coords), shape=a.shape), b)
        return np.vdot(weights, x).real

    def gradient(function, at, step=1e-4):
        result = np.zeros_like(at)
        for place in np.ndindex(at.shape):
            for unit in [1, 1j] if at.dtype.kind == "c" else [1]:
                shift = np.zeros_like(at)
                shift[place] = step * unit
                near = function(at + shift) - function(at - shift)
                far = function(at + 2 * shift) - function(at - 2 * shift)
                result[place] += unit * (8 * near - far) / (12 * step)
        return result

    return gradient(lambda values: loss(values, b), a.data), gradient(lambda b: loss(a.data, b), b)


def disagreement(actual, expected):
    """The largest difference, relative to the largest element."""
    return abs(np.asarray(actual) - expected).max() / abs(expected).max()


@pytest.fixture
def work(monkeypatch):
    """Counts the set-ups, the updates, and the solves by their `trans`, from an empty cache on."""
    counts = collections.Counter()

    def count(method, name):
        original = getattr(warpla.Solver, method)

        def counted(*args, **kwargs):
            result = original(*args, **kwargs)
            counts[name or kwargs["trans"]] += 1
            return result

        monkeypatch.setattr(warpla.Solver, method, counted)

    count("__init__", "set-ups")
    count("update", "updates")
    count("solve", None)
    _differentiable.clear_cache()
    return counts
