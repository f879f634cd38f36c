"""Trying every choice in every state of a deterministic machine, whatever else it remembers.

The search runs over a state together with the attributes of the env's layers. If that closes and
each state always behaved alike, the attributes are shown not to matter. An attribute that takes
too many values for that, such as a count of steps, is left out, and pushed to an extreme if it is
a number.
"""

import math
import random
from collections import defaultdict, deque
from collections.abc import Callable, Hashable
from functools import partial
from numbers import Real
from typing import Protocol

import numpy as np

from vav_envs.errors import NoModelError
from vav_envs.reading.graph import Graph, Node, Way
from vav_envs.reading.memory import Attribute, Memory, RiggedGenerator
from vav_envs.reading.table import Mismatch, Outcome, Witness

MAX_STEPS = 2_000_000

_FEW_VALUES = 24
_MAX_VALUES = 2_500
_SPARE_NODES = 20_000
_FAR = 1_000_000

_Take = Callable[[int, int], tuple[Outcome, bool]]


class Machine(Protocol):
    witness: Witness
    n_starts: int

    def begin(self, start: int) -> int: ...
    def n_choices(self, state: int) -> int: ...
    def take(self, choice: int) -> tuple[Outcome, bool]: ...


class Random(Mismatch):
    """Random numbers were drawn, or made a difference."""


class _Restart(Exception):
    """The attributes that tell nodes apart have changed."""


class Coverage:
    def __init__(self, machine: Machine, memory: Memory) -> None:
        self.machine = machine
        self.memory = memory
        self.starts: dict[int, int] = {}
        self.outcomes: dict[tuple[int, int], Outcome] = {}
        self._values: dict[tuple[int, Attribute], dict[Hashable, None]] = defaultdict(dict)
        self._trends: dict[Attribute, int] = {}
        self._varied: set[Attribute] = set()
        self._steps = 0
        self._dice = machine.witness.base.np_random = RiggedGenerator()
        self._randomness = memory.randomness()

    def run(self) -> None:
        """Fill ``starts`` and ``outcomes``, or raise ``Mismatch``."""
        try:
            self._search_thoroughly()
            if self._dice.asked:
                self._dice.value = 1 - 2**-53
                self._search_thoroughly()
        except Mismatch as mismatch:
            if self._dice.value or self.memory.randomness() != self._randomness:
                raise Random(str(mismatch)) from None
            raise
        self._check_nothing_was_drawn()

    def suspects(self) -> list[str]:
        """The attributes that were seen to vary within one state."""
        varied = {attribute for (_, attribute), seen in self._values.items() if len(seen) > 1}
        return sorted(map(self.memory.name, varied))

    def notes(self) -> tuple[str, ...]:
        """What the search could not prove."""
        if not self.memory.ignored:
            return ()
        names = ", ".join(sorted(map(self.memory.name, self.memory.ignored)))
        return (f"The model leaves out {names}: no value that was tried had an effect.",)

    def _check_nothing_was_drawn(self) -> None:
        if self.memory.randomness() != self._randomness:
            raise Random("it draws random numbers")

    def _search_thoroughly(self) -> None:
        self._search_afresh(self._take)
        for attribute in list(self._trends):
            self._search_afresh(partial(self._take_late, attribute))

    def _search_afresh(self, take: _Take) -> None:
        while True:
            try:
                # Some attributes outlive an episode, such as a count of episodes.
                for _ in range(_FEW_VALUES + 1):
                    self._node(self._begin(0))
                return self._search(take)
            except _Restart:
                continue

    def _search(self, take: _Take) -> None:
        graph = Graph(self.machine.n_choices)
        for start in range(self.machine.n_starts):
            graph.entrances.setdefault(self._node(self._begin(start)), (start, []))
        given_up: set[Node] = set()
        while targets := [node for node in graph.survey() if node not in given_up]:
            for target in targets:
                while graph.is_open(target):
                    way = graph.way_to(target)
                    # What is left over from the last episode can make this another node.
                    node = self._follow(way)
                    if node is None or not graph.is_open(node):
                        given_up.add(target)
                        break
                    if node not in graph.parents:
                        graph.entrances[node] = way
                    self._wander(node, graph, take)
        for state in {state for state, _ in graph.parents}:
            if (state, self.machine.n_choices(state) - 1) not in self.outcomes:
                raise NoModelError("It truncates its episodes before every state can be explored.")

    def _wander(self, node: Node, graph: Graph, take: _Take) -> None:
        """Walk on for as long as there is something new to try here or next door."""
        while True:
            known = graph.edges.setdefault(node, [])
            if len(graph.edges) > _SPARE_NODES + 2 * len(self.outcomes):
                self._simplify()
            if untried := graph.is_open(node):
                outcome, truncated = take(node[0], len(known))
            else:
                onward = (c for c, after in enumerate(known) if after and graph.is_open(after))
                if (choice := next(onward, None)) is None:
                    break
                outcome, truncated = self._take(node[0], choice)
            after = None if outcome.terminated else self._node(outcome.next_state)
            if untried:
                known.append(after)
            if after is None or truncated or not (untried or graph.is_open(after)):
                break
            node = after
        if self.memory.bulk_changed():
            raise _Restart

    def _follow(self, way: Way) -> Node | None:
        state = self._begin(way[0])
        for choice in way[1]:
            outcome, truncated = self._take(state, choice)
            if truncated:
                return None
            state = outcome.next_state
        return self._node(state)

    def _begin(self, start: int) -> int:
        state = self.machine.begin(start)
        if self.starts.setdefault(start, state) != state:
            raise Random("it does not always start in the same state")
        return state

    def _take(self, state: int, choice: int) -> tuple[Outcome, bool]:
        self._steps += 1
        if self._steps > MAX_STEPS:
            raise NoModelError(f"It was not fully explored in {MAX_STEPS:,} steps.")
        if self._steps % 1_000 == 0:
            self._check_nothing_was_drawn()
        outcome, truncated = self.machine.take(choice)
        first = self.outcomes.setdefault((state, choice), outcome)
        if not first.matches(outcome) or first.probability != outcome.probability:
            raise Mismatch(f"in state {state}, the same step once {first}, and once {outcome}")
        return outcome, truncated

    def _take_late(self, counter: Attribute, state: int, choice: int) -> tuple[Outcome, bool]:
        """A step taken as if the counter had run on for a long time."""
        count = self.memory.get(counter)
        self.memory.set(counter, count + self._trends[counter] * _FAR)
        self.machine.witness.forget_lengths()
        try:
            return self._take(state, choice)
        except LookupError:
            raise Mismatch(f"it looks something up by {self.memory.name(counter)}") from None
        finally:
            self.memory.set(counter, count)

    def _node(self, state: int) -> Node:
        if self.memory.bulk_changed(thrifty=True):
            raise _Restart
        fingerprints = self.memory.read()
        for attribute, fingerprint in fingerprints.items():
            seen = self._values[state, attribute]
            seen[fingerprint] = None
            if len(seen) > _FEW_VALUES and attribute not in self._varied:
                self._varied.add(attribute)
                if self._is_counter(attribute):
                    self._ignore(attribute)
                raise _Restart
            if len(seen) > _MAX_VALUES:
                self._ignore(attribute)
                raise _Restart
        return state, tuple(fingerprints.values())

    def _is_counter(self, attribute: Attribute) -> bool:
        """It counts steps or episodes, sums the rewards, or lists the steps."""

        def size() -> float:
            value = self.memory.get(attribute)
            if isinstance(value, Real):
                return float(value)
            return len(value) if isinstance(value, list | deque) else math.nan

        rng, state = random.Random(0), self._begin(0)
        at_first_reset, changes, rewards = size(), [], []
        for _ in range(100):
            before = size()
            outcome, truncated = self._take(state, rng.randrange(self.machine.n_choices(state)))
            changes.append(size() - before)
            rewards.append(outcome.reward if isinstance(outcome.reward, float) else math.nan)
            state = self._begin(0) if outcome.terminated or truncated else outcome.next_state
        if not any(changes):
            self._begin(0)
            return size() > at_first_reset
        return np.allclose(changes, changes[0]) or np.allclose(changes, rewards)

    def _ignore(self, attribute: Attribute) -> None:
        self.memory.ignored.add(attribute)
        first, *_, latest = self._most_values(attribute)
        if isinstance(self.memory.get(attribute), Real):
            falls = isinstance(first, Real) and isinstance(latest, Real) and latest < first
            self._trends[attribute] = -1 if falls else 1

    def _most_values(self, attribute: Attribute) -> dict[Hashable, None]:
        return max((seen for key, seen in self._values.items() if key[1] == attribute), key=len)

    def _simplify(self) -> None:
        """Give up on the attribute that has varied most."""
        varied = sorted(self._varied - self.memory.ignored)
        if not varied:
            raise Mismatch("it remembers too much besides the state to be checked")
        self._ignore(max(varied, key=lambda attribute: len(self._most_values(attribute))))
        raise _Restart
