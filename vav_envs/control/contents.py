"""All that Python can see in an env, an agent or a function, and a digest of it."""

import gc
import itertools
import logging
import random
import sys
import zlib
from array import array
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from functools import cache, lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from vav_envs.layers import Env, layers

_LIBRARIES = sys.stdlib_module_names | {
    *("Box2D", "ale_py", "gymnasium", "minigrid", "mujoco", "numpy", "pygame", "scipy", "torch"),
    *("PIL", "cv2", "matplotlib", "pandas", "tqdm"),
    *("sb3_contrib", "stable_baselines3", "vav_agents", "vav_envs", "vav_eval"),
}
_PLAIN = (int, float, complex, str, bytes, np.generic, type(None))
WHOLE = (*_PLAIN, bytearray, itertools.count, array, date, timedelta, Decimal)
_OPAQUE = (ModuleType, logging.Logger, CodeType, np.random.Generator, EnvSpec)
_SCRATCH = ("baselines3.common.distributions", "sb3_contrib.common.maskable.distributions")
"""SB3's distributions keep the last answer, which no later one depends on."""
_BYTES_FOR_A_VALUE = 2_000


def contents(root: Any, apart_from: Collection[int] = (), *, in_code: bool = True) -> Iterator[Any]:
    """It does not look within the objects whose ids are given.

    ``in_code`` adds what the user's classes and functions reach: closures, and globals by name.
    """
    met: dict[int, Any] = {}
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if isinstance(value, _PLAIN):
            yield value
        elif id(value) not in met:
            met[id(value)] = value
            yield value
            if id(value) not in apart_from and (in_code or not is_code(value)):
                waiting.extend(_within(value))


def is_code(value: Any) -> bool:
    return isinstance(value, (type, FunctionType))


def is_users_own(code: Any) -> bool:
    if isinstance(code, FunctionType):
        home = code.__globals__.get("__name__")
    elif isinstance(code, ModuleType):
        home = code.__name__
    else:
        home = getattr(code, "__module__", "builtins")  # SWIG's types name none.
    return not _is_library(str(home).partition(".")[0], len(sys.modules))


@lru_cache(maxsize=256)
def _is_library(package: str, _imported: int) -> bool:
    """A known one, or any installed package that defines no env and no wrapper."""
    if package in _LIBRARIES:
        return True
    if "site-packages" not in str(getattr(sys.modules.get(package), "__file__", "")):
        return False
    kinds: list[type] = [gym.Env]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return all(kind.__module__.partition(".")[0] != package for kind in kinds)


def looks_into(root: Any, env: Env) -> bool:
    """It holds a layer of the env, or a part that can move."""
    parts = vars(env.unwrapped).values()
    moving = [part for part in parts if isinstance(part, np.ndarray | list | dict | set)]
    wanted = {id(each) for each in (*layers(env), *moving)}
    return any(id(value) in wanted for value in contents(root))


@dataclass(frozen=True, eq=False)
class Digest:
    checksum: int
    unseeded: dict[int, str]
    """The states of generators that the system seeded. One that is made anew carries nothing."""
    work: int
    """About the microseconds that it took, but the same on any machine."""

    def matches(self, other: "Digest") -> bool:
        kept = self.unseeded.keys() & other.unseeded.keys()
        same = all(self.unseeded[key] == other.unseeded[key] for key in kept)
        return same and self.checksum == other.checksum


def digest(values: Iterable[Any], *, generators: bool = True) -> Digest:
    """Of some ``contents``."""
    plain: list[Any] = []
    unseeded: dict[int, str] = {}
    checksum = work = 0
    torch = sys.modules.get("torch")
    for value in values:
        work += 1
        if isinstance(value, WHOLE):
            plain.append(value)
        elif isinstance(value, (list, dict, set, deque)):
            plain.append(len(value))
        elif isinstance(value, np.ndarray) and value.dtype != object:
            checksum = zlib.crc32(value.tobytes(), checksum)
            work += value.nbytes // _BYTES_FOR_A_VALUE
        elif torch and isinstance(value, torch.Tensor):
            checksum = zlib.crc32(value.detach().cpu().double().numpy().tobytes(), checksum)
            work += 8 * value.numel() // _BYTES_FOR_A_VALUE
        elif generators and isinstance(value, np.random.RandomState):
            plain += [np.asarray(part).tobytes() for part in value.get_state()]
        elif generators and type(value) is random.Random:
            plain.append(hash(value.getstate()))
        elif generators and isinstance(value, np.random.Generator):
            bits = value._bit_generator  # type: ignore[attr-defined]
            entropy = getattr(bits.seed_seq, "entropy", None)
            if isinstance(entropy, int) and entropy >= 2**64:
                unseeded[entropy] = unseeded.get(entropy, "") + repr(bits.state)
            else:
                plain.append(bits.state)
    return Digest(zlib.crc32(repr(plain).encode(errors="replace"), checksum), unseeded, work)


def _within(value: Any) -> list[Any]:
    kind = type(value)
    if kind is dict:
        return [*value, *value.values()]
    if _is_opaque(kind):  # type: ignore[arg-type]
        return []
    if isinstance(value, np.ndarray):
        return value.ravel().tolist() if value.dtype == object else []
    if isinstance(value, FunctionType):
        named = [home[name] for home, name in globals_named(value)] if is_users_own(value) else []
        return [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value), *named]
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if is_users_own(value) else []
    if isinstance(value, MethodType):
        return [value.__self__, value.__func__]
    if (pandas := sys.modules.get("pandas")) and isinstance(
        value, pandas.Series | pandas.DataFrame
    ):
        # Reading a table changes its caches.
        columns = [value] if value.ndim == 1 else [column for _, column in value.items()]
        return [each.to_numpy() for each in (value.index, *columns)]
    getattr(value, "__dict__", None)  # Python makes it only when it is first asked for.
    return [kind, *gc.get_referents(value)]


@cache
def _is_opaque(kind: type) -> bool:
    opaque = issubclass(kind, (*_OPAQUE, np.random.RandomState, random.Random))
    return opaque or str(getattr(kind, "__module__", "")).endswith(_SCRATCH)


def globals_named(function: FunctionType) -> list[tuple[dict[str, Any], str]]:
    """The globals that its code may use, in its own module and in the user's others."""
    codes, names = [function.__code__], list[str]()
    for code in codes:
        names += code.co_names
        codes += [each for each in code.co_consts if isinstance(each, CodeType)]
    found = [function.__globals__.get(name) for name in names]
    modules = [vars(each) for each in found if isinstance(each, ModuleType) and is_users_own(each)]
    return [(home, n) for home in (function.__globals__, *modules) for n in names if n in home]
