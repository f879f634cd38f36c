"""Making an env draw from stand-ins, during its ``reset`` and its ``step`` and only then."""

import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from vav_envs.control.draws import Draws, held, rarity, release
from vav_envs.control.generators import generators, homes, state_of
from vav_envs.control.luck import Luck
from vav_envs.control.takeover import taken_over
from vav_envs.control.taps import tapped
from vav_envs.layers import Env, layers

_KINDS = (np.random.Generator, np.random.RandomState, random.Random)
_NOW = threading.local()


@contextmanager
def ready_to_hold(env: Env) -> Iterator[dict[type, Any]]:
    """Taking over the global generators is slow, so do it once for many held episodes."""
    if hasattr(_NOW, "stand_ins"):
        yield _NOW.stand_ins
        return
    names = {kind.__module__ for layer in layers(env) for kind in type(layer).__mro__}
    modules = [vars(sys.modules[name]) for name in sorted(names) if name in sys.modules]
    _NOW.stand_ins = {}
    try:
        with taken_over(_NOW.stand_ins, modules):
            yield _NOW.stand_ins
    finally:
        del _NOW.stand_ins


def lucky_reset(env: Env, luck: Luck) -> tuple[Any, "HeldEpisode"]:
    """What ``reset`` returns, and the hold on the draws of the steps to come."""
    episode = HeldEpisode(env, luck)
    return _call(env, episode.stand_ins, env.reset), episode


def held_reset(
    env: Env, seed: int, shares: tuple[float, ...]
) -> tuple[Any, tuple[float, ...], float, bool]:
    """What ``reset`` returns, its draws, their rarity, and whether it drew otherwise too."""
    draws = Draws(seed, shares)
    stand_ins, chain = held(draws), layers(env)
    chain[-1].np_random = generator = stand_ins[np.random.Generator]

    def swap(chosen: Callable[[Any], bool], new: np.random.Generator) -> None:
        for own in map(vars, chain):
            own.update({name: new for name, each in own.items() if chosen(each)})

    swap(lambda value: isinstance(value, np.random.Generator), generator)
    others = [each for each in generators(env).values() if each is not generator]
    before = list(map(state_of, others))
    try:
        result = _call(env, stand_ins, env.reset)
        known = [generator, *others]
        is_new = any(all(g is not each for each in known) for g in generators(env).values())
        has_more = draws.is_bypassed or is_new or before != list(map(state_of, others))
        return result, tuple(draws.shares), rarity(draws.tails), has_more
    finally:
        release(generator)
        swap(lambda value: value is generator, draws.chance)


class HeldEpisode:
    """Until it is released, stand-ins lie where the env keeps its generators."""

    def __init__(self, env: Env, luck: Luck) -> None:
        self.luck, self.stand_ins = luck, luck.stand_ins()
        self._env, self._undo = env, ExitStack()
        env.unwrapped.np_random = luck.chance
        self.stand_ins[np.random.Generator].episode = self
        for path, owner, key in list(homes(env)):
            # The takeover has the spaces, which all copies of an env may share.
            if not isinstance(owner, tuple) and not path.endswith("_space._np_random"):
                self._undo.callback(owner.__setitem__, key, owner[key])
                owner[key] = next(self.stand_ins[k] for k in _KINDS if isinstance(owner[key], k))

    def step(self, action: Any, step: Callable[[Any], Any] | None = None) -> Any:
        self.luck.next_step()
        return _call(self._env, self.stand_ins, step or self._env.step, action)

    def follow(self) -> None:
        """Hold the steps that anyone takes, until the episode ends or the env is reset."""

        def step(real: Callable[[Any], Any], action: Any) -> Any:
            if any((result := self.step(action, real))[2:4]):
                self.release()
            return result

        def reset(real: Callable[..., Any], **options: Any) -> Any:
            self.release()
            return real(**options)

        self._undo.enter_context(tapped(self._env, "step", step))
        self._undo.enter_context(tapped(self._env, "reset", reset))

    def release(self) -> None:
        """From now on the env holds ordinary generators, even those that it made meanwhile."""
        self._undo.close()
        generator, plain = self.stand_ins[np.random.Generator], self.stand_ins[random.Random]
        for _, owner, key in list(homes(self._env)):
            if owner[key] is generator and not isinstance(owner, tuple):
                owner[key] = self.luck.chance
        for own in map(vars, layers(self._env)):
            made = [name for name, each in own.items() if type(each) is type(plain)]
            own.update({name: random.Random(self.luck.chance.random()) for name in made})
        release(generator)


def _call(env: Env, stand_ins: dict[type, Any], method: Callable[..., Any], *arguments: Any) -> Any:
    if (now := getattr(_NOW, "stand_ins", None)) is None:
        with ready_to_hold(env):
            return _call(env, stand_ins, method, *arguments)
    now.update(stand_ins)
    try:
        return method(*arguments)
    finally:
        now.clear()
