"""Making an env from what a user types: an id, ``module:id``, or the path of a map."""

import importlib
import importlib.util
import os
from pathlib import Path
from typing import Any

import gymnasium as gym
import pettingzoo

from vav_envs.errors import InputError, unknown
from vav_envs.files import PathLike

MAP_SUFFIXES = (".txt", ".map", ".csv", ".tsv")


def make_env(name: PathLike, /, **arguments: Any) -> gym.Env[Any, Any]:
    """As ``gym.make``, but it finds MO-Gymnasium's ids too, and bad input is an ``InputError``."""
    if is_map_path(name):
        env_id, arguments = "vav/Gridworld-v0", {"map": os.fspath(name), **arguments}
    else:
        env_id = _registered(str(name))
    try:
        # Gymnasium's checker objects to vector rewards.
        return gym.make(env_id, **{"disable_env_checker": True, **arguments})
    except InputError:
        raise
    except Exception as error:  # The env's own code may raise anything.
        reason = str(error).partition(" was raised from the environment creator")[0]
        raise InputError(f"Cannot make {env_id}: {reason or type(error).__name__}") from None


def is_map_path(name: PathLike) -> bool:
    if not isinstance(name, str):
        return True
    named_so = Path(name).suffix.lower() in MAP_SUFFIXES
    return name not in gym.registry and (named_so or os.path.isfile(name))


def _registered(name: str) -> str:
    module, _, env_id = name.strip().rpartition(":")
    if module:
        try:
            importlib.import_module(module)
        except Exception as error:
            raise InputError(f"Cannot import {module} for the env {name!r}: {error}.") from None
    if not _is_known(env_id) and importlib.util.find_spec("mo_gymnasium"):
        importlib.import_module("mo_gymnasium")
    if _is_known(env_id):
        return env_id
    if env_id in pettingzoo.parallel_registry:
        raise InputError(f"{env_id} is a PettingZoo game of several agents, not a Gymnasium env.")
    raise unknown("env id", env_id, gym.registry)


def _is_known(env_id: str) -> bool:
    """Without a version, Gymnasium takes the latest."""
    return any(env_id in (known, known.rpartition("-v")[0]) for known in gym.registry)
