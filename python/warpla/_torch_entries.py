"""The entries of PyTorch's matrices, as dense arrays that gradients flow through."""

from __future__ import annotations

import contextlib
from typing import Any

import torch

from warpla._differentiable import check_flat, check_square, parts_of_tuple
from warpla._errors import InputError, InputTypeError
from warpla._formats import Parts

#: The columns that are gathered at once. Each takes as much memory as the matrix's values.
_COLUMNS = 4


def entries_of(a: Any, size: int) -> Parts:
    """The arrays of a tensor, or of a tuple such as `(values, (rows, columns))`."""
    if isinstance(a, tuple):
        return _of_tuple(parts_of_tuple(a, size))
    check_square(tuple(a.shape), size)
    shape = size, size
    if a.layout == torch.strided:
        # Its zeros are entries too, and have gradients.
        every = torch.arange(size, device=a.device)
        return Parts("coo", shape, every.repeat_interleave(size), every.repeat(size), a.flatten())
    if a.dense_dim():
        raise InputError("a sparse tensor must be sparse in both of its dimensions")
    if a.layout == torch.sparse_csc:
        return Parts("csc", shape, a.ccol_indices(), a.row_indices(), _values_of(a))
    if a.layout in (torch.sparse_csr, torch.sparse_bsr):
        layout = "csr" if a.layout == torch.sparse_csr else "bsr"
        return Parts(layout, shape, a.crow_indices(), a.col_indices(), _values_of(a))
    if a.layout == torch.sparse_bsc:
        blocks = Parts("bsc", shape, a.ccol_indices(), a.row_indices(), _values_of(a))
        return Parts("coo", shape, *_places(blocks), blocks.values.flatten())
    a = a.coalesce()
    rows, columns = a.indices()
    return Parts("coo", shape, rows, columns, _values_of(a))


def _of_tuple(a: Parts) -> Parts:
    if not isinstance(a.values, torch.Tensor):
        raise InputTypeError(f"A's values must be a PyTorch tensor, not {type(a.values).__name__}")
    outer = torch.as_tensor(a.outer, device=a.values.device)
    inner = torch.as_tensor(a.inner, device=a.values.device)
    a = a._replace(outer=outer, inner=inner)
    check_flat(a)
    return a


def _values_of(a: Any) -> Any:
    """The values of a sparse tensor, with a way back for their gradient."""
    if not (a.requires_grad and torch.is_grad_enabled()):
        return a.values()
    # The backward pass of `sparse_csr_tensor` and its like makes the whole matrix dense, and mixes
    # up the entries of unsorted rows. So the gradient goes straight to the values it was given.
    if a.grad_fn and a.grad_fn.name() == "SparseCompressedTensorBackward0":
        # They are out of reach once they have been written to, or the graph has been freed.
        with contextlib.suppress(AttributeError, RuntimeError):
            return a.grad_fn._saved_values
    values = a.values()
    values.register_hook(_refuse_higher_derivatives)
    return values


def _refuse_higher_derivatives(gradient: Any) -> None:
    """PyTorch cuts the graph of a gradient that passes a sparse tensor, and does not say so."""
    if gradient is not None and gradient.requires_grad:
        raise InputTypeError(
            "the second derivatives of a sparse tensor would be lost in PyTorch: with create_graph "
            "or torch.func, give A as (values, (rows, columns))"
        )


def outer_products(a: Parts, left: Any, right: Any) -> Any:
    """The elements of `left` `right`ᴴ at the places of a's entries, in the shape of its values."""
    rows, columns = _places(a)
    pairs = zip(left.split(_COLUMNS, 1), right.conj().split(_COLUMNS, 1), strict=True)
    total: Any = sum((own[rows] * theirs[columns]).sum(1) for own, theirs in pairs)
    return total.view(a.values.shape)


def product(a: Parts, x: Any, is_adjoint: bool) -> Any:
    """A X or Aᴴ X, by operations that `torch.func` can transform."""
    rows, columns = _places(a)
    values = a.values.reshape(-1, 1)
    if is_adjoint:
        rows, columns = columns, rows
        values = values.conj()
    images = [
        torch.zeros_like(vectors).index_add(0, rows, values * vectors[columns])
        for vectors in x.split(_COLUMNS, 1)
    ]
    return torch.cat(images, 1)


def _places(a: Parts) -> tuple[Any, Any]:
    """The row and the column of each value."""
    outer = a.outer.long()
    inner = a.inner.long()
    if a.format != "coo":
        outer = torch.repeat_interleave(outer.diff(), output_size=len(inner))
    rows, columns = (inner, outer) if a.format in ("csc", "bsc") else (outer, inner)
    if a.format not in ("bsr", "bsc"):
        return rows, columns
    _, height, width = a.values.shape
    rows = height * rows[:, None, None] + torch.arange(height, device=rows.device)[:, None]
    columns = width * columns[:, None, None] + torch.arange(width, device=rows.device)
    return rows.expand(a.values.shape).flatten(), columns.expand(a.values.shape).flatten()
