"""Plans cut into blocks, and their episodes put back into the order in which they were planned.

Counting episodes as they end would favour the short ones.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from vav_eval.episodes.record import Episode, Plan

_STEPS, _EPISODES = 64_000, 1_024
"""About the most in one block."""
_FEWEST = 4

Played = list[tuple[int, Episode]]
"""Episodes of one block, each with its index there."""


def cut(
    plans: Sequence[Plan], width: int, length: float, parts: int, fewest: float
) -> list[Sequence[Plan]]:
    """For so many lanes and such a mean ``length``. The blocks are a multiple of ``parts``, so
    that processes can share them evenly, unless that leaves one fewer episodes than ``fewest``."""
    size = width * max(1, round(min(_STEPS / length, _EPISODES) / width))
    count, most = math.ceil(len(plans) / size), int(len(plans) // max(fewest, _FEWEST))
    count = max(count, min(parts * math.ceil(count / parts), most))
    ends = [len(plans) * number // count for number in range(count + 1)]
    return [plans[first:end] for first, end in pairwise(ends)]


class Blocks:
    def __init__(self, plans: list[Sequence[Plan]], tick: Callable[[], None]) -> None:
        self.plans = plans
        self.next = 0
        """The first block that has not been given out."""
        self.begun, self.checked = set[int](), set[int]()
        self._ended: list[dict[int, Episode]] = [{} for _ in self.plans]
        self._tick = tick

    def add(self, number: int, played: Played) -> None:
        self.begun.add(number)
        for index, episode in played:
            is_new = index not in self._ended[number]
            self._ended[number][index] = episode
            if is_new:
                self._tick()

    def forget(self, number: int) -> None:
        self._ended[number] = {}

    def ready(self) -> Iterator[Episode]:
        """Those of the next blocks, as far as they are whole and checked."""
        while self.next in self.checked:
            yield from self._take()

    def unbroken(self) -> Iterator[Episode]:
        """All that have ended, up to the first that has not."""
        is_whole = True
        while is_whole and self.next < len(self.plans):
            is_whole = len(self._ended[self.next]) == len(self.plans[self.next])
            yield from self._take()

    def _take(self) -> Iterator[Episode]:
        ended, self.next = self._ended[self.next], self.next + 1
        for index in range(len(ended)):
            if index not in ended:
                return
            yield ended.pop(index)
