"""The whole run of `warpla solve` on a small file: the Python command, and WARPLA_BINARY if set."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import warpla
from measure import heading, require, row, wall_ms


def _solve(command: list[str], folder: str, device: str, cache: str) -> None:
    arguments = [*command, "solve", f"{folder}/a.mtx", "--device", device, "--json"]
    printed = subprocess.check_output(arguments, env=os.environ | {"WARPLA_CACHE_DIR": cache})
    require(json.loads(printed)["residual"] <= 1e-8, "the residual is too large")


def run() -> None:
    commands = {"Python": [sys.executable, "-m", "warpla"]}
    if binary := os.environ.get("WARPLA_BINARY"):
        commands["Native"] = [binary]
    device = "cuda" if len(warpla.devices()) > 1 else "auto"
    heading(f"Start-up with --device {device}: ms", "Command", "First run", "Later, the least of 3")
    with tempfile.TemporaryDirectory() as folder:
        warpla.write_matrix(Path(folder, "a.mtx"), warpla.gallery("convection2d:30", device="cpu"))
        for name, command in commands.items():
            solve = partial(_solve, command, folder, device, f"{folder}/{name}")
            row(name, *(f"{wall_ms(solve, repeats)[1]:.0f}" for repeats in (1, 3)))
