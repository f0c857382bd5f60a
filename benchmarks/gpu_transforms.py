"""Spectral transforms against the textbook kernels, `torch.fft.fftn`, a copy and our own CPU."""

import multiprocessing
import os
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import cupy as cp
import torch
from cpu_transforms import TRANSFORMS, own_ms
from gpu_timing import synchronized_ms
from measure import heading, require, row
from warpla import spectral

VARIABLES = range(6, 16)
ENGINES = "butterfly", "tensor-cores"
#: The bytes that a batch reads and writes, far beyond any cache.
BATCH_BYTES = 2**31

_TEXTBOOK = cp.RawModule(
    code="""
template <typename T> __device__ T* first_of_four(T* f, unsigned stride) {
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
  return f + (thread / stride * 4 * stride + thread % stride);
}
extern "C" __global__ void RMF(unsigned char* f, unsigned s) {
  f = first_of_four(f, s);
  const int x0 = f[0], x1 = f[s], x2 = f[2 * s], x3 = f[3 * s];
  f[s] = (x0 - x1) & 3, f[2 * s] = (x0 + 2 * x1 + x2) & 3, f[3 * s] = (x0 + x1 - x2 - x3) & 3;
}
extern "C" __global__ void VC(int2* f, unsigned s) {
  f = first_of_four(f, s);
  const int2 x0 = f[0], x1 = f[s], x2 = f[2 * s], x3 = f[3 * s];
  const int2 even{x0.x + x2.x, x0.y + x2.y}, odd{x1.x + x3.x, x1.y + x3.y};
  const int2 gap{x0.x - x2.x, x0.y - x2.y}, turned{x1.y - x3.y, x3.x - x1.x};
  f[0] = {even.x + odd.x, even.y + odd.y}, f[s] = {gap.x + turned.x, gap.y + turned.y};
  f[2 * s] = {even.x - odd.x, even.y - odd.y}, f[3 * s] = {gap.x - turned.x, gap.y - turned.y};
}"""
)


def textbook_transform(kernel: str, f: Any, variables: int) -> None:
    """In place, with one pass for each variable: RMF on bytes, and VC on pairs of int32."""
    function = _TEXTBOOK.get_function(kernel)
    for variable in range(variables):
        function((4 ** (variables - 1) // 256,), (256,), (f, cp.uint32(4**variable)))


def _as_textbook_takes_it(name: str, f: Any) -> Any:
    if name == "RMF":
        return f.copy()
    pairs = cp.zeros((len(f), 2), cp.int32)
    if name == "VC, values":
        pairs[:, 0] = f
    else:
        pairs[:, 0], pairs[:, 1] = (
            (f == 0).astype(cp.int8) - (f == 2),
            (f == 1).astype(cp.int8) - (f == 3),
        )
    return pairs


def _cpu_times(name: str, threads: int | None) -> list[str]:
    """In a process of its own, because the number of threads is fixed at the start."""
    environment = {"WARPLA_NUM_THREADS": str(threads)} if threads else {}
    with patch.dict(os.environ, environment), multiprocessing.get_context("spawn").Pool(1) as pool:
        # One core would take minutes over the largest.
        times = pool.map(partial(own_ms, name), VARIABLES[:-1] if threads else VARIABLES)
    return [f"{ms:.{2 if ms < 10 else 0}f}" for ms in times] + [""] * (len(VARIABLES) - len(times))


def _one_function(name: str) -> None:
    transform, on_cpu = TRANSFORMS[name], [_cpu_times(name, threads) for threads in (1, None)]
    columns = "Textbook", "Butterfly", "Ratio", "Tensor cores", "Ratio", "torch.fft.fftn"
    heading(f"{name}: ms", "Variables", *columns, "CPU, 1 core", "CPU, all")
    for variables, *cpu_ms in zip(VARIABLES, *on_cpu, strict=True):
        f = cp.random.default_rng(variables).integers(4, size=4**variables, dtype=cp.uint8)
        expected, calls = _as_textbook_takes_it(name, f), 5 if variables > 12 else 50
        textbook = partial(textbook_transform, name.split(",")[0], expected, variables)
        textbook()
        for engine in ENGINES:
            require((transform(f, engine=engine) == expected).all(), f"{name}, {engine}")
        textbook_ms, cells = synchronized_ms(textbook, calls), []
        for engine in ENGINES:
            ms = synchronized_ms(partial(transform, f, engine=engine), calls)
            cells += [f"{ms:.3f}", f"{textbook_ms / ms:.1f}x"]
        del expected, textbook
        cp.get_default_memory_pool().free_all_blocks()
        fft = ""
        if name == "VC, values":
            cube = torch.from_dlpack(f).to(torch.complex64).reshape((4,) * variables)
            fft = f"{synchronized_ms(partial(torch.fft.fftn, cube), calls):.3f}"
            del cube
            torch.cuda.empty_cache()
        row(variables, f"{textbook_ms:.3f}", *cells, fft, *cpu_ms)


_vilenkin = partial(spectral.vilenkin_chrestenson, radix=4)
#: Each transform, its radix and the type of its input.
BATCHED: dict[str, tuple[Callable[..., Any], int, str]] = {
    "RMF": (TRANSFORMS["RMF"], 4, "uint8"),
    "GF(4)": (partial(spectral.gf_reed_muller, radix=4), 4, "uint8"),
    "VC, exact values": (TRANSFORMS["VC, values"], 4, "uint8"),
    "VC, exact roots": (TRANSFORMS["VC, roots"], 4, "uint8"),
    "VC, roots": (partial(_vilenkin, encoding="root"), 4, "uint8"),
    "VC, complex64": (partial(_vilenkin, encoding="value"), 4, "complex64"),
    "VC, complex128": (partial(_vilenkin, encoding="value"), 4, "complex128"),
    "Reed-Muller": (spectral.reed_muller, 2, "uint8"),
    "Walsh, roots": (partial(spectral.walsh_hadamard, encoding="root"), 2, "uint8"),
    "Walsh, int32": (partial(spectral.walsh_hadamard, encoding="value"), 2, "int32"),
    "Walsh, float32": (partial(spectral.walsh_hadamard, encoding="value"), 2, "float32"),
    "Walsh, float64": (partial(spectral.walsh_hadamard, encoding="value"), 2, "float64"),
    "Arithmetic": (spectral.arithmetic, 2, "uint8"),
}


def _copy_rate(size: int) -> float:
    """The bytes read and written in a millisecond, by the faster of two ways to copy."""
    source = cp.random.default_rng(1).random(size // 8)
    target = cp.empty_like(source)
    ways = (
        partial(cp.copyto, target, source),
        partial(torch.neg, torch.from_dlpack(source), out=torch.from_dlpack(target)),
    )
    return 2 * size / min(synchronized_ms(way, 20) for way in ways)


def _batches() -> None:
    copy_rate = max(_copy_rate(BATCH_BYTES // share) for share in (2, 8))
    print(f"\nA copy moves {copy_rate / 1e9:.2f} TB/s.")
    lengths = [4**k for k in range(1, 7)]
    heading(
        "Batches: share of a copy's speed", "Transform", *(f"{length} values" for length in lengths)
    )
    for name, (transform, radix, dtype) in BATCHED.items():
        one = cp.zeros(4, dtype)
        total = BATCH_BYTES * 4 // (one.nbytes + transform(one).nbytes) // lengths[-1] * lengths[-1]
        values, cells = (
            cp.random.default_rng(1).integers(radix, size=total, dtype=cp.uint8).astype(dtype),
            [],
        )
        for length in lengths:
            f = values.reshape(-1, length)
            out, some = transform(f), slice(None, None, len(f) // 100)
            require((out[some].get() == transform(f[some].get())).all(), name)
            rate = (f.nbytes + out.nbytes) / synchronized_ms(partial(transform, f, out=out))
            cells.append(f"{rate / copy_rate:.0%}")
        row(name, *cells)


def run() -> None:
    for name in TRANSFORMS:
        _one_function(name)
    _batches()
