"""Using an env that may be in the middle of someone's episode, and handing it back unchanged.

A copy of the env will not do: a function given to a wrapper often refers to the original, and a
copy of an ``EzPickle`` env forgets what was changed since it was made. So each layer keeps its
identity, and works on a copy of its attributes for a while.
"""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from vav_envs.control import atari
from vav_envs.control.copying import Copier
from vav_envs.control.frames import possible_skips, whole_steps
from vav_envs.control.generators import global_randomness
from vav_envs.control.handles import handles, is_connection, kept_open
from vav_envs.control.hangs import hangs_named
from vav_envs.control.shared_parts import refilled
from vav_envs.control.threads import exclusive as exclusive
from vav_envs.layers import (
    Env,
    ancestry,
    asks_for,
    is_passive,
    is_recorder,
    layers,
    sums_up,
    training_aids,
)

BYPASSED = "_vav_bypassed"
"""Marks a wrapper of a borrowed env that has no part in its episodes."""


@contextmanager
def borrowed(
    env: Env,
    *,
    time_limit: bool = True,
    seed: int = 0,
    disturb: bool = False,
    keep: Iterable[Any] = (),
) -> Iterator[Env]:
    """Step ``env`` freely. Afterwards it and the global random generators are as they were.

    Meanwhile it pays the tester's reward: normalisers of the reward are undone, features cover all
    the frames of a step, and an episode is a whole game. Its recorders, such as ``Monitor``, see
    nothing, and it opens no window. The global generators start from ``seed``, since many envs
    draw from those. Reset it before the first step, and do not close it.

    Raises ``NoModelError`` on entry if a part of its state cannot be copied. With ``disturb``, such
    a part is used as it is, and keeps what the steps do to it. That is for real episodes, so there
    the env's arrays, containers and plain objects also stay the ones that others may be holding.
    The caller puts back what it asks to ``keep`` uncopied.
    """
    with global_randomness(seed), hangs_named(), ExitStack() as stack:
        chain = layers(env)
        skipped = [*filter(is_recorder if time_limit else is_passive, chain), *training_aids(env)]
        heeded = [each for each in chain if disturb and sums_up(each) and asks_for(each, env)]
        skipped = [each for each in skipped if each not in heeded]
        live = stack.enter_context(_simulations(chain[-1], disturb))
        working = [layer for layer in chain if layer not in skipped]
        held = Copier(chain, disturb, live).holdings(working) if disturb else []
        copier = Copier(chain, disturb, [*live, *held, *keep])
        stack.enter_context(refilled(held, copier.copy))
        originals = [layer.__dict__ for layer in chain]
        copies = [_bypassing(each) if each in skipped else copier.state(each) for each in chain]
        for layer in heeded:  # It counts, on a copy of its records, and writes nothing.
            copies[chain.index(layer)]["results_writer"] = None
        if copies[-1].get("render_mode") == "human":
            copies[-1]["render_mode"] = None
        stack.enter_context(
            _handles_lent(copier.lent, dict(zip(map(id, chain), copies, strict=True)))
        )
        try:
            for layer, attributes in zip(chain, copies, strict=True):
                layer.__dict__ = attributes
            with whole_steps(possible_skips(env)), atari.whole_games(env):
                yield env
        finally:
            for layer, attributes in zip(chain, originals, strict=True):
                layer.__dict__ = attributes


@contextmanager
def _handles_lent(lent: list[tuple[Any, str]], copies: dict[int, Any]) -> Iterator[None]:
    """Its files stay open. If it replaces a connection, it has closed the old, so the new stay."""
    held = {(id(owner), name): handles(vars(owner)[name], copies) for owner, name in lent}
    with kept_open(handle for found in held.values() for handle in found):
        connected = [(o, n) for o, n in lent if any(map(is_connection, held[id(o), n]))]
        try:
            yield
        finally:
            for owner, name in connected:
                if name in copies.get(id(owner), ()):
                    vars(owner)[name] = copies[id(owner)][name]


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
        BYPASSED: True,
        "step": lambda action: inner.step(action),
        "reset": lambda **arguments: inner.reset(**arguments),
        "render": lambda: inner.render(),
    }
