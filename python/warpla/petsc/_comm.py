"""The ranks of a PETSc object."""

from __future__ import annotations

from typing import Any


def mpi_communicator(petsc_object: Any) -> Any:
    """Its communicator as mpi4py's, or None on one rank, where mpi4py is not needed."""
    comm = petsc_object.getComm()
    return comm.tompi4py() if comm.getSize() > 1 else None


def on_any_rank(petsc_object: Any, is_so: bool) -> bool:
    comm = mpi_communicator(petsc_object)
    return is_so if comm is None else bool(comm.allreduce(is_so))
