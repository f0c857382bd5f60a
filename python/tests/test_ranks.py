"""Python programs and the command under mpirun."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import warpla
from conftest import REAL_GPU, ROOT
from test_command import COMMAND, report, run

#: Open MPI refuses root and more ranks than cores. Others ignore these.
ALLOWED = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "MPIEXEC_TIMEOUT": "600",
}
needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun") and importlib.util.find_spec("mpi4py")),
    reason="needs mpirun and mpi4py",
)


def mpirun(ranks, *command, status=0, **environment):
    finished = subprocess.run(
        ["mpirun", "-n", str(ranks), *map(str, command)],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | ALLOWED | environment,
    )
    assert finished.returncode == status, finished.stderr
    return finished


def spread_report(ranks, *arguments, status=0):
    """Reading it as JSON shows that there is just one."""
    return json.loads(mpirun(ranks, *COMMAND, *arguments, "--json", status=status).stdout)


@needs_mpi
@pytest.mark.parametrize("check", ["solves", "chains", "errors"])
@pytest.mark.parametrize("devices", ["cpu", "cpu cpu cpu", "cuda cuda", "cpu cuda cpu cuda"])
def test_on_each_rank(check, devices, request):
    environment = request.getfixturevalue("shim") if "cuda" in devices and not REAL_GPU else {}
    program = sys.executable, "-m", "mpi4py", Path(__file__).with_name("on_each_rank.py")
    mpirun(len(devices.split()), *program, check, *devices.split(), **environment)


@needs_mpi
@pytest.mark.parametrize("devices", ["cpu", "cpu cuda cpu"])
def test_rectangular_matrices(devices, request):
    test_on_each_rank("rectangles", devices, request)


@needs_mpi
@pytest.mark.parametrize(
    "check", ["whole_matrix_solvers", "queries", "interrupts", "communicators"]
)
def test_on_three_ranks(check, request):
    test_on_each_rank(check, "cuda cpu cuda" if REAL_GPU else "cpu cpu cpu", request)


@needs_mpi
def test_the_example():
    printed = mpirun(2, sys.executable, "-m", "mpi4py", ROOT / "python/examples/ranks.py").stdout
    # The drift is 1/2, and the wall at 0 adds the mean of a geometric distribution.
    assert "expected length 502.0000" in printed


@needs_mpi
def test_the_command_solves_from_file_to_file(system, tmp_path, monkeypatch):
    a, b = system
    monkeypatch.chdir(tmp_path)
    scipy.io.mmwrite("a.mtx", a)
    np.save("b.npy", b)
    files = "solve", "a.mtx", "--rhs", "b.npy"
    found = spread_report(3, *files, "-o", "x.npy", "--overlap", 1, "--block-size", 4)
    assert (found["ranks"], found["devices"], found["nnz"]) == (3, ["cpu"] * 3, a.nnz)
    true_residual = np.linalg.norm(b - a @ np.load("x.npy")) / np.linalg.norm(b)
    assert found["residual"] == pytest.approx(true_residual, rel=1e-4)
    assert report(*files)["ranks"] == 1
    assert spread_report(2, *files, "--x0", "x.npy")["iterations"] == 0
    assert not spread_report(2, *files, "--maxiter", 1, status=1)["converged"]
    b[-1] = np.nan
    np.save("b.npy", b)
    assert "199" in spread_report(2, *files, status=2)["error"]
    assert "not a pipe" in spread_report(2, "solve", "/dev/stdin", status=2)["error"]


@needs_mpi
def test_repartitioning_keeps_the_files_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    order = np.random.default_rng(0).permutation(60**2)
    a = warpla.gallery("poisson2d:60", device="cpu").to_scipy()[order][:, order]
    x = np.sin(np.arange(60**2))
    scipy.io.mmwrite("a.mtx", a)
    np.save("b.npy", a @ x)
    np.save("x0.npy", x)
    files = "solve", "a.mtx", "--rhs", "b.npy", "--repartition"
    assert spread_report(3, *files, "-o", "x.npy")["converged"]
    np.testing.assert_allclose(np.load("x.npy"), x, atol=1e-5)
    assert spread_report(3, *files, "--x0", "x0.npy")["iterations"] == 0
    assert report(*files)["converged"]


@needs_mpi
def test_the_command_writes_one_distribution(tmp_path):
    query = "markov", "gallery:tandem:9", "transient", "--time", 1, 2
    alone, spread = report(*query), spread_report(4, *query, "-o", tmp_path / "p.npy")
    assert (spread["ranks"], spread["transitions"]) == (4, alone["transitions"])
    for found in spread["value"], np.load(tmp_path / "p.npy"):
        np.testing.assert_allclose(found, alone["value"], atol=1e-13)


@needs_mpi
@pytest.mark.skipif("WARPLA_CORPUS" not in os.environ, reason="WARPLA_CORPUS is not set")
@pytest.mark.parametrize("check", ["systems", "chains"])
@pytest.mark.parametrize("ranks", [2, 3])
def test_the_corpus_needs_no_options(check, ranks):
    program = Path(__file__).with_name("corpus_on_each_rank.py")
    mpirun(ranks, sys.executable, "-m", "mpi4py", program, check)


@pytest.mark.parametrize("command", ["solve", "info"])
def test_several_copies_are_refused(command, tmp_path):
    (tmp_path / "mpi4py.py").write_text("raise ImportError('it is not installed')")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    launch = {"OMPI_COMM_WORLD_SIZE": "2", "PYTHONPATH": path}
    arguments = command, "gallery:poisson2d:4"
    first, second = (run(*arguments, OMPI_COMM_WORLD_RANK=rank, **launch) for rank in "01")
    assert (first.returncode, first.stdout) == (2, "")
    assert ("without mpi4py" if command == "solve" else "only solve and markov") in first.stderr
    assert (second.returncode, second.stdout, second.stderr) == (2, "", "")
    assert run(*arguments, OMPI_COMM_WORLD_RANK="1", WARPLA_MPI="0", **launch).returncode == 0
