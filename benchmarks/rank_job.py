"""One measurement under mpirun. The first rank prints it as JSON."""

import json
import resource
import sys
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import warpla
from measure import require, wall_ms


@dataclass(frozen=True)
class Job:
    #: A matrix or a chain of the gallery.
    name: str
    #: One for each rank.
    devices: list[str]
    threads: int = 1
    #: Otherwise it is the plain solver, on one rank.
    uses_comm: bool = True
    #: Where each rank's rows end, unless they are shared evenly.
    ends: list[int] | None = None
    ilu: dict[str, Any] = field(default_factory=dict)
    #: A chain's transient query is for this time.
    time: float | None = None
    repeats: int = 3


@dataclass(frozen=True)
class Figures:
    steps: int
    step_ms: float
    #: The mean of the solution, or the query's answer.
    value: float
    #: The most that any rank's memory grew on the host.
    peak_bytes: int


def _peak_bytes() -> int:
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _solve(job: Job, comm: Any, device: str) -> tuple[int, float, float]:
    own = comm if job.uses_comm else None
    if job.ends:
        start, end = [0, *job.ends][comm.rank : comm.rank + 2]
        rows = warpla.gallery(job.name, device="cpu").to_scipy()[start:end]
        A = warpla.SparseMatrix(rows, comm=own, device=device)
    else:
        A = warpla.gallery(job.name, comm=own, device=device)
    b = np.ones(len(A.local_rows))
    solver = warpla.Solver(A, preconditioner=warpla.ilu(A, **job.ilu) if job.ilu else "ilu")
    seconds, x = [], np.empty_like(b)
    for _ in range(job.repeats):
        result = solver.solve(b, out=x)
        seconds.append(result.solve_seconds)
    b -= A @ x
    require(comm.allreduce(b @ b) <= 1.01e-16 * A.shape[0], "the residual is too large")
    return result.iterations, 1e3 * min(seconds), comm.allreduce(x.sum()) / A.shape[0]


def _sweep(job: Job, comm: Any, device: str) -> tuple[int, float, float]:
    """Probability starts in every state, so that all ranks have work and every halo matters."""
    where: dict[str, Any] = {"comm": comm if job.uses_comm else None, "device": device}
    outline = warpla.markov.gallery(job.name, **where)
    initial = np.full(len(outline.local_states), 1 / outline.n_states)
    del outline
    chain = warpla.markov.gallery(job.name, initial=initial, **where)
    del initial
    reward = chain.rewards[0]
    answer, ms = wall_ms(lambda: chain.transient(job.time, reward=reward), job.repeats)
    return answer.steps, ms, answer.value


def _main() -> None:
    from mpi4py import MPI

    comm, job, before = MPI.COMM_WORLD, Job(**json.loads(sys.argv[1])), _peak_bytes()
    steps, ms, value = (_sweep if job.time else _solve)(job, comm, job.devices[comm.rank])
    peak = comm.allreduce(_peak_bytes() - before, MPI.MAX)
    if comm.rank == 0:
        print(json.dumps(asdict(Figures(steps, ms / steps, value, peak))))


if __name__ == "__main__":
    _main()
