"""Trying every choice in every state of a deterministic machine, whatever else it remembers.

The search runs over a state together with the attributes of the env's layers. If that closes and
each state always behaved alike, the attributes are shown not to matter. An attribute that takes
too many values for that, such as a count of steps, is pushed to an extreme instead.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from numbers import Real
from typing import Protocol

from vav_envs.errors import NoModelError
from vav_envs.reading.memory import Attribute, Memory, RiggedGenerator
from vav_envs.reading.table import Mismatch, Outcome, Witness

MAX_STEPS = 2_000_000

_MAX_VALUES = 24
_MAX_NODES = 100_000
_FAR = 1_000_000

_Node = tuple[int, Hashable]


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
        self._steps = 0

    def run(self) -> None:
        """Fill ``starts`` and ``outcomes``, or raise ``Mismatch``."""
        dice = self.machine.witness.base.np_random = RiggedGenerator()
        before = self.memory.randomness()
        try:
            self._search_thoroughly()
            if dice.asked:
                dice.value = 1 - 2**-53
                self._search_thoroughly()
        except (Mismatch, NoModelError) as error:
            if self.memory.randomness() == before and not dice.value:
                raise
            cause = f": {error}" if isinstance(error, Mismatch) else ""
            raise Random(f"it draws random numbers{cause}") from None
        if self.memory.randomness() != before:
            raise Random("it draws random numbers")

    def suspects(self) -> list[str]:
        """The attributes that were seen to vary within one state."""
        varied = {attribute for (_, attribute), seen in self._values.items() if len(seen) > 1}
        return sorted(map(self.memory.name, varied))

    def _search_thoroughly(self) -> None:
        self._search_afresh(self._take)
        for attribute, trend in list(self._trends.items()):
            self._search_afresh(self._pushing(attribute, trend))

    def _search_afresh(self, take: Callable[[int, int], tuple[Outcome, bool]]) -> None:
        while True:
            try:
                # Some attributes outlive an episode, such as a count of episodes.
                for _ in range(_MAX_VALUES + 1):
                    self._node(self._begin(0))
                return self._search(take)
            except _Restart:
                continue

    def _search(self, take: Callable[[int, int], tuple[Outcome, bool]]) -> None:
        edges: dict[_Node, list[_Node | None]] = {}
        roots = {self._node(self._begin(start)): start for start in range(self.machine.n_starts)}
        given_up: set[_Node] = set()

        def is_open(node: _Node) -> bool:
            return len(edges.get(node, ())) < self.machine.n_choices(node[0])

        while True:
            parents = _shortest_paths(roots, edges)
            if len(parents) > _MAX_NODES:
                raise Mismatch("it remembers too much besides the state to be checked")
            targets = [node for node in parents if is_open(node) and node not in given_up]
            if not targets:
                break
            for target in targets:
                if not is_open(target):
                    continue
                node = self._go_to(target, parents, roots)
                if node != target:
                    given_up.add(target)
                    if node is not None and node not in parents:
                        # What was left over from another episode led somewhere new.
                        self._try_all(node, edges, is_open, take)
                    continue
                self._try_all(target, edges, is_open, take)
        for state, _ in parents:
            for choice in range(self.machine.n_choices(state)):
                if (state, choice) not in self.outcomes:
                    raise NoModelError(
                        f"It truncates the episode before every action in state {state} can be "
                        "tried."
                    )

    def _try_all(
        self,
        node: _Node,
        edges: dict[_Node, list[_Node | None]],
        is_open: Callable[[_Node], bool],
        take: Callable[[int, int], tuple[Outcome, bool]],
    ) -> None:
        """Walk on for as long as there is something new to try here or next door."""
        while len(edges) <= _MAX_NODES:
            known = edges.setdefault(node, [])
            if untried := is_open(node):
                outcome, truncated = take(node[0], len(known))
            else:
                onward = (c for c, after in enumerate(known) if after and is_open(after))
                if (choice := next(onward, None)) is None:
                    break
                outcome, truncated = self._take(node[0], choice)
            after = None if outcome.terminated else self._node(outcome.next_state)
            if untried:
                known.append(after)
            if after is None or truncated or not (untried or is_open(after)):
                break
            node = after
        if self.memory.bulk_changed():
            raise _Restart

    def _go_to(
        self, node: _Node, parents: dict[_Node, tuple[_Node, int] | None], roots: dict[_Node, int]
    ) -> _Node | None:
        choices = []
        while parent := parents[node]:
            node, choice = parent
            choices.append(choice)
        state = self._begin(roots[node])
        for choice in reversed(choices):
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
        outcome, truncated = self.machine.take(choice)
        first = self.outcomes.setdefault((state, choice), outcome)
        if not first.matches(outcome) or first.probability != outcome.probability:
            raise Mismatch(f"in state {state}, the same step once {first}, and once {outcome}")
        return outcome, truncated

    def _pushing(
        self, attribute: Attribute, trend: int
    ) -> Callable[[int, int], tuple[Outcome, bool]]:
        """Steps taken as if a counter had run on for a long time."""

        def take(state: int, choice: int) -> tuple[Outcome, bool]:
            count = self.memory.get(attribute)
            self.memory.set(attribute, count + trend * _FAR)
            try:
                return self._take(state, choice)
            except LookupError:
                raise Mismatch(f"it looks something up by {self.memory.name(attribute)}") from None
            finally:
                self.memory.set(attribute, count)

        return take

    def _node(self, state: int) -> _Node:
        fingerprints = self.memory.read()
        for attribute, fingerprint in fingerprints.items():
            seen = self._values[state, attribute]
            seen[fingerprint] = None
            if len(seen) > _MAX_VALUES:
                self.memory.ignored.add(attribute)
                first, latest = next(iter(seen)), self.memory.get(attribute)
                if isinstance(latest, Real) and isinstance(first, Real):
                    self._trends[attribute] = -1 if latest < first else 1
                raise _Restart
        return state, tuple(fingerprints.values())


def _shortest_paths(
    roots: dict[_Node, int], edges: dict[_Node, list[_Node | None]]
) -> dict[_Node, tuple[_Node, int] | None]:
    """Each known node, nearest first, with the node and the choice that lead to it."""
    parents: dict[_Node, tuple[_Node, int] | None] = dict.fromkeys(roots)
    queue = list(roots)
    for node in queue:
        for choice, after in enumerate(edges.get(node, ())):
            if after is not None and after not in parents:
                parents[after] = node, choice
                queue.append(after)
    return parents
