"""What an env or an agent holds, which tells whether its episodes can be played apart."""

import gc
import itertools
import logging
import random
import sys
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from vav_envs.layers import Env, layers

_LIBRARIES = sys.stdlib_module_names | {
    *("Box2D", "gymnasium", "minigrid", "mujoco", "numpy", "pygame", "scipy", "torch"),
    *("sb3_contrib", "stable_baselines3", "vav_agents", "vav_envs", "vav_eval"),
}
_PLAIN = (int, float, complex, str, bytes, np.generic, type(None))


def is_library_code(root: Any) -> bool:
    """Nothing in it is the user's own class or function, which might keep state anywhere."""
    return not any(
        _is_foreign(value if isinstance(value, type | FunctionType) else type(value))
        for value in _contents(root)
    )


def looks_into(root: Any, env: Env) -> bool:
    """It holds a layer of the env, or a part that can move."""
    parts = vars(env.unwrapped).values()
    moving = [part for part in parts if isinstance(part, np.ndarray | list | dict | set)]
    wanted = {id(each) for each in (*layers(env), *moving)}
    return any(id(value) in wanted for value in _contents(root))


@dataclass(frozen=True)
class Fingerprint:
    digest: bytes
    unseeded: dict[int, str]
    """The states of generators that the system seeded. One that is made anew carries nothing."""

    def is_unchanged_in(self, later: "Fingerprint") -> bool:
        kept = self.unseeded.keys() & later.unseeded.keys()
        same = all(self.unseeded[key] == later.unseeded[key] for key in kept)
        return same and self.digest == later.digest


def fingerprint(root: Any) -> Fingerprint:
    """Of all the state that Python can see in it, and in the globals that it names."""
    digest, torch = blake2b(), sys.modules.get("torch")
    unseeded: dict[Any, Any] = {}
    for value in _contents(root):
        if torch and isinstance(value, torch.Tensor):
            value = value.detach().cpu().double().numpy()
        if isinstance(value, np.random.Generator):
            entropy = getattr(value.bit_generator.seed_seq, "entropy", None)
            value = repr(value.bit_generator.state)
            if isinstance(entropy, int) and entropy >= 2**64:
                unseeded[entropy] = unseeded.get(entropy, "") + value
                continue
        if isinstance(value, np.ndarray) and value.dtype != object:
            digest.update(value.tobytes())
        elif isinstance(value, (*_PLAIN, bytearray, itertools.count)):
            digest.update(repr(value).encode(errors="replace"))
        elif isinstance(value, list | dict | set | deque):
            digest.update(b"[%d" % len(value))
    return Fingerprint(digest.digest(), unseeded)


def _contents(root: Any) -> Iterator[Any]:
    met: dict[int, Any] = {}
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if isinstance(value, _PLAIN):
            yield value
        elif id(value) not in met:
            met[id(value)] = value
            yield value
            waiting.extend(_within(value))


def _within(value: Any) -> list[Any]:
    kind = type(value)
    if isinstance(value, ModuleType | logging.Logger | CodeType) or _is_scratch(kind):
        return []
    if isinstance(value, FunctionType):
        named = _globals_of(value) if _is_foreign(value) else []
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value), *named]
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if _is_foreign(value) else []
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, np.ndarray):
        return value.ravel().tolist() if value.dtype == object else []
    if isinstance(value, np.random.Generator):
        return []
    if isinstance(value, np.random.RandomState):
        return [value.get_state()]
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return [value.getstate()]
    if kind is dict:
        return [*value, *value.values()]
    getattr(value, "__dict__", None)  # Python makes it only when it is first asked for.
    return [kind, *gc.get_referents(value)]


def _globals_of(function: FunctionType) -> list[Any]:
    codes, names = [function.__code__], list[str]()
    for code in codes:
        names += code.co_names
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    found = [function.__globals__.get(name) for name in names]
    modules = [vars(each) for each in found if isinstance(each, ModuleType) and _is_foreign(each)]
    return found + [module.get(name) for module in modules for name in names]


def _is_foreign(code: Any) -> bool:
    if isinstance(code, FunctionType):
        home = code.__globals__.get("__name__")
    elif isinstance(code, ModuleType):
        home = code.__name__
    else:
        home = getattr(code, "__module__", "builtins")  # SWIG's types name none.
    return str(home).partition(".")[0] not in _LIBRARIES


def _is_scratch(kind: type) -> bool:
    """SB3's distributions keep the last answer, which no later one depends on."""
    return str(getattr(kind, "__module__", "")).endswith(
        ("baselines3.common.distributions", "sb3_contrib.common.maskable.distributions")
    )
