"""The examples, and the code in the manual."""

import doctest
import gzip
import importlib.util
import inspect
import pickle
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import warpla
from conftest import ROOT
from test_command import report, run

DOCS = ROOT / "docs"
TUTORIALS = sorted(DOCS.glob("tutorials/*.md"))
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
#: Those that need no other library.
PUBLIC_MODULES = ["warpla", "warpla.batched", "warpla.markov", "warpla.scipy", "warpla.spectral"]

#: A tutorial may import only NumPy, warpla and the standard library.
ONLY_NUMPY = """\
import sys

class Refusal:
    def find_spec(self, name, *_):
        package = name.partition(".")[0]
        if package not in {"numpy", "warpla", *sys.stdlib_module_names} and package[0] != "_":
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Refusal())
"""

PRELUDE = """\
import pickle, sys, numpy as np, scipy.sparse as sp, warpla
globals().update(pickle.load(sys.stdin.buffer))
"""

CLUSTER = """\
@type: CTMC
@parameters

@reward_models
percent_op
@nr_states
2
@model
state 0 !0.1 [100] init premium minimum
\taction 0 [0]
\t\t1 : 0.1
state 1 !2 [0]
\taction 0 [0]
\t\t0 : 2
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def assert_runs(line):
    finished = run(*shlex.split(line, comments=True)[1:])
    assert finished.returncode == 0, f"{line}: {finished.stderr}"


def assert_commands_run(page):
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("warpla "):
            assert_runs(line)


@pytest.fixture
def names(tmp_path, monkeypatch):
    """The variables and files that the manual takes as given."""
    monkeypatch.chdir(tmp_path)
    a, b = warpla.gallery("poisson2d:6", device="cpu").to_scipy(), np.ones(36)
    scipy.io.mmwrite("A.mtx", a)
    scipy.io.savemat("problem.mat", {"A": a, "b": b})
    Path("A.mtx.gz").write_bytes(gzip.compress(Path("A.mtx").read_bytes()))
    Path("cluster.drn.gz").write_bytes(gzip.compress(CLUSTER.encode()))
    for name in "farm.prism", "farm.props":
        shutil.copy(ROOT / "docs" / name, name)
    Path("adder.pla").write_text(".i 2\n.o 1\n11 1\n")
    Path("f.hex").write_text("0x6996\n")
    scipy.io.mmwrite("generator.mtx", abs(a))
    Path("f.txt").write_text("0312123023013012\n")
    Path("sbox.txt").write_text("12 5 6 11 9 0 10 13 3 14 15 8 4 7 1 2\n")
    np.save("b.npy", b)
    np.savetxt("b.csv", b)
    np.save("batch.npy", batch := np.eye(36) + np.ones((2, 36, 36)))
    given = {"a": a, "A": a, "A2": 2 * a, "batch": batch}
    given |= {"b": b, "r": b, "x": b, "X": np.c_[b, b], "m": 36, "n": 36, "new_data": 2 * a.data}
    return given | {"data": a.data, "indices": a.indices, "indptr": a.indptr}


@pytest.mark.parametrize(
    "name",
    ["newton", "elastic_part", "reservoir_step", "stokes_flow", "cluster", "covariances", "sbox"],
)
def test_each_example_checks_its_own_result(name):
    assert subprocess.check_output([sys.executable, ROOT / f"python/examples/{name}.py"])


@pytest.mark.parametrize("page", TUTORIALS, ids=name_of)
def test_a_tutorial_prints_what_it_says_in_an_empty_folder(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pattern = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?"
    steps = re.findall(pattern, page.read_text("utf-8"), re.M | re.S)
    assert len(steps) == len(blocks(page, "python")) > 0
    program = ONLY_NUMPY + "".join(f"{code}print(end='\\f')\n" for code, _ in steps)
    output = subprocess.check_output([sys.executable, "-W", "error", "-c", program], text=True)

    # Iteration counts depend on the processor's rounding, so they need only be near.
    count = re.compile(r"\d+(?= iterations)")
    for (_, stated), printed in zip(steps, output.split("\f")[:-1], strict=True):
        assert count.sub("N", printed) == count.sub("N", stated)
        for found, expected in zip(count.findall(printed), count.findall(stated), strict=True):
            assert int(found) == pytest.approx(int(expected), rel=0.1)
    assert_commands_run(page)


@pytest.mark.parametrize("page", [page for page in PAGES if page not in TUTORIALS], ids=name_of)
def test_a_pages_code_runs(page, names):
    # test_ranks.py runs the example that the page on ranks shortens, and test_petsc.py PETSc's.
    own = (block for block in blocks(page, "python") if not re.search("mpi4py|petsc4py", block))
    if code := "".join(own):
        for library in re.findall(r"^(?:import|from) (\w+)", code, re.M):
            if not importlib.util.find_spec(library):
                pytest.skip(f"needs {library}")
        # A process of its own does not find the shim, for which these problems are too large.
        subprocess.run(
            [sys.executable, "-c", PRELUDE + code], input=pickle.dumps(names), check=True
        )
    assert_commands_run(page)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings
            ]


@pytest.mark.parametrize(
    "line",
    [
        "devices",
        "info A.mtx",
        "solve A.mtx",
        "spmv A.mtx b.npy -o y.npy",
        "markov cluster.drn.gz steady",
        "markov farm.prism check --const N=2 --property S=?[up=0]",
        "invert batch.npy -o inverses.npy",
        "transform reed-muller adder.pla --expression",
        "analyze f.hex --best-polarity",
        "analyze sbox.txt",
        "completions bash",
    ],
)
def test_each_json_key_is_in_the_manual(line, names):
    rows = re.findall(r"^\| (`.*?) \| (.*)", (ROOT / "docs/commands.md").read_text("utf-8"), re.M)
    own = " ".join(keys for commands, keys in rows if f"`{line.split()[0]}`" in commands)
    assert report(*line.split()).keys() <= set(re.findall(r"`(\w+)`", own))


def translations():
    """The code in the column "warpla" of each table that translates another library's options."""
    text = (DOCS / "migrating.md").read_text("utf-8")
    rows = re.findall(r"^\| `.*? \| (.*?) \|", text, re.M)
    return [code for cell in rows for code in re.findall(r"`(.*?)`", cell)]


def test_the_translated_options_solve_a_system(names):
    a = warpla.gallery("poisson2d:18", device="cpu")
    b = np.ones(a.shape[0])
    given = {
        "warpla": warpla,
        "print": lambda *_: None,
        "A": a,
        "A2": 2 * a.to_scipy(),
        "b": b,
        "B": np.c_[b, b],
        "x": b,
        "M": warpla.jacobi(a),
        "fields": np.arange(b.size) >= 200,
        "modes": b[:, None],
        "points": np.indices((18, 18)).reshape(2, -1).T,
        "result": warpla.solve(a, b),
        "solver": warpla.Solver(a),
    }
    keywords = [code for code in translations() if re.match(r"\w+=", code)]
    calls = [code for code in translations() if re.match(r"(warpla|solver|result)\.|print", code)]
    assert len(keywords) > 50
    assert len(calls) > 10
    for code in keywords:
        assert eval(f"warpla.solve(A, b, {code})", given).converged, code
    for code in calls:
        eval(code, given)


def test_the_translated_commands_run(names):
    lines = [code for code in translations() if code.startswith("warpla ")]
    assert lines
    for line in lines:
        assert_runs(line)


def public_objects():
    """Each public module, and each name in it."""
    for name in PUBLIC_MODULES:
        module = importlib.import_module(name)
        yield name, module
        for member in module.__all__:
            if not (member.startswith("_") or inspect.ismodule(getattr(module, member))):
                yield f"{name}.{member}", getattr(module, member)


def test_each_public_name_is_in_the_reference_with_a_docstring():
    text = "".join(page.read_text("utf-8") for page in DOCS.glob("reference/*.md"))
    listed = {"warpla", *re.findall(r"^::: (\S+)", text, re.M)}
    for module in pkgutil.iter_modules(warpla.__path__):
        assert module.name.startswith("_") or f"warpla.{module.name}" in listed
    for name, value in public_objects():
        module = name.rpartition(".")[0]
        assert name in listed or (module != "warpla" and module in listed), name
        assert value.__doc__, name


def test_the_examples_in_docstrings_print_what_they_say():
    runner = doctest.DocTestRunner()
    for name, value in public_objects():
        runner.run(doctest.DocTestParser().get_doctest(value.__doc__ or "", {}, name, None, 0))
    assert runner.tries > 0
    assert runner.failures == 0
