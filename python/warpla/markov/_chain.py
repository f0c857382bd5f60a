"""A chain, and its queries."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from warpla import _checks, _core
from warpla._arrays import Array, host_tensor, scalar_type, wrap, wrap_vectors
from warpla._errors import InputError, InputTypeError, own_memory_errors
from warpla._fixed import Fixed
from warpla._linear import product
from warpla._matrix import SparseMatrix, ranks_in
from warpla._ranks import Ranks, collective, ranks_of, together, widest
from warpla._shortcut import shortcut_for
from warpla.markov import _inputs, _model
from warpla.markov._answer import Answer
from warpla.markov._question import Question, ask, distribution

_DOUBLE = np.dtype(np.float64)

Named = Mapping[str, Any] | None


class Chain(Fixed):
    """A Markov chain on one device, with its start, its labels and its rewards.

    Every query returns an `Answer`, and these arguments mean the same in all of them:

    - `target` and `avoid` are sets of states. A set is a Boolean mask, a list of states, or an
      expression of labels with `!`, `&`, `|` and parentheses.
    - `reward` is a reward's name, or a number for each state.
    - `initial` is a state or a distribution that replaces the chain's own start.
    - With `all_states`, the answer's `values` has the value from every state.
    - If the error would exceed `max(rtol * abs(value), atol)`, the query raises `ConvergenceError`.

    Args:
        q: A SciPy, CuPy, PyTorch or warpla matrix, or a dense array. `q[i, j]` leads from state i
            to state j.
        kind: "ctmc" if `q` holds rates, with or without a generator's diagonal. "dtmc" if it holds
            probabilities, whose rows each sum to one.
        initial: The start, as a state or a distribution.
        labels: A dictionary from names to masks or lists of states.
        rewards: A dictionary from names to vectors with a number for each state.
        device: "auto", "cpu", "cuda" or "cuda:N".
        comm: An mpi4py communicator. `q` then holds this rank's rows with all the columns, and the
            ranks' rows follow each other. States keep their global numbers, but masks, rewards and
            distributions cover only the `local_states`. All ranks must make the same calls.
    """

    _how_to_change = "give the start, the labels and the rewards when you build or read the chain"
    _model: _core.Model | None = None

    def __init__(
        self,
        q: Any,
        *,
        kind: str,
        initial: Any = 0,
        labels: Named = None,
        rewards: Named = None,
        device: str = "auto",
        comm: Any = None,
    ) -> None:
        ranks = ranks_of(comm) or ranks_in(q)

        def begin() -> _Begun:
            parts = _inputs.matrix_parts(q)
            own, columns = parts.shape
            counts, rank = (ranks.gather(own), ranks.rank) if ranks else ([own], 0)
            if sum(counts) != columns:
                raise InputError(f"q must be square, but it is {sum(counts)} x {columns}")
            first = sum(counts[:rank])
            chosen = str(device)
            home = q.device if isinstance(q, SparseMatrix) else wrap(parts.values, "q").device
            if home != "cpu":
                chosen = _core.choose_device(chosen, home, 0)
            builder = _annotated(kind, (columns, range(first, first + own), ranks), labels, rewards)
            return builder, _inputs.moves_of(parts, first), chosen

        self._build(ranks, begin, initial)

    @classmethod
    def from_chunks(
        cls,
        chunks: Iterable[Any],
        *,
        n_states: int,
        kind: str,
        initial: Any = 0,
        labels: Named = None,
        rewards: Named = None,
        device: str = "auto",
        comm: Any = None,
        local_states: range | None = None,
    ) -> Chain:
        """Build a chain from a stream of transitions, which is compressed as it is read.

        The options that are not listed here are those of `Chain`.

        Args:
            chunks: An iterable, which is read once. Each chunk is a tuple of arrays
                `(sources, targets, rates)`, where `rates` may be a single number. Transitions may
                come in any order, and duplicates are summed. A chunk may also be a SciPy or CuPy
                matrix with the next rows.
            n_states: The number of states, on all ranks.
            local_states: With `comm`, the range of states whose outgoing transitions this rank
                gives. By default it starts at `n_states * comm.rank // comm.size`.
        """
        ranks = ranks_of(comm)

        def begin() -> _Begun:
            states = _checks.count(n_states, "n_states")
            own = local_states
            if own is None:
                own = range(*ranks.share(states)) if ranks else range(states)
            own = _checks.span(own, "local_states", "states")
            builder = _annotated(kind, (states, own, ranks), labels, rewards)
            return builder, _inputs.moves_of_chunks(chunks, states, own), device

        return cls._of(ranks, begin, initial)

    @classmethod
    def _of(
        cls,
        ranks: Ranks,
        begin: Callable[[], _Begun],
        initial: Any,
        model: _core.Model | None = None,
    ) -> Chain:
        chain = cls.__new__(cls)
        chain._model = model
        chain._build(ranks, begin, initial)
        return chain

    def _build(self, ranks: Ranks, begin: Callable[[], _Begun], initial: Any) -> None:
        self._ranks = ranks
        together(ranks, lambda: self._finish(*begin(), initial))

    def _finish(self, builder: _core.ChainBuilder, moves: Any, device: str, initial: Any) -> None:
        _check_device(device, self._ranks)
        start, like = _start(initial, self._ranks)
        self._like = like or Array(None)
        self._initial = start if isinstance(start, int | None) else "a distribution"
        if isinstance(start, int):
            builder.initial_state(start)
        elif start is not None:
            builder.initial_distribution(start)
        _inputs.add_moves(builder, moves)
        self._native = builder.build(str(device))
        self._facts = self._native.facts()
        self._own = range(*self._native.local_states())
        self._shortcuts: dict[type, _core.Shortcut | None] = {}

    @property
    def kind(self) -> str:
        """Either "ctmc" or "dtmc"."""
        return self._facts[0]

    @property
    def n_states(self) -> int:
        """The number of states, on all ranks."""
        return self._facts[1]

    @property
    def local_states(self) -> range:
        """This rank's states, and so its part of each vector. Without `comm`, all states."""
        return self._own

    @property
    def n_transitions(self) -> int:
        """The number of ordered pairs of different states that a transition joins."""
        return self._facts[2]

    @property
    def nbytes(self) -> int:
        """The bytes that its matrix takes on its device, including the diagonal."""
        return self._facts[3]

    @property
    def device(self) -> str:
        """Where it is: "cpu" or "cuda:N"."""
        return self._facts[4]

    @property
    def labels(self) -> tuple[str, ...]:
        """The names of its labels."""
        return tuple(self._native.names()[0])

    @property
    def rewards(self) -> tuple[str, ...]:
        """The names of its rewards."""
        return tuple(self._native.names()[1])

    @property
    def properties(self) -> tuple[str, ...]:
        """The names of its model's properties. One that has no name is given by its text."""
        return tuple(self._model.facts()[1]) if self._model else ()

    @property
    def variables(self) -> tuple[str, ...]:
        """The names of its model's variables."""
        return tuple(self._model.facts()[2]) if self._model else ()

    def _require_model(self, what: str) -> _core.Model:
        if self._model is None:
            raise InputError(f"{what} needs a chain that was read from the PRISM language or JANI")
        return self._model

    @own_memory_errors
    def valuations(self, name: str) -> np.ndarray[Any, Any]:
        """The value of one of the model's variables in each state. The chain must have a model."""
        model = self._require_model("valuations")
        return _model.valuations(model, self._native, _checks.word(name, "name"))

    def write_drn(self, path: _checks.Path) -> None:
        """Write the chain with its labels and rewards as a .drn file, which Storm reads.

        The chain must have been read from a model in the PRISM language or JANI.
        """
        self._require_model("write_drn").write_drn(_checks.path(path))

    @own_memory_errors
    def mask(self, expression: str) -> np.ndarray[Any, Any]:
        """A Boolean array of the states that satisfy an expression of labels and variables."""
        if self._model and not _checks.word(expression, "expression").strip().isdigit():
            return _model.mask(self._model, self._native, expression)
        flags = np.zeros(len(self._own), bool)
        self._native.mark(_checks.word(expression, "expression"), host_tensor(flags.view(np.uint8)))
        return flags

    @own_memory_errors
    def reward_values(self, name: str) -> np.ndarray[Any, Any]:
        """What each state earns in a unit of time or a step, including by its transitions."""
        values = np.empty(len(self._own))
        self._native.reward_values(_checks.word(name, "name"), host_tensor(values))
        return values

    def apply(self, x: Any, *, out: Any = None) -> Any:
        """Compute `x @ Q`, or in discrete time `x @ P`, for one vector.

        The result goes into `out`, or else into a new array like `x`.
        """
        if type(x) not in self._shortcuts:
            way = None if self._ranks else shortcut_for(type(x), _DOUBLE, self.device)
            self._shortcuts[type(x)] = way
        shortcut = self._shortcuts[type(x)]
        if shortcut and (y := self._native.apply_directly(shortcut, x, out)) is not None:
            return y
        return self._any_product(x, out)

    @collective
    def _any_product(self, x: Any, out: Any) -> Any:
        vector = wrap_vectors(x, "x", len(self._own))
        dtype = widest(self._ranks, np.promote_types(_DOUBLE, scalar_type(vector.dtype, "x")))
        return product(vector, len(self._own), out, dtype, self._native.apply)

    @collective
    def steady_state(
        self,
        *,
        target: Any = None,
        reward: Any = None,
        initial: Any = None,
        all_states: bool = False,
        rtol: float = 1e-6,
        atol: float = 0.0,
    ) -> Answer:
        """The long-run fraction of time in `target`, or the long-run average of `reward`.

        With neither, the answer is the whole long-run distribution. It is an average over time, so
        periodic and reducible chains have one too.
        """
        question = Question("steady", target=target, reward=reward)
        return self._answer(question, initial, all_states, (rtol, atol))

    @collective
    def transient(
        self,
        times: Any,
        *,
        target: Any = None,
        reward: Any = None,
        initial: Any = None,
        all_states: bool = False,
        rtol: float = 1e-6,
        atol: float = 0.0,
    ) -> Answer:
        """The probability of being in `target`, or the expected `reward`, at each time.

        With neither, the answer is the whole distribution. `times` is a number, or a sequence in
        any order. In discrete time it counts steps. A reward on transitions is refused, because it
        has no value at an instant.
        """
        question = Question.at("transient", times, target=target, reward=reward)
        return self._answer(question, initial, all_states, (rtol, atol))

    @collective
    def cumulative(
        self,
        times: Any,
        *,
        reward: Any,
        initial: Any = None,
        all_states: bool = False,
        rtol: float = 1e-6,
        atol: float = 0.0,
    ) -> Answer:
        """The expected reward that is earned from time 0 to each time.

        In discrete time, that is the sum over the steps 0 to t - 1.
        """
        question = Question.at("cumulative", times, reward=reward)
        return self._answer(question, initial, all_states, (rtol, atol))

    @collective
    def reach(
        self,
        target: Any,
        *,
        avoid: Any = None,
        times: Any = None,
        after: float = 0.0,
        initial: Any = None,
        all_states: bool = False,
        rtol: float = 1e-6,
        atol: float = 0.0,
    ) -> Answer:
        """The probability of visiting `target` without visiting `avoid` first.

        With `times`, the visit must come by each of those times, and otherwise at any time. With
        `after`, only being in `target` at that time or later counts.
        """
        question = Question("reach") if times is None else Question.at("reach", times)
        after = _checks.number(after, "after")
        question = replace(question, target=target, avoid=avoid, after=after)
        return self._answer(question, initial, all_states, (rtol, atol))

    @collective
    def time_to(
        self,
        target: Any,
        *,
        initial: Any = None,
        all_states: bool = False,
        rtol: float = 1e-6,
        atol: float = 0.0,
    ) -> Answer:
        """The expected time until `target`, which is infinite if that may never be reached."""
        question = Question("time-to", target=target)
        return self._answer(question, initial, all_states, (rtol, atol))

    @collective
    def reward_to(
        self,
        target: Any,
        reward: Any,
        *,
        initial: Any = None,
        all_states: bool = False,
        rtol: float = 1e-6,
        atol: float = 0.0,
    ) -> Answer:
        """The expected reward until `target`, which is infinite if that may never be reached."""
        question = Question("reward-to", target=target, reward=reward)
        return self._answer(question, initial, all_states, (rtol, atol))

    @collective
    def check(
        self,
        property: str,
        *,
        initial: Any = None,
        all_states: bool = False,
        rtol: float = 1e-6,
        atol: float = 0.0,
    ) -> Answer:
        """Check a property, by its name or as text such as `P=? [ F<=10 "down" ]`.

        The chain must have been read from a model in the PRISM language or JANI, and `initial` must
        be a single state. The value of a comparison is a bool. If the errors are too large to
        decide it, that raises `ConvergenceError`.
        """
        model = self._require_model("check")
        start = self._initial if initial is None else _start(initial, self._ranks)[0]
        if not isinstance(start, int | None):
            raise InputError(
                "a property is checked in a state, so initial cannot be a distribution"
            )
        question = _checks.word(property, "property"), start, _checks.flag(all_states, "all_states")
        tolerances = _checks.number(rtol, "rtol"), _checks.number(atol, "atol")
        return _model.check(model, self._native, question, tolerances)

    def _answer(
        self, question: Question, initial: Any, all_states: Any, given: tuple[Any, Any]
    ) -> Answer:
        tolerances = _checks.number(given[0], "rtol"), _checks.number(given[1], "atol")
        all_states = _checks.flag(all_states, "all_states")
        start, like = _start(initial, self._ranks)
        native = self._native if start is None else self._native.starting(start)
        if not question.wants_distribution():
            target, avoid = (
                self.mask(given) if self._model and isinstance(given, str) else given
                for given in (question.target, question.avoid)
            )
            question = replace(question, target=target, avoid=avoid)
            return ask(native, question, tolerances, all_states)
        if all_states:
            raise InputError("all_states needs a target or a reward, not a distribution")
        return distribution(native, question, tolerances, like or self._like)

    def __repr__(self) -> str:
        kind, states, transitions, _, device = self._facts
        return f"<Chain {kind}, {states} states, {transitions} transitions, on {device}>"


#: A builder, the moves that it has yet to get, and the device.
_Begun = tuple[_core.ChainBuilder, Any, str]


def _start(initial: Any, ranks: Ranks) -> tuple[int | _core.Tensor | None, Array | None]:
    """The state or the distribution, and for a distribution an empty array of its kind."""
    given = None if initial is None else wrap(initial, "initial")
    if ranks and len(set(ranks.gather(0 if given is None else 1 + bool(given.shape)))) > 1:
        raise InputError("all ranks must give a state as initial, or all their part of a vector")
    if given and given.shape:
        return _inputs.vector(initial, "initial", None), given.empty((0,), _DOUBLE)
    if isinstance(initial, bool):
        raise InputTypeError(f"initial must be a state or a distribution, not {initial}")
    return None if initial is None else _checks.count(initial, "initial"), None


def _check_device(device: str, ranks: Ranks) -> None:
    """A missing GPU should not be discovered after a long read."""
    _core.choose_device(str(device), "cpu", 0, ranks)


def _annotated(
    kind: str, layout: tuple[int, range, Ranks], labels: Named, rewards: Named
) -> _core.ChainBuilder:
    states, own, ranks = layout
    builder = _core.ChainBuilder(_checks.word(kind, "kind"), states, (own.start, own.stop), ranks)
    for what, named in ("labels", labels), ("rewards", rewards):
        if not isinstance(named, Mapping | None):
            raise InputTypeError(
                f"{what} must map names to arrays, not be a {type(named).__name__}"
            )
    for name, members in (labels or {}).items():
        name = _checks.word(name, "a label's name")
        builder.label(name, _inputs.bits(members, f"the label '{name}'", states, own))
    for name, values in (rewards or {}).items():
        name = _checks.word(name, "a reward's name")
        builder.reward(name, _inputs.vector(values, f"the reward '{name}'", len(own)))
    return builder


def read(
    path: _checks.Path,
    *,
    kind: str | None = None,
    initial: Any = None,
    constants: Mapping[str, float | bool] | None = None,
    properties: _checks.Path | None = None,
    memory_budget: int | None = None,
    device: str = "auto",
    comm: Any = None,
) -> Chain:
    """Read a chain from a model in the PRISM language or JANI, or from an explicit file.

    Args:
        path: The file, which may be compressed with gzip or xz. A model's name ends in .prism, .pm,
            .sm, .nm or .jani. An explicit chain may be a .tra, .pexp, .drn, UMB or Matrix Market
            file, and is recognised from its contents.
        kind: "ctmc" or "dtmc". It is needed if the file does not say.
        initial: A state or a distribution that replaces the file's own start.
        constants: The values of the constants that a model leaves open.
        properties: A file with a model's properties, for `Chain.check`.
        memory_budget: The most bytes for exploring a model. The default is half of the available
            memory.
        device: "auto", "cpu", "cuda" or "cuda:N".
        comm: An mpi4py communicator. Each of its ranks keeps an even share of the states.
    """
    ranks = ranks_of(comm)

    def look() -> tuple[str, str | None, _core.Model | None]:
        _check_device(device, ranks)
        name = _checks.path(path)
        stated = None if kind is None else _checks.word(kind, "kind")
        if _core.Model.is_named(name):
            return (
                name,
                stated,
                _model.read_model(name, stated, constants, properties, memory_budget),
            )
        if any(given is not None for given in (constants, properties, memory_budget)):
            raise InputError(
                "constants, properties and memory_budget are for a .prism, .pm, .sm or .jani file"
            )
        return name, stated, None

    name, stated, model = together(ranks, look)

    def begin() -> _Begun:
        builder = model.builder(ranks) if model else _core.ChainBuilder.read(name, stated, ranks)
        return builder, (), device

    if model:
        _model.warn_of(model)
    return Chain._of(ranks, begin, initial, model)


def gallery(name: str, *, initial: Any = 0, device: str = "auto", comm: Any = None) -> Chain:
    """Generate a test chain in continuous time, with labels and rewards.

    Args:
        name: "mutex:N:R" is N processes, of which R may hold a resource. "ncd:N" is a computer
            system with N terminals. "twod:X:Y" is a walk on a grid. "tandem:N" is three queues in
            series, with N³ states.
        initial: The start, as a state or a distribution.
        device: "auto", "cpu", "cuda" or "cuda:N".
        comm: An mpi4py communicator. Each of its ranks generates an even share of the states.
    """
    ranks = ranks_of(comm)

    def begin() -> _Begun:
        _check_device(device, ranks)
        model = _checks.word(name, "name").removeprefix("gallery:")
        return _core.ChainBuilder.generate(model, ranks), (), device

    return Chain._of(ranks, begin, initial)
