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
    for path, owner, key in homes(env):
        found.setdefault(id(owner[key]), (path, owner[key]))
    return dict(found.values())


def homes(env: Env) -> Iterator[tuple[str, Any, Any]]:
    """Each place that holds one: its path, the list or dict, and the key."""
    for layer in reversed(layers(env)):
        own = vars(layer)
        for name in sorted(name for name, value in own.items() if type(value) not in _PLAIN):
            yield from _within(f"{type(layer).__name__}.{name}", own, name, _DEPTH)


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


def _within(path: str, owner: Any, key: Any, depth: int) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(value := owner[key], _KINDS):
        is_stand_in = isinstance(value, random.Random) and "source" in vars(value)
        if not (is_stand_in or isinstance(value, random.SystemRandom) or value in (PYTHON, NUMPY)):
            yield path, owner, key
    elif depth and not isinstance(value, _CLOSED):
        is_list = isinstance(value, (list, tuple))
        parts = value if is_list or isinstance(value, dict) else getattr(value, "__dict__", {})
        keys = range(min(len(parts), _WIDTH)) if is_list else parts
        for part in list(keys) if len(keys) <= _WIDTH else ():
            if type(parts[part]) not in _PLAIN:
                yield from _within(f"{path}.{part}", parts, part, depth - 1)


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
