"""Plain names for actions and for the numbers of an observation, where the env is well known."""

from contextlib import suppress
from typing import Any

import gymnasium as gym

from vav_envs.layers import Env, active_wrappers, keeps_actions
from vav_eval.world import World

_ACTIONS = {
    "AcrobotEnv": "torque -1, no torque, torque +1",
    "CartPoleEnv": "push left, push right",
    "LunarLander": "no engine, left engine, main engine, right engine",
    "MountainCarEnv": "push left, no push, push right",
}
_OBSERVATIONS = {
    "AcrobotEnv": "cos θ1, sin θ1, cos θ2, sin θ2, spin 1, spin 2",
    "CartPoleEnv": "position, velocity, pole angle, pole spin",
    "Continuous_MountainCarEnv": "position, velocity",
    "LunarLander": "x, y, x velocity, y velocity, angle, spin, left leg down, right leg down",
    "MountainCarEnv": "position, velocity",
    "PendulumEnv": "cos θ, sin θ, spin",
}


def action_names(world: World) -> dict[int, str]:
    """By action. Empty where they have no names but their numbers."""
    if model := world.model:
        return dict(enumerate(model.action_names, model.first_action))
    env, space = world.env, world.action_space
    if env is None or not isinstance(space, gym.spaces.Discrete):
        return {}
    base: Any = env.unwrapped
    names = getattr(base, "action_names", None) or _known(env, _ACTIONS)
    with suppress(AttributeError):  # Atari's.
        names = names or base.get_action_meanings()
    with suppress(AttributeError):  # HighwayEnv's.
        names = names or [base.action_type.actions[index] for index in range(space.n)]
    kept = all(map(keeps_actions, active_wrappers(env)))
    fits = kept and isinstance(names, list | tuple) and len(names) == space.n
    return dict(enumerate(map(str, names), int(space.start))) if fits else {}


def observation_names(world: World) -> dict[str, str]:
    """Such as ``{"observation[0]": "position"}``."""
    env = world.env
    if env is None or any(not _keeps_observations(each) for each in active_wrappers(env)):
        return {}
    return {f"observation[{i}]": name for i, name in enumerate(_known(env, _OBSERVATIONS))}


def _keeps_observations(wrapper: Any) -> bool:
    same = wrapper.observation_space == wrapper.env.observation_space
    return same and keeps_actions(wrapper) and not isinstance(wrapper, gym.ObservationWrapper)


def _known(env: Env, table: dict[str, str]) -> list[str]:
    kind = type(env.unwrapped)
    names = table.get(kind.__name__) if kind.__module__.startswith("gymnasium.") else None
    return names.split(", ") if names else []
