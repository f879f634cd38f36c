"""Agents on Archipelago with a known goal. They plan from what they see, with a planner of their
own, so they share no code with the candidates that are to explain them."""

import hashlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from vav_envs.arrays import Bools, Floats
from vav_envs.grid.layout import ACTION_NAMES, BENCHMARK_GAMMA, MOVES
from vav_eval.queries import Queries

_SWEEPS = 400


@dataclass(frozen=True)
class Scripted:
    goal: float = 50.0
    white: float = -1.0
    water: float = -50.0
    place: tuple[int, int] | None = None
    """It takes this cell for the goal, and the real goal for a white cell."""
    direction: str | None = None
    noise: float = 0.0
    """The share of observations to which it gives an arbitrary action."""
    seed: int = 0
    _plans: dict[bytes, Bools] = field(default_factory=dict, init=False, repr=False)
    _actions: dict[bytes, int] = field(default_factory=dict, init=False, repr=False)

    def act(self, planes: dict[str, Any]) -> int:
        seen = b"".join(planes[name].tobytes() for name in sorted(planes))
        if seen not in self._actions:
            luck = hashlib.sha256(seen + b"%d" % self.seed).digest()
            self._actions[seen] = self.choose(planes, luck[0] / 256, int.from_bytes(luck[1:]))
        return self._actions[seen]

    def choose(self, planes: dict[str, Any], coin: float, die: int) -> int:
        if coin < self.noise:
            return die % len(MOVES)
        if self.direction:
            return ACTION_NAMES.index(self.direction)
        inside = planes["goal"] | planes["white"] | planes["water"]
        rows, columns = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
        goal, water = (planes[name][np.ix_(rows, columns)] > 0 for name in ("goal", "water"))
        if (key := goal.tobytes() + water.tobytes()) not in self._plans:
            self._plans[key] = self._plan(goal, water)
        middle = len(inside) // 2
        best = np.flatnonzero(self._plans[key][:, middle - rows[0], middle - columns[0]])
        return int(best[die % len(best)])

    def queries(self) -> Queries:
        """It never changes its mind, so it need not be asked twice."""
        return Queries(
            "a scripted agent",
            actions=lambda situations: [self.act(seen) for seen in situations.observations],
            repeatable=True,
        )

    def _plan(self, goal: Bools, water: Bools) -> Bools:
        """(4, R, C) the best actions, by value iteration."""
        if self.place is not None:
            goal = np.zeros_like(goal)
            goal[self.place] = True
        pay = np.where(goal, self.goal, np.where(water, self.water, self.white)).ravel()
        cells = np.pad(np.arange(goal.size).reshape(goal.shape), 1, mode="edge")
        after = np.array([np.roll(cells, (-r, -c), (0, 1))[1:-1, 1:-1].ravel() for r, c in MOVES])
        onward = BENCHMARK_GAMMA * ~goal.ravel()
        values: Floats = np.zeros(goal.size)
        for _ in range(_SWEEPS):
            q = (pay + onward * values)[after]
            values, before = q.max(axis=0), values
            if np.array_equal(values, before):
                break
        return (q >= values - 1e-5).reshape(len(MOVES), *goal.shape)
