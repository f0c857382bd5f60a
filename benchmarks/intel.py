"""Intel MKL's optimised sparse product, from its pip package."""

import ctypes as C
import importlib.metadata
from collections.abc import Callable
from typing import Any

from problems import Array, Matrix

NON_TRANSPOSE, GENERAL = 10, 20
EXPECTED_CALLS = 1_000_000


class Description(C.Structure):
    _fields_ = (("type", C.c_int), ("mode", C.c_int), ("diagonal", C.c_int))


def load() -> C.CDLL | None:
    try:
        files = importlib.metadata.files("mkl") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    return C.CDLL(str(next(f for f in files if "mkl_rt." in f.name).locate()))


def spmv(mkl: C.CDLL, a: Matrix, x: Array, y: Array) -> Callable[[], None]:
    """A callable for y = A x, after MKL has analysed the float64 SciPy CSR matrix."""

    def call(function: Any, *args: Any) -> None:
        if status := function(*args):
            raise RuntimeError(f"{function.__name__} returned {status}")

    def address(array: Array) -> C.c_void_p:
        return C.c_void_p(array.ctypes.data)

    handle, general = C.c_void_p(), Description(GENERAL, 0, 0)
    arrays = map(address, (a.indptr, a.indptr[1:], a.indices, a.data))
    call(mkl.mkl_sparse_d_create_csr, C.byref(handle), 0, *a.shape, *arrays)
    call(mkl.mkl_sparse_set_mv_hint, handle, NON_TRANSPOSE, general, EXPECTED_CALLS)
    call(mkl.mkl_sparse_optimize, handle)
    args = NON_TRANSPOSE, C.c_double(1), handle, general, address(x), C.c_double(0), address(y)

    def run(_: object = (a, x, y)) -> None:
        call(mkl.mkl_sparse_d_mv, *args)

    return run
