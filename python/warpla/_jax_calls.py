"""Calling the solver from JAX, on arrays that stay where they are."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from warpla import _core
from warpla._arrays import host_tensor, narrowed, on_host, wrap
from warpla._differentiable import Problem
from warpla._jax_entries import Entries


@dataclass(frozen=True)
class _Fingerprint:
    """The `Identity` of a matrix whose arrays belong to JAX, and so cannot be kept."""

    kind: Hashable
    checksum: bytes


def solve_now(problem: Problem, entries: Entries | None, b: Any, x0: Any) -> Any:
    """Solves with arrays that have their elements already."""
    if entries is None:
        assert problem.constant is not None
        return problem.solve(problem.constant, problem.constant.entries, b, x0)
    values = wrap(entries.values, "A")
    kind = problem.format, problem.size, values.shape, values.dtype, values.device
    identity = _Fingerprint(kind, on_host(wrap(entries.fingerprint, "A")).tobytes())
    return problem.solve(identity, problem.parts(*entries[:3]), b, x0)


def solve_when_run(problem: Problem, entries: Entries | None, b: Any, x0: Any) -> Any:
    """Adds a solve to the computation that is being traced. It has no derivatives."""

    @jax.custom_batching.custom_vmap  # type: ignore[untyped-decorator]
    def call(entries: Entries | None, b: Any, x0: Any) -> Any:
        callback = functools.partial(_solve_in_buffers, problem)
        return buffer_callback(callback, jax.ShapeDtypeStruct(b.shape, b.dtype))(entries, b, x0)

    def call_for_batch(count: int, is_batched: list[Any], *inputs: Any) -> tuple[Any, bool]:
        """Right-hand sides of one matrix become the columns of one solve. Matrices take turns."""
        if any(jax.tree.leaves(is_batched[0])):

            def member(k: Any) -> Any:
                own = jax.tree.map(lambda has, it: it[k] if has else it, is_batched, [*inputs])
                return call(*own)

            return jax.lax.map(member, jnp.arange(count)), True

        entries, *vectors = inputs
        shape = (count, *vectors[0].shape[-2:])

        def side_by_side(batch: Any) -> Any:
            columns = jnp.moveaxis(jnp.broadcast_to(batch, shape), 0, 1)
            return columns.reshape(problem.size, count * shape[2])

        x = call(entries, *jax.tree.map(side_by_side, vectors))
        return jnp.moveaxis(x.reshape(problem.size, count, shape[2]), 1, 0), True

    call.def_vmap(call_for_batch)
    return call(entries, b, x0)


def _solve_in_buffers(problem: Problem, context: Any, out: Any, *inputs: Any) -> None:
    """What the compiled program calls. It must not use JAX, which is waiting for it."""
    target = _shared(out)
    if (own := _core.stream(target.device)) is not None:
        # A buffer does not order streams when it is shared.
        _core.order_streams(target.device, context.stream, own)
    x = wrap(solve_now(problem, *jax.tree.map(_shared, inputs)), "x")
    held = np.dtype(target.dtype)
    # A constant matrix may have a precision that JAX lacks.
    target.copy_from(x.tensor(held) if x.dtype == held else host_tensor(narrowed(on_host(x), held)))
    _core.synchronize(target.device)


def _shared(buffer: Any) -> _core.Tensor:
    return _core.Tensor(buffer.__dlpack__())
