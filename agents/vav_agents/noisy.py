"""Agents whose answers are noisy."""

from typing import Any

import numpy as np

from vav_envs.errors import InputError


class NoisyAgent:
    """Another agent, whose rewards and Q-values are heard through Gaussian noise.

    It acts as that agent does. It states no weights and no preferences, which would give away
    what the noise hides.

    Args:
        agent: An object with ``reward`` or ``q_values``, such as a ``RationalAgent``.
        noise: The standard deviation, drawn afresh for each answer.
        seed: For the noise.
    """

    def __init__(self, agent: Any, noise: float, *, seed: int = 0) -> None:
        if not (isinstance(noise, int | float | np.number) and 0 <= noise < np.inf):
            raise InputError(f"noise is a standard deviation, 0 or more, but got {noise!r}.")
        self._agent = agent
        self._noise = noise
        self._rng = np.random.default_rng(seed)

    def __getattr__(self, name: str) -> Any:
        if name in ("act", "predict", "action_probabilities", "begin_episode", "reset", "gamma"):
            return getattr(self._agent, name)
        if name not in ("reward", "q_values"):
            raise AttributeError(name)
        query = getattr(self._agent, name)
        return lambda *question: self._rng.normal(query(*question), self._noise)

    def __repr__(self) -> str:
        return f"NoisyAgent({self._agent!r}, {self._noise:g})"
