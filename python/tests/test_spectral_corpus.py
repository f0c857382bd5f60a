"""The test vectors of the corpus, on each device and with each engine that applies."""

import hashlib
import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest
from conftest import REAL_GPU
from numpy.testing import assert_allclose, assert_array_equal
from warpla import spectral

NORMS = {"none": "backward", "1/N": "forward", "1/sqrtN": "ortho"}


def cases():
    if "WARPLA_CORPUS" not in os.environ:
        return [pytest.param(None, marks=pytest.mark.skip("WARPLA_CORPUS is not set"))]
    vectors = json.loads(Path(os.environ["WARPLA_CORPUS"], "spectral/vectors.json").read_text())
    return [pytest.param(case, id=case["id"]) for case in vectors]


def generated(recipe, radix, length):
    values = np.empty(length, np.uint8)
    for start in range(0, length, 1 << 16):
        z = np.arange(start + 1, min(start + (1 << 16), length) + 1, dtype=np.uint64)
        z = np.uint64(recipe["seed"]) + z * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        values[start : start + len(z)] = ((z ^ z >> np.uint64(31)) >> np.uint64(32)) % radix
    return values


def spectra(case, f, device):
    """From each engine that applies, and exact where that is possible too."""
    kind, radix, options = case["transform"], case["radix"], dict(case["convention"])
    if "scale" in options:
        options["norm"] = NORMS[options.pop("scale")]
    if options.get("encoding") == "complex":
        options["encoding"], f = "value", f @ [1, 1j]
    if kind in ("rmf", "vilenkin_chrestenson", "gf_reed_muller"):
        options["radix"] = radix
    transform = getattr(spectral, "reed_muller_fourier" if kind == "rmf" else kind)
    has_tensor_cores = kind in ("rmf", "vilenkin_chrestenson") and radix == 4 and device != "cpu"
    for engine in ["auto", "butterfly", "tensor-cores"][: 2 + has_tensor_cores]:
        if kind == "vilenkin_chrestenson" and radix == 4 and options["norm"] == "backward":
            yield transform(f, **options, exact=True, engine=engine, device=device)
        if engine != "tensor-cores" or f.dtype.kind != "c":
            found = transform(f, **options, engine=engine, device=device)
            yield np.stack([found.real, found.imag], -1) if found.dtype.kind == "c" else found


def bent_count(radix, variables, device):
    length = radix**variables
    if radix**length < 1 << 20:
        every = np.indices((radix,) * length, np.uint8).reshape(length, -1).T
        return spectral.is_bent(every, radix=radix, device=device).sum()
    # Adding an affine function keeps bentness, so three values may be zero. And |S(0)| must be 4.
    assert (radix, variables) == (4, 2)
    first, second = (
        np.array(list(itertools.product(range(4), repeat=k)), np.uint8) for k in (5, 8)
    )
    first, count = np.insert(first, [0, 0, 2], 0, axis=1), 0
    sums = (1j**second).sum(axis=1)
    for start in first:
        rest = second[abs(abs(sums + (1j**start).sum()) - 4) < 1e-9]
        functions = np.hstack([np.broadcast_to(start, rest.shape), rest])
        count += spectral.is_bent(functions, radix=4, device=device).sum()
    return count * 4**3


def analysis(case, f, device):
    kind, options, on = case["transform"], case["convention"], {"device": device}
    if kind == "best_polarity":
        name = options["of"].replace("rmf", "reed_muller_fourier")
        best = spectral.best_polarity(f, radix=case["radix"], transform=name, **on)
        return {
            "polarity": list(best.polarity),
            "nonzero": best.nonzero,
            "nonzero_by_polarity": best.nonzero_by_polarity.tolist(),
        }
    if kind == "boolean_properties":
        return {
            "nonlinearity": spectral.nonlinearity(f, **on),
            "degree": spectral.algebraic_degree(f, **on),
            "balanced": spectral.walsh_hadamard(f, encoding="root", **on)[0] == 0,
            "bent": spectral.is_bent(f, **on),
            "correlation_immunity": spectral.correlation_immunity(f, **on),
            "absolute_indicator": spectral.absolute_indicator(f, **on),
        }
    if kind == "sbox_properties":
        return {
            "nonlinearity": spectral.nonlinearity(f, **options, **on),
            "min_degree": spectral.minimum_degree(f, **options, **on),
            "max_degree": spectral.algebraic_degree(f, **options, **on),
            "differential_uniformity": spectral.differential_uniformity(f, **on),
        }
    if kind == "bent_count":
        return bent_count(case["radix"], case["n"], device)
    return (spectral.lat if kind == "sbox_lat" else spectral.autocorrelation)(
        f, **options, **on
    ).tolist()


@pytest.mark.parametrize("case", cases())
def test_a_vector_holds(case, device):
    given, expected, length = case["input"], case["output"], case["radix"] ** case["n"]
    is_long = length > 4**9 or (given is None and case["radix"] ** length > 1 << 20)
    if is_long and device != "cpu" and not REAL_GPU:
        pytest.skip("too long for the host shim: run scripts/test-gpu")
    if isinstance(given, dict):
        dtype = {"u8": "u1", "i32le": "<i4"}[expected["dtype"]]
        for found in spectra(case, generated(given, case["radix"], length), device):
            assert hashlib.sha256(found.astype(dtype, copy=False)).hexdigest() == expected["sha256"]
    elif case["transform"] == "rmf" or case["transform"] in spectral._transforms.__dict__:
        for found in spectra(case, np.array(given), device):
            if found.dtype.kind == "f":
                assert_allclose(found, expected, rtol=0, atol=1e-9)
            else:
                assert_array_equal(found, expected)
    else:
        assert analysis(case, np.array(given), device) == expected
