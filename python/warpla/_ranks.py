"""The ranks of an mpi4py communicator, and doing things on all of them."""

from __future__ import annotations

import functools
import sys
import uuid
import weakref
from collections import Counter
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import numpy as np

from warpla import _core
from warpla._arrays import DType
from warpla._errors import InputError, InputTypeError, own_memory_errors

#: None stands for this process alone.
Ranks = _core.Ranks | None


class _OnRanks(Protocol):
    @property
    def _ranks(self) -> Ranks: ...


_Self = TypeVar("_Self", bound=_OnRanks)
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_SCALARS = [np.dtype(name) for name in ("float32", "float64", "complex64", "complex128")]

#: The copies of communicators that nothing on this rank uses any more, by the name that all their
#: ranks know them by.
_IDLE: dict[str, Any] = {}


@functools.cache
def _key() -> Any:
    """What a communicator's ranks are kept under."""
    return sys.modules["mpi4py.MPI"].Comm.Create_keyval()


def _free_idle_copies(comm: Any) -> None:
    """Frees the copies that are idle on all their ranks, if those are all among `comm`'s.

    Freeing is collective, so it cannot be left to the garbage collector, which each rank runs at
    its own times.
    """
    # They are taken out meanwhile, so that another thread cannot free them too.
    own = {name: copy for name in list(_IDLE) if (copy := _IDLE.pop(name, None)) is not None}
    counts = Counter(name for names in comm.allgather(list(own)) for name in names)
    for name, copy in sorted(own.items()):
        if counts[name] == copy.size:
            copy.Free()
        else:
            _IDLE[name] = copy


def _copy_of(comm: Any) -> Any:
    """A copy, which is idle once `comm` is freed and all that was made with it is gone."""
    _free_idle_copies(comm)
    copy = comm.Dup()
    name = copy.bcast(uuid.uuid4().hex)
    in_use = sys.modules["mpi4py.MPI"].Intracomm(copy)
    weakref.finalize(in_use, _IDLE.__setitem__, name, copy)
    return in_use


def ranks_of(comm: Any) -> Ranks:
    """Collective on the first call for each communicator."""
    if comm is None:
        return None
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Intracomm) or comm == mpi.COMM_NULL:
        raise InputTypeError(f"comm must be an mpi4py communicator, not {comm!r}")
    if comm.Get_attr(_key()) is None:
        local = comm.Split_type(mpi.COMM_TYPE_SHARED)
        places = {"local_rank": local.rank, "local_size": local.size}
        local.Free()
        buffer = mpi.buffer if hasattr(mpi, "buffer") else mpi.memory
        parts = SimpleNamespace(
            comm=_copy_of(comm),
            buffer_at=buffer.fromaddress,
            byte=mpi.BYTE,
            double=mpi.DOUBLE,
            in_place=mpi.IN_PLACE,
            new_status=mpi.Status,
            wait_for_all=mpi.Request.Waitall,
            rank=comm.rank,
            size=comm.size,
            **places,
        )
        comm.Set_attr(_key(), _core.Ranks(parts))
    ranks: _core.Ranks = comm.Get_attr(_key())
    return ranks


def world() -> Ranks:
    """For the command: starts MPI."""
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(f"it has no MPI support without mpi4py ({error})") from None
    return ranks_of(MPI.COMM_WORLD)


@own_memory_errors
def together(ranks: Ranks, work: Callable[[], _Result]) -> _Result:
    """Does some work. If that raises on one rank, this does on all."""
    return work() if ranks is None else ranks.together(work)


def collective(
    method: Callable[Concatenate[_Self, _Arguments], _Result],
) -> Callable[Concatenate[_Self, _Arguments], _Result]:
    """Runs a method `together`."""

    @functools.wraps(method)
    def run(self: _Self, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return together(self._ranks, lambda: method(self, *args, **kwargs))

    return run


def widest(ranks: Ranks, dtype: DType) -> DType:
    """The scalar type that holds each rank's."""
    if ranks is None:
        return dtype
    return np.result_type(*(_SCALARS[code] for code in ranks.gather(_SCALARS.index(dtype))))
