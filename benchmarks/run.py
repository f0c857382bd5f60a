"""Prints warpla's figures beside its peers', as Markdown tables.

    python benchmarks/run.py [NAME ...]

docs/benchmarks.md lists the names and what each needs. The GPU ones are skipped without CuPy.
"""

import importlib
import importlib.util
import sys

import warpla

BENCHMARKS = [
    "gpu_solve",
    "gpu_ilu",
    "gpu_variants",
    "gpu_spmv",
    "gpu_wide",
    "gpu_batched",
    "gpu_markov",
    "gpu_huge_chains",
    "gpu_transforms",
    "cpu_solve",
    "cpu_spmv",
    "cpu_batched",
    "cpu_markov",
    "cpu_transforms",
    "reading",
]


def main(names: list[str]) -> None:
    if unknown := set(names) - set(BENCHMARKS):
        raise SystemExit(f"unknown benchmark {min(unknown)}: choose from {', '.join(BENCHMARKS)}")
    devices = warpla.devices()
    print("; ".join(f"{device.device}: {device.name}" for device in devices))
    has_gpu = len(devices) > 1 and importlib.util.find_spec("cupy") is not None
    for name in names or BENCHMARKS:
        if name.startswith("gpu") and not has_gpu:
            print(f"\nSkipped {name}: it needs a usable GPU and CuPy.")
        else:
            importlib.import_module(name).run()


if __name__ == "__main__":
    main(sys.argv[1:])
