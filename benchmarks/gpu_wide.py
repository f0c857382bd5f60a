"""Prepared products against cuSPARSE's on many matrices. Writes wide.csv and wide.svg."""

import csv
from statistics import geometric_mean
from typing import NamedTuple

import matplotlib.pyplot as plt
import vendor
import warpla
import wide_problems
from gpu_products import Products
from measure import heading, row


class Result(NamedTuple):
    family: str
    name: str
    rows: int
    entries: int
    size_over_csr: float
    warpla_us: float
    cusparse_us: float
    warpla_replayed_us: float
    cusparse_replayed_us: float

    @property
    def ratio(self) -> float:
        return self.cusparse_us / self.warpla_us

    @property
    def replayed_ratio(self) -> float:
        return self.cusparse_replayed_us / self.warpla_replayed_us


def _measure(case: wide_problems.Case) -> Result:
    family, name, a = case
    products, prepared = Products(a), warpla.SparseMatrix(a)
    ours, theirs = products.of_warpla(prepared), products.of_csr()
    size = prepared.nbytes / (a.data.nbytes + a.indices.nbytes + a.indptr.nbytes)
    figures = size, ours.called, theirs.called, ours.replayed, theirs.replayed
    return Result(family, name, a.shape[0], a.nnz, *(round(figure, 2) for figure in figures))


def _summary(ratios: list[float]) -> tuple[str, int, str]:
    return f"{geometric_mean(ratios):.2f}x", sum(r > 1 for r in ratios), f"{min(ratios):.2f}x"


def _plot(families: dict[str, list[Result]]) -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "warpla"})
    figure, axes = plt.subplots(figsize=(8, 4.5), layout="constrained")
    for (family, results), marker in zip(families.items(), "osD^v<>P", strict=False):
        sizes, ratios = [r.entries for r in results], [r.ratio for r in results]
        axes.plot(sizes, ratios, marker, markersize=5, alpha=0.8, label=family)
    axes.axhline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="Entries", ylabel="Speed-up over cuSPARSE CSR", ylim=(0, None))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    figure.savefig("wide.svg", metadata={"Date": None})


def run() -> None:
    with vendor.own_stream():
        results = [_measure(case) for case in wide_problems.cases()]
    with open("wide.csv", "w", newline="") as file:
        csv.writer(file).writerows([Result._fields, *results])
    families = {r.family: [s for s in results if s.family == r.family] for r in results}

    summary = "Speed-up", "Ahead on", "Least"
    heading("Wide benchmark", "Family", "Matrices", *summary, *(f"{s}, replayed" for s in summary))
    for family, members in (families | {"all": results}).items():
        called, replayed = [r.ratio for r in members], [r.replayed_ratio for r in members]
        row(family, len(members), *_summary(called), *_summary(replayed))
    _plot(families)
