"""Using an env that may be in the middle of someone's episode, and handing it back unchanged.

A copy of the env will not do: a function given to a wrapper often refers to the original, and a
copy of an ``EzPickle`` env forgets what was changed since it was made. So each layer keeps its
identity, and works on a copy of its attributes for a while.
"""

import io
import os
import pickle
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from types import ModuleType
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils import EzPickle

from vav_envs.control import box2d
from vav_envs.control.frames import possible_skips, whole_steps
from vav_envs.control.generators import global_randomness
from vav_envs.control.pickling import is_view, placing, view_of
from vav_envs.control.shared_parts import holdings, refilled
from vav_envs.errors import NoModelError
from vav_envs.grid.layout import GridLayout
from vav_envs.layers import Env, ancestry, is_passive, is_recorder, layers, training_aids

_SHARED = (EnvSpec, GridLayout, ModuleType, io.IOBase)
DISPLAY = re.compile("window|screen|viewer|render|clock|font|surf|img|image|sprite|figure")

# One lock for all envs, since they all share the global generators.
_LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: globals().update(_LOCK=threading.RLock()))


@contextmanager
def exclusive() -> Iterator[None]:
    """No other thread borrows an env meanwhile, so any env that we look at is as its user's."""
    with _LOCK:
        yield


@contextmanager
def borrowed(
    env: Env, *, time_limit: bool = True, seed: int = 0, disturb: bool = False
) -> Iterator[Env]:
    """Step ``env`` freely. Afterwards it and the global random generators are as they were.

    Meanwhile it pays the tester's reward: normalisers of the reward are undone, and features cover
    all the frames of a step. Its recorders, such as ``Monitor``, see nothing, and it opens no
    window. The global generators start from ``seed``, since many envs draw from those. Reset it
    before the first step, and do not close it.

    Raises ``NoModelError`` on entry if a part of its state cannot be copied. With ``disturb``, such
    a part is used as it is, and keeps what the steps do to it. That is for real episodes, so there
    the env's arrays, containers and plain objects also stay the ones that others may be holding.
    """
    with exclusive(), global_randomness(seed), ExitStack() as stack:
        chain = layers(env)
        skipped = [*filter(is_recorder if time_limit else is_passive, chain), *training_aids(env)]
        live = stack.enter_context(_simulations(chain[-1], disturb))
        working = [layer for layer in chain if layer not in skipped]
        held = _Copier(chain, disturb, live).holdings(working) if disturb else []
        copier = _Copier(chain, disturb, [*live, *held])
        stack.enter_context(refilled(held, copier.copy))
        originals = [layer.__dict__ for layer in chain]
        copies = [_bypassing(each) if each in skipped else copier.state(each) for each in chain]
        if copies[-1].get("render_mode") == "human":
            copies[-1]["render_mode"] = None
        try:
            for layer, attributes in zip(chain, copies, strict=True):
                layer.__dict__ = attributes
            with whole_steps(possible_skips(env)):
                yield env
        finally:
            for layer, attributes in zip(chain, originals, strict=True):
                layer.__dict__ = attributes


@contextmanager
def _simulations(base: Env, with_models: bool) -> Iterator[list[Any]]:
    """MuJoCo's ``data`` and ``model`` are used and put back, as functions often hold them."""
    found = [value for value in vars(base).values() if "mujoco.MjData" in ancestry(value)]
    with ExitStack() as stack:
        for data in found:
            stack.callback(sys.modules["mujoco"].mj_copyData, data, data.model, deepcopy(data))
        models = [data.model for data in found if with_models]
        for part in (*models, *(model.opt for model in models)):
            for name in (name for name in dir(part) if not name.startswith("_")):
                value = getattr(part, name)
                if isinstance(value, np.ndarray) and value.flags.writeable:
                    stack.callback(np.copyto, value, value.copy())
                elif part not in models and isinstance(value, int | float):
                    stack.callback(setattr, part, name, value)
        yield [*found, *models]


def _bypassing(wrapper: Any) -> dict[str, Any]:
    inner = wrapper.env
    return {
        **vars(wrapper),
        "step": lambda action: inner.step(action),
        "reset": lambda **arguments: inner.reset(**arguments),
        "render": lambda: inner.render(),
    }


class _Copier:
    def __init__(self, chain: list[Env], disturb: bool, shared: list[Any]) -> None:
        self._disturb = disturb
        self._memo: dict[int, Any] = {id(each): each for each in (*chain, *shared)}
        # Here deepcopy lists all that it has copied.
        self._originals: list[Any] = self._memo.setdefault(id(self._memo), [])
        self._checked = 0

    def holdings(self, owners: list[Env]) -> list[Any]:
        """What can be lent as it is. A trial copy shows which parts are the env's to put back."""
        for owner in owners:
            self.state(owner)
        roots = [value for owner in owners for value in vars(owner).values()]
        copied = set(map(id, self._originals)) & self._memo.keys()
        return holdings(roots, lambda value: id(value) in copied)

    def state(self, owner: Any) -> dict[str, Any]:
        """A copy of its attributes."""
        attributes = {}
        for name, value in (vars(owner) | box2d.between_episodes(owner, self._memo)).items():
            known = len(self._memo)
            try:
                attributes[name] = self.copy(value, name)
            except Exception as error:  # Anything can go wrong in another library's objects.
                if not self._disturb and not DISPLAY.search(name.lower()):
                    raise NoModelError(
                        f"{type(owner).__name__}.{name} cannot be copied ({error}), so the env "
                        "cannot be examined without disturbing it."
                    ) from None
                attributes[name] = value
                # Half-made copies must not turn up in another attribute.
                while len(self._memo) > known:
                    self._memo.popitem()
                self._checked = len(self._originals)
        return attributes

    def copy(self, value: Any, name: str = "") -> Any:
        library = type(value).__module__.partition(".")[0]
        if library == "multiprocessing":
            # A copy of a pipe would close the original's when it is collected.
            raise TypeError("it belongs to another process")
        if library in ("pygame", "_thread") or isinstance(value, _SHARED):
            return value
        if "gymnasium.MujocoRenderer" in ancestry(value):
            return value  # Half a copy of its OpenGL context would complain when it is collected.
        if name == "P":
            with suppress(Exception):  # This is only the quick way, for a large table.
                return pickle.loads(pickle.dumps(value))
        if type(value) is np.ndarray and is_view(value) and id(value) not in self._memo:
            self._memo[id(value)] = view_of(deepcopy(value.base, self._memo), *placing(value))
            self._originals.append(value)
        copy = deepcopy(value, self._memo)
        # An env that this one holds has come back as new, if it is an EzPickle.
        unchecked, self._checked = self._originals[self._checked :], len(self._originals)
        for held in unchecked:
            if EzPickle in type(held).__mro__:
                self._memo[id(held)].__dict__ = self.state(held)
        return copy
