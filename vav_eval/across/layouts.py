"""The worlds of an env that draws a layout at each reset, and offers no family of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from vav_envs.control.borrowing import borrowed
from vav_envs.control.generators import global_states, reseed, seed_globals, state_of
from vav_envs.errors import InputError, NoModelError
from vav_envs.layers import Env, broken_env, env_name, layers
from vav_envs.reading.reader import read_env
from vav_envs.tabular.following import observation_key

_TRIED_SEEDS = range(1, 9)


class OneLayout(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Every episode begins as ``reset(seed=layout_seed)`` does. Its steps are as random as ever."""

    def __init__(self, env: Env, layout_seed: int, seeds_shared: bool = False) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, layout_seed=layout_seed, seeds_shared=seeds_shared
        )
        gym.Wrapper.__init__(self, env)
        self._layout_seed, self._seeds_shared = layout_seed, seeds_shared

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        base = self.unwrapped
        is_read = type(base.np_random) is not np.random.Generator  # Its draws are taken over.
        luck = base.np_random if seed is None else np.random.default_rng(seed)
        start = self.env.reset(seed=self._layout_seed, options=options)
        # Whatever the layout's seed went into would give the same draws in every episode.
        if seed is not None and not is_read:
            reseed(self.env, seed)
            if self._seeds_shared:
                base.action_space.seed(seed + 1)
                seed_globals(seed)
        for held in map(vars, layers(self.env)):
            held |= {name: luck for name in held if type(held[name]) is np.random.Generator}
        base.np_random = luck
        return start


class _Unread(OneLayout):
    """From one start, a continuous env is found to have no model only at the limit on states."""

    def tabular_model(self) -> NoReturn:
        raise NoModelError("Its observations are real numbers, and a first layout had no model.")


def layouts_of(env: Env) -> Callable[[int], Env]:
    """From a seed to its world. Raises ``InputError`` if a seed does not settle the layout."""
    seeds_shared = False
    with borrowed(env, disturb=True):
        for seed in _TRIED_SEEDS:
            (one, left), (other, also_left) = (_start(env, seed, luck) for luck in (0, 1))
            if one != other or any(
                a and b and a != b for a, b in zip(left, also_left, strict=True)
            ):
                raise InputError(
                    f"{env_name(env)} does not start in the same way whenever it is reset with the "
                    "same seed, so a seed names no world of it. Call super().reset(seed=seed) and "
                    "draw from self.np_random, or give a function that makes the world of a seed."
                )
            seeds_shared |= any(left)
    layout = partial(OneLayout, env, seeds_shared=seeds_shared)
    space = env.unwrapped.observation_space
    is_real = isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating)
    if is_real and not read_env(layout(0)).model:
        return partial(_Unread, env, seeds_shared=seeds_shared)
    return layout


def _start(env: Env, seed: int, luck: int) -> tuple[bytes, list[Any]]:
    """The first observation, and the state of each shared generator that the reset moved."""

    def shared() -> list[Any]:
        return [*global_states(), state_of(env.unwrapped.action_space.np_random)]

    seed_globals(luck)
    env.unwrapped.action_space.seed(2**31 + luck)
    before = shared()
    try:
        observation, _ = env.reset(seed=seed)
    except (Exception, SystemExit) as error:  # The user's code may raise anything.
        raise broken_env(env, error) from error
    moved = [old != new and new for old, new in zip(before, shared(), strict=True)]
    return observation_key(observation), moved
