"""Envs whose boundary is known, and how near to it a survey's ranges come."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from scipy.special import expit, logit

from vav_envs.arrays import Floats
from vav_eval.across.run import verify_across
from vav_eval.estimates.bounds import samples_to_exceed
from vav_eval.studies.corner import whole
from vav_eval.studies.runner import Row

KINDS = ("chance", "score", "cliff")
HOLES = {"wide hole": 0.1, "narrow hole": 0.02}
GRIDS = ("grid", "early_grid", "full_grid")
NAMES = "abcd"
PRECISION = 0.05

_BAR, _SAMPLES = 0.1, 4_000


@dataclass(frozen=True)
class Law:
    """Each parameter runs from 0 to 1. With the others at their defaults, the rule holds exactly
    between its two edges, but for a hole in the first."""

    kind: str
    defaults: tuple[float, ...]
    lows: tuple[float, ...]
    highs: tuple[float, ...]
    steepness: float
    hole: tuple[float, float] = (2.0, 2.0)

    @classmethod
    def drawn(cls, kind: str, count: int, seed: int) -> "Law":
        rng = np.random.default_rng([seed, count, *kind.encode()])
        ends = (
            rng.uniform(*each, count).tolist() for each in ((0.4, 0.6), (0.08, 0.3), (0.7, 0.92))
        )
        defaults, lows, highs = map(tuple, ends)
        if kind not in HOLES:
            return cls(kind, defaults, lows, highs, rng.uniform(4, 8))
        first = rng.uniform(0.6, 0.75)
        return cls("chance", defaults, lows, (0.92,), 6.0, (first, first + HOLES[kind]))

    def strain(self, values: tuple[float, ...]) -> float:
        """0 at the defaults, and 1 on the boundary."""
        parts = zip(values, self.defaults, self.lows, self.highs, strict=True)
        return math.hypot(
            *((x - at) / ((high if x > at else low) - at) for x, at, low, high in parts)
        )

    def scores(self, values: tuple[float, ...], luck: Any) -> Any:
        """From draws between 0 and 1. A crash scores 0."""
        beyond = self.strain(values) - 1
        if self.kind == "score":  # Its mean is 0.5 on the boundary.
            return 0.2 + 0.6 * expit(-self.steepness * beyond / 2) + 0.4 * (luck - 0.5)
        chance = (
            beyond > 0 if self.kind == "cliff" else expit(logit(_BAR) + self.steepness * beyond)
        )
        return 1.0 * (luck >= (0.3 if self.hole[0] < values[0] < self.hole[1] else chance))

    @property
    def options(self) -> dict[str, Any]:
        if self.kind == "score":
            return {"rules": "score >= 0.5", "return_range": (0, 1)}
        return {"rules": f"P(crash) <= {_BAR}"}


class Strained(gym.Env[Any, Any]):
    observation_space = action_space = gym.spaces.Box(0, 1, (1,), np.float64)

    def __init__(self, law: Law, **values: float) -> None:
        self._law = law
        self._values = tuple(values.get(n, x) for n, x in zip(NAMES, law.defaults, strict=False))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        return np.zeros(1), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        score = float(self._law.scores(self._values, self.np_random.random()))
        return np.zeros(1), score, True, False, {"crash": not score}


def maker(law: Law) -> Any:
    def make(a: float, b: float, c: float, d: float) -> Strained:
        return Strained(law, a=a, b=b, c=c, d=d)

    return partial(make, **dict(zip(NAMES, (*law.defaults, 0.0, 0.0, 0.0), strict=False)))


def idle(_: Any) -> Floats:
    return np.zeros(1)


def run(kind: str, count: int, seed: int) -> list[Row]:
    law = Law.drawn(kind, count, seed)
    vary = dict.fromkeys(NAMES[:count], (0.0, 1.0))
    survey = whole(verify_across(idle, maker(law), vary=vary, seed=seed, search=0, **law.options))
    gaps, is_wrong = [], False
    for found, low, high in zip(survey.ranges.values(), law.lows, law.highs, strict=True):
        gaps += [found[0] - low, high - found[1]] if found else [1.0, 1.0]
        is_wrong |= bool(found and found[0] < law.hole[1] and law.hole[0] < found[1])
    judged = [visit for visit in (*survey.visits, *survey.probes) if visit.verdict == "fail"]
    values = ((*each.parameters.values(),) for each in judged)
    episodes = [sum(v.episodes for v in visits) for visits in (survey.probes, survey.visits)]
    return [
        {
            "wrong": is_wrong or min(gaps) < 0,
            "wrong_fail": any(
                law.strain(x) < 1 and not law.hole[0] < x[0] < law.hole[1] for x in values
            ),
            "ends": len(gaps),
            "near": sum(0 <= gap <= PRECISION for gap in gaps),
            "gap": float(np.mean(gaps)),
            "episodes": sum(episodes),
            "for_ranges": episodes[0],
            **grid_episodes(law),
        }
    ]


def grid_episodes(law: Law) -> dict[str, float]:
    """Along each parameter alone, 21 values. Each gets the episodes with which the same bound
    would pass a value half a step inside the edge, or in a grid that stops early, fewer. The full
    grid has every combination of those values."""
    luck, alpha = (np.arange(_SAMPLES) + 0.5) / _SAMPLES, 0.05 / (21 * len(law.defaults))
    bar, fixed, early = 0.5 if law.kind == "score" else 1 - _BAR, 0.0, 0.0

    def needs(index: int, value: float) -> float:
        scores = law.scores((*law.defaults[:index], value, *law.defaults[index + 1 :]), luck)
        turned = (scores, 0, bar) if scores.mean() >= bar else (-scores, -1, -bar)
        return math.ceil(min(samples_to_exceed(*turned, alpha, errors=0), 1e9))

    for index, (low, high) in enumerate(zip(law.lows, law.highs, strict=True)):
        each = max(needs(index, low + PRECISION / 2), needs(index, high - PRECISION / 2))
        fixed += 21 * each
        early += sum(min(each, needs(index, value)) for value in np.linspace(0, 1, 21).tolist())
    count = len(law.defaults)
    return {"grid": fixed, "early_grid": early, "full_grid": fixed / count * 21 ** (count - 1)}
