"""Running a job on a batch in any supported library's array, with no gradients."""

from __future__ import annotations

import contextlib
import functools
import sys
from typing import Any

import numpy as np

from warpla import _core
from warpla._arrays import Array, DType, check_like, is_from, on_host, scalar_type, wrap
from warpla._errors import DeviceError, InputError, SingularMatrixError, own_memory_errors
from warpla._shortcut import gpu_of, shortcut_for

_STATUS = np.dtype(np.int32)
_NOT_FINITE = -1
_LISTED = 10


def _matrices(value: Any) -> tuple[Array, DType]:
    a = wrap(value, "a")
    shape = a.shape
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise InputError(f"a must have the shape (..., n, n), not {shape}")
    return a, scalar_type(a.dtype, "a")


def _run(job: str, a: _core.Tensor, like: Array, others: list[_core.Tensor], device: str) -> None:
    stream = like.own_stream()
    _core.run_batch(job, a, others, str(device), stream)
    if stream is None:
        like.release()


def _placed(array: Array, like: Array, dtype: DType) -> _core.Tensor:
    """The array's elements on the device of `like`, ready for use on its stream."""
    if type(array) is type(like) and array.device == like.device:
        tensor = array.tensor_on_own_stream(dtype)
        if tensor.device == like.device:
            return tensor
    copy = like.empty(array.shape, dtype)
    tensor = copy.tensor(dtype)
    tensor.copy_from(array.tensor(dtype))
    copy.release()
    array.release()
    return tensor


@functools.cache
def _short_way(kind: Any, given: Any, ordinal: int) -> tuple[Any, Any, str, int] | None:
    dtype = scalar_type(given, "a")
    device = f"cuda:{ordinal}"
    of_values, of_statuses = (shortcut_for(kind, each, device) for each in (dtype, _STATUS))
    with contextlib.suppress(DeviceError):
        return (
            (of_values, of_statuses, dtype.name, ordinal)
            if of_values and _core.stream(device)
            else None
        )
    return None


def _extent(tensor: Any) -> tuple[int, int]:
    """The addresses at which a PyTorch tensor's memory starts and ends."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size()


def _may_overlap(a: Any, out: Any) -> bool:
    if is_from("torch", "Tensor", a) and is_from("torch", "Tensor", out):
        start, end = _extent(a)
        out_start, out_end = _extent(out)
        return start < out_end and out_start < end
    if is_from("cupy", "ndarray", a) and is_from("cupy", "ndarray", out):
        return bool(sys.modules["cupy"].may_share_memory(a, out))
    return isinstance(a, np.ndarray) and isinstance(out, np.ndarray) and np.may_share_memory(a, out)


def _target(matrices: Array, dtype: DType, out: Any) -> Array:
    target = wrap(out, "out")
    check_like(out, target, (matrices, "a"), matrices.shape, dtype)
    return target


def invert(a: Any, out: Any, device: str) -> tuple[Any, Any]:
    """The inverses and their statuses. A call that raises has not changed `a`."""
    ordinal = gpu_of(a) if device in ("auto", "cuda") else -1
    way = _short_way(a.__class__, a.dtype, ordinal) if ordinal >= 0 else None
    if way and (results := _core.invert_directly(way, a, a.shape, out)):
        return results
    return _invert_any(a, out, device)


@own_memory_errors
def _invert_any(a: Any, out: Any, device: str) -> tuple[Any, Any]:
    matrices, dtype = _matrices(a)
    shape = matrices.shape
    given = _placed(matrices, matrices, dtype)
    target = matrices.empty(shape, dtype) if out is None else _target(matrices, dtype, out)
    is_direct = out is None or target.can_be_filled()
    if is_direct and _may_overlap(matrices.data, target.data):
        # The Rust code inverts in place safely, but only if the output is exactly the input.
        is_direct = target.tensor_on_own_stream(dtype).address == given.address
    scratch = target if is_direct else matrices.empty(shape, dtype)
    info = matrices.empty(shape[:-2], _STATUS)
    outputs = [scratch.tensor_on_own_stream(dtype), info.tensor_on_own_stream(_STATUS)]
    scratch.mark_written()
    _run("inv", given, matrices, outputs, device)
    if scratch is not target:
        target.assign(scratch)
    return scratch.result() if out is None else out, info.result()


def invert_or_raise(a: Any, out: Any, device: str) -> Any:
    """The inverses, or an error if any fails. An `out` that overlaps `a` is then unchanged."""
    if out is not None:
        matrices, dtype = _matrices(a)
        target = _target(matrices, dtype, out)
        if _may_overlap(matrices.data, target.data):
            inverses, info = invert(matrices.data, None, device)
            raise_failures(info)
            target.assign(wrap(inverses, "out"))
            return out
    inverses, info = invert(a, out, device)
    raise_failures(info)
    return inverses


@own_memory_errors
def solve(a: Any, b: Any, device: str) -> tuple[Any, Any]:
    matrices, dtype = _matrices(a)
    right = wrap(b, "b")
    dtype = np.promote_types(dtype, scalar_type(right.dtype, "b"))
    n = matrices.shape[-1]
    if right.shape[-2:][:1] != (n,):
        raise InputError(f"b must have the shape ({n},) or (..., {n}, k), not {right.shape}")
    try:
        batch = np.broadcast_shapes(matrices.shape[:-2], right.shape[:-2])
    except ValueError:
        raise InputError(
            f"a, {matrices.shape}, and b, {right.shape}, cannot be broadcast"
        ) from None
    like = right if right.device != "cpu" or matrices.device == "cpu" else matrices
    inputs = [
        array if array.shape[:-2] == batch else array.broadcast(batch + array.shape[-2:])
        for array in (matrices, right)
    ]
    given, rights = (_placed(array, like, dtype) for array in inputs)
    x = like.empty(inputs[1].shape, dtype)
    info = like.empty(batch, _STATUS)
    outputs = [x.tensor_on_own_stream(dtype), info.tensor_on_own_stream(_STATUS)]
    _run("solve", given, like, [rights, *outputs], device)
    return x.result(), info.result()


@own_memory_errors
def measure(job: str, a: Any, device: str) -> list[Any]:
    """The one or two numbers for each matrix that "det", "slogdet" or "rcond" gives."""
    matrices, dtype = _matrices(a)
    real = np.finfo(dtype).dtype
    types = {"det": [dtype], "slogdet": [dtype, real], "rcond": [real]}[job]
    results = [matrices.empty(matrices.shape[:-2], kind) for kind in types]
    tensors = [result.tensor_on_own_stream(result.dtype) for result in results]
    _run(job, _placed(matrices, matrices, dtype), matrices, tensors, device)
    arrays = [result.result() for result in results]
    # As NumPy does, one matrix gives scalars.
    return [it[()] if type(it) is np.ndarray and not it.ndim else it for it in arrays]


def raise_failures(info: Any) -> None:
    """Waits for the statuses, and raises unless all are fine."""
    if hasattr(info, "any") and not info.any():
        return
    statuses = on_host(wrap(info, "info")).ravel()
    causes = []
    for cause, failed in ("singular", statuses > 0), ("not finite", statuses == _NOT_FINITE):
        if len(numbers := np.flatnonzero(failed)):
            listed = ", ".join(map(str, numbers[:_LISTED])) + ", ..." * (len(numbers) > _LISTED)
            causes.append(f"{len(numbers)} {cause} (matrix {listed})")
    if causes:
        message = f"{' and '.join(causes)} in a batch of {statuses.size}, counting from 0"
        raise SingularMatrixError(message, np.flatnonzero(statuses))
