"""NVIDIA's AmgX on two_phase or an elliptic system, from the library that AMGX_LIBRARY names.

    python benchmarks/amgx.py SYSTEM

It prints one line of JSON for each recipe, with the time from a matrix on the device to the
solution. It is a process of its own, because a recipe that does not suit a matrix may abort.
"""

import ctypes as C
import itertools
import json
import os
import sys
import time
from typing import Any

import cupy as cp
from cuda.pathfinder import load_nvidia_dynamic_lib
from engineering import ELLIPTIC_SUITE, System, two_phase
from problems import Array

DEVICE_DOUBLE = 8193
POOL_BYTES = 32 << 30
MOST_ITERATIONS = 3000
#: A recipe is cut off once it has taken this many times the best one's time so far.
PATIENCE = 1.3

_CLASSICAL = {
    "algorithm": "CLASSICAL",
    "selector": "PMIS",
    "interpolator": "D2",
    "interp_max_elements": 4,
    "strength_threshold": 0.25,
    "max_row_sum": 0.9,
    "smoother": {"scope": "smoother", "solver": "JACOBI_L1", "relaxation_factor": 1},
}
_JACOBI: dict[str, Any] = {
    "smoother": {"scope": "smoother", "solver": "BLOCK_JACOBI", "relaxation_factor": 0.7}
}
_DILU: dict[str, Any] = {
    "smoother": "MULTICOLOR_DILU",
    "relaxation_factor": 0.75,
    "matrix_coloring_scheme": "PARALLEL_GREEDY",
    "max_uncolored_percentage": 0.05,
}
SCALAR_RECIPES: dict[str, dict[str, Any]] = {
    "classical": _CLASSICAL,
    "aggressive": _CLASSICAL | {"aggressive_levels": 1},
}
BLOCK_RECIPES: dict[str, dict[str, Any]] = {
    f"aggregation {size}, {name}": {"algorithm": "AGGREGATION", "selector": f"SIZE_{size}"} | sweeps
    for size in (8, 4, 2)
    for name, sweeps in {"DILU": _DILU, "Jacobi": _JACOBI}.items()
}


class AmgX:
    def __init__(self) -> None:
        for name in "cublas", "cusparse", "cusolver":
            load_nvidia_dynamic_lib(name)
        self.library = C.CDLL(os.environ["AMGX_LIBRARY"])
        self.call("initialize")
        # The pool is made before any timing, and is large enough for every allocation.
        pool = f"device_mem_pool_size={POOL_BYTES}, device_mem_pool_max_alloc_size={POOL_BYTES}"
        config = self.new("config_create", f"config_version=2, {pool}".encode())
        self.resources = self.new("resources_create_simple", config)

    def call(self, function: str, *arguments: Any) -> None:
        raw = (C.c_void_p(a.data.ptr) if isinstance(a, cp.ndarray) else a for a in arguments)
        if status := getattr(self.library, f"AMGX_{function}")(*raw):
            raise RuntimeError(f"AMGX_{function} returned {status}")

    def new(self, function: str, *arguments: Any) -> C.c_void_p:
        handle = C.c_void_p()
        self.call(function, C.byref(handle), *arguments)
        return handle

    def config(self, options: dict[str, Any]) -> C.c_void_p:
        return self.new("config_create", json.dumps({"config_version": 2} | options).encode())

    def upload(self, system: System, scale: Array) -> tuple[C.c_void_p, C.c_void_p, C.c_void_p]:
        """The matrix in its blocks and with its columns scaled, b, and room for x."""
        size = system.block_size
        nodes = system.a.shape[0] // size
        entries = system.a.tocoo()
        keys = entries.row.astype(cp.int64) // size * nodes + entries.col // size
        blocks, place = cp.unique(keys, return_inverse=True)
        values = cp.zeros((len(blocks), size, size))
        values[place, entries.row % size, entries.col % size] = scale[entries.col] * entries.data
        offsets = cp.searchsorted(blocks, cp.arange(nodes + 1) * nodes).astype(cp.int32)
        columns = (blocks % nodes).astype(cp.int32)
        a, b, x = (
            self.new(f"{kind}_create", self.resources, DEVICE_DOUBLE)
            for kind in ("matrix", "vector", "vector")
        )
        cp.cuda.Device().synchronize()
        self.call(
            "matrix_upload_all", a, nodes, len(blocks), size, size, offsets, columns, values, None
        )
        self.call("vector_upload", b, nodes, size, system.b)
        return a, b, x


def _options(method: str, recipe: dict[str, Any], iterations: int) -> dict[str, Any]:
    cycle = {
        "scope": "amg",
        "solver": "AMG",
        "cycle": "V",
        "max_iters": 1,
        "max_levels": 50,
        "presweeps": 1,
        "postsweeps": 1,
        "coarse_solver": "DENSE_LU_SOLVER",
        "min_coarse_rows": 32,
    }
    solver = {
        "scope": "main",
        "solver": method,
        "max_iters": iterations,
        "monitor_residual": 1,
        "convergence": "RELATIVE_INI",
        "tolerance": 1e-8,
        "norm": "L2",
        "use_scalar_norm": 1,
        "gmres_n_restart": 30,
        "preconditioner": cycle | recipe,
    }
    return {"use_cusparse_spgemm": 1, "solver": solver}


def main(name: str) -> None:
    is_definite = name in ELLIPTIC_SUITE
    system = ELLIPTIC_SUITE[name]() if is_definite else two_phase()
    # AmgX takes entries below 1e-12 for zero. Pressure and saturation each get a unit of their own.
    kinds = 1 if is_definite else system.block_size
    means = abs(system.a.diagonal()).reshape(-1, kinds).mean(0)
    scale = cp.tile(1 / means, len(system.b) // kinds)
    amgx = AmgX()
    a, b, x = amgx.upload(system, scale)
    solution: Array = cp.empty_like(system.b)
    cp.get_default_memory_pool().free_all_blocks()

    def run(method: str, recipe: dict[str, Any], most_iterations: int) -> tuple[float, float, int]:
        config = amgx.config(_options(method, recipe, most_iterations))
        solver = amgx.new("solver_create", amgx.resources, DEVICE_DOUBLE, config)
        amgx.call("vector_set_zero", x, len(system.b) // system.block_size, system.block_size)
        times = []
        for step in (
            ("solver_setup", solver, a),
            ("solver_solve_with_0_initial_guess", solver, b, x),
        ):
            cp.cuda.Device().synchronize()
            start = time.perf_counter()
            amgx.call(*step)
            cp.cuda.Device().synchronize()
            times.append(1e3 * (time.perf_counter() - start))
        iterations = C.c_int()
        amgx.call("solver_get_iterations_number", solver, C.byref(iterations))
        amgx.call("solver_destroy", solver)
        return times[0], times[1], iterations.value

    best = float("inf")
    recipes = (SCALAR_RECIPES if system.block_size == 1 else {}) | BLOCK_RECIPES
    methods = ["PCG"] if is_definite else ["PBICGSTAB", "FGMRES"]
    for (label, recipe), method in itertools.product(recipes.items(), methods):
        run(method, recipe, 1)
        setup, solve, steps = run(method, recipe, 10)
        limit = int(min(MOST_ITERATIONS, (PATIENCE * best - setup) / (solve / max(steps, 1))))
        runs = [run(method, recipe, limit)] if limit > 0 else []
        if not runs or runs[0][2] >= limit:
            continue
        setup, solve, steps = min(*runs, run(method, recipe, limit), key=lambda it: it[0] + it[1])
        amgx.call("vector_download", x, solution)
        residual = cp.linalg.norm(system.b - system.a @ (scale * solution)) / cp.linalg.norm(
            system.b
        )
        facts = {
            "recipe": label if is_definite else f"{method}, {label}",
            "ms": setup + solve,
            "setup_ms": setup,
            "iterations": steps,
        }
        print(json.dumps(facts | {"residual": float(residual)}), flush=True)
        best = min(best, setup + solve) if residual < 1e-5 else best


if __name__ == "__main__":
    main(sys.argv[1])
