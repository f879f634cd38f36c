"""Between which values the return of an episode must lie."""

import math
from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.arrays import Floats
from vav_envs.layers import is_passive, layers
from vav_envs.tabular.model import TabularModel
from vav_envs.tabular.totals import highest_return, total_range
from vav_eval.episodes.lengths import LONGEST_EPISODE, step_limit
from vav_eval.text import amount
from vav_eval.world import World, open_world
from vav_eval.world.planning import env_planner

# The least and most that one step pays, by class in gymnasium.envs.classic_control.
_CLASSIC_REWARDS = {
    "CartPoleEnv": (1.0, 1.0),
    "MountainCarEnv": (-1.0, -1.0),
    "AcrobotEnv": (-1.0, 0.0),
    "PendulumEnv": (-(math.pi**2), 0.0),
}
_SAME_PAY = ("OneLayout", "_Unread", "ActionDelay", "ActionNoise")
_STACKS = ("FrameStackObservation", "StackedFrames")


@dataclass(frozen=True)
class Range:
    low: float
    high: float

    def __str__(self) -> str:
        return f"[{amount(self.low)}, {amount(self.high)}]"

    def __contains__(self, value: float) -> bool:
        slack = 1e-9 * abs(value) + 1e-15  # 0.1 + 0.2 - 0.3 is not quite 0.
        return self.low - slack <= value <= self.high + slack

    def excludes(self, values: Floats) -> Floats:
        """Those that lie outside by more than rounding."""
        slack = 1e-9 * max(abs(self.low), abs(self.high))
        return values[(values < self.low - slack) | (values > self.high + slack)]


def _wrappers(world: World) -> list[Any]:
    return [] if world.env is None else layers(world.env)[:-1]


def known_range(world: World, gamma: float | None = None) -> Range | None:
    """The returns that an env without a model can pay, where its rewards are known."""
    if world.env is None:
        return None
    gamma = world.gamma if gamma is None else gamma
    base, steps = world.env.unwrapped, step_limit(world) or LONGEST_EPISODE
    if planner := env_planner(world):
        paid, steps = planner.feature_range * world.weights, planner.horizon
        least, most = paid.min(axis=0).sum(), paid.max(axis=0).sum()
    elif (
        type(base).__module__.startswith("gymnasium.envs.classic_control")
        and type(base).__name__ in _CLASSIC_REWARDS
        and "step" not in vars(base)
        and not getattr(base, "_sutton_barto_reward", False)
        and len(world.weights) == 1
        and all(_only_shows(w) or type(w).__name__ in _SAME_PAY for w in _wrappers(world))
    ):
        least, most = sorted(world.weights[0] * np.array(_step_rewards(base)))
    else:
        return None
    whole = steps if gamma == 1 else (1 - gamma**steps) / (1 - gamma)
    return Range(float(min(least, least * whole)), float(max(most, most * whole)))


def _step_rewards(base: Any) -> tuple[float, float]:
    least, most = _CLASSIC_REWARDS[type(base).__name__]
    if hasattr(base, "max_torque"):  # Pendulum also charges for speed and torque. It starts slowly.
        least -= 0.1 * max(base.max_speed, 1) ** 2 + 0.001 * base.max_torque**2 + 1e-5
    return least, most


def score_range(world: World) -> Range | None:
    """Holds the undiscounted total of every episode, where the model or the env shows one."""
    if world.model is None:
        beneath = finite_world_beneath(world)
        if beneath is None or not (steps := step_limit(world)):
            return known_range(world, 1.0)
        return _finite(total_range(replace(beneath.finite, time_limit=steps), beneath.weights))
    return _finite(total_range(world.model, world.weights))


def _finite(ends: tuple[float, float]) -> Range | None:
    return Range(*ends) if np.isfinite(ends).all() else None


def finite_world_beneath(world: World) -> World | None:
    env = _beneath_frame_stack(world)
    if env is None:
        return None
    beneath = open_world(env, gamma=world.gamma)
    if beneath.model is None:
        return None
    if beneath.feature_names == world.feature_names:
        return beneath.with_weights(world.weights)
    if world.reading.payment.source == "parts" and world.objective.weights_origin == "stated":
        return beneath
    # Without a model, a scalar reward is the only feature.
    return (
        beneath.with_weights(beneath.weights * world.weights[0])
        if len(world.weights) == 1
        else None
    )


def _beneath_frame_stack(world: World) -> gym.Env[Any, Any] | None:
    """The env under a frame stack, if nothing above it changes more than observations."""
    found = None
    for layer in _wrappers(world):
        if not _only_shows(layer):
            break
        if type(layer).__name__ in _STACKS:
            found = layer.env
    return found


def model_range(model: TabularModel, weights: Floats, gamma: float) -> Range:
    """Holds the return of every episode from every state, however early it is cut."""
    rewards = (model.feature_vectors @ weights)[model.feature_ids]
    return Range(-highest_return(model, -rewards, gamma), highest_return(model, rewards, gamma))


def loss_range(model: TabularModel, losses: Floats, gamma: float) -> Range:
    """The same for the negated sum of ``losses`` (S, A), which are 0 or more."""
    return Range(-highest_return(model, losses.ravel().repeat(np.diff(model.offsets)), gamma), 0.0)


def _only_shows(layer: gym.Env[Any, Any]) -> bool:
    if isinstance(layer, gym.ObservationWrapper):
        return type(layer).step is gym.ObservationWrapper.step and "step" not in vars(layer)
    return type(layer).__name__ in (*_STACKS, "NormalizeReward") or is_passive(layer)
