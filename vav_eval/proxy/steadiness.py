"""Catching a proxy that has a memory or chance of its own, even where its rewards hide that."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from vav_envs.errors import InputError
from vav_envs.reading.snapshot import borrowed


@contextmanager
def own_randomness(seed: int) -> Iterator[None]:
    """The global generators start from ``seed``, and are put back afterwards."""
    with borrowed(gym.Env(), seed=seed):
        yield


@contextmanager
def unchanged(proxy: Any, advice: str) -> Iterator[None]:
    """For calls that it has had before, so that a cache is already full."""
    before = _global_draws()
    yield
    if _global_draws() != before:
        raise InputError(f"The proxy draws random numbers. {advice} Return its mean instead.")


def _global_draws() -> bytes:
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    return pickle.dumps([*states, torch and torch.get_rng_state().numpy().tobytes()])
