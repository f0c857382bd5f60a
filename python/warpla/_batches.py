"""Running a job on a batch in any supported library's array, with no gradients."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from warpla import _checks, _core
from warpla._arrays import (
    TRANSPOSABLE,
    Array,
    DType,
    check_like,
    is_from,
    on_host,
    scalar_type,
    wrap,
)
from warpla._errors import (
    DeviceError,
    InputError,
    InputTypeError,
    RangeError,
    SingularMatrixError,
    own_memory_errors,
)
from warpla._shortcut import gpu_of, shortcut_for

Shape = tuple[int, ...]

_STATUS = np.dtype(np.int32)
_NOT_FINITE = -1
_LISTED = 10


def _matrices(value: Any) -> tuple[Array, DType]:
    a = wrap(value, "a")
    shape = a.shape
    if len(shape) < 2 or shape[-1] != shape[-2]:
        raise InputError(f"a must have the shape (..., n, n), not {shape}")
    return a, scalar_type(a.dtype, "a")


def _run(
    job: str,
    a: _core.Tensor,
    like: Array,
    others: list[_core.Tensor],
    device: str,
    modulus: int | None = None,
) -> None:
    stream = like.own_stream()
    _core.run_batch(job, a, others, str(device), stream, modulus)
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
def solve(job: str, a: Any, b: Any, device: str) -> tuple[Any, Any]:
    """The solutions and their statuses, for the job "solve" or "cholesky_solve"."""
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
    own = _batch_of(matrices, len(batch))
    can_move_axes = {type(matrices), type(right)} <= {*TRANSPOSABLE}
    if _as_stored(own, batch) == own or not can_move_axes:
        x, info = _solve_in_order(job, matrices, right, like, dtype, device)
        return x.result(), info.result()

    # The axes along which a matrix is broadcast are moved to the end, and back in the results.
    axes = sorted(range(len(batch)), key=lambda axis: own[axis] == 1)
    matrices = _with_batch_axes(matrices.broadcast((*own, n, n)), axes)
    right = _with_batch_axes(right.broadcast(batch + right.shape[-2:]), axes)
    results = []
    for moved in _solve_in_order(job, matrices, right, like, dtype, device):
        restored = _with_batch_axes(moved, np.argsort(axes).tolist())
        results.append(like.empty(restored.shape, restored.dtype))
        results[-1].assign(restored)
    return results[0].result(), results[1].result()


def _with_batch_axes(array: Array, axes: list[int]) -> Array:
    return array.transposed([*axes, *range(len(axes), len(array.shape))])


def _as_stored(own: Shape, batch: Shape) -> Shape:
    """The matrices that a solve needs. Only consecutive members can share one, and its factors."""
    distinct = max((axis + 1 for axis, length in enumerate(own) if length != 1), default=0)
    return batch if 0 in batch else batch[:distinct] + own[distinct:]


def _solve_in_order(
    job: str, matrices: Array, right: Array, like: Array, dtype: DType, device: str
) -> tuple[Array, Array]:
    """Solves with the batch's axes as they are, and copies the matrices that cannot be shared."""
    batch = np.broadcast_shapes(matrices.shape[:-2], right.shape[:-2])
    if right.shape[:-2] != batch:
        right = right.broadcast(batch + right.shape[-2:])
    own = _batch_of(matrices, len(batch))
    if (stored := _as_stored(own, batch)) != own:
        matrices = matrices.broadcast(stored + matrices.shape[-2:])
    given, rights = (_placed(array, like, dtype) for array in (matrices, right))
    x = like.empty(right.shape, dtype)
    info = like.empty(batch, _STATUS)
    outputs = [x.tensor_on_own_stream(dtype), info.tensor_on_own_stream(_STATUS)]
    _run(job, given, like, [rights, *outputs], device)
    return x, info


def _batch_of(matrices: Array, axes: int) -> Shape:
    return (1,) * (axes + 2 - len(matrices.shape)) + matrices.shape[:-2]


@own_memory_errors
def cholesky(a: Any, device: str) -> tuple[Any, Any]:
    matrices, dtype = _matrices(a)
    shapes = (matrices.shape, dtype), (matrices.shape[:-2], _STATUS)
    factors, info = _results("cholesky", matrices, dtype, shapes, device)
    return factors, info


def _results(
    job: str,
    matrices: Array,
    dtype: DType,
    outputs: Iterable[tuple[tuple[int, ...], DType]],
    device: str,
    modulus: int | None = None,
) -> list[Any]:
    """Runs a job into new arrays of these shapes and types."""
    results = [matrices.empty(*output) for output in outputs]
    tensors = [result.tensor_on_own_stream(result.dtype) for result in results]
    _run(job, _placed(matrices, matrices, dtype), matrices, tensors, device, modulus)
    return [result.result() for result in results]


def _scalar_if_one(array: Any) -> Any:
    """As NumPy does, one matrix gives a scalar."""
    return array[()] if type(array) is np.ndarray and not array.ndim else array


def _integers(a: Any, modulus: Any) -> tuple[Array, DType, int]:
    """The matrices, the type of their residues, and the checked modulus."""
    matrices, _ = _matrices(a)
    given = matrices.dtype
    modulus = _checks.count(modulus, "modulus")
    if not 2 <= modulus < 2**31:
        raise InputError(f"the modulus must be from 2 to {2**31 - 1}, not {modulus}")
    if given.kind not in "biu":
        raise InputTypeError(f"with a modulus, a must hold integers, not {given}")
    if given.name == "uint64" and (on_host(matrices, np.dtype(np.int64)) < 0).any():
        raise RangeError("a has values beyond int64")
    if given.name in ("bool", "uint8") and modulus <= 256:
        return matrices, np.dtype(np.uint8), modulus
    return matrices, np.dtype(np.int32 if np.can_cast(given, np.int32) else np.int64), modulus


@own_memory_errors
def invert_modulo(a: Any, modulus: Any, out: Any, device: str, raises: bool) -> tuple[Any, Any]:
    """`out` is written only at the end, and so not if this `raises` for a member."""
    matrices, dtype, modulus = _integers(a, modulus)
    target = None if out is None else _target(matrices, dtype, out)
    shapes = (matrices.shape, dtype), (matrices.shape[:-2], _STATUS)
    inverses, info = _results("inv", matrices, dtype, shapes, device, modulus)
    if raises:
        raise_failures(info, f"without an inverse modulo {modulus}")
    if target is None:
        return inverses, info
    target.assign(wrap(inverses, "out"))
    return out, info


@own_memory_errors
def determinants_modulo(a: Any, modulus: Any, device: str) -> Any:
    matrices, dtype, modulus = _integers(a, modulus)
    shapes = [(matrices.shape[:-2], dtype)]
    return _scalar_if_one(*_results("det", matrices, dtype, shapes, device, modulus))


@own_memory_errors
def measure(job: str, a: Any, device: str) -> list[Any]:
    """The one or two numbers for each matrix that "det", "slogdet" or "rcond" gives."""
    matrices, dtype = _matrices(a)
    real = np.finfo(dtype).dtype
    types = {"det": [dtype], "slogdet": [dtype, real], "rcond": [real]}[job]
    shapes = [(matrices.shape[:-2], kind) for kind in types]
    return [_scalar_if_one(it) for it in _results(job, matrices, dtype, shapes, device)]


def raise_failures(info: Any, fault: str = "singular") -> None:
    """Waits for the statuses, and raises unless all are fine."""
    if hasattr(info, "any") and not info.any():
        return
    statuses = on_host(wrap(info, "info")).ravel()
    causes = []
    for cause, failed in (fault, statuses > 0), ("not finite", statuses == _NOT_FINITE):
        if len(numbers := np.flatnonzero(failed)):
            listed = ", ".join(map(str, numbers[:_LISTED])) + ", ..." * (len(numbers) > _LISTED)
            causes.append(f"{len(numbers)} {cause} (matrix {listed})")
    if causes:
        message = f"{' and '.join(causes)} in a batch of {statuses.size}, counting from 0"
        raise SingularMatrixError(message, np.flatnonzero(statuses))
