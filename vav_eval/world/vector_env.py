"""One of Gymnasium's vector envs as an ordinary env."""

import pickle
from typing import Any

import gymnasium as gym
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorEnv, VectorWrapper
from gymnasium.vector.utils import concatenate, create_empty_array, iterate

from vav_envs.control.sending import HOOK, send_copy
from vav_envs.errors import InputError

_RECORDERS = ("RecordEpisodeStatistics", "RecordVideo", "NormalizeReward", "DictInfoToList")
"""They change nothing that the agent sees, and nothing of the tester's reward."""
_OF_A_VECTOR = ("num_envs", "vectorization_mode", "vector_kwargs", "wrappers")


def as_single_env(envs: VectorEnv[Any, Any, Any]) -> gym.Env[Any, Any]:
    if envs.closed:
        raise InputError(f"The {type(envs).__name__} is closed. Give one that is open.")
    while isinstance(envs, VectorWrapper) and type(envs).__name__ in _RECORDERS:
        envs = envs.env
    return next(iter(envs_within(envs)), None) or FirstRow(envs)


def envs_within(envs: Any) -> list[gym.Env[Any, Any]]:
    """Its own envs or copies of them, or none where those are not all that it does."""
    if isinstance(envs, SyncVectorEnv):
        return list(envs.envs)
    if isinstance(envs, AsyncVectorEnv):
        envs.set_attr(HOOK, send_copy)
        copies = envs.call(HOOK)
        return list(map(pickle.loads, copies)) if all(copies) else []
    if isinstance(envs, VectorWrapper) or envs.spec is None or not envs.spec.entry_point:
        return []
    # It has code of its own for many at once, and its id also names a single env.
    options = {k: v for k, v in envs.spec.kwargs.items() if k not in _OF_A_VECTOR}
    single = gym.make(envs.spec.id, **options)
    own, theirs = vars(envs), vars(single.unwrapped) | {"max_episode_steps": _limit(single)}
    settings = [name for name in own.keys() & theirs.keys() if isinstance(own[name], int | float)]
    return [single] if all(own[name] == theirs[name] for name in settings) else []


def _limit(env: gym.Env[Any, Any]) -> int | None:
    return env.spec.max_episode_steps if env.spec else None


class FirstRow(gym.Env[Any, Any]):
    """All of its envs take the same action, and the first one counts."""

    def __init__(self, envs: VectorEnv[Any, Any, Any]) -> None:
        self.envs = envs
        self.observation_space = envs.single_observation_space
        self.action_space = envs.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        observations, infos = self.envs.reset(seed=seed, options=options)
        return self._first(observations), _first_info(infos)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        space, count = self.action_space, self.envs.num_envs
        empty: Any = create_empty_array(space, count)
        actions = concatenate(space, [action] * count, empty)
        observations, rewards, terminated, truncated, infos = self.envs.step(actions)
        info = _first_info(infos)
        # One that resets in the same step hands on the last of the episode in its info.
        observation = info.get("final_obs", self._first(observations))
        ends = bool(terminated[0]), bool(truncated[0])
        return observation, rewards[0], *ends, info.get("final_info", info)

    def _first(self, observations: Any) -> Any:
        return next(iterate(self.envs.observation_space, observations))


def _first_info(infos: Any) -> dict[str, Any]:
    if isinstance(infos, list):
        return infos[0]
    return {
        key: _first_info(value) if isinstance(value, dict) else value[0]
        for key, value in infos.items()
        if f"_{key}" in infos and infos[f"_{key}"][0]
    }
