"""The caller's arrays, from whichever library, as tensors for the native half.

Results are allocated by the caller's own library where that is possible, so that their memory
follows its rules for streams. No library is imported here: one whose array we hold is loaded.
"""

from __future__ import annotations

import contextlib
import functools
import math
import sys
from typing import Any

import numpy as np

from warpla import _core
from warpla._errors import DeviceError, InputError, InputTypeError, RangeError

DType = np.dtype[Any]

_DLPACK_GPU_TYPES = 2, 13  # CUDA, and CUDA's managed memory
_DLPACK_NO_WAIT = -1

ENABLE_X64 = 'call jax.config.update("jax_enable_x64", True), or pass a NumPy array'


#: How the names of floating-point types with less than single precision start.
_LOW_PRECISIONS = "float16", "bfloat16", "complex32", "float8", "float6_", "float4"


def numpy_type(dtype: Any) -> DType:
    """PyTorch's low precisions count as single precision, to which it widens them exactly."""
    if type(dtype).__module__ != "torch":
        return np.dtype(dtype)  # type: ignore[no-any-return]
    if _is_low_precision(dtype):
        return np.dtype(np.complex64 if dtype.is_complex else np.float32)
    return np.dtype(str(dtype).removeprefix("torch."))


@functools.cache
def _is_low_precision(dtype: Any) -> bool:
    name = dtype.name if isinstance(dtype, np.dtype) else str(dtype).removeprefix("torch.")
    return name.startswith(_LOW_PRECISIONS)


def refuse_low_precision(dtype: Any, name: str) -> None:
    if _is_low_precision(dtype):
        raise InputTypeError(
            f"{name} has the type {dtype}, but warpla works in single or double precision: "
            "convert it"
        )


def _refuse_foreign_precision(dtype: DType, name: str) -> None:
    """Of the low precisions that a NumPy array may hold, only float16 is NumPy's own."""
    if dtype.char != "e":
        refuse_low_precision(dtype, name)


def scalar_type(given: Any, name: str) -> DType:
    """The type that warpla computes in for data of this type."""
    try:
        dtype = numpy_type(given)
    except TypeError:
        raise InputTypeError(f"{name} has the unknown type {given!r}") from None
    if dtype.kind in "biu":
        return np.dtype(np.float64)
    _refuse_foreign_precision(dtype, name)
    if dtype.kind == "f" and dtype.itemsize <= 8:
        return np.dtype(np.float64 if dtype.itemsize == 8 else np.float32)
    if dtype.kind == "c" and dtype.itemsize <= 16:
        return np.dtype(dtype.name)
    raise InputTypeError(f"{name} has the type {dtype}: convert it to float64 or complex128")


def host_tensor(array: np.ndarray[Any, Any]) -> _core.Tensor:
    """A tensor that shares a contiguous NumPy array's memory."""
    if array.flags.writeable:
        return _core.Tensor(array.__dlpack__())
    try:
        return _core.Tensor(array.__dlpack__(max_version=(1, 0)))
    except TypeError:  # before NumPy 2.1, read-only arrays cannot be shared
        return host_tensor(array.copy())


def _extent(address: int, shape: Any, strides: Any, itemsize: int) -> range:
    """The addresses from an array's lowest byte to its highest."""
    if 0 in shape:
        return range(0)
    spans = [(length - 1) * stride for length, stride in zip(shape, strides, strict=True)]
    below = sum(span for span in spans if span < 0)
    above = sum(span for span in spans if span > 0)
    return range(address + below, address + above + itemsize)


class Array:
    """A NumPy array, and the base for the other libraries' arrays."""

    device = "cpu"

    def __init__(self, data: Any) -> None:
        self.data = data

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def count(self) -> int:
        """The number of vectors that it holds as columns."""
        return self.shape[1] if len(self.shape) == 2 else 1

    @property
    def dtype(self) -> DType:
        return numpy_type(self.data.dtype)

    def tensor(self, dtype: DType) -> _core.Tensor:
        """The elements, ready on warpla's stream. Copies only to convert or to close gaps."""
        return host_tensor(np.require(self.data, dtype, ["C", "A"]))

    def extent(self) -> range:
        """The addresses that its elements lie among."""
        data = self.data
        return _extent(data.__array_interface__["data"][0], data.shape, data.strides, data.itemsize)

    def may_overlap(self, other: Array) -> bool:
        """Whether writing to one could change the other."""
        own = self.extent()
        theirs = other.extent()
        return max(own.start, theirs.start) < min(own.stop, theirs.stop)

    def held_type(self, dtype: DType) -> DType:
        """The type that `result` makes of this one."""
        return dtype

    def own_stream(self) -> int | None:
        """The stream on which the caller's library works with it, if that is known."""
        return None

    def tensor_on_own_stream(self, dtype: DType) -> _core.Tensor:
        """The same as `tensor`, but ready on `own_stream` if there is one."""
        return self.tensor(dtype)

    def broadcast(self, shape: tuple[int, ...]) -> Array:
        return Array(np.broadcast_to(self.data, shape))

    def transposed(self, axes: list[int]) -> Array:
        """A view with its axes in this order, for the kinds of array in `TRANSPOSABLE`."""
        return type(self)(self.data.transpose(axes))

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        """A new array of the same library on the same device."""
        return Array(np.empty(shape, dtype))

    def can_be_filled(self) -> bool:
        """Whether writing to `tensor()` writes to the array."""
        return bool(self.data.flags.carray)

    def mark_written(self) -> None:
        """Tells its library of a write through `tensor()`."""

    def assign(self, source: Array) -> None:
        if not self.data.flags.writeable:
            raise InputError("out is read-only")
        self.data[...] = source.data

    def acquire(self) -> None:
        """Makes warpla's later work wait for what the caller has asked for so far."""

    def release(self) -> None:
        """Makes the caller's later work wait for what warpla has been asked to do so far."""

    def result(self) -> Any:
        """What the caller receives."""
        return self.data


class GpuArray(Array):
    """An array that may be on a GPU, from a library with a current stream."""

    def current_stream(self) -> int:
        raise NotImplementedError

    def tensor(self, dtype: DType) -> _core.Tensor:
        tensor = self.tensor_on_own_stream(dtype)
        self.acquire()
        return tensor

    def own_stream(self) -> int | None:
        return None if self.device == "cpu" else self.current_stream()

    def acquire(self) -> None:
        if (own := _core.stream(self.device)) is not None:
            _core.order_streams(self.device, self.current_stream(), own)

    def release(self) -> None:
        if (own := _core.stream(self.device)) is not None:
            _core.order_streams(self.device, own, self.current_stream())


class CupyArray(GpuArray):
    def __init__(self, data: Any) -> None:
        self.data = data
        self.device = f"cuda:{data.device.id}"

    def tensor_on_own_stream(self, dtype: DType) -> _core.Tensor:
        with self.data.device:
            # The converted copy must last until `release`.
            self._in_use = self.data.astype(dtype, order="C", copy=False)
            return _core.Tensor(self._in_use.__dlpack__(stream=_DLPACK_NO_WAIT))

    def extent(self) -> range:
        return _extent(self.data.data.ptr, self.shape, self.data.strides, self.data.itemsize)

    def broadcast(self, shape: tuple[int, ...]) -> Array:
        return CupyArray(sys.modules["cupy"].broadcast_to(self.data, shape))

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        with self.data.device:
            return CupyArray(sys.modules["cupy"].empty(shape, dtype))

    def can_be_filled(self) -> bool:
        return bool(self.data.flags.c_contiguous)

    def assign(self, source: Array) -> None:
        with self.data.device:
            self.data[...] = source.data

    def current_stream(self) -> int:
        with self.data.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)


class TorchArray(GpuArray):
    def __init__(self, data: Any) -> None:
        self.data = data
        self.device = str(data.device)

    def extent(self) -> range:
        size = self.data.element_size()
        strides = [stride * size for stride in self.data.stride()]
        return _extent(self.data.data_ptr(), self.shape, strides, size)

    def broadcast(self, shape: tuple[int, ...]) -> Array:
        return TorchArray(self.data.expand(shape))

    def transposed(self, axes: list[int]) -> Array:
        return TorchArray(self.data.permute(axes))

    def tensor_on_own_stream(self, dtype: DType) -> _core.Tensor:
        torch = sys.modules["torch"]
        ready = self.data.to(getattr(torch, dtype.name)).resolve_conj().resolve_neg().contiguous()
        # The converted copy must last until `release`.
        self._in_use = ready
        return _core.Tensor(torch.utils.dlpack.to_dlpack(ready))

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        return TorchArray(
            self.data.new_empty(shape, dtype=getattr(sys.modules["torch"], dtype.name))
        )

    def can_be_filled(self) -> bool:
        return self.data.is_contiguous() and not (self.data.is_conj() or self.data.is_neg())

    def mark_written(self) -> None:
        mark_tensor_written(self.data)

    def assign(self, source: Array) -> None:
        self.data.copy_(source.data)

    def current_stream(self) -> int:
        return int(sys.modules["torch"].cuda.current_stream(self.data.device).cuda_stream)


class OtherArray(Array):
    """Any other DLPack array. Its stream is unknown, so warpla waits before it returns."""

    def __init__(self, data: Any, library: Any) -> None:
        self.data = data
        self.library = library
        kind, ordinal = data.__dlpack_device__()
        self.device = f"cuda:{ordinal}" if kind in _DLPACK_GPU_TYPES else "cpu"
        self._shared: Any = data
        if self.device == "cpu":
            self._shared = data if isinstance(data, np.ndarray) else np.from_dlpack(data)
        elif not isinstance(data, _core.Tensor):
            self._shared = _core.Tensor(data.__dlpack__(stream=_core.stream(self.device)))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._shared.shape)

    @property
    def dtype(self) -> DType:
        return numpy_type(self._shared.dtype)

    def tensor(self, dtype: DType) -> _core.Tensor:
        if self.device == "cpu":
            return Array(self._shared).tensor(dtype)
        if dtype == self.dtype:
            return self._shared  # type: ignore[no-any-return]
        return host_tensor(on_host(self).astype(dtype))

    def extent(self) -> range:
        if self.device == "cpu":
            return Array(self._shared).extent()
        start = self._shared.address
        return range(start, start + math.prod(self.shape) * self.dtype.itemsize)

    def held_type(self, dtype: DType) -> DType:
        # Unless its option jax_enable_x64 is set, JAX narrows whatever has 64 bits.
        if getattr(self.library, "__name__", "").startswith("jax"):
            return np.dtype(sys.modules["jax"].dtypes.canonicalize_dtype(dtype))  # type: ignore[no-any-return]
        return dtype

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        if self.device == "cpu":
            return OtherArray(np.empty(shape, dtype), self.library)
        return OtherArray(_core.Tensor.zeros(shape, dtype.name, self.device), self.library)

    def broadcast(self, shape: tuple[int, ...]) -> Array:
        return Array(np.broadcast_to(on_host(self), shape))

    def can_be_filled(self) -> bool:
        return False

    def assign(self, source: Array) -> None:
        raise InputTypeError("out must be a NumPy, CuPy or PyTorch array")

    def release(self) -> None:
        _core.synchronize(self.device)

    def result(self) -> Any:
        if not self.library:
            return self.data
        held = self.held_type(self.dtype)
        if held != self.dtype:
            narrowed(on_host(self), held)
        return self.library.from_dlpack(self.data)


class StagedArray(Array):
    """A PyTorch tensor on a device that warpla cannot use, which travels through the host."""

    def __init__(self, data: Any, home: Any) -> None:
        self.data = data
        self.home = home

    def extent(self) -> range:
        return TorchArray(self.home).extent()

    def empty(self, shape: tuple[int, ...], dtype: DType) -> Array:
        return StagedArray(np.empty(shape, dtype), self.home)

    def can_be_filled(self) -> bool:
        return False

    def assign(self, source: Array) -> None:
        self.home.copy_(source.result())

    def result(self) -> Any:
        return sys.modules["torch"].from_numpy(self.data).to(self.home.device)


TRANSPOSABLE = Array, CupyArray, TorchArray


def on_host(array: Array, dtype: DType | None = None) -> np.ndarray[Any, Any]:
    """A NumPy copy of an array, as one of warpla's types, once it is ready."""
    copy = np.empty(array.shape, array.dtype if dtype is None else dtype)
    host_tensor(copy).copy_from(array.tensor(copy.dtype))
    return copy


def narrowed(result: np.ndarray[Any, Any], held: DType) -> np.ndarray[Any, Any]:
    """A result in the type that JAX holds it in, whose range it must fit."""
    with np.errstate(over="ignore"):
        copy = result.astype(held)
    if held.kind == "i":
        is_lost = copy != result
    elif abs(copy).max(initial=0) < np.finfo(held).tiny:
        # An element may underflow beside larger ones, but not the whole result.
        is_lost = result != 0
    else:
        is_lost = np.isinf(copy) & ~np.isinf(result)
    if is_lost.any():
        raise RangeError(
            f"the result holds {result[is_lost][0]}, which is beyond JAX's {held}: {ENABLE_X64}"
        )
    return copy


def is_from(library: str, kind: str, value: Any) -> bool:
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], kind, ()))


def refuse_tracing(value: Any, name: str) -> None:
    if is_from("jax.core", "Tracer", value):
        raise InputTypeError(
            f"{name} is being traced by JAX, and so has no elements yet: call warpla outside jit, "
            "grad and vmap, or through jax.pure_callback"
        )


def may_have_tangents() -> bool:
    """Whether PyTorch's forward-mode gradients are on."""
    return getattr(sys.modules.get("torch.autograd.forward_ad"), "_current_level", -1) >= 0


def refuse_gradients(tensor: Any, name: str) -> None:
    unpack = sys.modules["torch"].autograd.forward_ad.unpack_dual
    if tensor.requires_grad or (may_have_tangents() and unpack(tensor).tangent is not None):
        raise InputTypeError(
            f"{name} requires gradients, which warpla would lose: pass {name}.detach()"
        )


def mark_tensor_written(tensor: Any) -> None:
    """Lets autograd refuse a backward pass that needs the old elements."""
    increment = getattr(sys.modules["torch"].autograd.graph, "increment_version", None)
    if increment and not tensor.is_inference():
        increment(tensor)


def wrap(value: Any, name: str) -> Array:
    """Recognises an array, or makes one from a list."""
    if type(value) is np.ndarray:
        _refuse_foreign_precision(value.dtype, name)
        return Array(value)
    refuse_tracing(value, name)
    if is_from("cupy", "ndarray", value):
        return CupyArray(value)
    if is_from("torch", "Tensor", value):
        return _wrap_tensor(value, name)
    if isinstance(value, _core.Tensor):
        return OtherArray(value, None)
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        # There is no common way to have another library widen its array.
        refuse_low_precision(getattr(value, "dtype", None), name)
        library = value.__array_namespace__() if hasattr(value, "__array_namespace__") else None
        try:
            return OtherArray(value, library)
        except BufferError as error:
            raise InputTypeError(f"{name} cannot be shared through DLPack: {error}") from error
    if np.ma.is_masked(value):
        raise InputTypeError(f"{name} has masked elements: fill them first")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        raise InputTypeError(f"{name} is not an array: {error}") from None
    if array.dtype == object and array.size and all(type(it) is int for it in array.flat):
        raise RangeError(f"{name} has values beyond int64")
    if array.dtype == object:
        raise InputTypeError(f"{name} must be a dense array of numbers, not {type(value).__name__}")
    _refuse_foreign_precision(array.dtype, name)
    return Array(array)


def _wrap_tensor(tensor: Any, name: str) -> Array:
    refuse_gradients(tensor, name)
    if str(tensor.layout) != "torch.strided":
        raise InputTypeError(f"{name} must be a dense tensor, not {tensor.layout}")
    with contextlib.suppress(DeviceError, InputError):
        _core.stream(str(tensor.device))
        return TorchArray(tensor)
    wide = tensor.to(getattr(sys.modules["torch"], numpy_type(tensor.dtype).name))
    return StagedArray(wide.numpy(force=True), tensor)


def check_like(
    out: Any, target: Array, given: tuple[Array, str], shape: tuple[int, ...], dtype: DType
) -> None:
    """`target` wraps `out`, which must be of the library and device of a given, named array."""
    like, name = given
    if not hasattr(out, "shape") or type(target) is not type(like) or target.device != like.device:
        raise InputTypeError(f"out must be an array of the library and device of {name}")
    refuse_low_precision(out.dtype, "out")
    if target.dtype != dtype:
        raise InputTypeError(f"out must have the type {dtype}, not {target.dtype}")
    if target.shape != shape:
        raise InputError(f"out must have the shape {shape}, not {target.shape}")


def wrap_vectors(value: Any, name: str, length: int, count: int | None = 1) -> Array:
    """Vectors of this length as columns: `count` of them, or any number. One may be flat."""
    vectors = wrap(value, name)
    fits = vectors.shape[:1] == (length,) and len(vectors.shape) <= 2
    if fits and count in (None, vectors.count):
        return vectors
    flat = f"({length},)"
    wide = f"({length}, {'k' if count is None else count})"
    needed = flat if count == 1 else f"{flat} or {wide}" if count is None else wide
    raise InputError(f"{name} must have the shape {needed}, not {vectors.shape}")
