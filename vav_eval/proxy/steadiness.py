"""Catching a proxy that has a memory or chance of its own, even where its rewards hide that."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.control.borrowing import borrowed
from vav_envs.control.pickling import Freezer
from vav_envs.errors import InputError
from vav_envs.reading.outside import Outside
from vav_eval.proxy.pay import STEADY


@contextmanager
def own_randomness(seed: int) -> Iterator[None]:
    """The global generators start from ``seed``, and are put back afterwards."""
    with borrowed(gym.Env(), seed=seed):
        yield


@contextmanager
def unchanged(proxy: Any) -> Iterator[None]:
    """For calls that it has had before, so that a cache is already full."""
    before, held = _global_draws(), _holding(proxy)
    freezer = Freezer()
    content = _content(freezer, held)
    outside = Outside([], freezer)  # The closures and globals of every function that was met.
    yield
    if _content(freezer, held) != content or outside.change(thorough=True):
        raise InputError(
            "The proxy changes what it holds whenever it is called, so it may have a memory or "
            f"chance of its own. {STEADY} If that is only a log, leave it out here."
        )
    if _global_draws() != before:
        raise InputError(f"The proxy draws random numbers. {STEADY} Return its mean instead.")


def _content(freezer: Freezer, held: list[Any]) -> list[bytes]:
    contents = []
    for value in held:
        with suppress(Exception):  # What cannot be frozen is left to the repeated calls.
            contents.append(freezer.freeze(value))
    return contents


def _holding(proxy: Any) -> list[Any]:
    """The proxy, and its parts one by one in case the whole cannot be frozen."""
    owner = getattr(proxy, "__self__", proxy)
    attributes = getattr(owner, "__dict__", {})
    return [owner, type(owner), getattr(proxy, "__func__", None), attributes, *attributes.values()]


def _global_draws() -> bytes:
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    return pickle.dumps([*states, torch and torch.get_rng_state().numpy().tobytes()])
