"""Sparse products against cuSPARSE's."""

from functools import partial
from statistics import geometric_mean

import cupy as cp
import vendor
import warpla
from gpu_products import Products
from measure import heading, row, wall_ms
from problems import SPMV_SUITE


def _against(peer: float, ours: float, ratios: list[float]) -> str:
    ratios.append(peer / ours)
    return f"{peer / ours:.2f}x"


def run() -> None:
    times = "Prepared", "Plain", "cuSPARSE CSR", "cuSPARSE SELL"
    ratios: dict[str, list[float]] = {
        "CSR / prepared": [],
        "SELL / prepared": [],
        "CSR / plain": [],
    }
    over_csr, over_sell, plain_over_csr = ratios.values()
    costs = []
    heading("Products: µs", "Matrix", *times, *ratios)
    with vendor.own_stream():
        for name, build in SPMV_SUITE.items():
            products = Products(a := build())
            cp.cuda.Device().synchronize()
            prepared, preparing_ms = wall_ms(partial(warpla.SparseMatrix, a), repeats=3)
            _, updating_ms = wall_ms(partial(prepared.update_values, a.data), repeats=3)
            ours = products.of_warpla(warpla.SparseMatrix(a)).called
            plain = products.of_warpla(warpla.SparseMatrix(a, prepare=False)).called
            csr, sell = products.of_csr().called, products.of_sell()
            row(
                name,
                *(f"{time:.1f}" for time in (ours, plain, csr)),
                f"{sell.called:.1f}" if sell else "",
                _against(csr, ours, over_csr),
                _against(sell.called, ours, over_sell) if sell else "",
                _against(csr, plain, plain_over_csr),
            )
            size = prepared.nbytes / (a.data.nbytes + a.indices.nbytes + a.indptr.nbytes)
            in_products = (f"{ms * 1e3 / csr:.1f}" for ms in (preparing_ms, updating_ms))
            costs.append((name, *in_products, f"{size:.2f}"))
    means = (f"{geometric_mean(of_kind):.2f}x" for of_kind in ratios.values())
    row("geometric mean", *("" for _ in times), *means)

    heading("Costs: cuSPARSE products", "Matrix", "Preparing", "New values", "Size / CSR")
    for cost in costs:
        row(*cost)
