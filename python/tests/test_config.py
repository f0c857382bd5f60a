"""Configurations and summaries, in Python and in the command."""

import json

import pytest
import scipy.io
import warpla
from numpy.testing import assert_array_equal
from test_auto import slow_to_iterate_on
from test_command import report

PRECONDITIONERS = [
    None,
    "auto",
    {"type": "jacobi", "block_size": 2},
    {"type": "ilu", "levels": 1, "ordering": "rcm"},
    {"type": "ilut", "fill": 3, "subdomains": 4, "overlap": 1},
]


@pytest.mark.parametrize("preconditioner", PRECONDITIONERS, ids=str)
def test_a_results_config_runs_the_same_solve_again(device, system, preconditioner):
    first = warpla.solve(*system, preconditioner=preconditioner, rtol=1e-6, device=device)
    again = warpla.solve(*system, **json.loads(json.dumps(first.config)), device=device)
    assert_array_equal(again.x, first.x)
    assert again.config == first.config


def test_a_dictionary_builds_what_the_function_builds(system):
    a, b = system
    built = warpla.solve(a, b, preconditioner=warpla.ilut(a, fill=2, ordering="rcm"))
    named = warpla.solve(a, b, preconditioner={"type": "ilut", "fill": 2, "ordering": "rcm"})
    assert_array_equal(named.x, built.x)
    assert named.config == built.config


def test_the_config_of_a_fallback_needs_no_search():
    a, b = slow_to_iterate_on()
    first = warpla.solve(a, b)
    again = warpla.solve(a, b, **first.config)
    assert len(first.path) > 1
    assert [(step.method, step.ilu) for step in again.path] == [(first.method, first.ilu)]


@pytest.mark.parametrize(
    ("preconditioner", "message"),
    [
        ({"type": "ilu", "level": 1}, r"preconditioner\.level\b.*levels"),
        ({"type": "ilut", "droptol": 0.1}, r"preconditioner\.droptol.*drop_tol"),
        ({"type": "jacoby"}, r"preconditioner\.type.*jacobi"),
        ({"levels": 1}, r"preconditioner\.type"),
        ({"type": "ilu", "levels": "one"}, r"preconditioner\.levels"),
        ({"type": "ilu", "ordering": "rmc"}, r"preconditioner\.ordering.*rcm"),
    ],
)
def test_a_fault_is_named_with_its_path(system, preconditioner, message):
    with pytest.raises(warpla.InputError, match=message):
        warpla.solve(*system, preconditioner=preconditioner)


def test_a_solver_prints_what_it_built(system):
    solver = warpla.Solver(system[0], method="gmres", preconditioner={"type": "ilu", "levels": 2})
    lines = str(solver).splitlines()
    assert lines[0] == "gmres"
    assert {"  rows: 200", "  preconditioner: ilu", "    levels: 2"} <= set(lines)
    summary = solver.solve(system[1]).summary
    assert (summary["type"], summary["preconditioner"]["levels"]) == ("gmres", 2)


def test_the_command_reads_the_config_of_its_report(tmp_path, system):
    matrix, config = tmp_path / "a.mtx", tmp_path / "config.json"
    scipy.io.mmwrite(matrix, system[0])
    first = report("solve", matrix, "--method", "gmres", "--levels", 1, "--rtol", 1e-4)
    config.write_text(json.dumps(first["config"]))
    again = report("solve", matrix, "--config", config)
    assert (again["config"], again["residual"]) == (first["config"], first["residual"])

    overridden = report("solve", matrix, "--config", config, "--levels", 2)
    assert (overridden["method"], overridden["summary"]["preconditioner"]["levels"]) == ("gmres", 2)

    config.write_text('{"preconditioner": {"type": "ilu", "level": 1}}')
    assert "preconditioner.level" in report("solve", matrix, "--config", config, status=2)["error"]
