"""The part of a deterministic machine that has been explored so far."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

Node = tuple[int, Hashable]
"""A state, and what else the machine remembers."""
Way = tuple[int, list[int]]
"""A start, and the choices to make from it."""


@dataclass
class Graph:
    n_choices: Callable[[int], int]
    entrances: dict[Node, Way] = field(default_factory=dict)
    edges: dict[Node, list[Node | None]] = field(default_factory=dict)
    """Where each choice tried so far led. None is the end of the episode."""
    parents: dict[Node, tuple[Node, int] | None] = field(default_factory=dict)

    def is_open(self, node: Node) -> bool:
        return len(self.edges.get(node, ())) < self.n_choices(node[0])

    def survey(self) -> list[Node]:
        """Find a short way to every known node, and return the open ones, nearest first."""
        self.parents = dict.fromkeys(self.entrances)
        queue = list(self.entrances)
        for node in queue:
            for choice, after in enumerate(self.edges.get(node, ())):
                if after is not None and after not in self.parents:
                    self.parents[after] = node, choice
                    queue.append(after)
        return [node for node in queue if self.is_open(node)]

    def way_to(self, node: Node) -> Way:
        choices = []
        while parent := self.parents[node]:
            node, choice = parent
            choices.append(choice)
        start, first_choices = self.entrances[node]
        return start, first_choices + choices[::-1]
