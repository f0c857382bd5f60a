"""`warpla markov`, run as a user would."""

import bz2
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_command import report, run


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    """State 0 moves to 1 at the rate 1, and back at 2. State 2 is never reached."""
    monkeypatch.chdir(tmp_path)
    Path("m.tra").write_text("# Transitions (CTMC)\n3 2\n0 1 1\n1 0 2\n")
    Path("m.lab").write_text('0="init" 1="down" 2="lost"\n0: 0\n1: 1\n2: 2\n')
    Path("m.srew").write_text('# Reward structure "<pay>"\n3 1\n0 6\n')
    Path("bare.tra").write_text("2 2\n0 1 1\n1 0 1\n")


def down(time):
    return (1 - np.exp(-3 * time)) / 3


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("steady --target down", 1 / 3),
        ("steady --reward <pay>", 4),
        ("steady", [2 / 3, 1 / 3, 0]),
        ("transient --target down --time 2 0 --time 1", [down(2), 0, down(1)]),
        ("transient --target !down --time 0 --initial 1", [0]),
        ("cumulative --reward <pay> --time 1", [4 + 2 * down(1)]),
        ("reach --target down --time 1", [1 - np.exp(-1)]),
        ("reach --target down --avoid init", 0),
        ("reach --target down --after 1 --time 1", [down(1)]),
        ("time-to --target down", 1),
        ("reward-to --target down --reward <pay>", 6),
    ],
)
def test_each_query(arguments, expected):
    result = report("markov", "m.tra", *arguments.split())
    assert np.shape(result["value"]) == np.shape(expected)
    assert result["error_is_bound"]
    assert_allclose(result["value"], expected, rtol=1e-9)
    assert "method" in run("markov", "m.tra", *arguments.split()).stdout


def test_the_report_names_the_start():
    Path("UP.TRA").write_text(Path("m.tra").read_text())
    Path("UP.LAB").write_text('0="init"\n1: 0\n')
    result = report("markov", "UP.TRA", "time-to", "--target", 0)
    assert (result["initial"], result["labels"], result["value"]) == (1, ["init"], 0.5)
    assert report("markov", "UP.TRA", "steady", "--initial", 2)["initial"] == 2
    assert "no label init" in run("markov", "bare.tra", "steady", "--kind", "dtmc").stdout
    Path("bare.lab.bz2").write_bytes(bz2.compress(Path("UP.LAB").read_bytes()))
    assert "bzip2" in report("markov", "bare.tra", "steady", "--kind", "dtmc", status=2)["error"]


def test_a_binary_matrix_file_is_refused_with_advice():
    np.save("q.npy", np.eye(2))
    assert "Matrix Market" in report("markov", "q.npy", "steady", status=2)["error"]


def test_infinity_is_a_string():
    assert report("markov", "m.tra", "time-to", "--target", "lost")["value"] == "inf"


def test_distributions_go_to_a_file():
    report("markov", "m.tra", "transient", "--time", 1, 0, "-o", "p.npy")
    assert_allclose(np.load("p.npy"), [[1 - down(1), down(1), 0], [1, 0, 0]], atol=1e-12)
    report("markov", "gallery:tandem:3", "steady", "-o", "p.npy")
    assert np.load("p.npy").shape == (27,)


def test_plots():
    asked = "markov", "m.tra", "transient", "--reward", "<pay>", "--time", 2
    assert_allclose(report(*asked, "--plot", "a.svg")["value"], [6 - 6 * down(2)])
    assert "expected <pay>" in "".join(ElementTree.parse("a.svg").getroot().itertext())
    report(*asked, "--plot", "a.png")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("bare.tra steady", 2, "--kind"),
        ("m.tra steady --target up", 2, "choose from down, init, lost"),
        ("m.tra transient --target down", 2, "needs --time"),
        ("m.tra time-to --target down --avoid lost", 2, "takes no --avoid"),
        ("m.tra transient --time -1", 2, "at least 0"),
        ("m.tra transient --time 1 2 -o p.mtx", 2, ".npy"),
        ("m.tra steady --plot a.svg", 2, "needs --time"),
        ("m.tra steady --initial 3", 2, "from 0 to 2"),
        ("m.tra transient --time 1e40", 1, "too long"),
        ("m.tra steady --all-states", 2, "needs --target or --reward"),
        ("m.tra reach --target down --after 2 --time 1", 2, "is empty"),
    ],
)
def test_failures(arguments, status, message):
    assert message in report("markov", *arguments.split(), status=status)["error"]


def test_all_states():
    found = report("markov", "m.tra", "time-to", "--target", "down", "--all-states", "-o", "v.npy")
    assert found["value"] == pytest.approx(1)
    assert found["values"][:2] == pytest.approx([1, 0])
    assert_allclose(np.load("v.npy"), [1, 0, np.inf])
