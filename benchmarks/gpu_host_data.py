"""What a solve on the GPU costs a caller whose matrix and vectors are on the host."""

import cupy as cp
import numpy as np
import problems
import warpla
from measure import heading, require, row, wall_ms
from problems import Matrix

REPEATS = 7


def _compare(name: str, a: Matrix) -> None:
    b = cp.random.RandomState(0).rand(a.shape[0])
    host_a, host_b = a.get(), b.get()

    def from_cupy() -> warpla.SolveResult:
        result = warpla.solve(a, b)
        cp.cuda.Device().synchronize()
        return result

    on_device, device_ms = wall_ms(from_cupy, REPEATS)
    on_host, host_ms = wall_ms(lambda: warpla.solve(host_a, host_b), REPEATS)
    residual = np.linalg.norm(host_b - host_a @ on_host.x) / np.linalg.norm(host_b)
    require(residual <= 1.001e-8 and np.array_equal(on_host.x, on_device.x.get()), name)
    arrays = host_a.data, host_a.indices, host_a.indptr, host_b, on_host.x
    megabytes = sum(array.nbytes for array in arrays) / 1e6
    times = f"{device_ms:.1f}", f"{host_ms:.1f}", f"{host_ms / device_ms:.2f}x"
    row(name, f"{megabytes:.0f}", *times)


def run() -> None:
    heading("A million rows: ms", "Matrix", "MB moved", "From CuPy", "From SciPy", "Ratio")
    _compare("poisson", problems.diffusion(100, contrast=0))
    _compare("diffusion7", problems.diffusion(100))
    _compare("diffusion27", problems.diffusion(100, 27))
    _compare("unstructured", problems.unstructured(1_000_000))
