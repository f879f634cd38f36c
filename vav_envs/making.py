"""Making an env from what a user types: an id, ``module:id``, or the path of a map."""

import importlib
import importlib.metadata
import importlib.util
import os
import re
import sys
from pathlib import Path
from typing import Any

import gymnasium as gym
import pettingzoo

from vav_envs.errors import InputError, unknown
from vav_envs.files import PathLike

MAP_SUFFIXES = (".txt", ".map", ".csv", ".tsv")

# Packages that register envs on import, by how their ids begin. MO-Gymnasium's have no mark.
_PACKAGES = {
    "ale_py": r"ALE/|.*NoFrameskip-",
    "gymnasium_robotics": r"Fetch|Hand|Adroit|PointMaze|AntMaze|FrankaKitchen",
    "highway_env": r"(highway|merge|roundabout|parking|intersection|racetrack)\b",
    "minigrid": r"MiniGrid-|BabyAI-",
    "miniworld": r"MiniWorld-",
    "panda_gym": r"Panda",
    "mo_gymnasium": r"",
}


def make_env(name: PathLike, /, **arguments: Any) -> gym.Env[Any, Any]:
    """As ``gym.make``, but it finds well-known packages' ids, and raises ``InputError``."""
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


def successor(env_id: str) -> str:
    """The next version that can be made, if Gymnasium has retired this one, and else the id."""
    parts = re.fullmatch(r"(.+)-v(\d{1,6})", env_id)
    if parts is None:
        return env_id
    versions = [
        spec.version
        for spec in gym.registry.values()
        if spec.id.rpartition("-v")[0] == parts[1]
        # Gymnasium keeps some retired ids, only to raise an error for them.
        and not getattr(spec.entry_point, "__name__", "").startswith("_raise")
    ]
    later = [each for each in versions if each is not None and each >= int(parts[2])]
    return f"{parts[1]}-v{min(later)}" if later else env_id


def _registered(name: str) -> str:
    module, _, env_id = name.strip().rpartition(":")
    if module:
        _import(module, name)
    packages = [package for package, start in _PACKAGES.items() if re.match(start, env_id)]
    for package in packages:
        if not _is_known(env_id) and importlib.util.find_spec(package):
            _import(package, name)
    if _is_known(env_id):
        return env_id
    if env_id in pettingzoo.parallel_registry:
        raise InputError(f"{env_id} is a PettingZoo game of several agents, not a Gymnasium env.")
    if (later := successor(env_id)) != env_id:
        raise InputError(f"Gymnasium has retired {env_id}. Its successor is {later}.")
    if packages[1:] and not importlib.util.find_spec(packages[0]):
        raise InputError(f"{env_id} seems to be an env of {packages[0]}, which is not installed.")
    if env_id and (home := _home(env_id)) not in (None, module):
        raise InputError(f"{env_id} seems to be registered by {home}. Write {home}:{env_id}.")
    hint = "" if module else f" If a package registers it, write package:{env_id}."
    raise InputError(f"{unknown('env id', env_id, gym.registry)}{hint}")


def _import(module: str, name: str) -> None:
    try:
        importlib.import_module(module)
    except Exception as error:
        raise InputError(f"Cannot import {module} for the env {name!r}: {error}.") from None


def _home(env_id: str) -> str | None:
    """The installed module that seems to register an id, found by reading and not by importing."""
    quoted = re.compile(rf"""["']{re.escape(env_id)}(-v\d+)?["']""".encode(errors="replace"))
    for installed in importlib.metadata.distributions():
        if not any(re.match(r"gymnasium\b", need, re.I) for need in installed.requires or ()):
            continue
        # An editable install lists none of its modules, but is usually named for one.
        names = {file.parts[0].removesuffix(".py") for file in installed.files or ()}
        for name in sorted(filter(str.isidentifier, names | {installed.name.replace("-", "_")})):
            spec = None if name in sys.modules else importlib.util.find_spec(name)
            if spec is None or not spec.has_location:
                continue
            top = Path(str(spec.origin))
            root = top.parents[1] if spec.submodule_search_locations else top.parent
            files = top.parent.rglob("*.py") if spec.submodule_search_locations else [top]
            for file in sorted(files, key=lambda file: (len(file.parts), file)):
                if b"register" in (source := file.read_bytes()) and quoted.search(source):
                    path = file.relative_to(root).with_suffix("")
                    return ".".join(path.parts).removesuffix(".__init__")
    return None


def _is_known(env_id: str) -> bool:
    """Without a version, Gymnasium takes the latest."""
    return any(env_id in (known, known.rpartition("-v")[0]) for known in gym.registry)
