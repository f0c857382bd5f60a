"""Finding the index and value arrays in other libraries' matrices."""

from __future__ import annotations

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from warpla import _checks, _core
from warpla._arrays import DType, is_from, refuse_gradients, refuse_tracing, scalar_type, wrap
from warpla._errors import InputError, InputTypeError
from warpla._ranks import Ranks, widest


class Parts(NamedTuple):
    """A matrix as the caller's arrays. `outer` holds the offsets, or for COO the rows."""

    format: str
    shape: tuple[int, int]
    outer: Any
    inner: Any
    values: Any

    def assemble(
        self,
        device: str,
        at_least: DType | None = None,
        ranks: Ranks = None,
        columns: tuple[int, int] | None = None,
    ) -> _core.Matrix:
        """Builds plain CSR, which shares the caller's arrays if they have the right form.

        With `ranks`, these are this rank's rows, and the result is the distributed matrix.
        `columns` are the ends of those that this rank owns, unless they are its rows'.
        """
        outer = wrap(self.outer, "the indices")
        inner = wrap(self.inner, "the indices")
        values = wrap(self.values, "the matrix")
        for array in outer, inner:
            if len(array.shape) != 1:
                raise InputError(f"a matrix's indices must be flat, not {array.shape}")
            if array.dtype.kind not in "iu" and array.shape != (0,):
                raise InputTypeError(f"a matrix's indices must be integers, not {array.dtype}")
        if len(values.shape) != (3 if self.format == "bsr" else 1):
            needed = "(blocks, height, width)" if self.format == "bsr" else "flat"
            raise InputError(f"a matrix's values must be {needed}, not {values.shape}")

        types = [np.dtype("i4" if array.dtype == np.int32 else "i8") for array in (outer, inner)]
        if self.format == "coo":
            types = [np.result_type(*types)] * 2
        dtype = scalar_type(values.dtype, "the matrix")
        dtype = widest(ranks, dtype if at_least is None else np.promote_types(dtype, at_least))
        device = _core.choose_device(device, values.device, math.prod(values.shape), ranks)
        tensors = outer.tensor(types[0]), inner.tensor(types[1]), values.tensor(dtype)
        rows = _core.Matrix(self.format, self.shape, *tensors, device)
        return rows if ranks is None else rows.distributed(ranks, columns)

    def shared_or_placed(self) -> _core.Matrix:
        """Builds plain CSR where the values are if it can share them, and otherwise as "auto".

        A copy on a GPU would miss the caller's changes, and only on a machine that has one.
        """
        values = wrap(self.values, "the matrix")
        if self.format != "csr" or values.device != "cpu" or values.dtype.kind not in "fc":
            return self.assemble("auto")
        native = self.assemble("cpu")
        if not native.was_reordered:
            return native
        return native.to_device(_core.choose_device("auto", "cpu", native.nnz))

    def as_plain_csr(self, dtype: DType) -> list[_core.Tensor]:
        """The three arrays if they are CSR with int32 indices and this type, and otherwise none."""
        arrays = [wrap(part, "the matrix") for part in (self.outer, self.inner, self.values)]
        if self.format != "csr" or [array.dtype for array in arrays] != [np.int32, np.int32, dtype]:
            return []
        return [array.tensor(array.dtype) for array in arrays]


def has_entries(a: Any) -> bool:
    """Whether `a` is meant as a matrix, rather than as an operator."""
    return hasattr(a, "tocoo") or not hasattr(a, "matvec")


def is_sparse(a: Any) -> bool:
    """Whether it is a sparse matrix of SciPy, CuPy or PyTorch."""
    is_tensor = is_from("torch", "Tensor", a)
    return str(a.layout) != "torch.strided" if is_tensor else hasattr(a, "tocoo")


def parts_of(a: Any) -> Parts:
    if hasattr(a, "tocoo"):
        return _of_scipy_or_cupy(a)
    if is_from("torch", "Tensor", a):
        return _of_torch(a)
    if is_from("cupy", "ndarray", a):
        return _of_dense(a, sys.modules["cupy"])
    if isinstance(a, np.ndarray | list | tuple):
        return _of_dense(wrap(a, "the matrix").data, np)
    refuse_tracing(a, "the matrix")
    raise InputTypeError(
        f"expected a SciPy, CuPy, PyTorch or warpla matrix, not {type(a).__name__}"
    )


def _of_scipy_or_cupy(a: Any) -> Parts:
    shape = _checks.shape(a.shape)
    if a.format == "coo":
        return Parts("coo", shape, a.row, a.col, a.data)
    if a.format not in ("csr", "csc", "bsr"):
        a = a.tocsr().sorted_indices()
    indices = a.indices
    values = a.data
    # SciPy allows unused room after the last entry.
    if isinstance(values, np.ndarray) and len(a.indptr) and 0 <= a.indptr[-1] < len(values):
        indices = indices[: a.indptr[-1]]
        values = values[: a.indptr[-1]]
    return Parts(a.format, shape, a.indptr, indices, values)


def _of_torch(a: Any) -> Parts:
    refuse_gradients(a, "A")
    shape = _checks.shape(tuple(a.shape))
    layout = str(a.layout)
    if layout in ("torch.sparse_csr", "torch.sparse_bsr"):
        return Parts(layout[-3:], shape, a.crow_indices(), a.col_indices(), a.values())
    if layout == "torch.sparse_csc":
        return Parts("csc", shape, a.ccol_indices(), a.row_indices(), a.values())
    a = a if layout == "torch.sparse_coo" else a.to_sparse_coo()
    # The public accessors refuse a tensor with duplicates, which are fine here.
    indices = a._indices()
    if len(indices) != 2:
        raise InputError("a sparse tensor must be sparse in both of its dimensions")
    return Parts("coo", shape, indices[0], indices[1], a._values())


def _of_dense(a: Any, library: Any) -> Parts:
    shape = _checks.shape(a.shape)
    rows, columns = library.nonzero(a)
    return Parts("coo", shape, rows, columns, a[rows, columns])
