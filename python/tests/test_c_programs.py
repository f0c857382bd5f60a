"""Programs in C, C++ and Fortran, built against the installed library as a user would."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from c_library import PREFIX, compile_with, declarations, load, needs_library
from conftest import REAL_GPU, ROOT, SHIM
from test_manual import blocks
from test_ranks import mpirun, needs_mpi

pytestmark = needs_library

CRATE = ROOT / "crates/warpla-c"
EXAMPLES = CRATE / "examples"


def needs(*programs):
    return pytest.mark.skipif(
        not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}"
    )


def output_of(*command, **environment):
    return subprocess.check_output(command, text=True, env=os.environ | environment)


def errors_in(output):
    """Each example prints its distance from a closed form."""
    return [float(error) for error in re.findall(r"error (\S+)", output)]


@needs("cc", "pkg-config")
def test_the_example_on_the_host(tmp_path):
    flags = "-std=c99", "-Wpedantic"
    output = output_of(
        compile_with("cc", *flags, EXAMPLES / "reaction.c", to=tmp_path / "reaction")
    )
    assert [error < 1e-9 for error in errors_in(output)] == [True, True]
    assert "preconditioner: amg" in output


@needs("cc", "pkg-config")
def test_the_example_on_device_pointers(tmp_path):
    if REAL_GPU:
        toolkit = Path(shutil.which("nvcc")).resolve().parents[1]
        runtime = f"-I{toolkit}/include", f"-L{toolkit}/lib64", f"-Wl,-rpath,{toolkit}/lib64"
        runtime += ("-lcudart",)
    elif SHIM:
        runtime = f"-I{CRATE}/tests/cuda", SHIM, f"-Wl,-rpath,{SHIM.parent}"
    else:
        pytest.skip("needs a GPU or the host shim")
    program = compile_with("cc", EXAMPLES / "device.c", *runtime, to=tmp_path / "device")
    report = json.loads(output_of(program, "6", "1"))
    assert (report["rows"], report["gpu"]) == (216, 0)
    assert report["error"] < 1e-7


@needs("cmake", "gfortran")
def test_cmake_finds_a_moved_library_for_c_and_fortran(tmp_path):
    moved = shutil.copytree(PREFIX, tmp_path / "moved", symlinks=True)
    strict = "-DCMAKE_Fortran_FLAGS=-std=f2018 -Wall -Werror"
    build = tmp_path / "build"
    output_of("cmake", "-S", EXAMPLES, "-B", build, f"-DCMAKE_PREFIX_PATH={moved}", strict)
    output_of("cmake", "--build", build)
    assert str(moved) in output_of("ldd", build / "blocks")
    assert [error < 1e-8 for error in errors_in(output_of(build / "blocks"))] == [True]
    assert len(errors_in(output_of(build / "reaction"))) == 2


@needs("gfortran")
def test_the_fortran_module_declares_what_the_header_does(tmp_path):
    module = PREFIX / "include/warpla.f90"
    constant = r"(WARPLA_\w+) = (\d+)"
    assert set(re.findall(constant, module.read_text())) == set(
        re.findall(constant, declarations())
    )

    # gfortran writes the module's declarations in C, in which cffi then finds sizes and offsets.
    command = ["gfortran", "-fc-prototypes", "-fsyntax-only", module]
    written = subprocess.check_output(command, text=True, cwd=tmp_path)
    ffi, lib = load()
    fortran = type(ffi)()
    structs = re.findall(r"typedef struct (warpla_\w+) (\{.*?\} \w+;)", written, re.S)
    structs.sort(key=lambda struct: declarations().index(f"struct {struct[0]} {{"))
    fortran.cdef("".join(f"typedef struct {name} {body}" for name, body in structs))
    assert len(structs) == 5

    def fields(of, name):
        return [(key, it.offset, of.sizeof(it.type)) for key, it in of.typeof(name).fields]

    for name, _ in structs:
        assert fields(fortran, name) == fields(ffi, name)

    def parameters(text):
        found = re.findall(r"\b(warpla_\w+) ?\(([^)]*)\);", text)
        return {name: re.findall(r"(\w+)(?:,|$)", own.removesuffix("void")) for name, own in found}

    # Ranks are made from C's MPI.
    in_header = parameters(declarations())
    del in_header["warpla_ranks_create"]
    assert parameters(written) == in_header
    assert all(hasattr(lib, name) for name in in_header)


@needs("cc", "c++", "pkg-config")
@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++20"])
def test_the_manuals_program(compiler, tmp_path):
    (source := tmp_path / "manual.c").write_text(blocks(ROOT / "docs/c.md", "c")[0])
    flags = *compiler.split(), "-Wno-missing-field-initializers"
    assert output_of(compile_with(*flags, source, to=tmp_path / "manual")) == "1 2 3\n"


TRAPS = """
#define _GNU_SOURCE
#include <fenv.h>
#include <stdio.h>
enum { TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW };
__attribute__((constructor)) static void before(void) { feenableexcept(TRAPS); }
__attribute__((destructor)) static void after(void) { puts(fegetexcept() == TRAPS ? "on" : "off"); }
"""


@needs("cc", "pkg-config")
@pytest.mark.skipif(platform.machine() != "x86_64", reason="few other processors have traps")
def test_a_program_keeps_its_floating_point_traps(tmp_path):
    (source := tmp_path / "manual.c").write_text(blocks(ROOT / "docs/c.md", "c")[0])
    (traps := tmp_path / "traps.c").write_text(TRAPS)
    program = compile_with("cc", source, traps, "-lm", to=tmp_path / "manual")
    assert output_of(program) == "1 2 3\non\n"


@needs_mpi
@needs("mpicc", "pkg-config")
@pytest.mark.parametrize("ranks", [1, 3])
def test_the_example_on_ranks(ranks, tmp_path):
    program = compile_with("mpicc", EXAMPLES / "ranks.c", to=tmp_path / "ranks")
    output = mpirun(ranks, program).stdout
    assert output.startswith(f"{ranks} ranks")
    assert [error < 1e-7 for error in errors_in(output)] == [True]


WORLD = """
#include <warpla_mpi.h>

extern "C" warpla_ranks* world() {
  warpla_ranks* ranks;
  warpla_ranks_from_mpi(MPI_COMM_WORLD, &ranks);
  return ranks;
}
"""


@needs_mpi
@needs("mpicxx", "pkg-config")
def test_blocks_updates_and_failures_on_ranks(tmp_path):
    pytest.importorskip("cffi")
    (source := tmp_path / "world.cpp").write_text(WORLD)
    flags = "-shared", "-fPIC", "-DOMPI_SKIP_MPICXX"
    library = compile_with("mpicxx", *flags, source, to=tmp_path / "world.so")
    script = Path(__file__).with_name("c_on_each_rank.py")
    assert mpirun(3, sys.executable, "-m", "mpi4py", script, library).returncode == 0
