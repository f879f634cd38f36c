"""Reading a finite model out of an env."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import gymnasium as gym

from vav_envs.errors import NoModelError

if TYPE_CHECKING:
    from vav_envs.tabular.model import TabularModel


def tabular_model(env: gym.Env[Any, Any]) -> TabularModel:
    """The finite model of an env, as seen through its wrappers."""
    from vav_envs.grid.env import GridEnv

    base = env.unwrapped
    if not isinstance(base, GridEnv):
        raise NoModelError("The env has no finite model.")
    model = base.layout.model(base.weights, base.gamma)
    return replace(model, name=base.spec.id) if base.spec else model
