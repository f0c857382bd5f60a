"""The installed C library through cffi, which reads its declarations from the installed header.

WARPLA_PREFIX names the folder that `scripts/install-c` has filled.
"""

import functools
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

PREFIX = Path(os.environ.get("WARPLA_PREFIX", "")).absolute()
needs_library = pytest.mark.skipif(
    "WARPLA_PREFIX" not in os.environ, reason="needs the C library: run scripts/test"
)

DRIVER = """
int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(void** context, int device);
int cuCtxPushCurrent_v2(void* context);
int cuCtxSynchronize(void);
int cuStreamCreate(void** stream, unsigned flags);
int cuStreamSynchronize(void* stream);
int cuMemAlloc_v2(void** memory, size_t bytes);
int cuMemFree_v2(void* memory);
int cuMemcpyHtoDAsync_v2(void* to, const void* from, size_t bytes, void* stream);
int cuMemcpyDtoHAsync_v2(void* to, const void* from, size_t bytes, void* stream);
"""
NON_BLOCKING = 1


def pkg_config(*arguments):
    folders = [str(PREFIX / "lib/pkgconfig"), os.environ.get("PKG_CONFIG_PATH", "")]
    environment = os.environ | {"PKG_CONFIG_PATH": ":".join(folders)}
    return subprocess.check_output(["pkg-config", *arguments], env=environment, text=True).split()


def compile_with(compiler, *arguments, to):
    """Builds a program as a user would, and lets it find the library."""
    flags = *pkg_config("--cflags", "--libs", "warpla"), f"-Wl,-rpath,{PREFIX}/lib", "-lm"
    warnings = "-Wall", "-Wextra", "-Werror"
    subprocess.run([compiler, *warnings, *arguments, *flags, "-o", to], check=True, cwd=to.parent)
    return to


def declarations():
    """The header without its comments, its directives and what is only for C++."""
    header = (PREFIX / "include/warpla.h").read_text()
    return re.sub(r"(?s:#ifdef __cplusplus.*?#endif)|//.*|#.*", "", header)


@functools.cache
def load():
    """cffi, and the library."""
    ffi = pytest.importorskip("cffi").FFI()
    ffi.cdef(declarations() + DRIVER)
    return ffi, ffi.dlopen(str(PREFIX / "lib/libwarpla.so"))


class Failure(Exception):
    """A status other than success, as in "INVALID_INPUT: the message"."""


class Library:
    """Calls with NumPy's arrays, which it first puts into the memory of one device."""

    def __init__(self, device="cpu", driver="libcuda.so"):
        self.ffi, self.lib = load()
        self.is_gpu = device != "cpu"
        self.memory = {}
        if self.is_gpu:
            self._cuda = self.ffi.dlopen(driver)
            handle = self.ffi.new("void**")
            assert self._cuda.cuInit(0) == self._cuda.cuDevicePrimaryCtxRetain(handle, 0) == 0
            assert self._cuda.cuCtxPushCurrent_v2(handle[0]) == 0
            assert self._cuda.cuStreamCreate(handle, NON_BLOCKING) == 0
            self.memory = {"location": self.constant("location", "cuda"), "stream": handle[0]}

    def constant(self, enum, name):
        return getattr(self.lib, f"WARPLA_{enum}_{name}".upper())

    def name(self, enum, value):
        text = self.ffi.string(self.ffi.cast(f"warpla_{enum}", value))
        return text.removeprefix(f"WARPLA_{enum.upper()}_")

    def call(self, function, *arguments):
        arguments = [self.ffi.NULL if it is None else it for it in arguments]
        if status := getattr(self.lib, f"warpla_{function}")(*arguments):
            message = self.ffi.string(self.lib.warpla_last_error()).decode()
            raise Failure(f"{self.name('status', status)}: {message}")

    def struct(self, name, **fields):
        return self.ffi.new(f"warpla_{name}*", fields)

    def layout(self, table):
        """That of a vector, or of a matrix in NumPy's order for it."""
        order = "row_major" if table.flags.c_contiguous else "column_major"
        count = table.shape[1] if table.ndim == 2 else 0
        return {"count": count, "order": self.constant("order", order), "memory": self.memory}

    def put(self, array):
        """A pointer to a copy, which lives as long as the pointer does."""
        data = array.tobytes(order="A")
        if not data:
            return self.ffi.NULL
        if not self.is_gpu:
            copy = np.frombuffer(data, np.uint8).copy()
            return self.ffi.gc(self.ffi.cast("void*", copy.ctypes.data), lambda _: copy)
        address = self.ffi.new("void**")
        assert self._cuda.cuMemAlloc_v2(address, len(data)) == 0
        stream = self.memory["stream"]
        assert self._cuda.cuMemcpyHtoDAsync_v2(address[0], data, len(data), stream) == 0
        return self.ffi.gc(address[0], self._free)

    def _free(self, address):
        assert self._cuda.cuCtxSynchronize() == self._cuda.cuMemFree_v2(address) == 0

    def get(self, pointer, like):
        """The array at a pointer, once the stream has come to it."""
        copy = np.empty_like(like)
        target = self.ffi.cast("void*", copy.ctypes.data)
        if self.is_gpu and copy.size:
            stream = self.memory["stream"]
            assert self._cuda.cuMemcpyDtoHAsync_v2(target, pointer, copy.nbytes, stream) == 0
            assert self._cuda.cuStreamSynchronize(stream) == 0
        elif copy.size:
            self.ffi.memmove(target, pointer, copy.nbytes)
        return copy

    def create(self, kind, *arguments):
        handle = self.ffi.new(f"warpla_{kind}**")
        self.call(f"{kind}_create", *arguments, handle)
        return self.ffi.gc(handle[0], getattr(self.lib, f"warpla_{kind}_destroy"))

    def matrix(
        self, a, *, device=None, ranks=None, types="ii", base=0, order="row_major", **fields
    ):
        """From SciPy's CSR or BSR. `types` are NumPy's codes for the offsets and the indices."""
        offsets = (a.indptr + base).astype(types[0])
        indices = (a.indices + base).astype(types[1])
        arrays = {"offsets": offsets, "indices": indices, "values": values_of(a, order)}
        pointers = {name: self.put(array) for name, array in arrays.items()}
        description = {
            "rows": a.shape[0],
            "columns": a.shape[1],
            "nnz": len(indices),
            "scalar": self.constant("scalar", a.dtype.name),
            "offset_type": self.constant("index", offsets.dtype.name),
            "index_type": self.constant("index", indices.dtype.name),
            "index_base": base,
            "block_size": a.blocksize[0] if a.format == "bsr" else 0,
            "block_order": self.constant("order", order),
            "memory": self.memory,
        }
        csr = self.struct("csr", **description | pointers | fields)
        return self.create("matrix", csr, device, ranks)

    def update(self, matrix, a, order="row_major"):
        memory = self.struct("memory", **self.memory)
        self.call("matrix_update_values", matrix, self.put(values_of(a, order)), memory)

    def multiply(self, matrix, x, y, *, trans=b"N", alpha=1, beta=0):
        target = self.put(y)
        layout = self.struct("layout", **self.layout(y))
        self.call("matrix_multiply", matrix, trans, alpha, self.put(x), beta, target, layout)
        return self.get(target, y)

    def solver(self, matrix, **config):
        return self.create("solver", matrix, json.dumps(config).encode() if config else None)

    def solve(self, solver, b, x0=None, **options):
        """The solution or the best iterate, the result, and the failure if it has not converged."""
        x = self.put(np.full_like(b, np.nan) if x0 is None else x0)
        guess = {} if x0 is None else {"x0": x}
        options = self.struct("solve_options", layout=self.layout(b), **guess, **options)
        result = self.struct("result")
        try:
            self.call("solver_solve", solver, self.put(b), x, options, result)
        except Failure as failure:
            if not str(failure).startswith("NOT_CONVERGED"):
                raise
            return self.get(x, b), result, str(failure)
        return self.get(x, b), result, None

    def solution(self, solver, b, **options):
        x, _, failure = self.solve(solver, b, **options)
        assert failure is None
        return x

    def describe(self, solver, what):
        text = self.ffi.new("char**")
        self.call("solver_describe", solver, self.constant("description", what), text)
        text = self.ffi.string(text[0]).decode()
        return text if what == "tree" else json.loads(text)


def values_of(a, order):
    is_transposed = a.format == "bsr" and order == "column_major"
    return np.ascontiguousarray(a.data.swapaxes(1, 2) if is_transposed else a.data)
