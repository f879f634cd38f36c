"""Resetting an env to a chosen start."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from vav_envs.control import atari, box2d
from vav_envs.control.generators import generators, reseed, seed_globals, state_of
from vav_envs.control.taps import results_of
from vav_envs.layers import Env, layers

if TYPE_CHECKING:
    from vav_envs.control.draws import Proposal


@dataclass(frozen=True)
class Start:
    seed: int | None
    """It settles every draw that is not given. With None, the env goes on as ``reset()`` does."""
    draws: tuple[float, ...] | None = None
    """The first draws of ``reset``, as shares of their ranges. With None they are not held."""
    proposal: "Proposal | None" = None
    """It chooses all further draws, those of ``step`` too."""
    seeds_globals: bool = True

    def reseeded(self, shift: int) -> "Start":
        """The same draws of ``reset``, with other luck."""
        assert self.seed is not None
        return Start(self.seed + shift, self.draws)


@dataclass(frozen=True)
class Begun:
    base_observation: Any = None
    """The first, beneath the wrappers."""
    draws: tuple[float, ...] | None = None
    """All that ``reset`` made, as shares of their ranges. None where they were not held."""
    rarity: float = 1.0
    """The share of ordinary starts whose draws lie as near the edges of their ranges."""
    has_more: bool = True
    """``reset`` drew from the seed too: by a law or from a generator that is not held."""
    holding: "Holding | None" = None
    """Where a proposal chooses the draws of the steps."""


def begin(env: Env, start: Start) -> tuple[Any, Any, Begun]:
    """The first observation and ``info``. Raises ``NoModelError`` if draws cannot be held."""
    base, holding = env.unwrapped, None
    if start.seed is not None:
        if start.seeds_globals:
            seed_globals(start.seed)
        box2d.renew(base)
        atari.end_game(env)
        reseed(env, start.seed)
    with results_of(base, "reset") as results:
        if start.draws is None and start.proposal is None:
            observation, info = env.reset(seed=start.seed)
        else:
            holding = Holding(env, start)
            observation, info = holding.reset()
    # Beneath a wrapper, reset may give the observation alone.
    inner = results[-1] if results else (observation, info)
    first = inner[0] if type(inner) is tuple and isinstance(inner[-1], dict) else inner
    if holding is None:
        return observation, info, Begun(first)
    kept = holding if start.proposal else None
    shares = tuple(holding.draws.shares)
    return observation, info, Begun(first, shares, holding.rarity, holding.has_more, kept)


class Holding:
    """The env draws from stand-ins during its ``reset`` and its ``step``, and only then."""

    def __init__(self, env: Env, start: Start) -> None:
        from vav_envs.control.draws import Draws, held  # These bring in scipy.

        assert start.seed is not None
        self.draws = Draws(start.seed, start.draws or (), start.proposal)
        self.rarity, self.has_more = 1.0, True
        self._env, self._chain, self._stand_ins = env, layers(env), held(self.draws)
        self._through_steps = start.proposal is not None
        names = {cls.__module__ for layer in self._chain for cls in type(layer).__mro__}
        self._modules = [vars(sys.modules[name]) for name in sorted(names) if name in sys.modules]

    def reset(self) -> Any:
        from vav_envs.control.draws import rarity

        env, generator = self._env, self._stand_ins[np.random.Generator]
        self._chain[-1].np_random = generator
        self._replace(lambda value: isinstance(value, np.random.Generator), generator)
        others = [each for each in generators(env).values() if each is not generator]
        before = list(map(state_of, others))
        try:
            result = self._call(env.reset)
            known = [generator, *others]
            is_new = any(all(g is not each for each in known) for g in generators(env).values())
            moved = before != list(map(state_of, others))
            self.has_more = self.draws.is_bypassed or is_new or moved
            self.rarity = rarity(self.draws.tails)
            return result
        finally:
            if not self._through_steps:
                self.release()

    def step(self, action: Any) -> Any:
        self.draws.step += 1
        return self._call(self._env.step, action)

    def release(self) -> None:
        """From now on the env holds ordinary generators."""
        from vav_envs.control.draws import release

        generator = self._stand_ins[np.random.Generator]
        release(generator)
        self._replace(lambda value: value is generator, self.draws.chance)

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        from vav_envs.control.takeover import taken_over

        with taken_over(self.draws, self._stand_ins, self._modules):
            return method(*arguments)

    def _replace(self, chosen: Callable[[Any], bool], generator: np.random.Generator) -> None:
        for own in map(vars, self._chain):
            own.update({name: generator for name, each in own.items() if chosen(each)})
