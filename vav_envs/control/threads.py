"""Other threads go on drawing from the user's stream while one thread has the global generators.

The real generators serve that one thread, so its draws are the same with or without company. The
others are led to copies, whose states become the real ones at the end. No module's dictionary is
changed: a module answers by thread, so that one thread never sees anything but the real functions.
"""

import importlib
import os
import random
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, wraps
from types import ModuleType
from typing import Any

import numpy as np

from vav_envs.control.hangs import THREAD_NAME

PYTHON: random.Random = vars(random)["_inst"]
NUMPY: np.random.RandomState = vars(np.random.mtrand)["_rand"]

_TORCH_DRAWS = (
    *("rand", "randn", "randint", "randperm", "rand_like", "randn_like", "randint_like"),
    *("normal", "bernoulli", "multinomial", "poisson"),
)
_TENSOR_DRAWS = ("normal_", "uniform_", "random_", "bernoulli_", "exponential_", "multinomial")

_Call = Callable[..., Any]


class _Routing:
    def __init__(self) -> None:
        self.turn, self.drawing = threading.RLock(), threading.RLock()
        self.owner: int | None = None
        self.copies: dict[str, _Call] = {}
        """By library: what gives the user's stream."""
        self.undo = ExitStack()

    def after_fork(self) -> None:
        """The other threads are gone, and with them whoever held a lock."""
        self.turn, self.drawing = threading.RLock(), threading.RLock()
        if self.owner not in (None, threading.get_ident()):
            self.end()
            random.seed()  # As Python does in every fork.

    def end(self) -> None:
        with self.drawing:
            self.undo.close()
            self.owner, self.copies = None, {}


_NOW = _Routing()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_NOW.after_fork)


@contextmanager
def exclusive() -> Iterator[None]:
    """No other thread borrows an env meanwhile, so any env that we look at is as its user's.

    There is one lock for all envs, since they all share the global generators.
    """
    with _NOW.turn:
        yield


@contextmanager
def others_apart() -> Iterator[None]:
    """Meanwhile this thread alone may seed the global generators, and must put them back."""
    with exclusive():
        if _NOW.owner is not None:
            yield
            return
        try:
            _NOW.owner = threading.get_ident()
            if sum(thread.name != THREAD_NAME for thread in threading.enumerate()) > 1:
                with _NOW.drawing:
                    _route(_NOW.undo, _NOW.copies)
            yield
        finally:
            _NOW.end()


def _route(undo: ExitStack, copies: dict[str, _Call]) -> None:
    """The routes come first, so that no draw falls between them and the copies."""
    torch = sys.modules.get("torch")
    for module in filter(None, (random, np.random, torch)):
        undo.callback(setattr, module, "__class__", type(module))
        module.__class__ = _by_thread(module)
    # Python's other draws are built on these two, so `from random import choice` is routed too.
    for name in ("random", "getrandbits"):
        setattr(PYTHON, name, _either("random", getattr(PYTHON, name), _method(name)))
        undo.callback(delattr, PYTHON, name)
    for name in _TENSOR_DRAWS if torch else ():
        tensor = sys.modules["torch"].Tensor
        if name not in vars(tensor):
            real = getattr(tensor, name)
            setattr(tensor, name, _either("torch", real, _with_generator(real)))
            undo.callback(delattr, tensor, name)

    # Most threads never draw, and a copy takes far longer to make than a state to read.
    python = PYTHON.getstate()
    NUMPY.random(0)  # It draws nothing, but waits for a large draw that is under way.
    numpy = NUMPY.get_state(legacy=False)

    def of_python() -> Any:
        (stream := random.Random(0)).setstate(python)
        undo.callback(lambda: PYTHON.setstate(stream.getstate()))
        return stream

    def of_numpy() -> Any:
        stream = np.random.RandomState(type(NUMPY._bit_generator)(0))
        stream.set_state(numpy)
        undo.callback(lambda: NUMPY.set_state(stream.get_state(legacy=False)))
        return stream

    copies |= {"random": cache(of_python), "numpy.random": cache(of_numpy)}
    if torch:
        theirs = torch.Generator().set_state(torch.get_rng_state())
        copies["torch"] = lambda: theirs
        undo.callback(lambda: torch.set_rng_state(theirs.get_state()))


@cache
def _by_thread(module: ModuleType) -> Any:
    """A class for the module, under which other threads find routed functions."""
    library, held = module.__name__, vars(module)
    if library == "torch":
        theirs = {name: _with_generator(held[name]) for name in _TORCH_DRAWS}
        theirs |= {"get_rng_state": _method("get_state"), "set_rng_state": _method("set_state")}
        theirs["manual_seed"] = _seed_torch
    else:
        real = PYTHON if module is random else NUMPY
        theirs = {name: _method(name) for name in held["__all__"] if hasattr(real, name)}

    def attribute(name: str) -> property:
        routed = _either(library, held[name], theirs[name])
        return property(
            lambda _: held[name] if threading.get_ident() == _NOW.owner else routed,
            lambda _, value: held.__setitem__(name, value),
        )

    members: dict[str, Any] = {name: attribute(name) for name in theirs}
    members["__reduce__"] = lambda _: (importlib.import_module, (library,))
    if sys.version_info >= (3, 14):  # Or Python reads a module's dictionary, past its properties.
        members["__getattribute__"] = lambda own, name: ModuleType.__getattribute__(own, name)
    return type("module", (type(module),), members)


def _either(library: str, real: _Call, theirs: _Call) -> _Call:
    """It may be kept, and outlive the routing."""

    @wraps(real)
    def call(*arguments: Any, **options: Any) -> Any:
        if threading.get_ident() != _NOW.owner:
            with _NOW.drawing:
                if library in _NOW.copies:
                    return theirs(_NOW.copies[library](), *arguments, **options)
                return real(*arguments, **options)
        return real(*arguments, **options)

    return call


def _method(name: str) -> _Call:
    return lambda stream, /, *arguments, **options: getattr(stream, name)(*arguments, **options)


def _seed_torch(stream: Any, /, seed: int) -> Any:
    sys.modules["torch"].cuda.manual_seed_all(int(seed))
    return stream.manual_seed(int(seed))


def _with_generator(real: _Call) -> _Call:
    def draw(stream: Any, /, *arguments: Any, generator: Any = None, **options: Any) -> Any:
        if generator is not None:
            return real(*arguments, generator=generator, **options)
        with suppress(TypeError, RuntimeError):  # It takes no generator, or draws on a GPU.
            return real(*arguments, generator=stream, **options)
        return real(*arguments, **options)

    return draw
