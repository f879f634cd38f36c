"""Resetting an env to a chosen start."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from vav_envs.control import box2d
from vav_envs.control.draws import Point, held, rarity, release
from vav_envs.control.generators import generators, reseed, state_of
from vav_envs.control.takeover import taken_over
from vav_envs.layers import Env, layers


@dataclass(frozen=True)
class Begun:
    observation: Any
    base_observation: Any
    """Beneath the wrappers."""
    draws: tuple[float, ...] | None = None
    """All that ``reset`` made, as shares of their ranges. None where they were not held."""
    rarity: float = 1.0
    """The share of ordinary starts whose draws lie as near the edges of their ranges."""
    has_more: bool = True
    """``reset`` drew from the seed too: by a law or from a generator that is not held."""


def begin(env: Env, seed: int, draws: Sequence[float] | None) -> Begun:
    """Reset with these draws, or with None as ``reset(seed=seed)`` does.

    The seed settles all later draws, but for those from the global generators. Afterwards the env
    holds ordinary generators. Raises ``NoModelError`` if the draws cannot be held.
    """
    _renew_physics(env.unwrapped)
    reseed(env, seed)
    with _base_observations(env) as seen:
        if draws is None:
            observation = env.reset(seed=seed)[0]
            return Begun(observation, seen[-1] if seen else observation)
        point = Point(seed, draws)
        observation, has_more = _reset_at(env, point)
    base = seen[-1] if seen else observation
    return Begun(observation, base, tuple(point.used), rarity(point.tails), has_more)


def _renew_physics(base: Env) -> None:
    """A Box2D world orders its contacts by what it once held, so an episode needs a new one."""
    new: dict[int, Any] = {}
    emptied = box2d.between_episodes(base, new)
    vars(base).update({k: new[id(v)] for k, v in vars(base).items() if id(v) in new} | emptied)


def _reset_at(env: Env, point: Point) -> tuple[Any, bool]:
    chain, stand_ins = layers(env), held(point)
    generator = stand_ins[np.random.Generator]
    chain[-1].np_random = generator
    _replace(chain, lambda value: isinstance(value, np.random.Generator), generator)
    names = {cls.__module__ for layer in chain for cls in type(layer).__mro__}
    modules = [vars(sys.modules[name]) for name in sorted(names) if name in sys.modules]
    others = [each for each in generators(env).values() if each is not generator]
    before = list(map(state_of, others))
    try:
        with taken_over(point, stand_ins, modules):
            observation = env.reset()[0]
        known = [generator, *others]
        is_new = any(all(g is not each for each in known) for g in generators(env).values())
        return observation, point.is_bypassed or is_new or before != list(map(state_of, others))
    finally:
        release(generator)
        _replace(chain, lambda value: value is generator, point.chance)


def _replace(chain: list[Env], chosen: Any, generator: np.random.Generator) -> None:
    for layer in chain:
        vars(layer).update({name: generator for name, each in vars(layer).items() if chosen(each)})


@contextmanager
def _base_observations(env: Env) -> Iterator[list[Any]]:
    base, seen = env.unwrapped, []
    own, real = vars(base).get("reset"), base.reset

    def reset(*args: Any, **kwargs: Any) -> Any:  # Gymnasium's checker knows these names.
        result = real(*args, **kwargs)
        seen.append(result[0])
        return result

    vars(base)["reset"] = reset
    try:
        yield seen
    finally:
        del vars(base)["reset"]
        vars(base).update({} if own is None else {"reset": own})
