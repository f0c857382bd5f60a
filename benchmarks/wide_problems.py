"""The wide benchmark's matrices: every kind, from 10^4 to 10^8 entries."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import problems
import scipy.io
from problems import Matrix, sp, xp

#: A family's name, a matrix's name, and the matrix.
Case = tuple[str, str, Matrix]

#: Entries, in steps of half a decade.
SIZES = [1.2e4 * (9e7 / 1.2e4) ** (step / 8) for step in range(9)]


def generated() -> Iterator[Case]:
    for step, size in enumerate(SIZES):

        def side(points: int, block: int = 1, size: float = size) -> int:
            cells = size / points / block**2
            return max(4, round(cells ** (1 / 2 if points in (5, 9) else 1 / 3) + 0.3))

        for points in (5, 9)[step % 2], (7, 27)[step % 2]:
            yield "grids", f"{points}-point", problems.diffusion(side(points), points)
        block, points = (2, 3, 5, 4, 8, 6)[step % 6], (7, 27)[step // 2 % 2]
        a = problems.blocks(side(points, block), block, points)
        yield "blocks", f"{points}-point, {block}x{block}", a

        window, points = (64, 1024, 16384)[step % 3], (7, 27)[step % 2]
        a = problems.shuffled(problems.diffusion(side(points), points), window)
        yield "meshes", f"{points}-point, shuffled in {window}s", a
        if size < 2e7:
            yield "meshes", "nearest neighbours", problems.unstructured(int(size / 14))

        degree = (8, 32, 16)[step % 3]
        yield "random", f"degree {degree}", problems.uniform(int(size / degree), degree)
        scale = round(math.log2(size / 16) + 0.5) if size < 5e7 else 22
        a = problems.power_law(scale, 16 if size < 5e7 else 24)
        if step % 2:
            yield "power law", "R-MAT, shuffled", problems.shuffled(a, a.shape[0])
        else:
            yield "power law", "R-MAT", a
        dense = (1, 4, 16)[step % 3]
        yield "arrows", f"{dense} dense", problems.arrow(int(size / (3 + 2 * dense)), dense)


def from_corpus(folder: Path) -> Iterator[Case]:
    """The real square matrices, and each enlarged in one of three ways to one of five sizes."""
    matrices = ((path, scipy.io.mmread(path)) for path in sorted(folder.glob("*.mtx.gz")))
    real = ((path, a) for path, a in matrices if a.dtype.kind != "c" and a.shape[0] == a.shape[1])
    for number, (path, entries) in enumerate(real):
        name, a = path.name.removesuffix(".mtx.gz"), sp.csr_matrix(entries.tocsr().astype(float))
        if a.nnz >= 1e4:
            yield "corpus", name, a
        factor = SIZES[4 + number % 5] / a.nnz
        chain = problems.chain(max(2, int(factor / 3)))
        if number % 3 == 0:
            yield "enlarged", f"chain x {name}", problems.kronecker(chain, a)
        elif number % 3 == 1:
            yield "enlarged", f"{name} x chain", problems.kronecker(a, chain)
        else:
            block, copies = sp.csr_matrix(xp.ones((3, 3))), sp.identity(max(1, int(factor / 9)))
            a = problems.kronecker(copies, problems.kronecker(a, block))
            yield "enlarged", f"I x {name} x 3x3", a


def cases() -> Iterator[Case]:
    yield from generated()
    if corpus := os.environ.get("WARPLA_CORPUS"):
        yield from from_corpus(Path(corpus) / "matrices")
    else:
        print("\nSkipped the corpus matrices: WARPLA_CORPUS is not set.")
