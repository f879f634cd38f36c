"""From whatever a user gives as an env to a ``World``."""

import os
from dataclasses import replace
from typing import Any

import gymnasium as gym

from vav_envs.errors import InputError, within_memory
from vav_envs.layers import broken_env, env_name
from vav_envs.making import make_env
from vav_envs.reading.reader import read_env
from vav_envs.reading.reading import Reading
from vav_envs.tabular.model import TabularModel
from vav_envs.weights import Weights
from vav_eval.polytope.polytope import Polytope
from vav_eval.world.differences import differing
from vav_eval.world.settling import settle
from vav_eval.world.vector_env import as_single_env, envs_within
from vav_eval.world.warnings import gamma_warnings, reward_warnings
from vav_eval.world.world import World


def open_world(env: Any, weights: Weights | None = None, gamma: float | None = None) -> World:
    """Read an env, an id, a map file or a model, and settle the tester's objective."""
    if isinstance(env, World):
        if weights is None and gamma is None:
            return env
        reading, objective = settle(env.name, env.reading, weights, gamma, env.objective)
        world = replace(env, reading=reading, objective=objective)
    elif isinstance(env, TabularModel):
        world = World(
            env.name,
            *settle(env.name, Reading.of_model(env), weights, gamma),
            gym.spaces.Discrete(env.n_states) if env.observations is None else None,
            gym.spaces.Discrete(env.n_actions, start=env.first_action),
        )
    else:
        given, env = env, as_env(env)
        name = env_name(env)
        try:
            settled = settle(name, read_env(env), weights, gamma)
        except SystemExit as error:
            raise broken_env(env, error) from error
        world = World(name, *settled, env.observation_space, env.action_space, env)
        world = replace(world, differing=differing(envs_in(given)))
    warnings = (*reward_warnings(world, world.reading.payment), *gamma_warnings(world))
    return replace(world, warnings=warnings)


@within_memory()
def aligned_polytope(
    env: Any, *, weights: Weights | None = None, gamma: float | None = None
) -> Polytope:
    """The rewards whose optimal actions in a finite env are all the tester's too.

    The arguments are those of ``verify``.
    """
    return open_world(env, weights, gamma).polytope


def envs_in(env: Any) -> list[gym.Env[Any, Any]]:
    """Those of a vector env, or copies of them, as far as they can be had."""
    if isinstance(env, gym.vector.VectorEnv):
        return envs_within(env.unwrapped)
    if hasattr(env, "env_method"):
        from vav_eval.world.vec_env import inner_envs

        return inner_envs(env)
    return []


def as_env(env: Any) -> gym.Env[Any, Any]:
    if isinstance(env, gym.Env):
        return env
    if isinstance(env, str | os.PathLike):
        return make_env(env)
    ancestors = {(cls.__module__.partition(".")[0], cls.__name__) for cls in type(env).__mro__}
    if ("stable_baselines3", "VecEnv") in ancestors:
        from vav_eval.world.vec_env import as_gym_env

        return as_gym_env(env)
    if isinstance(env, gym.vector.VectorEnv):
        return as_single_env(env)
    if ("gym", "Env") in ancestors:
        advice = "It is an env of the old gym: convert it with Shimmy."
    elif isinstance(env, type):
        advice = f"Call it to make one: {env.__name__}()."
    else:
        advice = "If it is the agent, that comes first." if hasattr(env, "predict") else ""
    raise InputError(
        "The env must be a Gymnasium env, an id, a map file, a vector env or a finite model, "
        f"not {type(env).__name__}. {advice}".rstrip()
    )
