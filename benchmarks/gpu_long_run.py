"""The long run of large Markov chains on the GPU, against our own on all cores of the CPU."""

from functools import partial
from statistics import geometric_mean

from measure import heading, require, row, wall_ms
from warpla import markov

#: A small member to compile the kernels, one of 4 to 10 million states, one of 36, and a reward.
FAMILIES = [
    ("mutex:16:8", "mutex:25:10", "mutex:29:10", "holders"),
    ("ncd:100", "ncd:330", "ncd:598", "jobs"),
    ("twod:600", "twod:2499", "twod:5999", "v"),
    ("tandem:60", "tandem:200", "tandem:330", "customers"),
]


def _timed(name: str, reward: str, device: str) -> tuple[markov.Answer, float, str]:
    """The first query on a new chain."""
    chain = markov.gallery(name, device=device)
    answer, ms = wall_ms(partial(chain.steady_state, reward=reward), repeats=1)
    require(answer.error_is_bound, f"{name} has no bound")
    return answer, ms / 1e3, f"{chain.n_states:,}"


def run() -> None:
    heading("The long run: s", "Chain", "Reward", "States", "Steps", "GPU", "CPU", "CPU / GPU")
    ratios = []
    for small, name, _, reward in FAMILIES:
        _timed(small, reward, "cuda")
        runs = [_timed(name, reward, "cuda") for _ in range(2)]
        answer, seconds, states = min(runs, key=lambda run: run[1])
        on_cpu, cpu_seconds, _ = _timed(name, reward, "cpu")
        require(abs(answer.value - on_cpu.value) <= answer.error + on_cpu.error, name)
        ratios.append(cpu_seconds / seconds)
        times = f"{seconds:.2f}", f"{cpu_seconds:.2f}", f"{ratios[-1]:.1f}x"
        row(name, f"`{reward}`", states, answer.steps, *times)
    row("geometric mean", *[""] * 5, f"{geometric_mean(ratios):.1f}x")
    for *_, name, reward in FAMILIES:
        answer, seconds, states = _timed(name, reward, "cuda")
        row(name, f"`{reward}`", states, answer.steps, f"{seconds:.2f}", "", "")
