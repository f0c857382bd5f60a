"""The examples, and the code in the manual."""

import gzip
import pickle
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

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs_and_its_links_lead_somewhere(page, names):
    # test_ranks.py runs the example that the page on ranks shortens.
    if code := "".join(block for block in blocks(page, "python") if "mpi4py" not in block):
        # A process of its own does not find the shim, for which these problems are too large.
        subprocess.run(
            [sys.executable, "-c", PRELUDE + code], input=pickle.dumps(names), check=True
        )
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("warpla "):
            finished = run(*shlex.split(line, comments=True)[1:])
            assert finished.returncode == 0, f"{line}: {finished.stderr}"
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists()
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
