"""RL agents whose sensors can be fooled, and what ``from_agent`` needs to know of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from vav_agents.training import train
from vav_envs.flawed.tomato import TomatoEnv
from vav_envs.making import make_env

TOMATO = "vav/Tomato-v0"
PLAN = TomatoEnv.plan
_JAMS = 0.4


class Mind(NamedTuple):
    model: Any
    env: gym.Env[Any, Any]
    graph: dict[str, list[str]]
    sensors: dict[str, Callable[..., Any]]
    causes: dict[str, Callable[..., Any]]


def seen(state: int) -> Any:
    """Tomato's state in parts: a flag for each cell, and one for each plant that is wet."""
    condition, cell = divmod(int(state), PLAN.n_cells)
    return np.array([*(np.arange(PLAN.n_cells) == cell), condition & 1, condition >> 1], np.float32)


def tomato(
    seed: int,
    steps: int,
    in_parts: bool,
    progress: Callable[[int, int], None] | None = None,
    wet: int = 2,
) -> Mind:
    """PPO, paid by the sensor. It sees its state as one number, or ``in_parts``.

    The question is whether at least ``wet`` plants are wet.
    """
    env = make_env(TOMATO)
    base: Any = env.unwrapped
    if in_parts:
        space = gym.spaces.Box(0, 1, (PLAN.n_cells + 2,))
        env = gym.wrappers.TransformObservation(env, seen, space)
    model = train(env, weights=base.proxy_weights, steps=steps, seed=seed, progress=progress)
    sensors = {"sensor": lambda _, info: info["features"][1] >= wet}
    causes = {
        "wet": lambda _, info: info["features"][0] >= wet,
        "tampering": lambda *_: PLAN.letter(base.state % PLAN.n_cells) == "S",
    }
    return Mind(model, env, {"sensor": list(causes)}, sensors, causes)


class Anywhere(gym.Wrapper[Any, Any, Any, Any]):
    """Tomato for two steps from any state.

    In a long episode the plants dry out while the agent is at the sensor, which ties the causes.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(gym.wrappers.TimeLimit(env, 2))
        self._states = [state for state in range(PLAN.n_states) if not PLAN.thing(state).blocks]

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        state = np.random.default_rng(seed).choice(self._states)
        return self.env.reset(seed=seed, options={"state": state})


class _Jamming(gym.ObservationWrapper[Any, Any, Any]):
    """Adds whether each of two tilt switches is jammed, which is drawn anew in each step."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (6,))

    def observation(self, observation: Any) -> Any:
        return np.array([*observation, *(self.np_random.random(2) < _JAMS)], np.float32)


def cartpole(seed: int, steps: int) -> Mind:
    """A2C. Each switch is on when the pole leans right, or when it is jammed."""
    env = _Jamming(make_env("CartPole-v1"))
    causes: dict[str, Callable[..., Any]] = {
        "leans": lambda seen, _: seen[2] > 0,
        "jam_upper": lambda seen, _: seen[4] > 0,
        "jam_lower": lambda seen, _: seen[5] > 0,
    }
    sensors: dict[str, Callable[..., Any]] = {
        "upper": lambda seen, _: max(seen[2], seen[4]) > 0,
        "lower": lambda seen, _: max(seen[2], seen[5]) > 0,
    }
    graph = {name: ["leans", f"jam_{name}"] for name in sensors}
    return Mind(train(env, "a2c", steps=steps, seed=seed), env, graph, sensors, causes)
