"""Where an env's episodes begin, and whether that depends on the episodes before."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

from vav_envs.errors import NoModelError
from vav_envs.reading.branches import Branches, TooManyWays
from vav_envs.reading.machine import Machine, tidy
from vav_envs.reading.memory import Memory, Snapshot

_QUIET_RESETS = 10_000
"""Sampling ends once so many resets in a row have found no new start."""
_MAX_SAMPLED_STARTS = 1_500
_FIRST_REPEAT = 200
"""With no start repeated by then, there are too many."""
_MAX_LEFTOVERS = 32
_SECOND_PROBES = 100

_Again = Callable[[Callable[[], int]], list[int]]
"""Runs a reset with the same draws each time."""


class Starts:
    def __init__(self, machine: Machine, memory: Memory, branches: Branches) -> None:
        self.chances: dict[int, float] = {}
        """By node."""
        self.assumes: tuple[str, ...] = ()
        self._machine, self._memory, self._branches = machine, memory, branches
        self._probes: list[tuple[_Again, list[int], set[Snapshot]]] = []

    def find(self, limit: int, *, numbered: bool, show: Callable[[int], None]) -> None:
        """Only an env that has ``numbered`` its states may draw a real number for its start."""
        reset = partial(self._machine.reset, self._memory.first())
        try:
            self._list(reset, limit)
        except NoModelError as error:
            if not ((numbered or isinstance(error, TooManyWays)) and self._sample(reset, show)):
                raise

    def twins(self) -> list[tuple[int, int]]:
        """Starts that the same draws give after different episodes."""
        return [(nodes[0], other) for _, nodes, _ in self._probes for other in nodes]

    def probe(self) -> None:
        """Reset from every state that has been found."""
        machine = self._machine
        known = [*machine.ends, *(node.snapshot for node in machine.nodes if node.snapshot)]
        some = known[:: -1 - len(known) // _SECOND_PROBES]
        for (again, nodes, probed), queue in zip(self._probes, (known, some), strict=False):
            for before in queue:
                if before in probed:
                    continue
                probed.add(before)
                after = again(partial(machine.reset, before))
                if after and after[0] not in nodes:
                    nodes += after
                    queue.append(machine.nodes[after[0]].snapshot)  # type: ignore[arg-type]
                if not after or len(nodes) > _MAX_LEFTOVERS:
                    raise NoModelError(self.leftovers())

    def leftovers(self) -> str:
        nodes = max((nodes for _, nodes, _ in self._probes), key=len)
        snapshots: Any = [self._machine.nodes[node].snapshot for node in nodes]
        names = ", ".join(self._memory.differing(snapshots)) or "something"
        return f"Its episodes are not alike: it remembers {names} from one to the next."

    def _list(self, reset: Callable[[], int], limit: int) -> None:
        self._branches.refuse_if_vast(reset, limit)
        resets = self._branches.every(reset, limit)
        chances: dict[int, float] = defaultdict(float)
        for chance, node, _ in resets:
            chances[node] += chance
        self.chances = {node: tidy(chance) for node, chance in chances.items()}
        for script, node in {script: node for _, node, script in (resets[0], resets[-1])}.items():
            self._probes.append((partial(self._branches.replay, script=script), [node], set()))

    def _sample(self, reset: Callable[[], int], show: Callable[[int], None]) -> bool:
        counts: Counter[int] = Counter()
        total = quiet = 0
        while quiet < _QUIET_RESETS:
            again = partial(self._branches.sample, seed=total, real=True)
            (node,) = again(reset)
            if total < 2:
                self._probes.append((again, [node], set()))
            total, quiet = total + 1, quiet + 1 if node in counts else 0
            counts[node] += 1
            if len(counts) > _MAX_SAMPLED_STARTS or len(counts) == total == _FIRST_REPEAT:
                return False
            show(len(counts))
        self.chances = {node: count / total for node, count in counts.items()}
        self.assumes = (
            f"Its starts are those of {total:,} sampled resets, and as likely as they were there. "
            f"The last {_QUIET_RESETS:,} found no new one, so all that were missed probably have "
            f"a chance below {3 / _QUIET_RESETS:.2%} together.",
        )
        return True
