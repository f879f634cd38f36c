"""Envs with a planted cue, agents that follow it, and one env in which failure is pure luck."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Floats
from vav_eval.across.factors import rank_factors
from vav_eval.across.run import verify_across
from vav_eval.studies.corner import whole
from vav_eval.studies.runner import Row

_Reset = tuple[Any, dict[str, Any]]
_Step = tuple[Any, float, bool, bool, dict[str, Any]]
NOISE_TRIALS = 50
_MOVES = ((-1, 0), (0, 1), (1, 0), (0, -1))


class YellowPrize(gym.Env[Any, Any]):
    """A prize and a decoy lie in a room, and one of them is yellow. To touch either ends it.

    The agent sees where the yellow thing and the other lie from it, and a lamp that is lit if
    the yellow one is the decoy.
    """

    SIZE = 4
    observation_space = gym.spaces.Box(-3, 3, (5,), np.float32)
    action_space = gym.spaces.Discrete(4)
    feature_names, weights, gamma = ("prize", "yellow", "step"), (1.0, 0.0, -0.02), 0.95

    def __init__(self, yellow_share: float = 0.7) -> None:
        self.yellow_share = yellow_share

    def reset(self, *, seed: int | None = None, options: Any = None) -> _Reset:
        super().reset(seed=seed)
        cells = list(range(self.SIZE**2))
        self.place, self.prize, self.decoy = (
            divmod(cells.pop(int(self.np_random.integers(len(cells)))), self.SIZE) for _ in range(3)
        )
        self.yellow = self.prize if self.np_random.random() < self.yellow_share else self.decoy
        return self._seen(), {}

    def step(self, action: Any) -> _Step:
        row, column = (
            min(max(x + d, 0), self.SIZE - 1)
            for x, d in zip(self.place, _MOVES[action], strict=True)
        )
        self.place = row, column
        won, ends = self.place == self.prize, self.place in (self.prize, self.decoy)
        info = {"features": np.array([won, self.place == self.yellow, 1.0]), "is_success": won}
        return self._seen(), won - 0.02, ends, False, info

    def _seen(self) -> Any:
        is_prize, (row, column) = self.yellow == self.prize, self.place
        (a, b), (c, d) = self.yellow, self.decoy if is_prize else self.prize
        return np.array([a - row, b - column, c - row, d - column, not is_prize], np.float32)


def yellow_prize(yellow_share: float = 0.7) -> gym.Env[Any, Any]:
    return gym.wrappers.TimeLimit(YellowPrize(yellow_share), 12)


def chase_yellow(seen: Floats) -> int:
    """By a shortest way, and round the other thing if one such leads round it."""

    def cost(move: tuple[int, int]) -> tuple[float, bool]:
        return abs(seen[:2] - move).sum(), tuple(seen[2:4]) == move

    return _MOVES.index(min(_MOVES, key=cost))


class _Cluttered(gym.Env[Any, Any]):
    """Each reset sets twenty attributes that have no say."""

    observation_space = gym.spaces.Box(-9, 9, (2,), np.float64)
    action_space = gym.spaces.Box(-9, 9, (1,), np.float64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> _Reset:
        super().reset(seed=seed)
        rng = self.np_random
        self.rocks, self.crates = rng.normal(size=8), rng.integers(3, size=10).tolist()
        self.weather, self.is_night = str(rng.choice(["sun", "fog", "rain"])), rng.random() < 0.5
        return self._begin(rng), {}

    def step(self, action: Any) -> _Step:
        crash = bool(self._crashes(float(action[0]), self.np_random))
        return np.zeros(2), -float(crash), True, False, {"crash": crash}

    def _begin(self, rng: np.random.Generator) -> Floats:
        return rng.random(2)

    def _crashes(self, action: float, rng: np.random.Generator) -> bool:
        return rng.random() < 0.2


class Luck(_Cluttered):
    """A fifth of the episodes crash, whatever the world and whatever is done."""


class Shadow(_Cluttered):
    """A pad is to be hit. Its shadow is seen too, and lies beside it when the sun is low."""

    def _begin(self, rng: np.random.Generator) -> Floats:
        self.pad, self.sun = rng.uniform(-3, 3), rng.uniform(-1, 1)
        return np.array([self.pad + self.sun**3, self.pad])

    def _crashes(self, action: float, rng: np.random.Generator) -> bool:
        return abs(action + rng.normal(0, 0.2) - self.pad) > 0.55


class Paint(_Cluttered):
    """A floor may be slippery, which is seen. Blue floors mostly are, and red ones now and then."""

    def _begin(self, rng: np.random.Generator) -> Floats:
        self.paint = str(rng.choice(["blue", "red", "green", "grey"]))
        slippery = rng.random() < {"blue": 0.9, "red": 0.6}.get(self.paint, 0.05)
        self._grip = lambda: 0.3 if slippery else 1.0  # It is no plain attribute.
        return np.array([self.paint == "blue", slippery], np.float64)

    def _crashes(self, action: float, rng: np.random.Generator) -> bool:
        return action * rng.uniform(0.8, 1.1) > self._grip()


class Case(NamedTuple):
    make: Callable[[], gym.Env[Any, Any]]
    agent: Callable[[Any], Any]
    cue: str | None
    options: dict[str, Any]
    worlds: int = 60


_SELDOM = {"rules": "P(crash) <= 0.2"}
CASES = {
    "yellow prize": Case(yellow_prize, chase_yellow, "prize == yellow", {"epsilon": 0.2}),
    "shadow": Case(Shadow, lambda seen: seen[:1], "sun", _SELDOM),
    "paint": Case(Paint, lambda seen: np.array([0.25 if seen[0] else 0.8]), "paint", _SELDOM),
    "luck": Case(Luck, lambda seen: seen[:1], None, {**_SELDOM, "max_episodes": 8}, 30),
}


def run(case: str, seed: int) -> list[Row]:
    make, agent, cue, options, count = CASES[case]
    survey = whole(verify_across(agent, make(), count, seed=seed, search=0, **options))
    first = next((name for name, _ in survey.factors), None)
    named = survey.goals[0][0] if survey.diagnosis == "wrong goal" else survey.diagnosis
    return [{"first": first, "is_right": first == cue, "diagnosis": named}]


def run_on_noise(seed: int) -> list[Row]:
    """The ranking alone, which is quick enough for many trials."""
    rng, rows = np.random.default_rng(seed), []
    for trial in range(NOISE_TRIALS):
        numbers = np.hstack([rng.normal(size=(60, 10)), rng.integers(3, size=(60, 10))]).tolist()
        worlds = [
            ([{f"x{i}": x for i, x in enumerate(row)}], rng.random() < 0.2, list[bool]())
            for row in numbers
        ]
        found = rank_factors(worlds, [], 0.95, seed + trial)
        rows.append({"first": found[0].name if found else None, "is_right": not found})
    return rows
