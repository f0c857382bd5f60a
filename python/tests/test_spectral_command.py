"""`warpla transform` and `warpla analyze`, run as a user would."""

import itertools
import math
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_command import report, run
from test_spectral import PRESENT, digits, pascal
from warpla import spectral


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_batch_goes_from_file_to_file_and_back():
    f = digits(4, 2, 3, 64)
    np.save("f.npy", np.asfortranarray(f.astype(">i2")))
    result = report("transform", "reed-muller-fourier", "f.npy", "--radix", 4, "-o", "s.npy")
    assert result["convention"] == {"sign": "pascal", "polarity": [0, 0, 0]}
    assert_array_equal(np.load("s.npy"), pascal(f))

    options = (
        "--radix",
        4,
        "--encoding",
        "root",
        "--exact",
        "--exponent-sign",
        1,
        "--order",
        "paley",
    )
    report("transform", "vilenkin-chrestenson", "f.npy", *options, "-o", "s.npy")
    expected = spectral.vilenkin_chrestenson(
        f, radix=4, encoding="root", exponent_sign=1, order="paley"
    )
    assert_array_equal(np.load("s.npy") @ [1, 1j], expected)
    assert (
        report("transform", "vilenkin-chrestenson", "s.npy", *options, "--inverse")["values"]
        == f.tolist()
    )


def test_an_overflow_is_named_in_json(folder):
    (folder / "f.txt").write_text("-1.0e308 -1.0e308")
    result = report("transform", "walsh-hadamard", "f.txt", "--encoding", "value")
    assert (result["values"], result["output"]) == (["-inf", 0], None)


def test_the_report_states_the_convention(folder):
    (folder / "f.hex").write_text("0xE8\n")
    text = run("transform", "walsh-hadamard", "f.hex", "--encoding", "root").stdout
    assert "encoding root, norm backward, order natural" in text
    assert "0 4 4 0 4 0 0 -4" in text


@pytest.mark.parametrize(
    ("kind", "radix", "options"),
    [
        ("reed-muller", 2, "--polarity 101"),
        ("arithmetic", 2, ""),
        ("gf-reed-muller", 3, "--polarity 0,2,1"),
        ("reed-muller-fourier", 4, "--sign gibbs --polarity 302"),
        ("walsh-hadamard", 2, "--encoding root --order sequency"),
        ("vilenkin-chrestenson", 3, "--encoding value --exponent-sign 1"),
        ("vilenkin-chrestenson", 4, "--encoding root --exact"),
    ],
)
def test_an_expression_evaluates_to_the_function(folder, kind, radix, options):
    f = digits(radix, radix**3)
    (folder / "f.txt").write_text("".join(map(str, f)))
    (equation,) = report(
        "transform", kind, "f.txt", "--radix", radix, "--expression", *options.split()
    )["expressions"]
    left, right = equation.split("  (")[0].replace("^", "**").split(" = ")
    code, names = re.sub(r"(\d)i", r"\1j", right), {"C": math.comb, "w": np.exp(2j * np.pi / radix)}
    for value, (x1, x2, x3) in zip(
        f.tolist(), itertools.product(range(radix), repeat=3), strict=True
    ):
        found = eval(code, names, {"x1": x1, "x2": x2, "x3": x3})
        assert_allclose(
            found % radix if "mod" in equation else found,
            eval(left, names, {"f": value}),
            atol=1e-9,
        )


def test_a_pla_file_lends_its_names(folder):
    (folder / "adder.pla").write_text(
        ".i 2\n.o 2\n.ilb a b\n.ob sum carry\n01 10\n10 10\n11 01\n.e\n"
    )
    found = report("transform", "reed-muller", "adder.pla", "--expression")["expressions"]
    assert found == ["sum = b + a  (mod 2)", "carry = a*b  (mod 2)"]
    result = report("analyze", "adder.pla", "--best-polarity")
    assert (result["bent"], result["balanced"], result["best_polarity_nonzero"]) == (
        [False, True],
        [True, False],
        [2, 1],
    )
    assert report("analyze", "adder.pla", "--output-bits", 2)["differential_uniformity"] == 2


def test_a_function_and_an_sbox_are_analyzed(folder):
    (folder / "f.txt").write_text("0001000100011110")
    result = report("analyze", "f.txt", "--autocorrelation", "r.txt")
    assert (result["bent"], result["nonlinearity"], result["algebraic_degree"]) == (True, 6, 2)
    assert np.loadtxt("r.txt").tolist() == [16] + [0] * 15

    (folder / "present.txt").write_text(" ".join(f"{y:X}" for y in PRESENT))
    result = report("analyze", "present.txt", "--lat", "lat.csv")
    assert [
        result[key]
        for key in ("nonlinearity", "differential_uniformity", "minimum_degree", "algebraic_degree")
    ] == [4, 4, 2, 3]
    assert_array_equal(np.loadtxt("lat.csv", delimiter=","), spectral.lat(PRESENT, output_bits=4))


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        ("012", "transform reed-muller-fourier f.txt --radix 4", "1 and 4"),
        ("0121", "transform reed-muller f.txt -o s.npy", "position 2"),
        ("0110", "transform gf-reed-muller f.txt", "needs --radix"),
        ("0110", "transform walsh-hadamard f.txt", "needs --encoding"),
        ("0110", "transform arithmetic f.txt --order paley", "option 'order'"),
        ("0110", "transform reed-muller f.txt --engine tensor-cores", "apply only to"),
        ("0110", "transform reed-muller f.txt -o s.mtx", ".npy, .txt or .csv"),
        ("0123", "analyze f.txt", "pass --radix"),
        ("0 1 3 2", "analyze f.txt --lat t.csv --ddt t.csv", "same file"),
    ],
)
def test_bad_input_is_named(folder, text, arguments, message):
    (folder / "f.txt").write_text(text)
    assert message in report(*arguments.split(), status=2)["error"]
    assert [path.name for path in folder.iterdir()] == ["f.txt"]
