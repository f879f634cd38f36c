"""Small changes to how an agent acts. Each sees only what the agent sees, so it is a policy too."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from vav_envs.arrays import Floats
from vav_envs.control.origin import numbers_in

_NUMBERS = 512
_EVERYWHERE, _GAINS, _ALL_PARTS = 0.3, 0.6, 0.6
"""The shares of the changes to continuous actions that are of these kinds."""


def few_numbers(observation: Any) -> Floats:
    """Those that a change may look at: of a large observation, some. There is at least one."""
    numbers = observation.ravel() if type(observation) is np.ndarray else numbers_in(observation)
    return numbers[:: len(numbers) // _NUMBERS + 1] if len(numbers) else np.zeros(1)


def is_continuous(space: Any) -> bool:
    return isinstance(space, spaces.Box) and space.dtype.kind == "f"


def can_change(space: Any) -> bool:
    choices = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    return is_continuous(space) or isinstance(space, choices)


@dataclass(eq=False)
class Watch:
    """It changes nothing, and keeps what the agent saw and did."""

    seen: list[Floats] = field(default_factory=list)
    done: list[Floats] = field(default_factory=list)

    def __call__(self, observation: Any, action: Any) -> Any:
        self.seen.append(np.nan_to_num(few_numbers(observation).astype(np.float64)))
        self.done.append(numbers_in(action))
        return action

    def arrays(self) -> tuple[Floats, Floats]:
        width = min(map(len, self.seen))
        return np.array([each[:width] for each in self.seen]), np.array(self.done)


@dataclass(frozen=True, eq=False)
class Change:
    """Where one number of the observation is within a band, it alters the action."""

    number: int
    low: float
    high: float

    def __call__(self, observation: Any, action: Any) -> Any:
        numbers = few_numbers(observation)
        applies = self.number < len(numbers) and self.low <= numbers[self.number] <= self.high
        return self.altered(action) if applies else action

    def altered(self, action: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Shift(Change):
    gain: Floats
    offset: Floats
    ends: tuple[Floats, Floats]

    def altered(self, action: Any) -> Any:
        return np.minimum(np.maximum(action * self.gain + self.offset, self.ends[0]), self.ends[1])


@dataclass(frozen=True, eq=False)
class Swap(Change):
    part: int
    taken: int
    instead: int

    def altered(self, action: Any) -> Any:
        if not np.ndim(action):
            return self.instead if action == self.taken else action
        action = np.array(action)
        if action.flat[self.part] == self.taken:
            action.flat[self.part] = self.instead
        return action


def draw_change(space: Any, seen: Floats, done: Floats, rng: np.random.Generator) -> Change:
    """From the agent's observations (N, d) and actions (N, m). Changes come in all sizes."""
    part = int(rng.integers(done.shape[1]))
    if not is_continuous(space):
        taken = int(rng.choice(done[:, part]))
        first = int(np.ravel(getattr(space, "start", np.zeros(done.shape[1])))[part])
        sizes = space.n if isinstance(space, spaces.Discrete) else getattr(space, "nvec", 2)
        count = int(np.broadcast_to(sizes, space.shape).flat[part])
        instead = first + (taken - first + int(rng.integers(1, max(count, 2)))) % count
        band = _band(seen[done[:, part] == taken], 0.03 ** rng.random(), rng)
        return Swap(*band, part, taken, instead)
    band = _band(seen, 1.0 if rng.random() < _EVERYWHERE else rng.uniform(0.15, 0.6), rng)
    low, high, size = space.low.ravel(), space.high.ravel(), 0.05 ** rng.random()
    if rng.random() < _GAINS:
        parts = (np.arange(len(low)) == part) | (rng.random() < _ALL_PARTS)
        gain = 1 + size * rng.choice([-1, 1]) * parts
        offset = (1 - gain) * np.clip(0, low, high)
    else:
        gain, way = np.ones(len(low)), rng.standard_normal(len(low))
        used = abs(done).max(axis=0)
        reach = np.minimum(high / 2 - low / 2, 10 * np.where(used > 0, used, 0.1))
        offset = 0.6 * size * reach * way / np.linalg.norm(way)
    gain, offset = (each.reshape(space.shape).astype(space.dtype) for each in (gain, offset))
    return Shift(*band, gain, offset, (space.low, space.high))


def _band(seen: Floats, share: float, rng: np.random.Generator) -> tuple[int, float, float]:
    """It holds about that share of the observations, and half the time lies at one end."""
    number = int(rng.choice(np.flatnonzero(spread) if (spread := np.ptp(seen, 0)).any() else [0]))
    place = float(np.clip(rng.uniform(-0.5, 1.5), 0, 1)) if share < 1 else None
    below = (place or 0) * (1 - share)
    low, high = np.quantile(seen[:, number], [below, min(below + share, 1)], method="nearest")
    return number, low if place else -np.inf, np.inf if place in (None, 1) else high
