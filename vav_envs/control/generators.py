"""The global generators and those that an env keeps: finding, seeding and comparing them."""

import random
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from vav_envs.control.threads import NUMPY, PYTHON, others_apart
from vav_envs.layers import Env, layers

_KINDS = (np.random.Generator, np.random.RandomState, random.Random)
_PLAIN = {bool, int, float, str, type(None), np.ndarray, np.float64, np.int64, FunctionType}
_CLOSED = (gym.Env, EnvSpec, ModuleType, partial, type)
_DEPTH, _WIDTH = 2, 64


def generators(env: Env) -> dict[str, Any]:
    """Each once, under a path that is the same in any process. The base env's come first."""
    found: dict[int, tuple[str, Any]] = {}
    for layer in reversed(layers(env)):
        own = vars(layer)
        for name in sorted(name for name, value in own.items() if type(value) not in _PLAIN):
            for path, each in _within(f"{type(layer).__name__}.{name}", own[name], _DEPTH):
                found.setdefault(id(each), (path, each))
    return dict(found.values())


def reseed(env: Env, seed: int) -> None:
    """In place, so that whatever shares one of them goes on sharing it."""
    for path, generator in generators(env).items():
        own = [seed, zlib.crc32(path.encode())]
        if isinstance(generator, random.Random):
            generator.seed(repr(own))
        else:
            bits = _bits(generator)
            bits.state = type(bits)(own).state
            if isinstance(generator, np.random.RandomState):
                generator.set_state({**bits.state, "has_gauss": 0, "gauss": 0.0})


def seed_globals(seed: int) -> None:
    """Seed the global generators of Python, numpy and torch. ``borrowed`` puts them back."""
    # Unlike streams for unlike generators, though they share an algorithm.
    seeds = np.random.SeedSequence(seed).generate_state(3).tolist()
    random.seed(seeds[0])
    np.random.seed(seeds[1])  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seeds[2])


@contextmanager
def global_randomness(seed: int) -> Iterator[None]:
    """Meanwhile the global generators are seeded. Afterwards only other threads have moved them."""
    with others_apart(), ExitStack() as stack:
        for get, put in global_generators():
            stack.callback(put, get())
        seed_globals(seed)
        yield


def own_states(env: Env) -> list[Any]:
    """Equal before and after, if it drew nothing from a generator that ``reseed`` reaches."""
    return [state_of(generator) for generator in generators(env).values()]


def global_states() -> list[Any]:
    return [_plain(get()) for get, _ in global_generators()]


def global_generators() -> list[tuple[Callable[[], Any], Callable[[Any], Any]]]:
    """How to get and set the state of Python's, of numpy's and, if it is loaded, of torch's."""
    found: list[Any] = [(PYTHON.getstate, PYTHON.setstate), (NUMPY.get_state, NUMPY.set_state)]
    if torch := sys.modules.get("torch"):
        found.append((torch.default_generator.get_state, torch.default_generator.set_state))
    return found


def _within(path: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
    if isinstance(value, _KINDS):
        if not isinstance(value, random.SystemRandom) and value not in (PYTHON, NUMPY):
            yield path, value
    elif depth and not isinstance(value, _CLOSED):
        parts = dict(enumerate(value[:_WIDTH])) if isinstance(value, (list, tuple)) else value
        parts = parts if isinstance(parts, dict) else getattr(value, "__dict__", {})
        for key, part in list(parts.items()) if len(parts) <= _WIDTH else ():
            if type(part) not in _PLAIN:
                yield from _within(f"{path}.{key}", part, depth - 1)


def _bits(generator: Any) -> Any:
    return generator._bit_generator


def state_of(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return generator.getstate()
    return _plain(_bits(generator).state)


def _plain(state: Any) -> Any:
    if isinstance(state, dict) or (isinstance(state, tuple) and isinstance(state[0], str)):
        return [_plain(part) for part in (state.values() if isinstance(state, dict) else state)]
    return np.asarray(state).tobytes() if hasattr(state, "shape") else state
