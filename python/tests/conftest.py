"""One test body for every device and array library.

Without a GPU, the host shim plays one. With WARPLA_TEST_GPU set, a real GPU, CuPy and PyTorch are
required.
"""

import ctypes
import importlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

ROOT = Path(__file__).parents[2]
REAL_GPU = "WARPLA_TEST_GPU" in os.environ
SHIM = None

# A background job inherits an ignored Ctrl-C, for which the tests of interrupts would wait forever.
signal.signal(signal.SIGINT, signal.default_int_handler)

if not REAL_GPU and sys.platform == "linux":
    build = [ROOT / "crates/warpla/tests/shim/build", ROOT / "target/tmp"]
    SHIM = Path(subprocess.check_output(build, text=True).strip())
    os.environ |= {"WARPLA_NVRTC": str(SHIM), "WARPLA_CACHE_DIR": str(SHIM.with_name("cache"))}
    ctypes.CDLL(SHIM)


@pytest.fixture(params=["cpu", "cuda:0"])
def device(request):
    if request.param != "cpu" and not (REAL_GPU or SHIM):
        pytest.skip("the host shim needs Linux")
    return request.param


@pytest.fixture
def shim():
    """The environment in which a new process finds the shim as its driver."""
    if SHIM is None:
        pytest.skip("needs the host shim")
    return {"LD_LIBRARY_PATH": str(SHIM.parent)}


def need(library, gpu):
    if gpu and not REAL_GPU:
        pytest.skip("needs a real GPU: run scripts/test-gpu")
    return importlib.import_module(library) if REAL_GPU else pytest.importorskip(library)


def jax_on(platform):
    """Yields JAX, with its default device on "cpu" or "gpu"."""
    # It would take most of a GPU's memory for itself.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if not REAL_GPU:
        jax.config.update("jax_platforms", "cpu")
    if platform == "gpu" and jax.default_backend() != "gpu":
        pytest.skip("needs JAX with CUDA")
    with jax.default_device(jax.devices(platform)[0]):
        yield jax


@pytest.fixture
def cupy():
    return need("cupy", gpu=True)


@pytest.fixture(params=["cpu", "cuda:0"])
def torch_on(request):
    """PyTorch and one of its devices."""
    return need("torch", gpu=request.param != "cpu"), request.param


@pytest.fixture
def system():
    """A nonsymmetric, diagonally dominant matrix and a right-hand side."""
    random = np.random.default_rng(1)
    rows, columns = random.integers(200, size=(2, 1000))
    a = sp.coo_array((random.uniform(-1, 1, 1000), (rows, columns)), shape=(200, 200)).tocsr()
    return sp.csr_array(a + sp.diags_array(1 + abs(a).sum(axis=1))), random.random(200)
