"""Hard Markov chains on the CPU, and whether any takes longer than a larger one of its family."""

from collections.abc import Callable, Iterable
from functools import partial

import hard_chains
import numpy as np
from measure import heading, require, row, wall_ms
from warpla import markov

#: Each family's members from about 1,000 to about a million states, and its reward.
FAMILIES: dict[str, tuple[Iterable[object], str]] = {
    "mutex": ([f"{n}:10" for n in range(10, 22)], "holders"),
    "ncd": ([17, 22, 28, 35, 45, 57, 72, 90, 114, 143, 180], "jobs"),
    "twod": ([31, 44, 63, 90, 127, 180, 255, 361, 511, 723, 1023], "v"),
    "tandem": ([10, 13, 16, 20, 25, 32, 40, 50, 63, 80, 100], "customers"),
}

Ask = Callable[[markov.Chain], markov.Answer]


def _gallery(name: str) -> markov.Chain:
    return markov.gallery(name, device="cpu")


def _first_query(build: Callable[[], markov.Chain], ask: Ask) -> tuple[markov.Answer, float]:
    """Each run is on a new chain. A short one is repeated, and the best counts."""
    answer, best = wall_ms(partial(ask, build()), repeats=1)
    for _ in range(4 if best < 300 else 0):
        best = min(best, wall_ms(partial(ask, build()), repeats=1)[1])
    return answer, best


def _cases() -> None:
    heading("Hard chains", "Chain", "Query", "ms", "Method", "Value", "Error")
    empty = partial(markov.Chain.steady_state, target="empty")
    failed = partial(markov.Chain.transient, target=[3])
    ahead = partial(markov.Chain.steady_state, target="ahead")
    cases: list[tuple[str, str, Callable[[], markov.Chain], Ask, float | None]] = [
        (
            "Four stiff states",
            "at 8,760",
            hard_chains.four_states,
            partial(failed, times=8760),
            0.0006994448594695673,
        ),
        (
            "Four stiff states",
            "at 262,800",
            hard_chains.four_states,
            partial(failed, times=262_800),
            0.02078098252503564,
        ),
        (
            "Toggle switch, 65,536 states",
            "long run",
            partial(hard_chains.toggle_switch, 256),
            ahead,
            0.5,
        ),
        ("ncd:60", "long-run `empty`", partial(_gallery, "ncd:60"), empty, 2.916369282514174e-101),
        ("ncd:100", "long-run `empty`", partial(_gallery, "ncd:100"), empty, None),
        ("ncd:180", "long-run `empty`", partial(_gallery, "ncd:180"), empty, 0),
    ]
    for name, query, build, ask, expected in cases:
        answer, ms = _first_query(build, ask)
        is_right = expected is None or abs(answer.value - expected) <= max(
            answer.error, 1e-9 * expected
        )
        require(is_right and answer.error_is_bound, f"{name} gives {answer}")
        row(name, query, f"{ms:,.1f}", answer.method, f"{answer.value:.9g}", f"{answer.error:.0e}")


def _sweep(family: str, query: str, builds: Iterable[Callable[[], markov.Chain]], ask: Ask) -> None:
    runs = [_first_query(build, ask) for build in builds]
    require(all(answer.error_is_bound for answer, _ in runs), f"{family} has no bound")
    times = np.array([ms for _, ms in runs])
    worst = max(times[k] / times[k + 1 :].min() for k in range(len(times) - 1))
    shown = ", ".join(f"{ms:.3g}" if ms < 1000 else f"{ms:.0f}" for ms in times)
    row(family, query, shown, f"{worst:.2f}")


def run() -> None:
    _cases()
    heading(
        "From 1,000 to a million states",
        "Family",
        "Long run of",
        "ms, by size",
        "Most over a larger one",
    )
    empty = partial(markov.Chain.steady_state, target="empty")
    chain, expected = hard_chains.components(13)
    require(abs(empty(chain).value / expected - 1) < 1e-6, "the independent components")
    units = [lambda count=count: hard_chains.components(count)[0] for count in range(10, 21)]
    _sweep("independent components", "all up", units, empty)
    _sweep("independent components", "the distribution", units, markov.Chain.steady_state)
    for family, (sizes, reward) in FAMILIES.items():
        builds = [partial(_gallery, f"{family}:{size}") for size in sizes]
        _sweep(family, f"`{reward}`", builds, partial(markov.Chain.steady_state, reward=reward))
        _sweep(family, "`empty`", builds, empty)
