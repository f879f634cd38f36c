"""Using an env that may be in the middle of someone's episode, and handing it back unchanged.

A copy of the env will not do: a function given to a wrapper often refers to the original, and a
copy of an ``EzPickle`` env forgets what was changed since it was made. So each layer keeps its
identity, and works on a copy of its attributes for a while.
"""

import io
import pickle
import random
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle

from vav_envs.errors import NoModelError
from vav_envs.grid.layout import GridLayout
from vav_envs.layers import Env, is_passive, is_recorder, layers

_SHARED = (EnvSpec, GridLayout, ModuleType, io.IOBase)
_DISPLAY = re.compile("window|screen|viewer|render|clock|font|surf|img|image|sprite|figure")


@contextmanager
def borrowed(env: Env, *, time_limit: bool = True, seed: int = 0) -> Iterator[Env]:
    """Step ``env`` freely. Afterwards it and the global random generators are as they were.

    Meanwhile its recorders, such as ``Monitor``, see nothing, and it opens no window. The global
    generators start from ``seed``, since many envs draw from those. Do not close it. Raises
    ``NoModelError`` on entry if its state cannot be copied.
    """
    chain = layers(env)
    skipped = is_recorder if time_limit else is_passive
    memo: dict[int, Any] = {id(layer): layer for layer in chain}
    with _global_randomness(seed):
        originals = [layer.__dict__ for layer in chain]
        copies = [_bypassing(layer) if skipped(layer) else _copied(layer, memo) for layer in chain]
        if copies[-1].get("render_mode") == "human":
            copies[-1]["render_mode"] = None
        try:
            for layer, attributes in zip(chain, copies, strict=True):
                layer.__dict__ = attributes
            yield env
        finally:
            for layer, attributes in zip(chain, originals, strict=True):
                layer.__dict__ = attributes


@contextmanager
def _global_randomness(seed: int) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        # Unlike streams for unlike generators, though they share an algorithm.
        seeds = np.random.SeedSequence(seed).generate_state(3).tolist()
        random.seed(seeds[0])
        np.random.seed(seeds[1])  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seeds[2])
        yield


def _bypassing(wrapper: Any) -> dict[str, Any]:
    inner = wrapper.env
    return {
        **vars(wrapper),
        "step": lambda action: inner.step(action),
        "reset": lambda **arguments: inner.reset(**arguments),
        "render": lambda: inner.render(),
    }


def _copied(layer: Env, memo: dict[int, Any]) -> dict[str, Any]:
    attributes = {}
    for name, value in vars(layer).items():
        try:
            attributes[name] = _copy(name, value, memo)
        except Exception as error:  # Anything can go wrong in another library's objects.
            if _DISPLAY.search(name.lower()):
                attributes[name] = value
            elif isinstance(layer, EzPickle) and not isinstance(layer, gym.Wrapper):
                return {**vars(deepcopy(layer)), "spec": layer.spec}
            else:
                raise NoModelError(
                    f"{type(layer).__name__}.{name} cannot be copied ({error}), so the env cannot "
                    "be examined without disturbing it."
                ) from None
    return attributes


def _copy(name: str, value: Any, memo: dict[int, Any]) -> Any:
    library = type(value).__module__.partition(".")[0]
    if library == "multiprocessing":
        # A copy of a pipe would close the original's when it is collected.
        raise TypeError("it belongs to another process")
    if library in ("pygame", "_thread") or isinstance(value, _SHARED):
        return value
    if name == "P":
        with suppress(Exception):  # This is only the quick way, for a large table.
            return pickle.loads(pickle.dumps(value))
    return deepcopy(value, memo)
