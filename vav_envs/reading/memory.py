"""What an env's layers remember, and whether they draw random numbers."""

import io
import operator
import pickle
import random
import sys
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partialmethod
from numbers import Real
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from vav_envs.layers import Env, layers

Attribute = tuple[int, str]
"""A layer's position, and the name of one of its attributes."""

_PLUMBING = {"env", "spec", "_cached_spec", "_saved_kwargs", "_np_random_seed", "step", "reset"}
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_PLAIN = (int, float, str, type(None), np.generic)
_BULKY_BYTES = 8_192
_BULK_BUDGET = 64 * 2**20


class _Draw(float):
    """A rigged draw. Holding it against a chance that is neither 0 nor 1 makes it a real one."""

    bits: np.random.BitGenerator

    def _compare(self, how: Callable[[float, Any], Any], other: Any) -> Any:
        if isinstance(other, Real) and 0 < float(other) < 1:
            self.bits.random_raw()
        return how(float(self), other)

    __lt__ = partialmethod(_compare, operator.lt)
    __le__ = partialmethod(_compare, operator.le)
    __gt__ = partialmethod(_compare, operator.gt)
    __ge__ = partialmethod(_compare, operator.ge)


class RiggedGenerator(np.random.Generator):
    """``random()`` returns ``value`` and leaves the state alone. Any other draw moves the state.

    ``if rng.random() < p`` goes one way at 0 and the other way just below 1, however small ``p``
    is, unless it is zero. Sampling could never tell the two apart.
    """

    def __init__(self) -> None:
        super().__init__(np.random.PCG64(0))
        self.value = 0.0
        self.asked = False

    def random(self, *arguments: Any, **options: Any) -> Any:
        if arguments or options:
            return super().random(*arguments, **options)
        self.asked = True
        draw = _Draw(self.value)
        draw.bits = self.bit_generator
        return draw


class Memory:
    """Fingerprints of the attributes of some layers."""

    def __init__(self, env: Env, watched: Sequence[Env]) -> None:
        self.watched = watched
        self.ignored: set[Attribute] = set()
        self._base = env.unwrapped
        self._layers = {id(layer) for layer in layers(env)}
        # Large attributes are nearly always constant, so in time they are looked at less often.
        self._bulk, self._budget = 0, _BULK_BUDGET
        self._bulky: dict[Attribute, int] = {}
        for attribute, value in self._items():
            if len(content := self._content(value)) > _BULKY_BYTES:
                self._bulky[attribute] = hash(content)
                self._bulk += len(content)

    def read(self) -> dict[Attribute, Hashable]:
        return {
            attribute: self._fingerprint(value)
            for attribute, value in self._items()
            if attribute not in self.ignored
            and attribute not in self._bulky
            and not isinstance(value, (gym.Space, *_GENERATORS))
        }

    def bulk_changed(self, *, thrifty: bool = False) -> bool:
        """Whether a large attribute has changed. ``read`` includes it from then on.

        A ``thrifty`` call looks only until a budget is spent.
        """
        if thrifty:
            self._budget -= self._bulk
            if self._budget < 0 or not self._bulky:
                return False
        changed = [
            attribute
            for attribute, before in self._bulky.items()
            if hash(self._content(self.get(attribute))) != before
        ]
        for attribute in changed:
            del self._bulky[attribute]
        return bool(changed)

    def randomness(self) -> bytes:
        """The state of every random generator within reach, in classes and modules too."""
        generators: list[Any] = []
        for value in (self._base.np_random, *(value for _, value in self._items())):
            self._content(value, generators)
        for cls in (cls for layer in self.watched for cls in type(layer).__mro__):
            module = getattr(vars(cls).get("step"), "__globals__", {})
            shared = (*vars(cls).values(), *module.values())
            generators += [value for value in shared if type(value) in _GENERATORS]
        states = [
            generator.bit_generator.state
            if isinstance(generator, np.random.Generator)
            else generator
            for generator in generators
        ]
        if torch := sys.modules.get("torch"):
            states.append(torch.get_rng_state().numpy().tobytes())
        return pickle.dumps([states, random.getstate(), np.random.get_state()])  # noqa: NPY002

    def get(self, attribute: Attribute) -> Any:
        return vars(self.watched[attribute[0]]).get(attribute[1])

    def set(self, attribute: Attribute, value: Any) -> None:
        vars(self.watched[attribute[0]])[attribute[1]] = value

    def name(self, attribute: Attribute) -> str:
        return f"{type(self.watched[attribute[0]]).__name__}.{attribute[1]}"

    def _items(self) -> list[tuple[Attribute, Any]]:
        return [
            ((position, name), value)
            for position, layer in enumerate(self.watched)
            for name, value in vars(layer).items()
            if name not in _PLUMBING
        ]

    def _fingerprint(self, value: Any) -> Hashable:
        if isinstance(value, _PLAIN):
            return value if value == value else "nan"
        return hash(self._content(value))

    def _content(self, value: Any, generators: list[Any] | None = None) -> bytes:
        if type(value) is np.ndarray and value.dtype != object:
            return value.tobytes()
        buffer = io.BytesIO()
        with suppress(Exception):  # What cannot be pickled is left to the sampled steps.
            _Pickler(buffer, self._layers, [] if generators is None else generators).dump(value)
        return buffer.getvalue()


class _Pickler(pickle.Pickler):
    """Pickles for comparing, never for loading. Random generators are set aside in a list."""

    def __init__(self, file: io.BytesIO, skipped: set[int], generators: list[Any]) -> None:
        super().__init__(file)
        self._skipped = skipped
        self._generators = generators

    def reducer_override(self, value: Any) -> Any:
        if value is list:
            return NotImplemented
        if isinstance(value, _GENERATORS):
            self._generators.append(value)
            return list, ()
        if id(value) in self._skipped or isinstance(value, type | ModuleType | EnvSpec):
            return list, ()
        if type(value).__module__.startswith("pygame"):
            return list, ()
        if isinstance(value, gym.Env):  # EzPickle would give only its arguments.
            return list, (), None, iter(vars(value).values())
        if isinstance(value, FunctionType):
            held = [cell.cell_contents for cell in value.__closure__ or ()]
            return list, (), None, iter([*held, value.__defaults__])
        if isinstance(value, MethodType):
            return list, (), None, iter([value.__self__])
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return list, (), None, iter([value.tobytes()])
        try:
            parts = value.__reduce_ex__(4)
        except Exception:
            return list, ()
        if isinstance(parts, str):
            return list, ()
        # Leave out the constructor, which may be a local class, and keep all that it is given.
        _, arguments, *rest = parts
        contents = [part if index == 0 else list(part or ()) for index, part in enumerate(rest[:3])]
        return list, (), None, iter([arguments, *contents])
