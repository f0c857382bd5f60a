"""The PETSc plug-in and `warpla.petsc`, in programs that know nothing of warpla.

They use the PETSc that pkg-config finds, with the Python that has its petsc4py.
"""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import warpla
from c_library import PREFIX, pkg_config
from conftest import REAL_GPU, ROOT
from test_manual import blocks
from test_ranks import ALLOWED

PLUG_IN = PREFIX / "lib/libwarpla_petsc.so"
ADAPTERS = {
    "plug-in": ["-dll_append", PLUG_IN, "-ksp_type", "warpla"],
    "python": ["-ksp_type", "python", "-ksp_python_type", "warpla.petsc.Solver"],
}
HAS_PETSC = shutil.which("pkg-config") and not subprocess.call(["pkg-config", "--exists", "PETSc"])
needs_plug_in = pytest.mark.skipif(
    not (HAS_PETSC and PLUG_IN.exists()), reason="needs PETSc, and the plug-in from scripts/test"
)


def petsc_variable(name):
    return "".join(pkg_config(f"--variable={name}", "PETSc"))


def launch(ranks, *command, fails=False, **environment):
    launcher = [petsc_variable("mpiexec") or "mpirun", "-n", ranks] if ranks > 1 else []
    finished = subprocess.run(
        list(map(str, [*launcher, *command])),
        capture_output=True,
        encoding="utf-8",
        env=os.environ | ALLOWED | {"OMP_NUM_THREADS": "1"} | environment,
    )
    assert (finished.returncode != 0) == fails, finished.stdout + finished.stderr
    return finished.stderr if fails else finished.stdout


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("petsc") / "diffusion"
    compiler = os.environ.get("PETSC_CC") or petsc_variable("ccompiler")
    source = ROOT / "crates/warpla-c/tests/diffusion.c"
    flags = *pkg_config("--cflags", "--libs", "PETSc"), "-lm"
    subprocess.run([compiler, source, *flags, "-o", path], check=True)
    return path


@functools.cache
def python_with_petsc4py():
    for python in sys.executable, f"{petsc_variable('prefix')}/bin/python", "/usr/bin/python3":
        probe = [python, "-c", "import mpi4py, petsc4py"]
        if Path(python).exists() and subprocess.run(probe, capture_output=True).returncode == 0:
            return python
    return None


@pytest.fixture
def run_python(tmp_path):
    """That Python gets the warpla under test, and none of the packages beside it."""
    if not (python := python_with_petsc4py()):
        pytest.skip("needs petsc4py and mpi4py")
    (tmp_path / "warpla").symlink_to(Path(warpla.__file__).parent)
    path = {"PYTHONPATH": str(tmp_path)}
    return lambda ranks, *arguments: launch(ranks, python, "-m", "mpi4py", *arguments, **path)


def report_in(output):
    return json.loads(re.search(r"^\{.*", output, re.M)[0])


def solution_of(program, ranks, path, *options, **environment):
    """The program's solution and what it has printed."""
    arguments = "-contrast", 1000, "-output", f"ascii:{path}:ascii_matlab", *options
    output = launch(ranks, program, *arguments, **environment)
    return np.array(re.findall(r"^-?\d\S*", path.read_text(), re.M), float), output


@needs_plug_in
@pytest.mark.parametrize("ranks", [1, 2])
def test_an_unchanged_program_gets_the_answer_of_petscs_factors(program, ranks, tmp_path):
    wanted, _ = solution_of(program, 1, tmp_path / "lu", "-ksp_type", "preonly", "-pc_type", "lu")
    options = "-ksp_view", "-ksp_converged_reason", "-ksp_monitor_true_residual", "-malloc_dump"
    found, output = solution_of(program, ranks, tmp_path / "x", *ADAPTERS["plug-in"], *options)
    assert len(found) == 16**3
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    report = report_in(output)
    assert report["residual"] <= 1e-8
    assert f"converged due to CONVERGED_RTOL iterations {report['iterations']}\n" in output
    assert re.search(
        rf"type: warpla\n.*ranks: {ranks}\n.*PC Object.*type: stand-in\n", output, re.S
    )
    norms = np.array(re.findall(r"resid norm (\S+) true resid norm (\S+)", output), float)
    assert len(norms) == report["iterations"] + 1
    np.testing.assert_allclose(*norms.T, rtol=1e-5)
    # -malloc_dump would list any leak after the report.
    assert output.endswith("}\n")


@needs_plug_in
def test_the_plug_in_on_a_gpu(program, request):
    environment = {} if REAL_GPU else request.getfixturevalue("shim")
    options = "-side", 6, "-ksp_view", "-ksp_warpla_device", "cuda"
    output = launch(1, program, *ADAPTERS["plug-in"], *options, **environment)
    assert "device: cuda:0" in output
    assert report_in(output)["error"] < 1e-7


@needs_plug_in
def test_a_failure_ends_the_program_only_if_it_asks(program):
    command = program, *ADAPTERS["plug-in"], "-ksp_max_it", 2
    assert report_in(launch(1, *command))["reason"] == "DIVERGED_ITS"
    assert "DIVERGED_ITS" in launch(1, *command, "-ksp_error_if_not_converged", fails=True)


@needs_plug_in
@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("adapter", ADAPTERS)
def test_petscs_contract(run_python, adapter, ranks):
    output = run_python(ranks, Path(__file__).with_name("petsc_checks.py"), *ADAPTERS[adapter])
    assert re.fullmatch(r"\d\d checks have passed\n", output)


@needs_plug_in
def test_the_manuals_program_with_petscs_own_monitor(run_python, tmp_path):
    (script := tmp_path / "manual.py").write_text(blocks(ROOT / "docs/petsc.md", "python")[0])
    output = run_python(1, script, "-ksp_monitor")
    *steps, last = output.splitlines()
    assert len(steps) > 2
    assert [int(step.split()[0]) for step in steps] == list(range(len(steps)))
    assert last == f"{len(steps) - 1} iterations, largest element 1275.00"


def test_importing_the_adapter_does_not_start_petsc():
    code = "import sys, warpla; warpla.petsc.Solver(); print('petsc4py' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
