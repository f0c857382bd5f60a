"""Prints warpla's figures beside its peers', as Markdown tables.

    python benchmarks/run.py [gpu_solve] [gpu_spmv] [gpu_wide] [cpu_solve] [cpu_spmv] [reading]

All need SciPy. The GPU ones also need CuPy, and are skipped without it. gpu_wide needs
Matplotlib, and cpu_spmv the package mkl.
"""

import importlib
import importlib.util
import sys

import warpla

BENCHMARKS = ["gpu_solve", "gpu_spmv", "gpu_wide", "cpu_solve", "cpu_spmv", "reading"]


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
