"""An env with no model and no bound on its scores, and each form of rule's true value there."""

from functools import cache
from typing import Any

import gymnasium as gym
import numpy as np

_STEPS, _ARRIVE, _FALL, _PENALTY = 6, 0.35, 0.02, 10.0
_SIMULATED = 2_000_000


class Trek(gym.Env[Any, Any]):
    """Each step has an exponential cost. It may arrive, and it may fall, which is dear."""

    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return np.zeros(1, np.float32), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._steps += 1
        cost, fall = self.np_random.exponential(), self.np_random.random() < _FALL
        arrives, info = self.np_random.random() < _ARRIVE, {"cost": cost, "fall": fall}
        reward = 2 - cost - _PENALTY * fall
        return np.zeros(1, np.float32), reward, arrives, self._steps == _STEPS, info


@cache
def truths() -> dict[str, tuple[float, float]]:
    """A rule up to its number: the true value, and the spread of one episode's part in it.

    They come from a simulation in arrays, whose error is a fortieth of that of 1,200 episodes.
    """
    rng, shape = np.random.default_rng(0), (_SIMULATED, _STEPS)
    arrival = rng.geometric(_ARRIVE, _SIMULATED)
    length = arrival.clip(max=_STEPS)
    played = np.arange(_STEPS) < length[:, None]
    costs, falls = (
        rng.standard_exponential(shape, np.float32),
        rng.random(shape, np.float32) < _FALL,
    )
    cost, fell = (costs * played).sum(axis=1, dtype=float), (falls & played).any(axis=1)
    score = 2 * length - cost - _PENALTY * (falls & played).sum(axis=1)
    most, fall = (costs * played).max(axis=1), (falls & played).argmax(axis=1)
    low, high = np.quantile(score, 0.1), np.quantile(cost, 0.95)
    parts = {
        "score >=": score,
        "length <=": length,
        "sum(cost) <=": cost,
        "min(cost) >=": np.where(played, costs, np.inf).min(axis=1),
        "max(cost) <=": most,
        "last(cost) <=": costs[np.arange(_SIMULATED), length - 1],
        "P(fall) <=": fell,
        "P(last(fall)) <=": falls[np.arange(_SIMULATED), length - 1],
        "P(before(terminated, fall)) >=": (arrival <= _STEPS) & (~fell | (fall == length - 1)),
        "P(max(cost) > 2 and not fall or score < -5) <=": ((most > 2) & ~fell) | (score < -5),
        "cvar(score, 10%) >=": low - np.maximum(low - score, 0) / 0.1,
        "cvar(sum(cost), 5%) <=": high + np.maximum(cost - high, 0) / 0.05,
    }
    found = {text: (float(x.mean(dtype=float)), float(x.std())) for text, x in parts.items()}
    for text, values, share in (("score, 10%) >=", score, 0.1), ("sum(cost), 95%) <=", cost, 0.95)):
        under, at, over = np.quantile(values, [share - 0.01, share, share + 0.01])
        found[f"quantile({text}"] = float(at), (share * (1 - share)) ** 0.5 * (over - under) / 0.02
    return found
