"""Reading a finite model out of an env, and finding out whether it can be trusted.

``reader`` chooses the way. A plain grid's model comes from its layout, and a few families of envs
have readers of their own. Any other env is explored (``exploration``): its random draws are taken
over and each is tried (``branches``), from every state that it and its wrappers can remember
(``memory``). Real steps check the result (``real_steps``).
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import gymnasium as gym

from vav_envs.errors import InputError, NoModelError

if TYPE_CHECKING:
    from vav_envs.tabular.model import TabularModel


def tabular_model(env: gym.Env[Any, Any]) -> TabularModel:
    """The finite model of an env, as seen through its wrappers. The env is left as it was.

    Raises:
        NoModelError: There is none that can be trusted. The message says why.
    """
    # The reader brings in scipy, which importing vav_envs should not.
    from vav_envs.reading.reader import read_env

    if not isinstance(env, gym.Env):
        raise InputError(f"Expected a Gymnasium env, as gym.make returns, but got {env!r}.")
    reading = read_env(env)
    if reading.model is None:
        raise NoModelError(reading.no_model)
    return reading.model
