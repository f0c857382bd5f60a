"""Prints warpla's figures beside its peers', as Markdown tables.

    python benchmarks/run.py [NAME ...]

docs/benchmarks.md lists the names and what each needs. The GPU ones are skipped without CuPy.
"""

import importlib
import importlib.util
import subprocess
import sys

import warpla

BENCHMARKS = [
    "gpu_solve",
    "gpu_multigrid",
    "gpu_coupled",
    "gpu_auto",
    "gpu_host_data",
    "gpu_ilu",
    "gpu_variants",
    "gpu_spmv",
    "gpu_meshes",
    "gpu_spgemm",
    "gpu_wide",
    "gpu_batched",
    "gpu_factorisations",
    "gpu_markov",
    "gpu_long_run",
    "gpu_huge_chains",
    "gpu_transforms",
    "gpu_ranks",
    "gpu_c_interface",
    "cpu_solve",
    "cpu_multigrid",
    "cpu_direct",
    "cpu_auto",
    "cpu_spmv",
    "cpu_batched",
    "modular",
    "cpu_markov",
    "cpu_long_run",
    "cpu_absorption",
    "models",
    "cpu_transforms",
    "cpu_ranks",
    "cpu_rank_solves",
    "cpu_petsc_plug_in",
    "several",
    "reading",
    "scaling",
    "start_up",
]


def run(name: str) -> None:
    devices = warpla.devices()
    print(f"\n## {name}\n\n" + "; ".join(f"{d.device}: {d.name}" for d in devices), flush=True)
    if name.startswith("gpu") and (len(devices) == 1 or not importlib.util.find_spec("cupy")):
        print("\nSkipped: it needs a usable GPU and CuPy.")
    else:
        importlib.import_module(name).run()


def main(names: list[str]) -> None:
    if unknown := set(names) - set(BENCHMARKS):
        raise SystemExit(f"unknown benchmark {min(unknown)}: choose from {', '.join(BENCHMARKS)}")
    if len(names) == 1:
        run(*names)
        return
    # A process for each, so that none inherits another's memory pools, threads or failure.
    failed = [n for n in names or BENCHMARKS if subprocess.call([sys.executable, __file__, n])]
    if failed:
        raise SystemExit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(sys.argv[1:])
