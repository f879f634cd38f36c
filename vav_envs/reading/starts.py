"""Where an env's episodes begin, and whether that depends on the episodes before."""

import random
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, NoReturn

from vav_envs.errors import NoModelError
from vav_envs.layers import if_bookkeeping
from vav_envs.reading.branches import Branches, Stop, TooManyWays, too_many
from vav_envs.reading.machine import Machine, tidy
from vav_envs.reading.memory import Memory, Snapshot, reads_like

_FEW_WAYS, _GAUGED_RESETS = 3_000, 1_000
_MAX_LEFTOVERS = 32
SEEDS = (1, 1_234, 918_273_645, 2**31 - 2)
_MIXED_PROBES = 200
_FEWER_DRAWS = "Its reset may draw more than it uses, as in shuffling a deck to deal one card."


def not_alike(names: list[str]) -> NoModelError:
    return NoModelError(
        f"Its episodes are not alike: it remembers {', '.join(names) or 'something'} from one "
        f"to the next.{if_bookkeeping(names)}"
    )


def unrepeatable(memory: Memory, snapshots: list[Any]) -> NoModelError:
    """For states that should have been one. The env may note the date, for example."""
    names = memory.differing([snapshot for snapshot in snapshots if snapshot])
    return NoModelError(
        f"The same draws give another {', '.join(names) or 'result'}, by chance from outside its "
        f"attributes.{if_bookkeeping(names)}"
    )


class Starts:
    def __init__(self, machine: Machine, memory: Memory, branches: Branches) -> None:
        self.chances: dict[int, float] = {}
        """By node."""
        self._machine, self._memory, self._branches = machine, memory, branches
        self.twins: dict[tuple[int, int], None] = {}
        """Starts that the same draws give after different episodes."""
        self._first = memory.first()
        self._ways: list[tuple[Any, int]] = []
        """The choices of each, and its start."""
        self._way_chances: dict[int, float] = {}
        self._probed: set[Snapshot] = set()
        self._telling: list[Snapshot] = []
        self._told = 0

    def find(self, limit: int) -> None:
        reset, self._limit = partial(self._machine.reset, self._first), limit
        try:
            self._list(reset, limit)
        except TooManyWays as error:
            raise NoModelError(f"{error} {_FEWER_DRAWS}") from None
        usual = self._ways[0][1]
        if (after := self._again(0, self._first)) and after[0] != usual:  # It may note the date.
            raise unrepeatable(self._memory, self._snapshots([usual, *after]))
        for seed in SEEDS:
            self._check_seed(seed)

    def probe(self, *, thorough: bool) -> None:
        """Reset in one way from every state, and in every way from those that leave a trace."""
        machine = self._machine
        known = [*machine.ends, *(node.snapshot for node in machine.nodes if node.snapshot)]
        for at, before in enumerate(known):
            if before not in self._probed:
                self._probed.add(before)
                if (twin := self._new_twin(0, before)) is not None:
                    self._telling.append(before)
                    known[at + 1 : at + 1] = self._with_next(twin)
        ways = range(1, len(self._ways))
        if thorough and ways:
            for way in self._looking_back(len(known)):
                for before in known:
                    self._new_twin(way, before)
            # What every way touches, such as an array that it clears, one of them may read too.
            count = len(ways) * len(known)
            for pair in random.Random(0).sample(range(count), min(count, _MIXED_PROBES)):
                way, index = divmod(pair, len(known))
                self._new_twin(ways[way], known[index])
            for before, way in product(self._telling[self._told :], ways):
                self._new_twin(way, before)
            self._told = len(self._telling)

    def leftovers(self) -> str:
        return str(not_alike(self._memory.differing(self._snapshots(self._alike()))))

    def _looking_back(self, states: int) -> list[int]:
        """The ways that use more of the last episode than the first does, as to resume it."""
        usual: set[Any] = set()
        while more := self._used(0, usual):
            usual |= more
        ways = [way for way in range(1, len(self._ways)) if self._used(way, usual)]
        if len(ways) * states > self._limit:
            raise NoModelError(
                "Its reset looks at what the last episode left behind, in more than "
                f"{self._limit:,} ways, which is the limit for exploring."
            )
        return ways

    def _used(self, way: int, known: set[Any]) -> set[Any]:
        """A variable that it reads or leaves, besides those known. None is one that cannot tell."""
        used: set[Any] = set()

        def looked_at(key: Any, compared: bool) -> NoReturn:
            used.add(key)
            self._branches.fail(Stop())

        after = []
        with suppress(TypeError):  # Compiled code may refuse a symbol without a look at it.
            after = self._again(way, self._first, partial(self._memory.hide, known, looked_at))
        return used or ({None} - known if after != [self._ways[way][1]] else set())

    def _again(self, way: int, before: Snapshot, *prepare: Callable[[], None]) -> list[int]:
        reset = partial(self._machine.reset, before, *prepare)
        return self._branches.replay(reset, self._ways[way][0])

    def _with_next(self, start: int) -> list[Snapshot]:
        """With a state one step on, so that a count of all steps soon shows that it has no end."""
        machine, nodes = self._machine, [start]
        mask = machine.nodes[start].mask
        self._memory.moment.now = 0
        step = partial(machine.step, start, mask.index(True) if mask else 0)
        nodes += [result[0] for result in self._branches.sample(step, len(self.twins))]
        return list(filter(None, self._snapshots(nodes)))

    def _alike(self) -> list[int]:
        """A start and its twins."""
        counts = Counter(usual for usual, _ in self.twins)
        usual = max(counts, key=counts.__getitem__, default=None)
        return sorted({node for pair in self.twins if pair[0] == usual for node in pair})

    def _snapshots(self, nodes: list[int]) -> Any:
        return [self._machine.nodes[node].snapshot for node in nodes]

    def _check_seed(self, seed: int) -> None:
        """A seed may choose among the starts, and leave nothing else that is ever read."""
        machine = self._machine
        (seeded,) = self._branches.sample(partial(machine.reseed, self._first, seed), 0, real=True)
        for node, start in product(seeded, self.chances):
            usual: Any = machine.nodes[start]
            if node[1:] == usual[1:] and reads_like(node.snapshot, usual.snapshot):  # type: ignore[arg-type]
                if (twin := machine.number(node)) not in self.chances:
                    self.twins[start, twin] = None
                return
        raise NoModelError(
            f"It depends on its seed: reset(seed={seed}) leaves it in a state that no reset "
            "without a seed does. Draw what varies from self.np_random, at every reset."
        )

    def _new_twin(self, way: int, before: Snapshot) -> int | None:
        usual = self._ways[way][1]
        if way not in self._way_chances:
            self._again(way, self._first)
            self._way_chances[way] = self._branches.chance
        after = self._again(way, before)
        alike = after and self._branches.chance == self._way_chances[way]
        if not alike or len(self._telling) > _MAX_LEFTOVERS:
            raise NoModelError(self.leftovers())
        if after[0] == usual or (usual, after[0]) in self.twins:
            return None
        self.twins[usual, after[0]] = None
        return after[0]

    def _list(self, reset: Callable[[], int], limit: int) -> None:
        self._branches.refuse_if_vast(reset, limit)
        try:
            resets = self._branches.every(reset, min(_FEW_WAYS, limit))
        except TooManyWays:
            # Of n samples from N starts, about n² / 2N or more are repeats.
            found = {self._branches.sample(reset, seed)[0] for seed in range(_GAUGED_RESETS)}
            if _GAUGED_RESETS - len(found) < _GAUGED_RESETS**2 / (2 * limit):
                raise too_many(limit) from None
            resets = self._branches.every(reset, limit)
        chances: dict[int, float] = defaultdict(float)
        for chance, node, _ in resets:
            chances[node] += chance
        self.chances = {node: tidy(chance) for node, chance in chances.items()}
        self._ways = [(script, node) for _, node, script in resets]
