"""Another env like this one, with whatever was set on it since it was made."""

import sys
from copy import copy
from typing import Any

from vav_envs.control import atari
from vav_envs.control.copying import DISPLAY, Copier
from vav_envs.errors import InputError, NoModelError
from vav_envs.family import rewrapped
from vav_envs.layers import Env, ancestry, env_name


def clone(env: Env) -> Env:
    """It needs a reset, has no recorders, and opens no window. A deep copy would forget changes."""
    base = env.unwrapped
    new = object.__new__(type(base))
    made: dict[int, Any] = {id(base): new, **atari.with_new_emulator(base)}
    for data in (each for each in vars(base).values() if "mujoco.MjData" in ancestry(each)):
        model = made[id(data.model)] = copy(data.model)
        made[id(data)] = sys.modules["mujoco"].MjData(model)
    try:
        own = Copier([base], False, [], made).state(base)
    except NoModelError as error:
        raise InputError(
            f"Cannot copy {env_name(env)}: {str(error).partition(', so the env')[0]}. Give its id, "
            "or a function that makes it."
        ) from None
    for name, value in own.items():
        if "gymnasium.MujocoRenderer" in ancestry(value):
            own[name] = copy(value)
            vars(own[name]).update({k: made.get(id(v), v) for k, v in vars(value).items()})
            own[name].viewer, own[name]._viewers = None, {}
        elif type(value).__module__.startswith("pygame") and DISPLAY.search(name.lower()):
            own[name] = None
    if own.get("render_mode") == "human":
        own["render_mode"] = None
    vars(new).update(own)
    return rewrapped(env, new)
