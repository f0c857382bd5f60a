"""Time and peak memory of reading, preparing and factoring, at two sizes."""

import multiprocessing
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse as sp
import warpla
from measure import heading, require, row, wall_ms

#: Both are far larger than any cache. The cubes differ by a factor of 10.04.
SIDES = 70, 151

WRITERS: dict[str, Callable[[Path, Any], object]] = {
    "mtx": partial(scipy.io.mmwrite, symmetry="general"),
    "rua": scipy.io.hb_write,
    "npz": partial(sp.save_npz, compressed=False),
    "mat": lambda path, a: scipy.io.savemat(path, {"A": a}),
}
STAGES: dict[str, Callable[[Any], Any]] = {
    "Preparing": warpla.SparseMatrix,
    "ILU(0)": warpla.ilu,
    "ILU(1)": partial(warpla.ilu, levels=1),
    "ILUT": partial(warpla.ilut, drop_tol=0.01),
}


def _status(key: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(1024 * int(line.split()[1]) for line in lines if line.startswith(key))


def _measure(stage: str, path: Path) -> tuple[float, int, int]:
    """Milliseconds, the growth of memory at its peak, and the entries of the result."""
    work = partial(warpla.read_matrix, path, device="cpu", prepare=False)
    if stage in STAGES:
        work = partial(
            STAGES[stage], warpla.SparseMatrix(sp.load_npz(path), prepare=False, device="cpu")
        )
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before, entries = _status("VmRSS"), work().nnz
    peak = _status("VmHWM") - before
    return wall_ms(lambda: work().nnz, 3)[1], peak, entries


def _write(path: Path, a: Any) -> None:
    if path.suffix != ".csv":
        WRITERS[path.suffix[1:]](path, a)
        return
    scipy.io.mmwrite(path.with_suffix(".mtx"), a, symmetry="general")
    entries = path.with_suffix(".mtx").read_bytes().split(b"\n", 3)[3]
    path.write_bytes(entries.replace(b" ", b","))


def run() -> None:
    columns = "ms", "ms, 10x", "Ratio", "MB", "MB, 10x", "Ratio"
    heading("diffusion3d:{} and :{}".format(*SIDES), "Stage", *columns)
    matrices = [warpla.gallery(f"diffusion3d:{side}", device="cpu").to_scipy() for side in SIDES]
    for stage in *(f"Reading .{ending}" for ending in (*WRITERS, "csv")), *STAGES:
        figures = []
        for a in matrices:
            with (
                tempfile.TemporaryDirectory() as folder,
                multiprocessing.get_context("spawn").Pool(1) as fresh,
            ):
                _write(path := Path(folder, "a.npz" if stage in STAGES else f"a{stage[-4:]}"), a)
                *found, entries = fresh.apply(_measure, (stage, path))
            require(entries >= a.nnz if stage in STAGES else entries == a.nnz, stage)
            figures.append(np.array(found) / [1, 1e6])
        cells = ((f"{a:.0f}", f"{b:.0f}", f"{b / a:.1f}") for a, b in zip(*figures, strict=True))
        row(stage, *(cell for triple in cells for cell in triple))
