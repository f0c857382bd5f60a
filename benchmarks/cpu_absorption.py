"""Unbounded reachability on the CPU against Storm's, on models of the corpus.

Storm builds each model, and warpla reads what Storm exports. Each time is that of the first
query on a new chain, with default settings, and the best of three.
"""

import importlib.util
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import heading, require, row, wall_ms
from warpla import markov


def _steps(chain: markov.Chain) -> float:
    return float(chain.time_to("goal", all_states=True).values.max())


def _probability(chain: markov.Chain) -> float:
    return float(chain.reach("goal").value)


#: The file, its constants, the goal, Storm's query and ours.
MODELS: dict[str, tuple[str, str, str, str, Callable[[markov.Chain], float]]] = {
    "herman, 13 processes": ("herman/herman.13.prism", "", "num_tokens=1", "R", _steps),
    "nand(20, 4), acyclic": ("nand/nand.prism", "N=20,K=4", "s=4 & z/N<0.1", "P", _probability),
    "nand(40, 1), acyclic": ("nand/nand.prism", "N=40,K=1", "s=4 & z/N<0.1", "P", _probability),
    "crowds(6, 10)": (
        "crowds/crowds.prism",
        "TotalRuns=6,CrowdSize=10",
        "observe0>1",
        "P",
        _probability,
    ),
}


def _storm(source: Path, constants: str, operator: str, export: Path) -> tuple[float, float]:
    import stormpy

    program = stormpy.parse_prism_program(source, prism_compatibility=True)
    program = stormpy.instantiate_constants(program, constants)[0] if constants else program
    properties = stormpy.parse_properties(f'{operator}=? [F "goal"]', program)
    runs = []
    for _ in range(3):
        model = stormpy.build_model(program, properties)
        result, ms = wall_ms(partial(stormpy.model_checking, model, properties[0]), repeats=1)
        runs.append(ms)
    stormpy.io.export_to_drn(model, export)
    return max(result.get_value(state) for state in model.initial_states), min(runs)


def run() -> None:
    if importlib.util.find_spec("stormpy") is None or "WARPLA_CORPUS" not in os.environ:
        print("\nSkipped cpu_absorption: it needs stormpy and WARPLA_CORPUS.")
        return
    rows = []
    for name, (file, constants, goal, operator, ask) in MODELS.items():
        text = Path(os.environ["WARPLA_CORPUS"], "models/dtmc", file).read_text()
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "model.prism")
            export = source.with_suffix(".drn")
            source.write_text(f'{text}\nlabel "goal" = {goal};\n')
            theirs, storm_ms = _storm(source, constants, operator, export)
            chains = [markov.read(export, initial=0, device="cpu") for _ in range(3)]
        ours, ms = min(
            (wall_ms(partial(ask, it), repeats=1) for it in chains), key=lambda run: run[1]
        )
        require(abs(ours / theirs - 1) < 1e-4, f"{name} gives {ours}, and Storm {theirs}")
        sizes = f"{chains[0].n_states:,}", f"{chains[0].n_transitions:,}"
        rows.append((name, *sizes, f"{ms:.0f}", f"{storm_ms:.0f}", f"{storm_ms / ms:.1f}x"))
    heading(
        "Reachability on the CPU: ms",
        "Model",
        "States",
        "Transitions",
        "warpla",
        "Storm",
        "Storm / ours",
    )
    for cells in rows:
        row(*cells)
