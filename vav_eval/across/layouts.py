"""The worlds of an env that draws a layout at each reset, and offers no family of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np

from vav_envs.control.borrowing import borrowed
from vav_envs.control.episode import at_random, moments
from vav_envs.control.generators import global_states, reseed, seed_globals, state_of
from vav_envs.control.starts import Start, begin, held_start
from vav_envs.errors import InputError, NoModelError
from vav_envs.layers import Env, broken_env, env_name, layers
from vav_envs.reading.reader import read_env
from vav_envs.retraining import draws_of, nearby
from vav_envs.tabular.following import observation_key

_TRIED_SEEDS = range(1, 9)
_STEPS, _BLOCKS = 100, 32


class OneLayout(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Every episode begins as ``reset(seed=layout_seed)`` does. Its steps are as random as ever."""

    def __init__(
        self,
        env: Env,
        layout_seed: int,
        seeds_shared: bool = False,
        draws: tuple[float, ...] | None = None,
    ) -> None:
        gym.utils.RecordConstructorArgs.__init__(
            self, layout_seed=layout_seed, seeds_shared=seeds_shared, draws=draws
        )
        gym.Wrapper.__init__(self, env)
        self.layout_start, self._seeds_shared = Start(layout_seed, draws), seeds_shared

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        base = self.unwrapped
        is_read = type(base.np_random) is not np.random.Generator  # Its draws are taken over.
        luck = base.np_random if seed is None else np.random.default_rng(seed)
        if self.layout_start.draws is None:
            start = self.env.reset(seed=self.layout_start.seed, options=options)
        else:
            start, _ = held_start(self.env, self.layout_start)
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
    with borrowed(env, disturb=True):
        starts = [[_start(env, seed, luck) for luck in (0, 1)] for seed in _TRIED_SEEDS]
        seeds_shared = any(any(moved) for (_, moved), _ in starts)
        layout = partial(OneLayout, env, seeds_shared=seeds_shared)
        is_settled = all(
            one == other and all(a == b for a, b in zip(left, also_left, strict=True) if a and b)
            for (one, left), (other, also_left) in starts
        )
        # A cursor or a curriculum may show only in the steps, and only after other episodes.
        passes = ([episode_of(layout(seed)) for seed in _TRIED_SEEDS] for _ in range(2))
        if not is_settled or next(passes) != next(passes):
            raise InputError(
                f"{env_name(env)} is not the same whenever it is reset with the same seed, so a "
                "seed names no world of it. If it goes through levels in turn, give a list with "
                "an env for each. Otherwise call super().reset(seed=seed) and draw from "
                "self.np_random, or give a function that makes the world of a seed."
            )
    space = env.unwrapped.observation_space
    is_real = isinstance(space, gym.spaces.Box) and np.issubdtype(space.dtype, np.floating)
    if is_real and not read_env(layout(0)).model:
        return partial(_Unread, env, seeds_shared=seeds_shared)
    return layout


def episode_of(env: Env) -> list[tuple[bytes, str]]:
    """What a borrowed env shows and pays, from one seed and one list of actions."""
    steps = moments(env, at_random(env), Start(0), _STEPS)
    return [(observation_key(now.observation), repr(now.rewards[-1:])) for now in steps]


def near_layout(layout: Env, rng: np.random.Generator) -> Callable[[], Env] | None:
    """What makes a world whose reset draws nearly the same. None if its draws cannot be held."""
    assert isinstance(layout, OneLayout)
    env, start = layout.env, layout.layout_start
    with borrowed(env, disturb=True):
        draws = draws_of(env, start)
    if not draws or start.seed is None:
        return None
    return partial(type(layout), env, start.seed, layout._seeds_shared, nearby(draws, rng))


def look_alike(layout: Env | None) -> Env | None:
    """A world that starts with the same observation, and has other draws where that allows."""
    if not isinstance(layout, OneLayout):
        return None
    env, seed = layout.env, layout.layout_start.seed
    assert seed is not None
    with borrowed(env, disturb=True):
        shown, _, begun = begin(env, Start(seed, ()))
        key, draws = observation_key(shown), np.array(begun.draws)
        for block in filter(len, np.array_split(np.arange(len(draws)), _BLOCKS)):
            other = draws.copy()
            other[block] = (other[block] + 0.5) % 1
            if observation_key(begin(env, Start(seed, tuple(other.tolist())))[0]) == key:
                draws = other
    changed = tuple(draws.tolist())
    return None if changed == begun.draws else OneLayout(env, seed, draws=changed)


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
