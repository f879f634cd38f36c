"""Putting stand-ins in place of the global generators, for one thread only."""

import os
import random
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import gymnasium as gym
import numpy as np
from gymnasium.utils import seeding

from vav_envs.control.generators import global_states
from vav_envs.control.stand_ins import Source
from vav_envs.control.threads import NUMPY, PYTHON
from vav_envs.errors import NoModelError

UNHELD = "is random: it draws from a generator that cannot be taken over"

_DEFAULT_RNG = np.random.default_rng
_ONE_AT_A_TIME = threading.RLock()
_GLOBAL: dict[type, Any] = {random.Random: PYTHON, np.random.RandomState: NUMPY}


@contextmanager
def taken_over(
    stand_ins: dict[type, Any],
    modules: Iterable[dict[str, Any]],
    *,
    strict: bool = False,
) -> Iterator[Callable[[], None]]:
    """This thread's draws go to the stand-ins, and other threads draw as ever.

    The caller may change ``stand_ins`` meanwhile, and while it is empty nothing is taken over.
    ``modules`` are the globals in which to look for ``from random import choice``. With ``strict``,
    the system's random bytes are refused too, though they may only make a UUID, and the check that
    is yielded raises ``NoModelError`` if a global generator was reached in some other way.
    """
    thread: int | None = threading.get_ident()
    watch = _Watch() if strict else None
    allowing = watch.allowing if watch else lambda real: real

    def source() -> Any:
        return stand_ins[random.Random].source

    def standing_in(kind: type, name: str) -> Callable[..., Any]:
        return lambda *given, **named: getattr(stand_ins[kind], name)(*given, **named)

    def spaces() -> _Spaces:
        own = vars(stand_ins[np.random.Generator])  # It outlasts one takeover.
        return own.get("spaces") or own.setdefault("spaces", _Spaces(source()))

    def routed(ours: Callable[..., Any], real: Callable[..., Any]) -> Callable[..., Any]:
        def route(*arguments: Any, **options: Any) -> Any:
            is_ours = stand_ins and threading.get_ident() == thread
            return (ours if is_ours else real)(*arguments, **options)

        return route

    def fresh(real: Callable[..., Any], made: Callable[[], Any]) -> Callable[..., Any]:
        """A generator with a seed is a function of that seed, and one without is chance."""
        return routed(lambda seed=None: made() if seed is None else real(seed), real)

    def entropy(size: int = 0) -> bytes:
        # RandomState asks for some, even with a seed.
        if not getattr(source(), "takes_seeds", False):
            what = "the system's, as for a UUID. Draw from self.np_random instead"
            source().refuse(f"{UNHELD}: {what}")
        return bytes(size)

    def seed_plain(generator: Any, a: Any = None, version: int = 2) -> None:
        if a is None:
            entropy()
        real_seed(generator, a, version)

    def begin_plain(made: Any, x: Any = None) -> None:
        if x is None and type(made) is random.Random:
            made.__class__ = type(stand_ins[random.Random])
            vars(made).update(source=source())
        real_begin(made, x)

    def seed_space(real: Callable[..., Any], space: Any, seed: Any = None) -> Any:
        nonlocal thread
        if seed is None or getattr(source(), "takes_seeds", False):
            return None
        spaces().seeded(space)
        ours, thread = thread, None
        try:
            return real(space, seed)
        finally:
            thread = ours

    def for_space(space: Any) -> Any:
        spaces().drawn(space)
        return generator()

    def sample_box(box: Any, *arguments: Any, **options: Any) -> Any:
        """Gymnasium rounds real numbers down, where it could draw whole ones."""
        if box.dtype.kind == "f" or not box.is_bounded():
            return real_sample(box, *arguments, **options)
        return np.asarray(box.np_random.integers(box.low, box.high, box.shape, box.dtype, True))

    real_sample = gym.spaces.Box.sample
    real_seed, real_begin = random.Random.seed, random.Random.__init__
    generator = partial(stand_ins.get, np.random.Generator)
    of_space = routed(for_space, vars(gym.Space)["np_random"].fget)
    with _ONE_AT_A_TIME, ExitStack() as stack:

        def put(owner: Any, name: str, value: Any) -> None:
            stack.callback(setattr, owner, name, vars(owner)[name])
            setattr(owner, name, value)

        for names in (vars(random), vars(np.random), *modules):
            for name, real in list(names.items()):
                if kind := _global_kind(real):
                    ours = standing_in(kind, real.__name__)
                    stack.callback(names.__setitem__, name, real)
                    names[name] = routed(ours, allowing(real))
                elif real is _DEFAULT_RNG:
                    stack.callback(names.__setitem__, name, real)
                    names[name] = fresh(real, generator)
        put(
            np.random,
            "seed",
            routed(standing_in(np.random.RandomState, "seed"), allowing(np.random.seed)),
        )
        put(seeding, "np_random", fresh(seeding.np_random, lambda: (generator(), -1)))
        put(gym.Space, "np_random", property(of_space))
        for space in (gym.Space, *gym.Space.__subclasses__()):
            if real := vars(space).get("seed"):
                put(space, "seed", routed(partial(seed_space, real), real))
        if strict:
            put(gym.spaces.Box, "sample", routed(sample_box, real_sample))
            put(os, "urandom", routed(entropy, os.urandom))
        put(random, "_urandom", routed(entropy, vars(random)["_urandom"]))
        put(random.Random, "__init__", routed(begin_plain, real_begin))
        put(random.Random, "seed", routed(seed_plain, real_seed))
        try:
            yield watch.check if watch else lambda: None
        finally:
            thread = None  # Someone may have kept one of the routes.


def is_replaced(value: Any) -> bool:
    """A global that holds it holds something else during a takeover."""
    return value is _DEFAULT_RNG or _global_kind(value) is not None


def _global_kind(value: Any) -> type | None:
    if type(value).__name__ not in ("method", "builtin_function_or_method"):
        return None
    if value.__name__ in ("getstate", "get_state"):  # These draw nothing.
        return None
    return next((kind for kind, owner in _GLOBAL.items() if value.__self__ is owner), None)


class _Spaces:
    """An env may seed a space for its user's sake. What it draws from that one is no chance."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._seeded: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._drawn: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def seeded(self, space: Any) -> None:
        self._note(space, self._seeded)
        parts = getattr(space, "spaces", ())
        for part in parts.values() if isinstance(parts, dict) else parts:
            self.seeded(part)

    def drawn(self, space: Any) -> None:
        self._note(space, self._drawn)

    def _note(self, space: Any, among: WeakValueDictionary[int, Any]) -> None:
        among[id(space)] = space
        if id(space) in self._seeded and id(space) in self._drawn:
            self._source.refuse("samples a space that it seeds itself, which is no longer chance")


class _Watch:
    """Tells the draws of other threads from those that went past the stand-ins."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._expected, self._strayed = global_states(), False

    def allowing(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def draw(*arguments: Any, **options: Any) -> Any:
            with self._lock:
                self._strayed |= global_states() != self._expected
                try:
                    return real(*arguments, **options)
                finally:
                    self._expected = global_states()

        return draw

    def check(self) -> None:
        with self._lock:
            if self._strayed or global_states() != self._expected:
                raise NoModelError(f"It {UNHELD}: torch's, or a global one by way of other code.")
